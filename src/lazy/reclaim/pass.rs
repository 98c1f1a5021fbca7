// SPDX-License-Identifier: GPL-2.0

//! One batch of reclaim: looks at some frames, takes their pages from files, and frees them.

#![forbid(unsafe_code)]

use super::Reclaimer;
use crate::{
    fill::{Instant, Pfn},
    lazy::{
        range::LazyRange,
        vmemmap::{
            lru::{Lists, Queue},
            sweep::{Group, Usage},
        },
    },
    sys::{context::MaySleep, machine, time},
};
use core::ops::Range;
use kernel::sync::Arc;

/// The most frames that one pass sets out to free. They share one flush of the TLBs.
pub(super) const BATCH: u64 = 256;

/// Which frames may go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// None. They are only put on the right queue.
    Nothing,
    /// Those whose pages nobody maps.
    Unmapped,
    /// Also those whose pages must be unmapped first.
    Mapped,
}

/// The holder of the lists. It must be ended, to thaw what it has frozen.
pub(super) struct Pass<'a> {
    reclaimer: &'a Reclaimer,
    context: MaySleep<'a>,
    pub(super) lists: Lists<'a>,
    /// Whether dirty DAX entries are written back, so that they can go.
    pub(super) writes_back: bool,
    /// Whether it also takes from ranges that are being finished.
    pub(super) is_emergency: bool,
    began: Instant,
    frozen: u64,
    /// The range of the latest frame, which is likely to be that of the next.
    latest: Option<Arc<LazyRange>>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(reclaimer: &'a Reclaimer, context: MaySleep<'a>) -> Self {
        Self {
            reclaimer,
            context,
            lists: reclaimer.ranges.lru.lock(context),
            writes_back: true,
            is_emergency: false,
            began: time::now(),
            frozen: 0,
            latest: None,
        }
    }

    /// How many frames it is about to free.
    pub(super) fn frozen(&self) -> u64 {
        self.frozen
    }

    fn take_range(&mut self, pfn: Pfn) -> Option<Arc<LazyRange>> {
        match self.latest.take() {
            Some(range) if range.geometry().all.contains(&pfn) => Some(range),
            _ => {
                let range = self.reclaimer.ranges.find(pfn)?;
                range.account.peak_bytes.raise(range.ram_bytes());
                Some(range)
            }
        }
    }

    /// Looks at the group of `pfn`.
    fn inspect(&mut self, range: &LazyRange, pfn: Pfn) -> Option<Group> {
        let mut group = range.inspect(&mut self.lists, pfn)?;
        group.usage = (self.reclaimer.ranges.dax).usage(self.context, &self.lists, range, &group);
        Some(group)
    }

    /// Where `group` belongs, if it is to stay.
    fn queue_for(&self, range: &LazyRange, group: &Group, reach: Reach) -> Option<Queue> {
        let is_finishing = range.account.finishers.load() > 0 && !self.is_emergency;
        // The reclaim of the cgroup that pays for it cannot get at it.
        let reach = if group.is_charged {
            Reach::Mapped
        } else {
            reach
        };
        match group.usage {
            _ if is_finishing => Some(Queue::Stuck),
            Usage::Pinned => Some(Queue::Stuck),
            Usage::Faulting => Some(Queue::Recent),
            Usage::Mapped if reach < Reach::Mapped => Some(Queue::Mapped),
            Usage::Unmapped if reach < Reach::Unmapped => Some(Queue::Recent),
            Usage::Mapped | Usage::Unmapped => None,
        }
    }

    /// Freezes `group`, or else moves it to `queue` or to where it belongs. Returns its frames.
    fn treat(&mut self, range: &LazyRange, group: &Group, queue: Option<Queue>) -> u64 {
        let mut queue = match queue {
            Some(queue) => queue,
            None => {
                range.note_taken(&group.pfns, self.began);
                let dax = &self.reclaimer.ranges.dax;
                let is_done = dax.evict(self.context, &self.lists, range, group, self.writes_back);
                let frozen = range.freeze(&mut self.lists, group.pfns.clone());
                self.frozen += frozen;
                match (frozen, is_done) {
                    (1.., _) => return frozen,
                    (0, true) => Queue::Stuck,
                    // It may be dirty, and is not to be tried again by each caller that cannot help that.
                    (0, false) if !self.writes_back => Queue::Mapped,
                    (0, false) => Queue::Recent,
                }
            }
        };
        if group.is_charged {
            self.reclaimer.has_charged.store(1);
            queue = Queue::Stuck;
        }
        range.requeue(&mut self.lists, group.pfns.clone(), queue)
    }

    /// Treats the oldest group of a queue. One that a fault has asked for again gets another round.
    /// Returns how many frames it had.
    fn treat_oldest(&mut self, node: usize, queue: Queue, reach: Reach) -> Option<u64> {
        let pfn = self.lists.oldest(node, queue)?;
        let range = self.take_range(pfn);
        let group = range.as_ref().and_then(|it| self.inspect(it, pfn));
        let (Some(range), Some(group)) = (range, group) else {
            self.lists.pass_over(node, queue);
            return Some(1);
        };
        let next = match self.queue_for(&range, &group, reach) {
            None | Some(Queue::Mapped) if group.is_referenced => Some(Queue::Recent),
            next => next,
        };
        let frames = self.treat(&range, &group, next);
        self.latest = Some(range);
        Some(frames.max(1))
    }

    /// Goes once through a queue, the oldest first, until `wanted` frames are frozen in all.
    pub(super) fn scan(&mut self, node: usize, queue: Queue, reach: Reach, wanted: u64) {
        let mut left = self.lists.len(node, queue);
        while left > 0 && self.frozen < wanted {
            let frames = self.treat_oldest(node, queue, reach);
            left = left.saturating_sub(frames.unwrap_or(left));
            machine::cond_resched();
        }
    }

    /// Treats the first groups of `range` within `pfns`, whatever their age. Returns the rest.
    pub(super) fn sweep(
        &mut self,
        range: &LazyRange,
        mut pfns: Range<Pfn>,
        reach: Reach,
    ) -> Range<Pfn> {
        let mut frames = 0;
        while frames < BATCH && !pfns.is_empty() {
            let next = range.next_frame(pfns.clone());
            let Some(group) = next.and_then(|pfn| self.inspect(range, pfn)) else {
                return pfns.end..pfns.end;
            };
            frames += self.treat(range, &group, self.queue_for(range, &group, reach));
            pfns.start = group.pfns.end;
        }
        pfns
    }

    /// Frees what is still frozen and idle. Returns how many pages of RAM that saves.
    pub(super) fn end(mut self) -> u64 {
        if self.frozen == 0 {
            return 0;
        }
        self.lists.flush(self.context);
        let frees_tables = self.reclaimer.ranges.can_free_tables();
        let mut total = 0;
        while let Some(pfn) = self.lists.any_frozen() {
            // A range has frames on the lists only while it can be found.
            let Some(range) = self.take_range(pfn) else {
                break;
            };
            let freed = range.release(&mut self.lists, pfn, frees_tables);
            range.account.reclaimed_pages.fetch_add(freed);
            total += freed;
            self.latest = Some(range);
        }
        self.lists.free_unused();
        self.reclaimer.has_freed(self.lists.tables());
        total
    }
}
