// SPDX-License-Identifier: GPL-2.0

//! The lazy ranges, where a fault can find them.

use super::{
    pages::Reserve,
    range::{LazyRange, Shortage, HEADROOM},
};
use crate::{
    memmap::Runtime,
    sys::{machine, runtime::Kernel, shim},
};
use core::{
    mem::ManuallyDrop,
    ptr::{self, null_mut},
};
use kernel::{
    bindings,
    prelude::*,
    processor::cpu_relax,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed, Release},
        rcu, Arc,
    },
    time::{delay::fsleep, Delta},
    types::Opaque,
};

/// The most ranges that are lazy at once. A range counts until it is unbound.
const MAX_RANGES: usize = 256;

/// Every range that was bound lazily and is still there.
///
/// A finished range stays, since a CPU that lost the race for its last section may still
/// be on its way to the handler.
///
/// # Invariants
///
/// Each slot is null or owns an `Arc`, which is dropped only a grace period after it has
/// been taken out. Those from `used` on are null. `notifier` is registered.
#[repr(C)]
pub(crate) struct Registry {
    /// First, so that its address is ours.
    notifier: Opaque<bindings::notifier_block>,
    slots: [Atomic<*mut LazyRange>; MAX_RANGES],
    used: Atomic<usize>,
    /// How many ranges need the entry hooks.
    pub(super) need_entries: Atomic<usize>,
    /// Lazy binds in progress.
    pub(super) binding: Atomic<usize>,
    /// Whether hibernation has begun.
    pub(super) is_closed: Atomic<u32>,
    pub(super) reserve: Reserve,
}

// SAFETY: It holds atomics, which own `Arc`s of a `Sync` type and pages, and a block that
// only the notifier chain uses, under its own lock.
unsafe impl Send for Registry {}
// SAFETY: As above.
unsafe impl Sync for Registry {}

/// Hibernation reads `struct page`s under locks and copies page tables, so all is written
/// first, or hibernation is refused.
///
/// # Safety
///
/// Only the notifier chain calls it, for a [`Registry`].
unsafe extern "C" fn notify(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    _: *mut c_void,
) -> c_int {
    // SAFETY: It is the first field of a `Registry`, which unregisters it before it goes.
    let registry = unsafe { &*block.cast::<Registry>() };
    let begins = matches!(
        event as u32,
        bindings::PM_HIBERNATION_PREPARE | bindings::PM_RESTORE_PREPARE
    );
    registry.is_closed.xchg(begins.into(), Full);
    let runtime = Kernel::interruptible();
    let mut error = 0;
    if begins && registry.finish(&|| runtime.stopped()).is_err() {
        pr_notice!(
            "lazy: no hibernation, since the unwritten struct pages could not be finished\n"
        );
        registry.is_closed.xchg(0, Full);
        error = ENOMEM.to_errno();
    }
    // SAFETY: It only encodes a number.
    unsafe { shim::pageinit_notifier_from_errno(error) }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // SAFETY: By the invariant. This waits for a call in progress.
        unsafe { shim::pageinit_unregister_pm_notifier(self.notifier.get()) };
    }
}

impl Registry {
    /// An empty one.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let registry = init!(Self {
            notifier: Opaque::new(bindings::notifier_block { notifier_call: Some(notify), ..Default::default() }),
            slots <- pin_init::init_array_from_fn(|_| Atomic::new(null_mut())),
            used: Atomic::new(0),
            need_entries: Atomic::new(0),
            binding: Atomic::new(0),
            is_closed: Atomic::new(0),
            reserve: Reserve::new(),
        });
        let registry: Arc<Self> = Arc::init(registry, GFP_KERNEL)?;
        // SAFETY: The block does not move out of the `Arc`, and is unregistered in `drop`.
        unsafe { shim::pageinit_register_pm_notifier(registry.notifier.get()) };
        Ok(registry)
    }

    /// Returns whether there was room.
    pub(super) fn insert(&self, range: &Arc<LazyRange>) -> bool {
        let pointer = Arc::as_ptr(range).cast_mut();
        let owned = ManuallyDrop::new(range.clone());
        // INVARIANT: The slot takes over `owned`. It is counted before the range is used.
        let Some(index) = self
            .slots
            .iter()
            .position(|it| it.cmpxchg(null_mut(), pointer, Release).is_ok())
        else {
            drop(ManuallyDrop::into_inner(owned));
            return false;
        };
        while self.used.load(Relaxed) <= index {
            let _ = self
                .used
                .cmpxchg(self.used.load(Relaxed).min(index), index + 1, Full);
        }
        self.need_entries
            .add(usize::from(range.place.needs_entries()), Relaxed);
        true
    }

    /// Takes out a range that has no section left to write, if it is still here.
    pub(super) fn remove(&self, range: &Arc<LazyRange>) {
        let pointer = Arc::as_ptr(range).cast_mut();
        if !self
            .slots
            .iter()
            .any(|it| it.cmpxchg(pointer, null_mut(), Full).is_ok())
        {
            return;
        }
        self.need_entries
            .fetch_sub(usize::from(range.place.needs_entries()), Relaxed);
        range.workers.lock().clear();
        // SAFETY: A task may sleep here.
        unsafe { bindings::synchronize_rcu() };
        // SAFETY: It is the slot's `Arc`, and no reader can still have it.
        drop(unsafe { Arc::from_raw(pointer) });
    }

    fn borrow<'a>(&'a self, _: &'a rcu::Guard) -> impl Iterator<Item = &'a LazyRange> {
        let slots = self.slots[..self.used.load(Relaxed)].iter();
        // SAFETY: By the invariant, a range outlives the read-side critical section.
        slots.filter_map(|slot| unsafe { slot.load(Acquire).as_ref() })
    }

    /// Lends `work` the range that has `pfn`, in any context. It must not sleep.
    pub(super) fn with<T>(&self, pfn: u64, work: impl FnOnce(&LazyRange) -> T) -> Option<T> {
        let guard = rcu::read_lock();
        let range = self
            .borrow(&guard)
            .find(|range| range.place.pfns.contains(&pfn));
        range.map(work)
    }

    /// # Safety
    ///
    /// `range` is borrowed from a slot.
    unsafe fn own(range: &LazyRange) -> Arc<LazyRange> {
        // SAFETY: The slot's `Arc` is alive, and is not dropped here.
        Arc::clone(&ManuallyDrop::new(unsafe { Arc::from_raw(range) }))
    }

    /// The range that has `pfn`, for a task.
    pub(crate) fn find(&self, pfn: u64) -> Option<Arc<LazyRange>> {
        // SAFETY: `with` borrows from a slot.
        self.with(pfn, |range| unsafe { Self::own(range) })
    }

    /// Every range, for a task.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = Arc<LazyRange>> + '_ {
        self.slots.iter().filter_map(|slot| {
            let _rcu = rcu::read_lock();
            // SAFETY: By the invariant, the slot's range outlives the critical section.
            unsafe { slot.load(Acquire).as_ref().map(|range| Self::own(range)) }
        })
    }

    /// Waits for binds in progress, and then writes all that is unwritten. If there is not
    /// enough memory for that, it allocates nothing.
    pub(crate) fn finish(&self, stopped: &dyn Fn() -> bool) -> Result<(), Shortage> {
        while self.binding.load(Acquire) != 0 {
            if stopped() {
                return Err(Shortage::Stopped);
            }
            fsleep(Delta::from_millis(1));
        }
        let needed = self.ram_to_finish();
        if needed > 0 && needed + HEADROOM > machine::available_memory() {
            return Err(Shortage::NoMemory);
        }
        for range in self.ranges().filter(|range| range.is_unfinished()) {
            range.finish(stopped)?;
        }
        Ok(())
    }

    /// About how much RAM [`Registry::finish`] would take.
    pub(crate) fn ram_to_finish(&self) -> u64 {
        self.ranges().map(|range| range.ram_to_finish()).sum()
    }

    /// Reads one unwritten `struct page` of each range, through the fault. With `race`,
    /// every CPU reads it at the same moment, with interrupts off.
    pub(crate) fn touch(&self, race: bool) {
        struct Race(*const u64, Atomic<u32>);

        /// # Safety
        ///
        /// `race` points to a `Race`, whose address is that of a `struct page`.
        unsafe extern "C" fn read(race: *mut c_void) {
            const PATIENCE: usize = 1 << 20;
            // SAFETY: It is such a pointer, until all CPUs have returned.
            let Race(page, arrived) = unsafe { &*race.cast() };
            arrived.add(1, Relaxed);
            (0..PATIENCE)
                .take_while(|_| arrived.load(Relaxed) < machine::cpus())
                .for_each(|_| cpu_relax());
            // SAFETY: Its pagemap is held, so it is mapped or the fault maps it.
            unsafe { page.read_volatile() };
        }

        for range in self.ranges() {
            // A fault that finds no memory is an oops, so there must be plenty.
            if range.ram_to_finish() > 0 && machine::available_memory() < HEADROOM {
                continue;
            }
            range.with_unwritten(|page| {
                let shared = Race(page, Atomic::new(if race { 0 } else { u32::MAX / 2 }));
                let shared = ptr::from_ref(&shared).cast_mut().cast();
                if race {
                    // SAFETY: It is a `Race`, and this waits for every CPU.
                    unsafe { shim::pageinit_on_each_cpu(Some(read), shared) };
                } else {
                    // SAFETY: It is a `Race`.
                    unsafe { read(shared) };
                }
            });
        }
    }
}
