// SPDX-License-Identifier: GPL-2.0

//! Gives back the frames of `struct page`s that are idle.
//!
//! A sweep freezes the old pages that look idle, flushes every TLB, and waits for a grace period.
//! Whatever is touched meanwhile thaws. What is still frozen then is compared with the recipe, and
//! freed if it is equal.

use super::{
    held::HeldFrame,
    recipes::{significant, telling},
    Vmemmap, KEPT,
};
use crate::{
    fill::Pfn,
    lazy::{drivers::Users, states::traffic::Traffic},
    planted::Planted,
    sys::{
        constants::INDEX,
        machine,
        mm::{
            frames::Reference,
            layout::{Recipe, OFFSETS, PAGE_SIZE, PFNS_IN_PAGE, TABLE_ENTRIES},
            pagemaps::Bound,
            tables,
            walkers::Walkers,
        },
        query,
    },
};
use core::ops::Range;
use kernel::bindings;

/// Which frames a sweep is for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sweep {
    /// Those with a stamp up to this one.
    pub(crate) up_to: u64,
    /// The stamp that they get if they turn out to be in use.
    pub(crate) restamp: u64,
}

/// Waits until no CPU can be using an entry that was changed before the call, and until whoever had
/// interrupts off then, as GUP-fast and the removal of a DAX entry do, has turned them on again.
fn wait_for_users() {
    if !Planted::NoGracePeriod.is_on() {
        tables::flush_tlbs();
        query::pageinit_synchronize_rcu_expedited();
    }
}

impl Vmemmap {
    /// The parts of sections that have a frame.
    fn occupied(&self) -> impl Iterator<Item = Range<Pfn>> + '_ {
        let sections = self
            .each_section()
            .filter(|(_, it)| it.peek().is_some_and(|it| it.mapped > 0));
        sections
            .map(|(pfns, _)| pfns)
            .inspect(|_| machine::cond_resched())
    }

    /// The first PFN of each page of the vmemmap for which `pick` held a moment ago. It is given
    /// the frame, and whether that is frozen.
    pub(super) fn pages<'a>(
        &'a self,
        pick: impl Fn(HeldFrame<'_>, bool) -> bool + 'a,
    ) -> impl Iterator<Item = Pfn> + 'a {
        self.occupied().flat_map(move |pfns| {
            let mut picked = [0u64; TABLE_ENTRIES as usize / 64];
            let _ = self.hold(pfns.start, |held| {
                for (pfn, frame, is_frozen) in held.frames(pfns.clone()) {
                    let page = (pfn - pfns.start) / PFNS_IN_PAGE;
                    picked[page as usize / 64] |= u64::from(pick(frame, is_frozen)) << (page % 64);
                }
            });
            let mut word = 0;
            core::iter::from_fn(move || {
                while *picked.get(word)? == 0 {
                    word += 1;
                }
                let page = word as u64 * 64 + u64::from(picked[word].trailing_zeros());
                picked[word] &= picked[word] - 1;
                Some(pfns.start + page * PFNS_IN_PAGE)
            })
        })
    }

    /// Calls `visit` with the stamp of each frame that could be given back. It must not sleep.
    pub(crate) fn stamps(&self, mut visit: impl FnMut(u64)) {
        for pfns in self.occupied().filter(|_| self.is_cache()) {
            let _ = self.hold(pfns.start, |held| {
                held.frames(pfns)
                    .for_each(|(_, frame, _)| visit(frame.stamp()));
            });
        }
    }

    /// The stamp of the frame for `pfn`, and whether that is frozen.
    fn frame_state(&self, pfn: Pfn) -> Option<(u64, bool)> {
        let found = self.hold(pfn, |held| {
            let frame = held.frames(pfn..pfn + 1).next();
            frame.map(|(_, frame, is_frozen)| (frame.stamp(), is_frozen))
        });
        found.ok().flatten()
    }

    /// The stamp of the frame for `pfn`, if it has one and the range is a cache.
    pub(crate) fn stamp(&self, pfn: Pfn) -> Option<u64> {
        Some(self.frame_state(pfn).filter(|_| self.is_cache())?.0)
    }

    /// Whether the head of the compound page of `pfn` is frozen, if it has another frame than `pfn`.
    /// A compound page keeps its tails for as long as it keeps its head.
    fn head_is_frozen(&self, pfn: Pfn) -> Option<bool> {
        let head = self.units(pfn..pfn + 1).start;
        if head == pfn {
            return None;
        }
        Some(self.frame_state(head)?.1)
    }

    /// Unmaps the device-dax pages that the frame for `pfn` describes. They fault again.
    fn unmap_device_dax(&self, _: &Bound, pfn: Pfn) {
        let unit = 1 << self.geometry.order;
        let found = self.hold(pfn, |held| {
            let (_, frame, _) = held.frames(pfn..pfn + 1).next()?;
            let mut heads = (pfn.align_up(unit) - pfn..PFNS_IN_PAGE).step_by(unit as usize);
            let head = heads.find(|&head| frame.word(head, OFFSETS.mapping / 8) != 0)?;
            let index = frame.word(head, INDEX as usize / 8).saturating_sub(head);
            Some((
                frame.word(head, OFFSETS.mapping / 8) as *mut bindings::address_space,
                index,
            ))
        });
        if let Ok(Some((mapping, index))) = found {
            let (start, bytes) = (
                index.wrapping_mul(PAGE_SIZE),
                unit.max(PFNS_IN_PAGE) * PAGE_SIZE,
            );
            // SAFETY: The mapping is that of the device, which outlives its pagemap, which is held.
            // Any part of it may be unmapped at any time.
            unsafe { bindings::unmap_mapping_range(mapping, start as i64, bytes as i64, 0) };
        }
    }

    /// Freezes the old pages that look idle. Returns whether there were any.
    fn freeze(&self, bound: &Bound, recipe: &Recipe, sweep: Sweep) -> bool {
        let (telling, up_to, mut any) = (telling(), sweep.up_to.min(KEPT - 1), false);
        for pfn in self.pages(|frame, _| frame.stamp() <= up_to) {
            if self.users == Users::DeviceDax {
                self.unmap_device_dax(bound, pfn);
            }
            let may_go = self.head_is_frozen(pfn) != Some(false);
            let looks_idle = |frame: HeldFrame<'_>| {
                let is_idle = may_go
                    && frame.stamp() <= up_to
                    && frame.follows(pfn, recipe, self.geometry.order, &telling);
                if !is_idle {
                    frame.raise_stamp(sweep.restamp);
                }
                is_idle
            };
            any |= self.hold(pfn, |held| held.freeze(pfn, looks_idle)) == Ok(true);
        }
        any
    }

    /// Frees what is still frozen and is idle, and thaws the rest. Returns how many frames it freed.
    ///
    /// # Safety
    ///
    /// [`wait_for_users`] has run since anything was frozen.
    unsafe fn release<const N: usize>(
        &self,
        recipe: &Recipe,
        traffic: &Traffic<N>,
        sweep: Sweep,
    ) -> u64 {
        let (significant, mut freed) = (significant(self.users), 0);
        for pfn in self.pages(|_, is_frozen| is_frozen) {
            let may_go = self.head_is_frozen(pfn).is_none();
            // A fault enters its gate before it looks for its `struct page`s. So it is seen here, or it
            // finds them frozen and takes the lock.
            let is_wanted =
                || !traffic.chunk(self.chunk(pfn)).is_empty() && !Planted::NoGracePeriod.is_on();
            let is_idle = |frame: HeldFrame<'_>| {
                let is_idle = may_go
                    && !is_wanted()
                    && frame.follows(pfn, recipe, self.geometry.order, &significant);
                if !is_idle {
                    frame.raise_stamp(sweep.restamp);
                }
                is_idle
            };
            // SAFETY: The TLBs have been flushed, and `significant` says why the rest does not count.
            if let Ok(Some(frame)) = self.hold(pfn, |held| unsafe { held.release(pfn, is_idle) }) {
                freed += u64::from(self.put(frame));
            }
        }
        freed
    }

    /// Frees the tables that map nothing. Returns how many those were.
    fn release_tables(&self) -> u64 {
        let Ok(walkers) = Walkers::find() else {
            return 0;
        };
        let empty = self
            .each_section()
            .filter(|(_, it)| it.peek().is_some_and(|it| it.mapped == 0));
        let mut tables =
            empty.filter_map(|(pfns, _)| self.hold(pfns.start, |held| held.unlink_table()).ok()?);
        let mut freed = 0;
        loop {
            let batch: [Option<Pfn>; 32] = core::array::from_fn(|_| tables.next());
            if batch[0].is_none() {
                return freed;
            }
            wait_for_users();
            walkers.wait();
            for &table in batch.iter().flatten() {
                // SAFETY: It is the reference of the PMD entry, which no CPU knows any more.
                freed += u64::from(self.put(unsafe { Reference::from_pfn(table) }));
            }
        }
    }

    /// Gives back the frames that `sweep` selects, as far as they are idle. Returns how many.
    ///
    /// # Safety
    ///
    /// Every DAX fault on the range goes through `traffic`.
    pub(crate) unsafe fn sweep<const N: usize>(&self, traffic: &Traffic<N>, sweep: Sweep) -> u64 {
        // While the pagemap is held no section is removed.
        let Some(bound) =
            Bound::at(self.geometry.pfns.start).filter(|it| it.pgmap().id() == self.pgmap)
        else {
            return 0;
        };
        let _sweeping = self.sweeping.lock();
        let Some(recipes) = self.recipes.as_ref().filter(|_| self.is_cache()) else {
            return 0;
        };
        if !self.freeze(&bound, &recipes.data.1, sweep) {
            return 0;
        }
        wait_for_users();
        // SAFETY: Only the holder of `sweeping` freezes.
        unsafe { self.release(&recipes.data.1, traffic, sweep) + self.release_tables() }
    }
}
