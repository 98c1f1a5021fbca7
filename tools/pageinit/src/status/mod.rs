// SPDX-License-Identifier: GPL-2.0

//! What the hook has done on the running system, from the module's files and the kernel's log.

mod bind;
mod presence;
pub mod prometheus;
#[cfg(test)]
mod tests;
mod text;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pageinit_results::{Clock, Record};
use serde::Serialize;

pub use self::bind::Bind;
pub use self::writer::Writer;
use crate::failure::Result;
use crate::system::kmsg::Log;
use crate::system::{environment, module, read};

/// Where the facts came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Sysfs,
    /// The kernel's log, which may have lost lines and has no counters for a device.
    Log,
    /// The module is not loaded.
    #[default]
    None,
}

/// The text of the module's files, and its lines in the kernel's log without their prefix.
#[derive(Default)]
struct Evidence {
    source: Source,
    hook: String,
    binds: String,
    lazy: String,
    info: String,
    log: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Status {
    pub loaded: bool,
    pub source: Source,
    /// The setting, as the `hook` file gives it.
    pub hook: String,
    /// Whether there has been one in this boot, under any load of the module.
    pub mismatch: bool,
    mismatches: u64,
    /// Ranges that the setting is meant for, and whose latest bind it did not serve.
    missed: u64,
    /// How often memory for `struct page`s has been refused since the load.
    refused: u64,
    /// Those of the refusals whose device is still lazy, or still waits for its bind.
    unresolved_refusals: u64,
    clock: Clock,
    /// The latest bind of each range.
    pub devices: Vec<Bind>,
    /// Devices that were bound before the hook, and have been neither adopted nor bound since.
    pub early: BTreeSet<String>,
    /// Whether `hook` or `binds` still shows a mismatch, which clearing them ends.
    #[serde(skip)]
    pub shows_mismatch: bool,
}

impl Evidence {
    fn gather() -> Result<Self> {
        let log = Log::from_boot().map(|mut log| {
            let lines = log.drain().into_iter();
            let ours = lines.filter_map(|it| it.text.strip_prefix("pageinit: ").map(str::to_owned));
            Vec::from_iter(ours)
        });
        let file = |name| read(Path::new(module::SYSFS).join(name));
        if let Ok(hook) = file("hook") {
            return Ok(Self {
                source: Source::Sysfs,
                hook,
                binds: file("binds")?,
                lazy: file("lazy")?,
                info: file("info")?,
                log: log.unwrap_or_default(),
            });
        }
        if module::is_loaded() {
            let log = log.map_err(|failure| failure.followed_by("; status needs root"))?;
            return Ok(Self::from_log(log));
        }
        Ok(Self {
            hook: "off".to_owned(),
            log: log.unwrap_or_default(),
            ..Self::default()
        })
    }

    fn from_log(log: Vec<String>) -> Self {
        let after = |prefix| log.iter().filter_map(move |line| line.strip_prefix(prefix));
        Self {
            source: Source::Log,
            hook: after("hook: ").next_back().unwrap_or("unknown").to_owned(),
            binds: Vec::from_iter(after("bind: ")).join("\n"),
            log,
            ..Self::default()
        }
    }

    fn early(&self, seen: &[Bind], sys: &Path) -> Result<BTreeSet<String>> {
        let mut early = BTreeSet::new();
        if self.source == Source::None {
            return Ok(early);
        }
        let lines = self.log.iter().filter(|it| it.starts_with("early: "));
        for line in lines.flat_map(|line| Record::all(line)) {
            let (device, pfn) = (line.text("device"), line.number("pfn")?);
            let is_gone = presence::is_bound(sys, &device, &(pfn..pfn + 1)) == Some(false);
            if !is_gone && seen.iter().all(|bind| bind.device != device) {
                early.insert(device);
            }
        }
        Ok(early)
    }

    /// The refusals that only the log has, since each device was last bound or finished.
    fn unresolved_in_log(&self) -> u64 {
        let mut counts = BTreeMap::<String, u64>::new();
        for line in &self.log {
            let Some(record) = Record::all(line).pop() else {
                continue;
            };
            let device = record.text("device");
            // A bind that is refused leaves no line in `lazy`.
            let is_only_here = self.source == Source::Log || line.ends_with("its bind");
            let is_harmless = line.ends_with("finishing it");
            if line.starts_with("lazy: refused") && is_only_here && !is_harmless {
                *counts.entry(device).or_default() += 1;
            } else if line.starts_with("bind: ") || line.starts_with("lazy: finished") {
                counts.remove(&device);
            }
        }
        counts.values().sum()
    }

    fn logged(&self, start: &str) -> u64 {
        self.log.iter().filter(|it| it.starts_with(start)).count() as u64
    }
}

impl Status {
    /// Looks at the running system, and changes nothing.
    pub fn gather() -> Result<Self> {
        Self::of(&Evidence::gather()?, "/sys".as_ref())
    }

    fn of(evidence: &Evidence, sys: &Path) -> Result<Self> {
        let mut calls = Record::all(&evidence.binds);
        calls.retain(|call| call.get("dropped").is_none());
        let failed = calls.iter().filter(|it| it.get("verify") == Some("fail"));
        let disarmed = evidence.hook.contains("reason=mismatch");
        let shown = (failed.count() as u64).max(disarmed.into());

        let ranges = Record::all(&evidence.lazy);
        let ranges = (evidence.source != Source::Log).then_some(&ranges[..]);
        let devices = Bind::latest(&calls, ranges, sys)?;

        // The log has no totals.
        let info = Record::all(&evidence.info);
        let totals = info.iter().find(|line| line.get("totals") == Some("hook"));
        let (mismatches, missed, refused) = match totals {
            Some(totals) => (
                totals.number("mismatches")?,
                totals.number("missed")?,
                totals.number("refused")?,
            ),
            None => (
                0,
                devices.iter().filter(|bind| bind.is_missed()).count() as u64,
                evidence.logged("lazy: refused"),
            ),
        };
        let logged = evidence.logged("hook: off reason=mismatch");
        let mismatches = mismatches.max(shown).max(logged);
        let of_lazy_ranges: u64 = devices.iter().filter_map(|bind| bind.refused).sum();
        // The log also has the refusals of earlier loads.
        let unresolved_refusals = refused.min(of_lazy_ranges + evidence.unresolved_in_log());
        Ok(Self {
            early: evidence.early(&devices, sys)?,
            loaded: evidence.source != Source::None,
            source: evidence.source,
            hook: evidence.hook.clone(),
            mismatch: mismatches > 0,
            mismatches,
            missed,
            refused,
            unresolved_refusals,
            clock: environment::clock(),
            devices,
            shows_mismatch: shown > 0,
        })
    }

    /// Why `--check` fails, if it does.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        if !self.loaded {
            problems.push("the module is not loaded".to_owned());
        }
        if self.hook.contains("reason=") {
            problems.push(format!("the hook has stood down ({})", self.hook));
        }
        for (what, count) in [
            ("mismatches", self.mismatches),
            ("missed binds", self.missed),
            ("refusals of memory", self.unresolved_refusals),
        ] {
            if count > 0 {
                problems.push(format!("{what}: {count}"));
            }
        }
        problems
    }
}
