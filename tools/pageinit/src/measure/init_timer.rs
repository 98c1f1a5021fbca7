// SPDX-License-Identifier: GPL-2.0

//! Times `memmap_init_zone_device()` within a bind: by the hook, or as the last resort by the
//! kernel's own debug message.

use std::collections::BTreeMap;

use pageinit_memmap::request::{HookRequest, Replacement};
use pageinit_memmap::Method;
use pageinit_results::{Record, Row, Verify};

use super::rows::row;
use crate::failure::{Context, Failure, Result};
use crate::system::kmsg::Log;
use crate::system::module::{Module, Restore};
use crate::system::nvdimm::Device;
use crate::system::{read, write};

/// Chooses who does the init of the next bind, and tells how that went.
pub trait InitTimer {
    /// Prepares for a bind by `how.method`.
    fn arm(&mut self, how: Replacement) -> Result<()>;

    /// What happened to `device` since `arm`: a row of its geometry, with one sample.
    fn collect(&mut self, device: &Device) -> Result<Row>;

    /// After a lazy bind, writes every `struct page` that is still unwritten, and waits.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// After a lazy bind, makes a first touch, and returns its nanoseconds.
    fn touch(&mut self) -> Result<Option<f64>> {
        Ok(None)
    }
}

pub fn saw_nothing(device: &Device) -> Failure {
    Failure::unable(format!(
        "{} was bound without a call of memmap_init_zone_device()",
        device.name()
    ))
}

/// The module's hook. Dropping this puts its setting back.
pub struct Hook<'a> {
    module: &'a Module,
    /// The word that limits each request to one device, after a space; or nothing.
    only: String,
    /// The latest setting.
    how: Replacement,
    /// How many calls the hook had seen at the last `arm`.
    seen: usize,
    setting: Restore<'a>,
}

impl<'a> Hook<'a> {
    /// Given a `device`, it leaves all others as they are.
    pub fn new(module: &'a Module, device: Option<&Device>) -> Result<Self> {
        Ok(Self {
            module,
            only: String::from_iter(device.map(|it| format!(" device={}", it.name()))),
            how: Replacement::new(Method::Kernel),
            seen: 0,
            setting: module.keep_hook()?,
        })
    }

    /// The lazy ranges that are ours to touch and finish.
    fn ranges(&self) -> Result<Vec<Record>> {
        let mut ranges = self.module.records("lazy")?;
        ranges.retain(|it| self.only.is_empty() || it.words(&["device"]) == self.only.trim());
        Ok(ranges)
    }

    /// Makes a request of those ranges.
    fn ask_lazy(&self, action: &str) -> Result<()> {
        self.module.ask("lazy", &format!("{action}{}", self.only))
    }

    /// The calls that `binds` still has, and how many it has dropped before them.
    fn calls(&self) -> Result<(Vec<Record>, usize)> {
        let mut calls = self.module.records("binds")?;
        let dropped = calls.last().and_then(|line| line.number("dropped").ok());
        calls.retain(|line| line.get("dropped").is_none());
        Ok((calls, dropped.unwrap_or(0) as usize))
    }
}

impl InitTimer for Hook<'_> {
    fn arm(&mut self, how: Replacement) -> Result<()> {
        let request = match how.method {
            Method::Kernel => HookRequest::Observe,
            _ => HookRequest::Replace(how),
        };
        self.module
            .ask("hook", &format!("{request}{}", self.only))?;
        self.how = how;
        let (calls, dropped) = self.calls()?;
        self.seen = dropped + calls.len();
        Ok(())
    }

    fn collect(&mut self, device: &Device) -> Result<Row> {
        let (calls, dropped) = self.calls()?;
        let pfns = device.pfns().unwrap_or(0..u64::MAX);
        let mut ours = Vec::new();
        for call in calls.iter().skip(self.seen.saturating_sub(dropped)) {
            let (first, pages) = (call.number("pfn")?, call.number("pages")?);
            if first < pfns.end && first + pages > pfns.start {
                ours.push(call);
            }
        }
        if ours.is_empty() {
            return Err(saw_nothing(device));
        }
        let bind = combine(&ours, row(&device.geometry, None))?;
        let is_provoked = self.how.store.is_some() || self.how.force || self.how.corrupt.is_some();
        if bind.verify == Verify::Fail && !is_provoked {
            // The hook has disarmed itself for a good reason.
            self.setting.instead("off");
        }
        Ok(bind)
    }

    fn finish(&mut self) -> Result<()> {
        match self.how.method {
            Method::Lazy => self.ask_lazy("finish"),
            _ => Ok(()),
        }
    }

    /// A range that the touch finishes leaves the file, and takes its figure with it.
    fn touch(&mut self) -> Result<Option<f64>> {
        let before = self.ranges()?;
        self.ask_lazy("touch")?;
        let (mut faults, mut ns) = (0, 0);
        for after in self.ranges()? {
            if let Some(before) = before.iter().find(|it| it.get("pfn") == after.get("pfn")) {
                for (sum, key) in [(&mut faults, "faults"), (&mut ns, "fault_ns")] {
                    *sum += after.number(key)?.saturating_sub(before.number(key)?);
                }
            }
        }
        Ok(ns.checked_div(faults).map(|mean| mean as f64))
    }
}

/// Adds up the calls of one bind, of which a device makes one for each of its ranges.
fn combine(calls: &[&Record], mut row: Row) -> Result<Row> {
    let (mut ns, mut worst) = (0, None);
    // The ranges and the pages of each way in which the work was done.
    let mut ways: BTreeMap<(String, String), (u64, u64)> = BTreeMap::new();
    for call in calls {
        let way = (call.text("ran"), call.text("reason"));
        let way = ways.entry(way).or_default();
        *way = (way.0 + 1, way.1 + call.number("pages")?);
        row.pages += call.number("pages")?;
        row.threads = row.threads.max(call.number("threads")?);
        ns += call.number("ns")?;
        // What the kernel wrote is the reference, and needs no check.
        if !call.is("ran", Method::Kernel) || call.verify()? == Verify::Fail {
            worst = worst.max(Some(call.verify()?));
        }
    }
    row.samples = vec![ns as f64];
    row.verify = worst.unwrap_or_default();

    let mut ways = Vec::from_iter(ways);
    if let [((ran, reason), _)] = &ways[..] {
        (row.ran, row.reason) = (ran.clone(), reason.clone());
        return Ok(row);
    }
    ways.sort_by_key(|(_, (_, pages))| std::cmp::Reverse(*pages));
    let mut names: Vec<&str> = ways.iter().map(|((ran, _), _)| ran.as_str()).collect();
    names.dedup();
    row.ran = names.join("+");
    let parts = ways.iter().map(|((ran, reason), (ranges, pages))| {
        let all = calls.len();
        let why = String::from_iter((!reason.is_empty()).then(|| format!(" ({reason})")));
        format!("{ran} wrote {pages} pages in {ranges} of {all} ranges{why}")
    });
    row.reason = parts.collect::<Vec<_>>().join(", and ");
    Ok(row)
}

const DYNAMIC_DEBUG: &str = "/proc/dynamic_debug/control";

/// The kernel's `pr_debug()` line, which counts in jiffies. Dropping this puts its switch back.
pub struct DebugMessage {
    log: Log,
    was_on: bool,
    jiffy: u64,
}

impl DebugMessage {
    pub fn new() -> Result<Self> {
        let sites = read(DYNAMIC_DEBUG).unwrap_or_default();
        let Some((_, flags)) = sites.split_once("]memmap_init_zone_device =") else {
            return Err(Failure::unable(
                "without the module's hook, timing the init needs CONFIG_FUNCTION_GRAPH_TRACER=y, \
                 or at least CONFIG_DYNAMIC_DEBUG=y",
            ));
        };
        let was_on = flags.split(' ').take(1).any(|flags| flags.contains('p'));
        // The coarse clock advances once a jiffy.
        let jiffy =
            rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).tv_nsec as u64;
        let log = Log::from_now()?;
        write(DYNAMIC_DEBUG, "func memmap_init_zone_device +p").or_cannot("turn on pr_debug()")?;
        Ok(Self { log, was_on, jiffy })
    }
}

impl InitTimer for DebugMessage {
    fn arm(&mut self, _: Replacement) -> Result<()> {
        self.log.drain();
        Ok(())
    }

    fn collect(&mut self, device: &Device) -> Result<Row> {
        let lines = self.log.drain();
        let calls = lines.iter().filter_map(|line| line.zone_device_init());
        let total = calls.reduce(|sum, call| (sum.0 + call.0, sum.1 + call.1));
        let (pages, milliseconds) = total.ok_or_else(|| saw_nothing(device))?;
        Ok(Row {
            ran: Method::Kernel.to_string(),
            threads: 1,
            pages,
            resolution: self.jiffy,
            samples: vec![milliseconds as f64 * 1e6],
            ..row(&device.geometry, None)
        })
    }
}

impl Drop for DebugMessage {
    fn drop(&mut self) {
        if !self.was_on && write(DYNAMIC_DEBUG, "func memmap_init_zone_device -p").is_err() {
            crate::print::message("could not turn the kernel's debug message off again");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_range_speaks_for_the_others() {
        let bind = |small: &str| {
            let calls = Record::all(&format!(
                "pages=512 ran=kernel ns=5 threads=1 {small}\n\
                 pages=131072 ran=stream-avx2 ns=90 threads=2 verify=pass"
            ));
            combine(&Vec::from_iter(&calls), Row::default()).unwrap()
        };
        let row = bind("verify=skipped reason=small");
        assert_eq!(
            (&*row.ran, row.verify),
            ("stream-avx2+kernel", Verify::Pass)
        );
        assert_eq!(
            (row.pages, row.threads, row.samples),
            (131_584, 2, vec![95.0])
        );
        assert!(row
            .reason
            .ends_with("kernel wrote 512 pages in 1 of 2 ranges (small)"));
        assert_eq!(bind("verify=fail reason=mismatch").verify, Verify::Fail);
    }
}
