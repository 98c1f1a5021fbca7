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

use super::{
    drivers::Users,
    range::{Account, LazyRange},
    reclaim::Reclaimer,
    states::section::MapError,
    vmemmap::KEPT,
};
use crate::{
    base::AtomicWord,
    fill::Pfn,
    planted::Planted,
    sys::{
        context::MaySleep,
        kthread::Wakeup,
        machine,
        mm::{
            frames::{Effort, Frame, Spares, Stock},
            owner::Name,
        },
        time,
        topology::Node,
    },
};
use kernel::{prelude::*, sync::Arc};

/// Pages kept for faults to which the allocator gives none.
const RESERVED: usize = 64;

/// The log gets at most `LOG_BURST` refusals in this time.
const LOG_PERIOD_NS: u64 = 5_000_000_000;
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

/// Who asks for `struct page`s before using them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A DAX fault, which keeps reclaim away until it ends.
    Fault,
    /// Somebody else, who may keep the pages without a trace in them.
    Other,
}

/// The memory of all lazy ranges.
#[pin_data]
pub(crate) struct Allocator {
    pub(super) reclaimer: Arc<Reclaimer>,
    pub(super) reserve: Stock,
    /// Whether a task has found no memory, and cannot do without.
    is_starving: AtomicWord,
    pub(super) refused: AtomicWord,
    /// The latest period with a line in the log, and the refusals before it.
    logged: [AtomicWord; 2],
    #[pin]
    wakeup: Wakeup,
}

impl Allocator {
    pub(super) fn new(reclaimer: Arc<Reclaimer>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            reclaimer,
            reserve: Stock::new(RESERVED)?,
            is_starving: AtomicWord::default(),
            refused: AtomicWord::default(),
            logged: Default::default(),
            wakeup <- Wakeup::new(),
        })
    }

    /// Counts and logs that `what` got no memory for a device. Any context may call it.
    pub(super) fn refuse(&self, device: &Name, account: Option<&Account>, what: &str) {
        if let Some(account) = account {
            account.refused.fetch_add(1);
        }
        let (count, period) = (
            self.refused.fetch_add(1),
            1 + machine::now_anywhere() / LOG_PERIOD_NS,
        );
        if self.logged[0].load() != period {
            self.logged[0].store(period);
            self.logged[1].store(count);
        }
        if count.wrapping_sub(self.logged[1].load()) < LOG_BURST {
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

    /// The body of the thread, which does what a fault could not.
    pub(super) fn work(&self, context: MaySleep<'_>) {
        while self.wakeup.wait() {
            self.reclaimer
                .ranges
                .all()
                .for_each(|range| range.unmap_all_shared());
            if self.is_starving.cmpxchg(1, 0).is_ok() {
                let mut frame = Frame::new(context, Node::ANY, Effort::Kill);
                self.reserve.fill(|| frame.take());
            }
            // An allocation that may wait wakes kswapd, which one without waiting does not.
            drop(Frame::new(context, Node::ANY, Effort::Reclaim));
            self.refill(context);

            self.reclaimer.make_room();
        }
    }

    /// One frame for a task. Unless `gives_up` says so, it waits for as long as an allocation would.
    fn allocate(
        &self,
        context: MaySleep<'_>,
        node: Node,
        effort: Effort,
        gives_up: fn() -> bool,
    ) -> Option<Frame> {
        self.reclaimer.make_room();
        self.reclaimer.tick();
        loop {
            let frame = Frame::new(context, node, effort);
            if frame.is_some() || gives_up() {
                return frame;
            }
            let frame = self.reserve.take();
            self.is_starving.store(frame.is_none().into());
            self.wakeup.wake();
            if frame.is_some() {
                return frame;
            }
            machine::pause(10_000);
        }
    }

    /// What a fault that may not sleep can have.
    fn spares(&self, node: Node) -> Spares<'_> {
        self.reclaimer.tick();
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
                self.wakeup.wake();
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
            range.touch(fault.pfn..fault.pfn + 1, self.stamp(), &mut spares)
        });
        if range.is_overcommitted() {
            self.wakeup.wake();
        }
        is_served
    }

    /// The same for a task that may sleep, and whose locks are not known.
    pub(crate) fn serve(&self, context: MaySleep<'_>, range: &LazyRange, fault: Fault) -> bool {
        let gives_up = if fault.is_write { || false } else { || true };
        let allocate =
            &mut || self.allocate(context, range.geometry().node, Effort::NoIo, gives_up);
        let page = fault.pfn..fault.pfn + 1;
        self.serve_by(range, fault, || {
            // Whoever has the head of a compound page may read its tails with interrupts off.
            if !range.populate(context, range.units(page.clone()), self.stamp(), allocate) {
                return Err(MapError::NoMemory);
            }
            // If reclaim has been quicker, the access faults again. A section that is gone would too.
            match range.touch(page, 0, &mut Spares::default()) {
                Err(MapError::Absent) => Err(MapError::Absent),
                _ => Ok(()),
            }
        })
    }

    /// The stamp of what a DAX fault asks for now.
    #[inline]
    pub(crate) fn stamp(&self) -> u64 {
        self.reclaimer.now()
    }

    /// Maps `pfns` for a task. Returns `false` if there is no memory for it.
    pub(crate) fn prepare(
        &self,
        context: MaySleep<'_>,
        range: &LazyRange,
        pfns: core::ops::Range<Pfn>,
        purpose: Purpose,
    ) -> bool {
        let (stamp, gives_up, what): (_, fn() -> bool, _) = match purpose {
            Purpose::Fault => (
                self.stamp(),
                || machine::is_killed(),
                "a mapping of a task that is killed",
            ),
            Purpose::Other => (KEPT, || true, "pages that a driver keeps"),
        };
        let is_mapped = range.populate(context, pfns.clone(), stamp, &mut || {
            self.allocate(context, range.geometry().node, Effort::Reclaim, gives_up)
        });
        if !is_mapped {
            self.refuse(range.name(), Some(&range.account), what);
        } else if matches!(purpose, Purpose::Fault) {
            range.note_user(pfns);
        }
        is_mapped
    }

    /// A DAX file system has lost all of its inodes, since it is being unmounted.
    pub(crate) fn unmounted(&self) {
        self.reclaimer
            .give_back_all(false, &|range| range.users() == Users::Files);
    }
}
