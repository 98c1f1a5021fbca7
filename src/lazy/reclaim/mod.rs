// SPDX-License-Identifier: GPL-2.0

//! Decides which `struct page`s are given back, and when.
//!
//! Whoever needs the memory does the work, a batch at a time: a fault at the cap, kswapd, or direct
//! reclaim. Frames go in the order of their age, and those of mapped pages after all others.

#![forbid(unsafe_code)]

mod oom;
mod pass;

pub(crate) use pass::Reach;

use super::{
    range::LazyRange,
    ranges::Ranges,
    vmemmap::lru::{self, Queue},
};
use crate::{
    base::AtomicWord,
    fill::{Delta, Instant, Pfn, Pfns},
    sys::{
        context::MaySleep,
        kthread::Wakeup,
        machine,
        mm::{
            frames,
            layout::PAGE_SIZE,
            shrinker::{Demand, Shrinkable},
        },
        per_cpu, time,
    },
};
use core::ops::Range;
use kernel::{prelude::*, sync::Arc};
use pass::{Pass, BATCH};

/// At the cap, this share of it is freed at once, and is left to mapped pages whatever is pinned.
const CAP_SHARE: u64 = 8;

/// One instruction can need this many faults: its code, its source and its target may each cross an edge.
const FAULTS_IN_A_STEP: u64 = 8;
/// The frames that each CPU is left for that.
const FRAMES_FOR_A_CPU: u64 = 64;

/// The thread is woken for this many page tables.
const MANY_TABLES: u64 = 32;

/// Nothing tells reclaim that pages are no longer mapped or pinned, so it looks at them again. That
/// is spaced out by the length of their queue, and costs a fixed share of the time or of the work.
#[derive(Default)]
struct Recheck {
    latest: AtomicWord,
    /// The frames that have been freed since.
    freed: AtomicWord,
}

impl Recheck {
    const LEAST_WAIT: Delta = Delta::from_millis(1000);
    const MICROS_FOR_A_FRAME: u64 = 20;
    const FRAMES_FOR_A_FREED_ONE: u64 = 8;

    fn is_due(&self, frames: u64) -> bool {
        let wait = Delta::from_micros(frames * Self::MICROS_FOR_A_FRAME).max(Self::LEAST_WAIT);
        self.freed.load() * Self::FRAMES_FOR_A_FREED_ONE >= frames
            || time::now() - Instant::from_nanos(self.latest.load()) >= wait
    }

    fn done(&self) {
        self.latest.store(time::now().as_nanos());
        self.freed.store(0);
    }
}

/// What is wanted of one pass.
#[derive(Clone, Copy)]
struct Want {
    frames: u64,
    /// With so many, it looks no further than at those that are known to be unmapped.
    least: u64,
    /// If mapped pages may go, how many frames are to be left to them.
    leaves_mapped: Option<u64>,
}

/// Gives back the frames of overcommitted ranges.
#[pin_data]
pub(crate) struct Reclaimer {
    pub(super) ranges: Arc<Ranges>,
    /// `max_ram` in pages, or 0.
    cap: AtomicWord,
    /// The pages at which a fault makes room. It is above the cap while too little can go.
    limit: AtomicWord,
    /// For mapped and for stuck frames, on each node.
    rechecks: KVVec<[Recheck; 2]>,
    /// Whether a cgroup may be paying for any frame.
    has_charged: AtomicWord,
    /// Whether the thread has to [`Reclaimer::tidy`].
    is_untidy: AtomicWord,
    /// Rises each time that the OOM killer is about to run.
    pub(super) emergencies: AtomicWord,
    kills: oom::Kills,
    #[pin]
    pub(super) wakeup: Wakeup,
}

impl Reclaimer {
    pub(super) fn new(ranges: Arc<Ranges>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            rechecks: per_cpu::defaults(ranges.lru.nodes())?,
            ranges,
            cap: AtomicWord::new(),
            limit: AtomicWord::new(),
            has_charged: AtomicWord::new(),
            is_untidy: AtomicWord::new(),
            emergencies: AtomicWord::new(),
            kills: oom::Kills::default(),
            wakeup <- Wakeup::new(),
        })
    }

    /// The frames that are left to mapped pages in any case, so that every instruction can end.
    fn floor(&self) -> u64 {
        let for_one_step = FAULTS_IN_A_STEP * self.ranges.largest_fault();
        for_one_step.max(FRAMES_FOR_A_CPU * u64::from(machine::cpus()))
    }

    /// Puts the mapped and the stuck frames of `node` where they belong now, if that is due.
    fn recheck(&self, pass: &mut Pass<'_>, node: usize, is_forced: bool) {
        for (recheck, queue) in self.rechecks[node]
            .iter()
            .zip([Queue::Mapped, Queue::Stuck])
        {
            if is_forced || recheck.is_due(pass.lists.len(node, queue)) {
                pass.scan(node, queue, Reach::Nothing, u64::MAX);
                recheck.done();
            }
        }
    }

    /// Freezes frames of `nodes`. It unmaps pages only if it finds too few others.
    fn collect(&self, pass: &mut Pass<'_>, nodes: impl Iterator<Item = usize> + Clone, want: Want) {
        // The second round gets those that a fault had asked for again.
        for node in nodes.clone().chain(nodes.clone()) {
            pass.scan(node, Queue::Recent, Reach::Unmapped, want.frames);
        }
        if pass.frozen() < want.least {
            for node in nodes.clone() {
                self.recheck(pass, node, false);
                pass.scan(node, Queue::Recent, Reach::Unmapped, want.frames);
            }
        }
        if let (Some(left), true) = (want.leaves_mapped, pass.frozen() < want.least) {
            let evictable = pass.lists.total(Queue::Mapped) + pass.lists.total(Queue::Recent);
            let frames = want
                .frames
                .min(pass.frozen() + evictable.saturating_sub(left));
            for node in nodes.clone() {
                pass.scan(node, Queue::Mapped, Reach::Mapped, frames);
            }
        }
        for recheck in nodes.flat_map(|node| &self.rechecks[node]) {
            recheck.freed.fetch_add(pass.frozen());
        }
    }

    /// Notes the end of a pass, after which `tables` wait to be freed.
    fn has_freed(&self, tables: u64) {
        if self.is_untidy.cmpxchg(0, 1).is_ok() || tables >= MANY_TABLES {
            self.wakeup.wake();
        }
    }

    /// Whether one more fault could pass the limit.
    #[inline]
    fn is_full(&self) -> bool {
        let limit = self.limit.load();
        limit != 0 && self.ranges.cached_pages() > limit
    }

    /// The limit while enough can go. It leaves room for the frames that other CPUs have not listed yet.
    fn usual_limit(&self) -> u64 {
        let cap = self.cap.load();
        cap - (cap / CAP_SHARE).min(lru::MOST_UNLISTED * u64::from(machine::cpus()))
    }

    /// Frees one batch for the cap. Returns whether it freed any.
    #[cold]
    fn shrink_to_cap(&self, context: MaySleep<'_>) -> bool {
        let mut pass = Pass::new(self, context);
        let (limit, floor) = (self.usual_limit(), self.floor());
        if !self.is_full() {
            return false;
        }
        let room = (limit / CAP_SHARE).min(BATCH).max(floor / 2);
        let excess = self.ranges.cached_pages().saturating_sub(limit).min(BATCH);
        let want = Want {
            frames: excess + room,
            least: excess,
            leaves_mapped: Some(floor.max(limit / CAP_SHARE)),
        };
        let fullest = (0..pass.lists.nodes()).max_by_key(|&node| self.ranges.lru.frames_on(node));
        let nodes = (0..pass.lists.nodes()).cycle().skip(fullest.unwrap_or(0));
        self.collect(&mut pass, nodes.take(self.rechecks.len()), want);
        if pass.frozen() < want.least {
            self.limit
                .store(self.ranges.cached_pages() - pass.frozen() + room);
            self.has_freed(0);
        } else {
            self.limit.store(limit);
        }
        pass.end() > 0
    }

    /// Makes room for a fault under the cap, as far as that can be done.
    #[inline]
    pub(crate) fn make_room(&self, context: MaySleep<'_>) {
        if self.is_full() {
            self.shrink_to_cap(context);
        }
    }

    /// Frees all that is above the cap, as far as that can be done.
    pub(super) fn enforce_cap(&self, context: MaySleep<'_>) {
        self.limit.store(self.usual_limit());
        while self.cap.load() > 0 && self.ranges.cached_pages() > self.usual_limit() {
            self.limit.store(self.usual_limit());
            if !self.shrink_to_cap(context) {
                break;
            }
        }
    }

    /// 0 is no cap.
    pub(super) fn set_cap(&self, context: MaySleep<'_>, bytes: u64) {
        self.cap.store(bytes / PAGE_SIZE);
        self.enforce_cap(context);
    }

    /// Frees one batch on `nodes`, for somebody who has found no memory. Returns how many pages.
    pub(super) fn shrink_now(
        &self,
        context: MaySleep<'_>,
        nodes: impl Iterator<Item = usize> + Clone,
        is_emergency: bool,
    ) -> u64 {
        let mut pass = Pass::new(self, context);
        pass.is_emergency = is_emergency;
        let want = Want {
            frames: BATCH,
            least: 1,
            leaves_mapped: Some(self.floor()),
        };
        self.collect(&mut pass, nodes.clone(), want);
        if pass.frozen() == 0 && is_emergency {
            for node in nodes.clone() {
                self.recheck(&mut pass, node, true);
            }
            self.collect(&mut pass, nodes, want);
        }
        pass.end()
    }

    /// Gives back the frames of `range` within `pfns`, whatever their age. Returns how many pages.
    fn sweep(
        &self,
        context: MaySleep<'_>,
        range: &LazyRange,
        mut pfns: Range<Pfn>,
        reach: Reach,
    ) -> u64 {
        let mut freed = 0;
        range.account.peak_bytes.raise(range.ram_bytes());
        while range.is_cache() && !pfns.is_empty() {
            let mut pass = Pass::new(self, context);
            pfns = pass.sweep(range, pfns, reach);
            freed += pass.end();
            machine::cond_resched();
        }
        freed
    }

    /// The same for all of `range`. The page allocator has the memory when it returns.
    pub(crate) fn give_back(&self, context: MaySleep<'_>, range: &LazyRange, reach: Reach) {
        if self.sweep(context, range, range.geometry().all.clone(), reach) > 0 {
            self.ranges.free_tables(context);
            self.limit.store(self.usual_limit());
        }
    }

    /// Gives back the idle frames and the page tables that lie within `ram`. Returns whether there were any.
    pub(super) fn vacate(&self, context: MaySleep<'_>, ram: Range<Pfn>) -> bool {
        let mut freed = 0;
        for page in ram.every(1) {
            machine::cond_resched();
            let Some(pfn) = lru::label_of(page) else {
                continue;
            };
            let Some(range) = self.ranges.find(pfn) else {
                continue;
            };
            if let Some(pfns) = range.users_of(page, pfn) {
                freed += self.sweep(context, &range, pfns, Reach::Unmapped);
            }
        }
        let had_tables = self.ranges.free_tables(context);
        frames::drain_all_pages(context);
        freed > 0 || had_tables
    }

    /// Whether [`Reclaimer::tidy`] has anything to do.
    pub(super) fn is_untidy(&self) -> bool {
        self.is_untidy.load() | self.has_charged.load() != 0
    }

    /// What the thread does a moment after any reclaim, and for as long as frames are kept past the cap or
    /// charged to a cgroup.
    pub(super) fn tidy(&self, context: MaySleep<'_>) {
        self.is_untidy.store(0);
        if self.has_charged.take() != 0 {
            let mut pass = Pass::new(self, context);
            for node in 0..pass.lists.nodes() {
                pass.scan(node, Queue::Stuck, Reach::Nothing, u64::MAX);
            }
            pass.end();
        }
        if self.limit.load() > self.usual_limit() {
            self.enforce_cap(context);
        }
        if self.ranges.free_tables(context) | self.ranges.lru.take_freed() {
            frames::drain_all_pages(context);
        }
    }

    /// Frees all frames of `node` whose pages nobody maps.
    fn drop_caches(&self, context: MaySleep<'_>, node: usize) -> u64 {
        let mut pass = Pass::new(self, context);
        self.recheck(&mut pass, node, true);
        // Each may need a second round. Those that are added meanwhile are not waited for.
        let passes = 2 * pass.lists.len(node, Queue::Recent).div_ceil(BATCH);
        let mut freed = pass.end();
        for _ in 0..passes {
            let mut pass = Pass::new(self, context);
            pass.scan(node, Queue::Recent, Reach::Unmapped, BATCH);
            freed += pass.end();
        }
        self.ranges.free_tables(context);
        freed
    }
}

impl Shrinkable for Reclaimer {
    const BATCH: u64 = BATCH;

    fn count(&self, node: usize) -> u64 {
        self.ranges.lru.frames_on(node)
    }

    fn scan(&self, context: MaySleep<'_>, demand: &Demand) -> u64 {
        if demand.drops_caches {
            return self.drop_caches(context, demand.node);
        }
        let mut pass = Pass::new(self, context);
        pass.writes_back = demand.may_write_back;
        // A mapped page is likely to be dirty, and would be unmapped for nothing.
        let may_unmap = demand.may_write_back && demand.is_real_shortage();
        let want = Want {
            frames: demand.pages.min(BATCH),
            least: 1,
            leaves_mapped: may_unmap.then(|| self.floor()),
        };
        self.collect(&mut pass, demand.node..demand.node + 1, want);
        pass.end()
    }
}
