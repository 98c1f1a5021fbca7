// SPDX-License-Identifier: GPL-2.0

//! Charges frames to the memory cgroups that use them.

use super::{held::HeldFrame, Vmemmap, KEPT};
use crate::{
    fill::{Pfn, Pfns},
    lazy::drivers::Users,
    sys::{
        compat::ChargePage,
        mm::{
            frames::{Effort, Reference},
            layout::{pfn_to_page, SUBSECTION_PAGES},
        },
        query,
        redirect::attach,
        shim,
    },
};
use core::ops::Range;

/// A frame that a memory cgroup was the last to ask for.
///
/// # Invariants
///
/// `frame` is there until the drop. Nobody else charges it meanwhile.
pub(crate) struct Debt<'a> {
    range: &'a Vmemmap,
    frame: Option<Reference>,
    cgroup: u64,
}

impl Debt<'_> {
    /// The cgroup's number.
    pub(crate) fn cgroup(&self) -> u64 {
        self.cgroup
    }

    /// Charges the frame until it is freed, for a task. `effort` is spent within the cgroup.
    /// Returns `false` if the frame does not fit there.
    pub(crate) fn charge(&mut self, effort: Effort) -> bool {
        let (Some(frame), flags, Ok(function)) = (
            &self.frame,
            effort.flags(),
            attach::original::<ChargePage>(),
        ) else {
            return true;
        };
        let memcg = query::pageinit_get_memory_cgroup(self.cgroup);
        if memcg.is_null() {
            return true;
        }
        // Or the caller would be put to sleep for that cgroup's `memory.high`.
        query::pageinit_forget_memory_high();
        let page = pfn_to_page(frame.pfn()).cast();
        // SAFETY: By the invariant we hold the page, so it is charged at most once. The cgroup is held
        // while it is active. Kernel memory is accounted, so freeing the page takes the charge back.
        unsafe {
            let usual = shim::pageinit_set_active_memcg(memcg);
            let fits = shim::pageinit_is_charged(page) || function.call((page, flags, 0)) == 0;
            shim::pageinit_set_active_memcg(usual);
            shim::pageinit_put_memory_cgroup(memcg);
            fits
        }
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
    /// Notes that the calling task maps `pfns`.
    pub(crate) fn note_user(&self, pfns: Range<Pfn>) {
        let cgroup = query::pageinit_memory_cgroup();
        if cgroup == 0 || !self.is_cache() {
            return;
        }
        let first = pfns.start - pfns.start % SUBSECTION_PAGES;
        for start in (first..pfns.end).every(SUBSECTION_PAGES) {
            let part = start.max(pfns.start)..pfns.end.min(start + SUBSECTION_PAGES);
            let _ = self.hold(part.start, |held| {
                held.frames(part)
                    .for_each(|(_, frame, _)| frame.marks().note(cgroup));
            });
        }
    }

    /// Gives the oldest stamp to each frame that has been a [`Debt`]. Returns how many those are.
    pub(crate) fn age_debts(&self) -> u64 {
        if !self.is_cache() {
            return 0;
        }
        let age = |frame: HeldFrame<'_>, _| {
            let (marks, stamp) = (frame.marks(), frame.stamp());
            let is_debt = marks.is_claimed() && stamp != KEPT;
            if is_debt {
                let _ = marks.stamp.cmpxchg(stamp, 0);
            }
            is_debt
        };
        self.pages(age).count() as u64
    }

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
            })
        })
    }
}
