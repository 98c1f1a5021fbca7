// SPDX-License-Identifier: GPL-2.0

//! Charges frames to the memory cgroups that use them.

use super::{Vmemmap, KEPT};
use crate::sys::{
    attach,
    compat::ChargePage,
    drivers::Users,
    frames::{Effort, Reference},
    layout::pfn_to_page,
    query, shim,
};

/// A frame that a memory cgroup was the last to ask for.
///
/// # Invariants
///
/// `frame` is there until the drop. Nobody else charges it, and we have not unless `is_charged`.
pub(crate) struct Debt<'a> {
    range: &'a Vmemmap,
    frame: Option<Reference>,
    cgroup: u64,
    is_charged: bool,
}

impl Debt<'_> {
    /// The cgroup's number.
    pub(crate) fn cgroup(&self) -> u64 {
        self.cgroup
    }

    /// Charges the frame until it is freed, for a task. `effort` is spent within the cgroup.
    /// Returns `false` if the frame does not fit there.
    pub(crate) fn charge(&mut self, effort: Effort) -> bool {
        let (Some(frame), Some(flags), Ok(function), false) = (
            &self.frame,
            effort.flags(),
            attach::original::<ChargePage>(),
            self.is_charged,
        ) else {
            return true;
        };
        let memcg = query::pageinit_get_memory_cgroup(self.cgroup);
        if memcg.is_null() {
            return true;
        }
        // SAFETY: By the invariant we hold the page, and it has no charge. The cgroup is held while
        // it is active. Whoever frees the page takes the charge back.
        self.is_charged = unsafe {
            let usual = shim::pageinit_set_active_memcg(memcg);
            let status = function.call((pfn_to_page(frame.pfn()).cast(), flags, 0));
            shim::pageinit_set_active_memcg(usual);
            shim::pageinit_put_memory_cgroup(memcg);
            status == 0
        };
        self.is_charged
    }
}

impl Drop for Debt<'_> {
    fn drop(&mut self) {
        if let Some(frame) = self.frame.take() {
            self.range.put(frame);
        }
    }
}

impl Vmemmap {
    /// Each frame that DAX faults in a cgroup have asked for, once in the frame's life.
    pub(crate) fn debts(&self) -> impl Iterator<Item = Debt<'_>> {
        let is_for_dax = self.is_cache() && self.users != Users::Driver;
        self.pages(move |frame, _| {
            is_for_dax && frame.marks().has_cgroup() && frame.stamp() != KEPT
        })
        .filter_map(|pfn| {
            let claimed = self.hold(pfn, |held| {
                let (_, frame, _) = held.frames(pfn..pfn + 1).next()?;
                Some((frame.marks().claim()?, frame.share()))
            });
            let (cgroup, frame) = claimed.ok()??;
            // INVARIANT: It has just been claimed.
            Some(Debt {
                range: self,
                frame: Some(frame),
                cgroup,
                is_charged: false,
            })
        })
    }
}
