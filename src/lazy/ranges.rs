// SPDX-License-Identifier: GPL-2.0

//! The lazy ranges, where a fault can find them.

use super::{
    dax::Dax,
    range::LazyRange,
    vmemmap::{Style, Sweep, Vmemmap},
};
use crate::{
    base::AtomicWord,
    fill::Pfn,
    report::reason::Reason,
    sys::{
        context::MaySleep,
        mm::{
            owner::Owner,
            pagemaps::{BoundRange, DeviceRange},
        },
        query,
    },
};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{rcu, Arc, Mutex},
};

/// The most ranges that are lazy at once. A range counts until it is unbound.
const MAX_RANGES: usize = 256;

/// How much of the kernel is hooked. Each level has the hooks of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    /// Nothing.
    Off,
    /// The initialization of a range.
    Init,
    /// Also the call that names its device.
    Named,
    /// Also the adding and removing of sections, and faults on the vmemmap.
    Lazy,
    /// Also the faults of device-dax.
    Entries,
    /// Also the faults on DAX files, and all else that reclaim must know of.
    Cache,
}

/// Null, or a pointer to a range.
struct Slot(AtomicWord, PhantomData<Arc<LazyRange>>);

impl Slot {
    #[inline]
    fn get(&self) -> *mut LazyRange {
        self.0.load() as *mut LazyRange
    }

    fn set(&self, range: *const LazyRange) {
        self.0.store(range as u64);
    }
}

/// Which new ranges are let in.
struct Admission {
    /// The hooks that are in place.
    level: Level,
    /// Why there are no more.
    lack: Reason,
    pauses: u32,
}

/// Every range that was made lazy and is still there.
///
/// A finished range stays, since a CPU that lost the race for its last section may still be on its
/// way to the handler.
///
/// # Invariants
///
/// - Each slot is null or owns an `Arc`, which is dropped only a grace period after it has been
///   taken out. Those from `used` on are null. They change only under the lock of `admission`.
/// - The hooks of `admission.level` are in place, and every unfinished range has those it needs.
#[pin_data]
pub(crate) struct Ranges {
    slots: [Slot; MAX_RANGES],
    used: AtomicWord,
    /// How many of them need the hooks of DAX faults.
    with_entries: AtomicWord,
    #[pin]
    admission: Mutex<Admission>,
    #[pin]
    pub(crate) dax: Dax,
}

impl Ranges {
    /// None, and nothing hooked.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let ranges = pin_init!(Self {
            slots <- pin_init::init_array_from_fn(|_| Slot(AtomicWord::new(), PhantomData)),
            used: AtomicWord::new(),
            with_entries: AtomicWord::new(),
            admission <- new_mutex!(Admission { level: Level::Off, lack: Reason::Busy, pauses: 0 }),
            dax <- Dax::new(),
        });
        Arc::pin_init(ranges, GFP_KERNEL)
    }

    /// Lets in the ranges that `level` can serve. Others are refused for `lack`.
    ///
    /// # Safety
    ///
    /// Those hooks are in place, and stay until [`Ranges::retire`] has succeeded.
    pub(crate) unsafe fn admit(&self, level: Level, lack: Reason) {
        let mut admission = self.admission.lock();
        (admission.level, admission.lack) = (level, lack);
        if level == Level::Cache {
            self.dax.open();
        }
    }

    /// Lets no more ranges in, unless one is unfinished. Returns whether the hooks may go.
    pub(crate) fn retire(&self) -> bool {
        let mut admission = self.admission.lock();
        if self.all().any(|range| range.is_unfinished()) {
            return false;
        }
        (admission.level, admission.lack) = (Level::Off, Reason::Busy);
        self.dax.close();
        true
    }

    /// Refuses new ranges, or with `false` ends one such pause.
    pub(crate) fn pause(&self, begins: bool) {
        let pauses = &mut self.admission.lock().pauses;
        *pauses = if begins {
            *pauses + 1
        } else {
            pauses.saturating_sub(1)
        };
    }

    /// Makes a range, lists it, and begins its bind.
    ///
    /// # Safety
    ///
    /// `geometry` is a range of the pagemap `pgmap`. The caller is binding or adopting that, and
    /// ends the bind.
    pub(crate) unsafe fn insert(
        &self,
        context: MaySleep<'_>,
        geometry: DeviceRange,
        pgmap: usize,
        owner: &Owner,
        style: Style,
    ) -> Result<Arc<LazyRange>, Reason> {
        let vmemmap = Vmemmap::new(context, geometry, pgmap, owner, style)?;
        let range = LazyRange::new(vmemmap);
        let range: Arc<LazyRange> =
            Arc::pin_init(range, GFP_KERNEL).map_err(|_| Reason::NoMemory)?;
        let needs = match (range.needs_entries(), range.is_overcommitted()) {
            (false, _) => Level::Lazy,
            (true, false) => Level::Entries,
            (true, true) => Level::Cache,
        };
        let admission = self.admission.lock();
        if admission.level < needs {
            return Err(admission.lack);
        }
        let pfns = &range.geometry().all;
        let overlaps = |it: &LazyRange| {
            it.geometry().all.start < pfns.end && pfns.start < it.geometry().all.end
        };
        let index = self.slots.iter().position(|slot| slot.get().is_null());
        let Some(index) = index
            .filter(|_| admission.pauses == 0 && !self.borrow(&rcu::read_lock()).any(overlaps))
        else {
            return Err(Reason::Busy);
        };
        // SAFETY: Nobody else has the range yet.
        unsafe { range.begin() }?;
        self.with_entries.fetch_add(range.needs_entries().into());
        self.used.raise(index as u64 + 1);
        // INVARIANT: The slot takes over the clone.
        self.slots[index].set(Arc::into_raw(range.clone()));
        Ok(range)
    }

    /// Takes `range` off the list, if it is finished and still there.
    pub(crate) fn remove(&self, range: &LazyRange) {
        let pointer = ptr::from_ref(range).cast_mut();
        {
            let _admission = self.admission.lock();
            let slot = self.slots.iter().find(|slot| slot.get() == pointer);
            let Some(slot) = slot.filter(|_| !range.is_unfinished()) else {
                return;
            };
            slot.set(ptr::null());
            self.with_entries.fetch_sub(range.needs_entries().into());
        }
        range.account.close();
        query::pageinit_synchronize_rcu();
        // SAFETY: It is the slot's `Arc`, and no reader can still have it from there.
        drop(unsafe { Arc::from_raw(pointer) });
    }

    fn borrow<'a>(&'a self, _: &'a rcu::Guard) -> impl Iterator<Item = &'a LazyRange> {
        let slots = self.slots[..self.used.load() as usize].iter();
        // SAFETY: By the invariant, a range outlives the read-side critical section.
        slots.filter_map(|slot| unsafe { slot.get().as_ref() })
    }

    /// Whether any range needs the hooks of DAX faults.
    pub(crate) fn need_entries(&self) -> bool {
        self.with_entries.load() > 0
    }

    /// Lends `work` the range that has `pfn`, in any context. It must not sleep.
    #[inline]
    pub(crate) fn with<T>(&self, pfn: Pfn, work: impl FnOnce(&LazyRange) -> T) -> Option<T> {
        let guard = rcu::read_lock();
        let range = self
            .borrow(&guard)
            .find(|range| range.geometry().all.contains(&pfn));
        range.map(work)
    }

    /// The sum of `measure` over all ranges, in any context. It must not sleep.
    pub(crate) fn sum(&self, measure: impl Fn(&LazyRange) -> u64) -> u64 {
        self.borrow(&rcu::read_lock()).map(measure).sum()
    }

    /// # Safety
    ///
    /// `range` is borrowed from a slot.
    unsafe fn own(range: *const LazyRange) -> Arc<LazyRange> {
        // SAFETY: The slot's `Arc` is alive, and is not dropped here.
        Arc::clone(&ManuallyDrop::new(unsafe { Arc::from_raw(range) }))
    }

    /// The range that has `pfn`, for a task.
    pub(crate) fn find(&self, pfn: Pfn) -> Option<Arc<LazyRange>> {
        // SAFETY: `with` borrows from a slot.
        self.with(pfn, |range| unsafe { Self::own(range) })
    }

    /// Every range, for a task.
    pub(crate) fn all(&self) -> impl Iterator<Item = Arc<LazyRange>> + '_ {
        self.slots[..self.used.load() as usize]
            .iter()
            .filter_map(|slot| {
                let _rcu = rcu::read_lock();
                let range = ptr::NonNull::new(slot.get())?;
                // SAFETY: By the invariant, the slot's range outlives the critical section.
                Some(unsafe { Self::own(range.as_ptr()) })
            })
    }

    /// Makes a cache of a range that the kernel has bound. It may be in use.
    pub(crate) fn adopt(
        &self,
        context: MaySleep<'_>,
        bound: &BoundRange,
        style: Style,
    ) -> Result<Arc<LazyRange>, Reason> {
        if let Some(finished) = self.find(bound.geometry().all.start) {
            self.remove(&finished);
        }
        let style = Style {
            overcommit: true,
            verify: false,
            ..style
        };
        let (geometry, pgmap) = (bound.geometry().clone(), bound.pgmap().id());
        // SAFETY: It is a range of that pagemap, and the adoption is ended below.
        let range = unsafe { self.insert(context, geometry, pgmap, bound.owner(), style) }?;
        let ready = if range.needs_entries() {
            self.dax.catch_up()
        } else {
            Ok(())
        };
        // SAFETY: `insert` has made it for `bound`, begun it, and checked the hooks and the PFNs.
        let result = ready.and_then(|()| unsafe { range.adopt(context, bound) });
        // SAFETY: `adopt` takes no section if it fails, and arms those that it takes.
        unsafe { range.end_bind(result.is_err()) };
        if result.is_err() {
            self.remove(&range);
        }
        result.map(|()| range)
    }

    /// Removes the entries of DAX files whose frames have a stamp up to `up_to`, in the ranges that
    /// `select` accepts. Their pages are unmapped, and fault again.
    pub(crate) fn evict(&self, up_to: u64, select: &dyn Fn(&LazyRange) -> bool) {
        let stamp = |range: &LazyRange, pfn| range.stamp(pfn).filter(|_| select(range));
        self.dax.evict(up_to, &|pfn| {
            self.with(pfn, |range| stamp(range, pfn)).flatten()
        });
    }

    /// Gives back idle frames of the range that has `pfn`. Returns how many.
    pub(crate) fn sweep(&self, pfn: Pfn, sweep: Sweep) -> u64 {
        // SAFETY: The faults on one of our ranges go through our gates.
        let sweep = |range: Arc<LazyRange>| unsafe { range.sweep(&self.dax.traffic, sweep) };
        self.find(pfn).map_or(0, sweep)
    }
}
