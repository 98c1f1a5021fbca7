// SPDX-License-Identifier: GPL-2.0

//! One range of a device: its line in `binds`, joined with its lines in `lazy`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use pageinit_results::Record;
use serde::Serialize;

use super::presence::{self, overlap};
use super::Writer;
use crate::failure::Result;
use crate::system::memory_type::MemoryType;

#[derive(Debug, Default, Serialize)]
pub struct Bind {
    pub device: String,
    /// Whether the device still has this range, where sysfs tells.
    pub bound: Option<bool>,
    pub mode: MemoryType,
    pub map: String,
    pub pfn: u64,
    pub pages: u64,
    pub ran: Writer,
    pub threads: u64,
    pub ns: u64,
    /// The kernel's time for the part that it wrote, scaled to the whole range.
    pub kernel_ns_estimate: Option<u64>,
    /// The size of that part.
    pub seed_pages: Option<u64>,
    /// Seconds since 1970.
    pub time: Option<u64>,
    pub proof: String,
    pub verify: String,
    pub reason: String,
    pub unwritten_pages: Option<u64>,
    /// This and the following are known while the module holds the range.
    pub ram_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub reclaimed_bytes: Option<u64>,
    pub faults: Option<u64>,
    /// Frames that were needed again soon after reclaim took them.
    pub refaults: Option<u64>,
    pub refused: Option<u64>,
}

fn pfns(line: &Record) -> Result<Range<u64>> {
    let first = line.number("pfn")?;
    Ok(first..first + line.number("pages")?)
}

impl Bind {
    /// The latest of `calls` for each range, with the counters of `ranges` if those can be read.
    pub fn latest(calls: &[Record], ranges: Option<&[Record]>, sys: &Path) -> Result<Vec<Self>> {
        let mut latest = BTreeMap::<_, Self>::new();
        for call in calls.iter().rev() {
            let mut bind = Self::of(call)?;
            let key = (bind.pfn, bind.device.clone());
            if latest.contains_key(&key) {
                continue;
            }
            // Memory has one owner, so a later bind of it means that this one has ended.
            bind.bound = if latest.values().any(|it| overlap(&it.pfns(), &bind.pfns())) {
                Some(false)
            } else {
                presence::is_bound(sys, &bind.device, &bind.pfns())
            };
            if ranges.is_some() || !bind.ran.is_lazy() {
                bind.unwritten_pages = Some(0);
            }
            latest.insert(key, bind);
        }

        let mut binds = Vec::from_iter(latest.into_values());
        for range in ranges.unwrap_or_default() {
            let pfns = pfns(range)?;
            let owns = |it: &Self| {
                it.ran.is_lazy() && it.bound != Some(false) && overlap(&it.pfns(), &pfns)
            };
            // The line of its bind may have been dropped or cleared.
            let index = binds.iter().position(owns).unwrap_or(binds.len());
            if index == binds.len() {
                binds.push(Self {
                    device: range.text("device"),
                    pfn: pfns.start,
                    pages: pfns.end - pfns.start,
                    ran: Writer::Lazy,
                    ..Self::default()
                });
            }
            binds[index].add(range)?;
        }
        Ok(binds)
    }

    fn of(call: &Record) -> Result<Self> {
        let pages = call.number("pages")?;
        let seed_pages = Some(call.number("seed_pages")?).filter(|&seed| 0 < seed && seed < pages);
        let seed_ns = call.number("seed_ns")?;
        Ok(Self {
            device: call.text("device"),
            mode: MemoryType::parse(&call.text("mode")),
            map: call.text("map"),
            pfn: call.number("pfn")?,
            pages,
            ran: Writer::parse(&call.text("ran")),
            threads: call.number("threads")?,
            ns: call.number("ns")?,
            kernel_ns_estimate: seed_pages
                .map(|seed| (seed_ns as f64 * pages as f64 / seed as f64) as u64),
            seed_pages,
            time: Some(call.number("time")?),
            proof: call.text("proof"),
            verify: call.text("verify"),
            reason: call.text("reason"),
            ..Self::default()
        })
    }

    /// Adds a line of `lazy`.
    fn add(&mut self, range: &Record) -> Result<()> {
        self.bound = Some(true);
        let unwritten = range
            .number("pages")?
            .saturating_sub(range.number("written")?);
        *self.unwritten_pages.get_or_insert(0) += unwritten;
        for (key, sum) in [
            ("ram_bytes", &mut self.ram_bytes),
            ("peak_bytes", &mut self.peak_bytes),
            ("reclaimed_bytes", &mut self.reclaimed_bytes),
            ("faults", &mut self.faults),
            ("refused", &mut self.refused),
        ] {
            *sum.get_or_insert(0) += range.number(key)?;
        }
        // After an upgrade of the package, the module that is loaded may lack the next two.
        if let Ok(refaults) = range.number("refaults") {
            *self.refaults.get_or_insert(0) += refaults;
        }
        // A `finish` that does not fit only leaves the range lazy.
        let harmless = range.number("refused_finishes").unwrap_or(0);
        self.refused = self.refused.map(|all| all.saturating_sub(harmless));
        Ok(())
    }

    /// Whether the setting was meant for this bind, which stands and was left to the kernel.
    pub(super) fn is_missed(&self) -> bool {
        let by_design = ["", "small", "driver", "device", "unaligned", "map-dev"];
        self.ran == Writer::Kernel
            && self.bound != Some(false)
            && !by_design.contains(&&*self.reason)
    }

    fn pfns(&self) -> Range<u64> {
        self.pfn..self.pfn + self.pages
    }
}
