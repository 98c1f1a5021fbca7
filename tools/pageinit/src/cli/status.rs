// SPDX-License-Identifier: GPL-2.0

//! `pageinit status`: what the hook has done on the running system.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use pageinit_results::{Clock, Record, Unit};
use serde::Serialize;

use crate::failure::{Context, Failure, Result};
use crate::print;
use crate::system::kmsg::Log;
use crate::system::{environment, module};

#[derive(Debug, Serialize)]
struct Status {
    loaded: bool,
    /// `debugfs`, or `log`, which may have lost lines and does not know what is unwritten.
    source: &'static str,
    /// The setting, as the `hook` file gives it.
    hook: String,
    mismatch: bool,
    clock: Clock,
    /// The latest bind of each range.
    devices: Vec<Bind>,
}

#[derive(Debug, Serialize)]
struct Bind {
    device: String,
    mode: String,
    pfn: u64,
    pages: u64,
    ran: String,
    threads: u64,
    ns: u64,
    /// The kernel's time for the part that it wrote, scaled to the whole range.
    kernel_ns_estimate: Option<u64>,
    /// The size of that part.
    seed_pages: Option<u64>,
    /// Seconds since 1970.
    time: Option<u64>,
    proof: String,
    verify: String,
    reason: String,
    unwritten_pages: Option<u64>,
}

pub fn run(json: bool) -> Result<()> {
    let status = gather()?;
    print::output(if json {
        serde_json::to_string_pretty(&status).or_cannot("write JSON")? + "\n"
    } else {
        status.to_string()
    })?;
    if status.mismatch {
        return Err(Failure::wrong(
            "the hook wrote other bytes than the kernel, which then redid the range",
        ));
    }
    Ok(())
}

fn gather() -> Result<Status> {
    let loaded = Path::new("/sys/module/pageinit").exists();
    if !loaded {
        return Ok(Status {
            loaded,
            source: "none",
            ..Status::of("off", &[], None)?
        });
    }
    if let (Ok(hook), Ok(binds)) = (module::read("hook"), module::read("binds")) {
        let lazy = Record::all(&module::read("lazy").unwrap_or_default());
        return Status::of(&hook, &Record::all(&binds), Some(&lazy));
    }
    let log = Log::from_boot()
        .map_err(|failure| failure.followed_by("; status needs root"))?
        .drain();
    let after = |prefix| {
        log.iter()
            .filter_map(move |line| line.text.strip_prefix(prefix))
    };
    let binds = Vec::from_iter(after("pageinit: bind: ").flat_map(Record::all));
    let hook = after("pageinit: hook: ").next_back();
    let mut status = Status::of(hook.unwrap_or("unknown"), &binds, None)?;
    status.mismatch |= after("pageinit: ").any(|line| line.contains("mismatch"));
    Ok(status)
}

impl Status {
    /// From the text of `hook`, and the records of `binds` and, if it can be read, of `lazy`.
    fn of(hook: &str, binds: &[Record], lazy: Option<&[Record]>) -> Result<Self> {
        let mut latest = BTreeMap::new();
        for call in binds.iter().filter(|call| call.get("dropped").is_none()) {
            latest.insert((call.number("pfn")?, call.text("device")), call);
        }
        let devices = latest.into_values().map(|call| Bind::of(call, lazy));
        Ok(Self {
            loaded: true,
            source: if lazy.is_some() { "debugfs" } else { "log" },
            hook: hook.to_owned(),
            mismatch: hook.contains("reason=mismatch")
                || binds.iter().any(|call| call.get("verify") == Some("fail")),
            clock: environment::clock(),
            devices: devices.collect::<Result<_>>()?,
        })
    }
}

impl Bind {
    fn of(call: &Record, lazy: Option<&[Record]>) -> Result<Self> {
        let (pfn, pages) = (call.number("pfn")?, call.number("pages")?);
        let is_lazy = call.get("ran") == Some("lazy");
        let mut unwritten = 0;
        for range in lazy.unwrap_or_default().iter().filter(|_| is_lazy) {
            let (first, count) = (range.number("pfn")?, range.number("pages")?);
            if first < pfn + pages && pfn < first + count {
                unwritten += count.saturating_sub(range.number("written")?);
            }
        }
        let seed_pages = call
            .number("seed_pages")
            .ok()
            .filter(|&seed| 0 < seed && seed < pages);
        let seed = seed_pages.zip(call.number("seed_ns").ok());
        Ok(Self {
            kernel_ns_estimate: seed
                .map(|(seed, ns)| (ns as f64 * pages as f64 / seed as f64) as u64),
            seed_pages,
            device: call.get("device").unwrap_or("unknown").to_owned(),
            mode: call.text("mode"),
            pfn,
            pages,
            ran: call.text("ran"),
            threads: call.number("threads")?,
            ns: call.number("ns")?,
            time: call.number("time").ok(),
            proof: call.text("proof"),
            verify: call.text("verify"),
            reason: call.text("reason"),
            unwritten_pages: (lazy.is_some() || !is_lazy).then_some(unwritten),
        })
    }

    fn proved(&self) -> &str {
        match (&*self.verify, &*self.proof) {
            ("fail", _) => "MISMATCH: the kernel redid the range",
            ("pass", _) => "yes, every byte of this bind",
            (_, "this") => "yes, on a part of this bind",
            (_, "earlier") => "yes, on an earlier bind of this kind",
            _ if self.ran == "kernel" => "no need: the kernel did the work",
            _ => "not known",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.loaded {
            return writeln!(f, "The pageinit module is not loaded.");
        }
        writeln!(f, "hook: {}", self.hook)?;
        if self.source == "log" {
            writeln!(
                f,
                "debugfs is closed, so this is from the kernel's log, which may have lost lines."
            )?;
        }
        if self.devices.is_empty() {
            writeln!(f, "It has seen no bind.")?;
        }
        let unit = match self.clock.unit() {
            Unit::Ns => "ms",
            Unit::Instructions => "million instructions",
        };
        for bind in &self.devices {
            let Bind {
                device,
                mode,
                pages,
                pfn,
                ran,
                ..
            } = bind;
            write!(f, "\n{device}: {mode}, {pages} pages from PFN {pfn:#x}")?;
            let then = bind
                .time
                .and_then(|time| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(time)));
            if let Some(age) = then.and_then(|then| then.elapsed().ok()) {
                write!(f, ", bound {} s ago", age.as_secs())?;
            }
            write!(f, "\n  written by  {ran}")?;
            if bind.threads > 1 {
                write!(f, ", on {} threads", bind.threads)?;
            }
            if !bind.reason.is_empty() {
                write!(f, " (reason: {})", bind.reason)?;
            }
            writeln!(
                f,
                "\n  init took   {:.2} {unit} (clock {})",
                bind.ns as f64 / 1e6,
                self.clock
            )?;
            if let Some((ns, seed)) = bind.kernel_ns_estimate.zip(bind.seed_pages) {
                writeln!(
                    f,
                    "  the kernel  about {:.2} {unit}: an estimate, from its pace on {seed} pages",
                    ns as f64 / 1e6
                )?;
            }
            writeln!(f, "  proved      {}", bind.proved())?;
            match bind.unwritten_pages {
                Some(0) => writeln!(f, "  unwritten   nothing")?,
                Some(pages) => writeln!(f, "  unwritten   {pages} struct pages")?,
                None => writeln!(f, "  unwritten   not known")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BINDS: &str = "\
        pfn=0x1000 pages=900 ran=slow ns=9 threads=1 verify=skipped device=pfn0.0 proof=this
        pfn=0x1000 pages=900 ran=lazy ns=1 threads=1 verify=skipped device=pfn0.0 proof=earlier seed_pages=100 seed_ns=50
        pfn=0x9000 pages=500 ran=lazy ns=2 threads=1 verify=skipped device=dax1.0 proof=this
        dropped=3";

    #[test]
    fn each_device_has_its_latest_bind_and_what_is_unwritten() {
        let lazy = Record::all("pfn=0xff0 pages=916 written=116");
        let status = Status::of("method=lazy", &Record::all(BINDS), Some(&lazy)).unwrap();
        let devices = status.devices.iter().map(|it| (it.ns, it.unwritten_pages));
        assert_eq!(Vec::from_iter(devices), [(1, Some(800)), (2, Some(0))]);
        assert_eq!(status.devices[0].kernel_ns_estimate, Some(450));
        assert!(status
            .to_string()
            .contains("an estimate, from its pace on 100 pages"));
        assert!(!status.mismatch && status.to_string().contains("an earlier bind"));
        let logged = Status::of("method=lazy", &Record::all(BINDS), None).unwrap();
        assert_eq!(logged.devices[0].unwritten_pages, None);
    }

    #[test]
    fn a_mismatch_outlasts_later_binds_and_a_cleared_file() {
        let binds = Record::all(&BINDS.replacen("skipped", "fail", 1));
        assert!(Status::of("method=lazy", &binds, None).unwrap().mismatch);
        assert!(
            Status::of("off reason=mismatch", &[], None)
                .unwrap()
                .mismatch
        );
    }
}
