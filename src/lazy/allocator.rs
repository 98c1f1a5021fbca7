// SPDX-License-Identifier: GPL-2.0

//! Finds memory for `struct page`s, for each kind of caller.
//!
//! | caller | tries, in order |
//! |---|---|
//! | a DAX fault | reclaim and swap, the reserve, the OOM killer |
//! | a write that may sleep | reclaim without I/O, the reserve, the OOM killer |
//! | a read that may sleep | reclaim without I/O, the shared page |
//! | any other access | the allocator without waiting, the reserve; a read, the shared page |
//!
//! The caller's locks may forbid the OOM killer. So a thread refills the reserve, and calls that.

#![forbid(unsafe_code)]

use super::{
    range::{Account, LazyRange},
    reclaim::Reclaimer,
    states::section::MapError,
    vmemmap::{subsections, Hold, Missing, Users},
};
use crate::{
    base::AtomicWord,
    fill::{Delta, Pfn, Pfns},
    planted::Planted,
    sys::{
        context::MaySleep,
        machine,
        mm::{
            frames::{Effort, Frame, Spares, Stock},
            layout::SUBSECTION_PAGES,
            owner::Name,
        },
        time,
        topology::Node,
    },
};
use core::ops::Range;
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

/// Pages kept for faults to which the allocator gives none.
const RESERVED: usize = 64;

/// The log gets at most `LOG_BURST` refusals in this time.
const LOG_PERIOD: Delta = Delta::from_millis(5000);
const LOG_BURST: u64 = 5;

/// An access to a `struct page` that has faulted.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    /// Whose `struct page` it is.
    pub(crate) pfn: Pfn,
    /// Whether it is a write.
    pub(crate) is_write: bool,
    /// The address of the instruction.
    pub(crate) caller: usize,
}

/// The memory of all lazy ranges.
pub(crate) struct Allocator {
    pub(crate) reclaimer: Arc<Reclaimer>,
    pub(super) reserve: Stock,
    /// Whether the thread has to [`Allocator::help`].
    needs_help: AtomicWord,
    /// Whether a task has found no memory, and cannot do without.
    is_starving: AtomicWord,
    pub(super) refused: AtomicWord,
    /// The latest period with a line in the log.
    log_period: AtomicWord,
    /// The refusals before that period.
    refused_before: AtomicWord,
}

impl Allocator {
    pub(super) fn new(reclaimer: Arc<Reclaimer>) -> Result<Self, AllocError> {
        Ok(Self {
            reclaimer,
            reserve: Stock::new(RESERVED)?,
            needs_help: AtomicWord::new(),
            is_starving: AtomicWord::new(),
            refused: AtomicWord::new(),
            log_period: AtomicWord::new(),
            refused_before: AtomicWord::new(),
        })
    }

    /// Counts and logs that `what` got no memory for a device. Any context may call it.
    pub(super) fn refuse(&self, device: &Name, account: Option<&Account>, what: &str) {
        if let Some(account) = account {
            account.refused.fetch_add(1);
        }
        let count = self.refused.fetch_add(1);
        let period = 1 + time::now_anywhere().as_nanos() / LOG_PERIOD.as_nanos();
        if self.log_period.load() != period {
            self.log_period.store(period);
            self.refused_before.store(count);
        }
        if count.wrapping_sub(self.refused_before.load()) < LOG_BURST {
            pr_warn!(
                "{}",
                format_args!(
                    "lazy: refused device={device} total={}: no memory for {what}\n",
                    count + 1
                )
            );
        }
    }

    /// Fills the reserve, without killing for it.
    pub(super) fn refill(&self, context: MaySleep<'_>) -> bool {
        self.reserve
            .fill(|| Frame::new(context, Node::ANY, Effort::Reclaim))
    }

    fn call_for_help(&self) {
        self.needs_help.store(1);
        self.reclaimer.wakeup.wake();
    }

    /// For the thread: does what a fault could not, if one has asked for that.
    pub(super) fn help(&self, context: MaySleep<'_>) {
        if self.needs_help.take() == 0 {
            return;
        }
        for range in self
            .reclaimer
            .ranges
            .all()
            .filter(|it| it.account.refused.load() > 0)
        {
            range.unmap_all_shared(context);
        }
        if self.is_starving.take() != 0 {
            let mut frame = Frame::new(context, Node::ANY, Effort::Kill);
            self.reserve.fill(|| frame.take());
        }
        // An allocation that may wait wakes kswapd, which one without waiting does not.
        drop(Frame::new(context, Node::ANY, Effort::Reclaim));
        self.refill(context);
        self.reclaimer.enforce_cap(context);
    }

    /// One frame for a task. Unless `gives_up` says so, it waits for as long as an allocation would.
    #[inline]
    fn allocate(
        &self,
        context: MaySleep<'_>,
        node: Node,
        effort: Effort,
        gives_up: fn() -> bool,
    ) -> Option<Frame> {
        loop {
            let frame = Frame::new(context, node, effort);
            if frame.is_some() || gives_up() {
                return frame;
            }
            if let Some(frame) = self.scrape(context) {
                return Some(frame);
            }
        }
    }

    /// What a task does between two allocations that fail.
    #[cold]
    fn scrape(&self, context: MaySleep<'_>) -> Option<Frame> {
        let nodes = 0..self.reclaimer.ranges.lru.nodes();
        if self.reclaimer.shrink_now(context, nodes, false) > 0 {
            return None;
        }
        let frame = self.reserve.take();
        self.is_starving.store(frame.is_none().into());
        self.call_for_help();
        if frame.is_none() {
            time::pause(Delta::from_millis(10));
        }
        frame
    }

    /// What a fault that may not sleep can have.
    fn spares(&self, node: Node) -> Spares<'_> {
        if Planted::NoAtomicMemory.is_on() {
            return Spares::default();
        }
        Spares::at_once(node, &self.reserve)
    }

    /// Serves `fault` by `map`, or else a read by the shared page, and counts it.
    fn serve_by(
        &self,
        range: &LazyRange,
        fault: Fault,
        map: impl FnOnce() -> Result<(), MapError>,
    ) -> bool {
        let began = time::now_anywhere();
        range.count_refaults(fault.pfn, 1);
        let is_served = match map() {
            Ok(()) => true,
            Err(MapError::Absent | MapError::Nested) => false,
            Err(MapError::NoMemory | MapError::SharedPage) => {
                let what = if fault.is_write {
                    "a write that cannot wait"
                } else {
                    "a reader, which gets the shared page"
                };
                self.refuse(range.name(), Some(&range.account), what);
                let shows_shared = !fault.is_write && range.map_shared(fault.pfn);
                self.call_for_help();
                shows_shared
            }
        };
        range
            .account
            .faults
            .add(fault.caller as u64, time::now_anywhere() - began);
        is_served
    }

    /// Serves `fault` in any context, without sleeping. If it returns `false`, the kernel oopses.
    pub(crate) fn serve_at_once(&self, range: &LazyRange, fault: Fault) -> bool {
        let mut spares = self.spares(range.geometry().node);
        let is_served = self.serve_by(range, fault, || {
            range.touch(fault.pfn..fault.pfn + 1, &mut spares)
        });
        if range.is_overcommitted() {
            self.call_for_help();
        }
        is_served
    }

    /// The same for a task that may sleep, and whose locks are not known.
    pub(crate) fn serve(&self, context: MaySleep<'_>, range: &LazyRange, fault: Fault) -> bool {
        let gives_up = if fault.is_write { || false } else { || true };
        let allocate = &mut || {
            self.reclaimer.make_room(context);
            self.allocate(context, range.geometry().node, Effort::NoIo, gives_up)
        };
        let page = fault.pfn..fault.pfn + 1;
        self.serve_by(range, fault, || {
            // Whoever has the head of a compound page may read its tails with interrupts off.
            if !range.populate(context, range.units(page.clone()), allocate) {
                return Err(MapError::NoMemory);
            }
            // If reclaim has been quicker, the access faults again. A section that is gone would too.
            match range.touch(page, &mut Spares::default()) {
                Err(MapError::Absent) => Err(MapError::Absent),
                _ => Ok(()),
            }
        })
    }

    /// Maps `pfns` and the rest of their compound pages for a DAX fault, and keeps them from reclaim.
    /// There is no hold unless they are in a cache for these `users`. `file_system` is asked only if frames are needed.
    #[inline(always)]
    pub(crate) fn hold(
        &self,
        context: MaySleep<'_>,
        pfns: Range<Pfn>,
        users: Users,
        file_system: impl FnOnce() -> Option<usize>,
    ) -> Result<Option<Hold>, AllocError> {
        let first_try = self.reclaimer.ranges.with(pfns.start, |range| {
            let unit = range.units(pfns.clone());
            if range.users() != users || !range.needs_entries() || !range.is_unfinished() {
                Ok(None)
            } else if unit.pages() > SUBSECTION_PAGES {
                Err(None)
            } else {
                let node = range.is_overcommitted().then_some(range.geometry().node);
                range
                    .hold_frames(unit, true)
                    .map_err(|missing| Some((node, missing)))
            }
        });
        match first_try {
            None => Ok(None),
            Some(Ok(hold)) => Ok(hold),
            Some(Err(lack)) => self.fill(context, pfns, lack, file_system()),
        }
    }

    /// The rest of [`Allocator::hold`]. If it is known what they `lack`, that takes no reference to
    /// their range, which all CPUs would write to.
    #[inline(never)]
    fn fill(
        &self,
        context: MaySleep<'_>,
        pfns: Range<Pfn>,
        lack: Option<(Option<Node>, Missing)>,
        file_system: Option<usize>,
    ) -> Result<Option<Hold>, AllocError> {
        let (ranges, is_killed) = (&self.reclaimer.ranges, || machine::is_killed());
        // A fault on a file has done that before it locked its entry.
        if file_system.is_none() {
            self.reclaimer.make_room(context);
        }
        if let Some((node, missing)) = lack {
            let mut spares = Spares::default();
            for _ in 0..missing.frames + missing.tables {
                match node.and_then(|node| self.allocate(context, node, Effort::Reclaim, is_killed))
                {
                    Some(frame) => spares.add(frame),
                    None => break,
                }
            }
            let hold = ranges.with(pfns.start, |range| {
                range.count_refaults(pfns.start, missing.frames);
                if let Some(file_system) = file_system {
                    range.note_file_system(file_system);
                }
                let unit = range.units(pfns.clone());
                range.touch(unit.clone(), &mut spares).ok()?;
                range.hold_frames(unit, false).ok()
            });
            ranges.lru.drain_if_full(context);
            if let Some(Some(hold)) = hold {
                return Ok(hold);
            }
        }
        let Some(range) = ranges.find(pfns.start) else {
            return Ok(None);
        };
        let unit = range.units(pfns);
        if lack.is_none() && range.hold_frames(unit.start..unit.start + 1, true).is_err() {
            range.count_refaults(unit.start, range.own_frames(unit.clone()));
        }
        self.populate_and_hold(context, &range, unit, is_killed)
            .inspect_err(|_| {
                self.refuse(
                    range.name(),
                    Some(&range.account),
                    "a mapping of a task that is killed",
                );
            })
    }

    /// Maps `pfns`, which are one compound page or lie in one subsection, however long that takes.
    fn populate_and_hold(
        &self,
        context: MaySleep<'_>,
        range: &LazyRange,
        pfns: Range<Pfn>,
        gives_up: fn() -> bool,
    ) -> Result<Option<Hold>, AllocError> {
        let allocate =
            &mut || self.allocate(context, range.geometry().node, Effort::Reclaim, gives_up);
        let head = pfns.start.block(SUBSECTION_PAGES).within(&pfns);
        let hold = loop {
            if !range.populate(context, head.clone(), allocate) {
                return Err(AllocError);
            }
            if let Ok(hold) = range.hold_frames(head.clone(), false) {
                break hold;
            }
        };
        if !range.populate(context, head.end..pfns.end, allocate) {
            return Err(AllocError);
        }
        Ok(hold)
    }

    /// Maps `pfns` until the unbind, for a driver that may keep their pages without a trace in them.
    pub(crate) fn keep(&self, context: MaySleep<'_>, pfns: Range<Pfn>) -> Result<(), AllocError> {
        let range = self.reclaimer.ranges.find(pfns.start);
        let Some(range) = range.filter(|it| it.needs_entries() && it.is_unfinished()) else {
            return Ok(());
        };
        for part in subsections(pfns.within(&range.geometry().all)) {
            self.reclaimer.make_room(context);
            let Ok(_hold) = self.populate_and_hold(context, &range, part.clone(), || true) else {
                self.refuse(
                    range.name(),
                    Some(&range.account),
                    "pages that a driver keeps",
                );
                return Err(AllocError);
            };
            range.keep(part);
        }
        Ok(())
    }

    /// Frees what it can of the RAM of `pfns`, which is to be taken offline. Returns whether it had any.
    pub(crate) fn vacate(&self, context: MaySleep<'_>, pfns: Range<Pfn>) -> bool {
        let had_reserve = self.reserve.free_within(&pfns);
        self.reclaimer.vacate(context, pfns) || had_reserve
    }
}
