// SPDX-License-Identifier: GPL-2.0

//! Times `memmap_init_zone_device()` within a bind: by the hook, or else by the kernel's own
//! debug message.

use std::collections::BTreeMap;

use pageinit_results::{Row, Verify};

use super::verdict;
use crate::failure::{Context, Failure, Result};
use crate::job::Contender;
use crate::record::Record;
use crate::system::kmsg::Log;
use crate::system::module::{Module, Restore};
use crate::system::nvdimm::Device;
use crate::system::{read, write};

/// Chooses who initializes the descriptors of the next bind, and tells how that went.
pub trait InitTimer {
    /// Prepares for a bind by `contender`, which is compared with the kernel's if `verify`.
    fn arm(&mut self, contender: &Contender, verify: bool) -> Result<()>;

    /// What happened to `device` since `arm`: a row of its shape, with one sample.
    fn collect(&mut self, device: &Device) -> Result<Row>;
}

fn saw_nothing(device: &Device) -> Failure {
    Failure::unable(format!(
        "{} was bound without a call of memmap_init_zone_device()",
        device.name()
    ))
}

/// The module's hook. Dropping this puts its setting back.
pub struct Hook<'a> {
    module: &'a Module,
    controls: &'a BTreeMap<String, String>,
    /// How many calls the hook had seen at the last `arm`.
    seen: usize,
    setting: Restore<'a>,
}

impl<'a> Hook<'a> {
    pub fn new(module: &'a Module, controls: &'a BTreeMap<String, String>) -> Result<Self> {
        Ok(Self {
            module,
            controls,
            seen: 0,
            setting: module.keep_hook()?,
        })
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
    fn arm(&mut self, contender: &Contender, verify: bool) -> Result<()> {
        self.module
            .ask("hook", &hook_request(contender, self.controls, verify))?;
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
        // A device of several ranges makes several calls. The worst one speaks for them.
        let worst = ours
            .iter()
            .max_by_key(|call| (verdict(call), call.get("reason").is_some()));
        let worst = worst.ok_or_else(|| saw_nothing(device))?;
        let total = |key| {
            ours.iter()
                .map(|call| call.number(key))
                .sum::<Result<u64>>()
        };
        let mismatch = worst.get("reason") == Some("mismatch");
        if mismatch && self.controls.is_empty() {
            // The hook has disarmed itself for a good reason.
            self.setting.instead("off");
        }
        Ok(Row {
            ran: worst.text("ran"),
            threads: worst.number("threads")?,
            pages: total("pages")?,
            verify: if mismatch {
                Verify::Fail
            } else {
                verdict(worst)
            },
            reason: worst.text("reason"),
            samples: vec![total("ns")? as f64],
            ..device.shape.row()
        })
    }
}

fn hook_request(
    contender: &Contender,
    controls: &BTreeMap<String, String>,
    verify: bool,
) -> String {
    if contender.method == "kernel" {
        return "observe".to_owned();
    }
    let mut request = format!("method={}", contender.method);
    request.extend(
        contender
            .threads
            .map(|threads| format!(" threads={threads}")),
    );
    request.extend(
        controls
            .iter()
            .map(|(key, value)| format!(" {key}={value}")),
    );
    request.extend(verify.then_some(" verify=yes"));
    request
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
        let site = sites
            .lines()
            .find_map(|line| line.split_once("]memmap_init_zone_device ="));
        let Some((_, flags)) = site else {
            return Err(Failure::unable(
                "without the module's hook, timing the init needs CONFIG_DYNAMIC_DEBUG=y",
            ));
        };
        let was_on = flags
            .split(' ')
            .next()
            .is_some_and(|flags| flags.contains('p'));
        // The coarse clock advances once a jiffy.
        let jiffy =
            rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).tv_nsec as u64;
        let timer = Self {
            log: Log::from_now()?,
            was_on,
            jiffy,
        };
        write(DYNAMIC_DEBUG, "func memmap_init_zone_device +p").or_cannot("turn on pr_debug()")?;
        Ok(timer)
    }
}

impl InitTimer for DebugMessage {
    fn arm(&mut self, _: &Contender, _: bool) -> Result<()> {
        self.log.drain();
        Ok(())
    }

    fn collect(&mut self, device: &Device) -> Result<Row> {
        let lines = self.log.drain();
        let calls = lines.iter().filter_map(|line| line.zone_device_init());
        let total = calls.reduce(|sum, call| (sum.0 + call.0, sum.1 + call.1));
        let (pages, milliseconds) = total.ok_or_else(|| saw_nothing(device))?;
        Ok(Row {
            ran: "kernel".to_owned(),
            threads: 1,
            pages,
            resolution: self.jiffy,
            samples: vec![milliseconds as f64 * 1e6],
            ..device.shape.row()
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
    fn the_kernel_is_timed_untouched_and_others_get_the_controls() {
        let controls = BTreeMap::from([("force".to_owned(), "yes".to_owned())]);
        let request = |method: &str, threads, verify| {
            hook_request(
                &Contender {
                    method: method.to_owned(),
                    threads,
                },
                &controls,
                verify,
            )
        };
        assert_eq!(request("kernel", None, false), "observe");
        assert_eq!(
            request("auto", None, true),
            "method=auto force=yes verify=yes"
        );
        assert_eq!(
            request("stream", Some(2), false),
            "method=stream threads=2 force=yes"
        );
    }
}
