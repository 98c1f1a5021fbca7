// SPDX-License-Identifier: GPL-2.0

//! The DAX faults in flight, each where its own task can find it.

use crate::{
    base::AtomicWord,
    fill::{Delta, Pfn},
    lazy::{states::windows::Presence, vmemmap::Hold},
    sys::{
        context::MaySleep,
        machine,
        mm::layout::TABLE_ENTRIES,
        per_cpu::{defaults, Aligned},
        query, time,
    },
};
use core::{cell::Cell, marker::PhantomData};
use kernel::{alloc::AllocError, prelude::*, sync::SetOnce};

const CHAINS: usize = 128;

/// The part of a file that a fault is for.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// The address of its `address_space`.
    pub(crate) file: usize,
    pub(crate) index: u64,
    pub(crate) pages: u64,
}

/// The number of the window that has `index` of `file`.
fn window(file: usize, index: u64) -> u64 {
    (file as u64).wrapping_add(index / TABLE_ENTRIES * 2) | 1
}

/// The pages that a fault is about to map.
pub(super) struct Target {
    pub(super) pfn: Pfn,
    pub(super) hold: Hold,
    /// Whether we have counted one more entry in their folio.
    pub(super) has_extra_entry: bool,
}

/// Room for one fault.
///
/// # Invariants
///
/// Only the task that has entered `presence` uses the cells. `task` is that task, or 0.
struct Slot {
    presence: Presence,
    task: AtomicWord,
    place: Cell<Option<Place>>,
    target: Cell<Option<Target>>,
    /// A chain grows until it has room for all who meet there.
    next: SetOnce<KBox<Aligned<Slot>>>,
}

// SAFETY: By the invariants, and the rest is atomic or set once.
unsafe impl Sync for Slot {}

impl Default for Slot {
    fn default() -> Self {
        Self {
            presence: Presence::default(),
            task: AtomicWord::new(),
            place: Cell::new(None),
            target: Cell::new(None),
            next: SetOnce::new(),
        }
    }
}

impl Slot {
    #[inline]
    fn and_later(&self) -> impl Iterator<Item = &Self> {
        let mut latest: Option<&Self> = None;
        core::iter::from_fn(move || {
            latest = Some(match latest {
                Some(slot) => &slot.next.as_ref()?.0,
                None => self,
            });
            latest
        })
    }
}

/// The fault that the calling task is in.
#[derive(Clone, Copy)]
pub(crate) struct Fault<'a>(&'a Slot, PhantomData<*mut ()>);

impl Fault<'_> {
    /// Where it is in its file. A fault of device-dax has no such place.
    #[inline]
    pub(crate) fn place(self) -> Option<Place> {
        self.0.place.get()
    }

    /// Whether it has its pages already.
    #[inline]
    pub(crate) fn has_target(self) -> bool {
        let target = self.0.target.take();
        let has_one = target.is_some();
        self.0.target.set(target);
        has_one
    }

    #[inline]
    pub(super) fn replace_target(self, target: Option<Target>) -> Option<Target> {
        self.0.target.replace(target)
    }

    /// Lets reclaim have its pages again.
    ///
    /// # Safety
    ///
    /// Neither this nor a copy is used afterwards.
    #[inline]
    pub(crate) unsafe fn end(self) {
        self.0.target.set(None);
        self.0.task.store(0);
        self.0.presence.leave();
    }
}

/// All of them. A task's chain is chosen by its address, so no word is written by all.
pub(crate) struct InFlight {
    chains: KVVec<Aligned<Slot>>,
    /// Where reclaim is writing back.
    writeback: Presence,
}

impl InFlight {
    pub(super) fn new() -> Result<Self, AllocError> {
        Ok(Self {
            chains: defaults(CHAINS)?,
            writeback: Presence::default(),
        })
    }

    #[inline]
    fn first_slot(&self, task: u64) -> &Slot {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        &self.chains[(task.wrapping_mul(GOLDEN_RATIO) >> 40) as usize % CHAINS].0
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.chains.iter().flat_map(|first| first.0.and_later())
    }

    /// Notes that the calling task is in a fault. Returns `None` if there is no memory for that.
    #[inline(always)]
    pub(crate) fn begin(&self, _: MaySleep<'_>, place: Option<Place>) -> Option<Fault<'_>> {
        let task = machine::task_id() as u64;
        let window = place.map_or(2, |place| window(place.file, place.index));
        let mut slot = self.first_slot(task);
        while !slot.presence.enter(window) {
            if slot.next.as_ref().is_none() {
                slot.next
                    .populate(KBox::new(Aligned::default(), GFP_KERNEL).ok()?);
            }
            slot = slot.next.as_ref().map_or(slot, |next| &next.0);
        }
        while self.writeback.is_in(window) {
            time::pause(Delta::from_micros(50));
        }
        slot.task.store(task);
        slot.place.set(place);
        Some(Fault(slot, PhantomData))
    }

    /// The fault that the calling task has begun. An interrupt has none.
    #[inline]
    pub(crate) fn own(&self) -> Option<Fault<'_>> {
        let task = Some(query::pageinit_running_task_id() as u64).filter(|&task| task != 0)?;
        let mut slots = self.first_slot(task).and_later();
        let slot = slots.find(|slot| slot.task.load() == task)?;
        Some(Fault(slot, PhantomData))
    }

    /// Runs `work` while no fault is in the window that has `index` of `file`, unless one is there.
    /// Returns whether it did.
    pub(super) fn without_faults(&self, file: usize, index: u64, work: impl FnOnce()) -> bool {
        let faults = self.slots().map(|slot| &slot.presence);
        self.writeback.alone(window(file, index), faults, work)
    }

    /// Ends the faults whose last hook never ran.
    ///
    /// # Safety
    ///
    /// No hook of a DAX fault runs any more.
    pub(super) unsafe fn end_all(&self) {
        for slot in self.slots() {
            // SAFETY: Nobody else uses the slot.
            unsafe { Fault(slot, PhantomData).end() };
        }
    }
}
