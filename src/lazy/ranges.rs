// SPDX-License-Identifier: GPL-2.0

//! The lazy ranges, where a fault can find them.

use super::{
    dax::Dax,
    range::LazyRange,
    vmemmap::{lru::Lru, Style, Users, Vmemmap},
};
use crate::{
    base::AtomicWord,
    fill::Pfn,
    report::reason::Reason,
    sys::{
        compat::DEVICE_DAX_IS_LOADABLE,
        context::MaySleep,
        mm::{
            layout::PAGE_SIZE,
            owner::Owner,
            pagemaps::{BoundRange, DeviceRange},
            walkers::Walkers,
        },
        per_cpu, query,
        redirect::Loadable,
    },
};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{rcu, Arc, Mutex, SetOnce},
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
#[derive(Default)]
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
    /// What hooks the driver of device-dax, where that is loadable.
    hook_device_dax: HookDriver,
}

/// Hooks a driver, as [`Loadable::new`] does.
pub(crate) type HookDriver = unsafe fn() -> Result<Loadable, Reason>;

impl Admission {
    fn check(&self, needs: Level) -> Result<(), Reason> {
        if self.level < needs {
            return Err(self.lack);
        }
        Ok(())
    }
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
    slots: KVVec<Slot>,
    used: AtomicWord,
    /// How many of them need the hooks of DAX faults.
    with_entries: AtomicWord,
    /// The pages of the records of those that are overcommitted.
    record_pages: AtomicWord,
    /// The most frames that one fault has been able to need.
    largest_fault: AtomicWord,
    #[pin]
    admission: Mutex<Admission>,
    /// The hook of a loadable device-dax. Its lock comes before that of `admission`, since hooking
    /// waits for the hotplug lock's holder, who may be removing a range.
    #[pin]
    device_dax: Mutex<Option<Loadable>>,
    /// Without them, page tables stay until the unbind.
    walkers: SetOnce<Walkers>,
    pub(crate) lru: Arc<Lru>,
    #[pin]
    pub(crate) dax: Dax,
}

impl Ranges {
    /// None, and nothing hooked.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let lru = Lru::new()?;
        let ranges = try_pin_init!(Self {
            slots: per_cpu::defaults(MAX_RANGES)?,
            used: AtomicWord::new(),
            with_entries: AtomicWord::new(),
            record_pages: AtomicWord::new(),
            largest_fault: AtomicWord::new(),
            admission <- new_mutex!(Admission {
                level: Level::Off,
                lack: Reason::Busy,
                pauses: 0,
                hook_device_dax: || Err(Reason::Busy),
            }),
            device_dax <- new_mutex!(None),
            walkers: SetOnce::new(),
            dax <- Dax::new(lru.clone()),
            lru,
        });
        Arc::pin_init(ranges, GFP_KERNEL)
    }

    /// Finds what reclaim needs of the kernel.
    pub(super) fn start_caching(&self, context: MaySleep<'_>) -> Result {
        if let (None, Ok(walkers)) = (self.walkers.as_ref(), Walkers::find()) {
            self.walkers.populate(walkers);
        }
        self.dax.start(context)
    }

    pub(super) fn can_free_tables(&self) -> bool {
        self.walkers.as_ref().is_some()
    }

    /// See [`Lru::free_tables`].
    pub(super) fn free_tables(&self, context: MaySleep<'_>) -> bool {
        (self.walkers.as_ref()).is_some_and(|walkers| self.lru.free_tables(context, walkers))
    }

    /// What counts against the cap.
    #[inline]
    pub(super) fn cached_pages(&self) -> u64 {
        self.lru.pages().wrapping_add(self.record_pages.load())
    }

    pub(super) fn largest_fault(&self) -> u64 {
        self.largest_fault.load()
    }

    /// Lets in the ranges that `level` can serve. Others are refused for `lack`.
    ///
    /// # Safety
    ///
    /// Those hooks are in place, and stay until [`Ranges::retire`] has succeeded. So does what
    /// `hook_device_dax` needs.
    pub(crate) unsafe fn admit(&self, level: Level, lack: Reason, hook_device_dax: HookDriver) {
        let mut admission = self.admission.lock();
        admission.hook_device_dax = hook_device_dax;
        (admission.level, admission.lack) = (level, lack);
    }

    /// Lets no more ranges in, unless one is unfinished. Returns whether the hooks may go.
    pub(crate) fn retire(&self) -> bool {
        let mut device_dax = self.device_dax.lock();
        let mut admission = self.admission.lock();
        if self.all().any(|range| range.is_unfinished()) {
            return false;
        }
        (admission.level, admission.lack) = (Level::Off, Reason::Busy);
        drop(admission);
        *device_dax = None;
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

    /// Makes sure that the faults of device-dax are hooked, if the hooks of `needs` are in place.
    ///
    /// # Safety
    ///
    /// `hook` is `self.device_dax`. The caller is binding or holds a device of that driver.
    unsafe fn follow_device_dax(
        &self,
        hook: &mut Option<Loadable>,
        needs: Level,
    ) -> Result<(), Reason> {
        let new = {
            let admission = self.admission.lock();
            admission.check(needs)?;
            admission.hook_device_dax
        };
        if hook.as_ref().is_none_or(Loadable::is_gone) {
            *hook = None;
            // SAFETY: The device keeps its driver. `retire` waits for `hook`, and drops it in time.
            *hook = Some(unsafe { new() }?);
        }
        Ok(())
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
        let users = geometry.memory.map_or(Users::Driver, |it| owner.users(it));
        let vmemmap = Vmemmap::new(
            context,
            geometry,
            pgmap,
            owner.name(),
            users,
            style,
            &self.lru,
        )?;
        let range = LazyRange::new(vmemmap);
        let range: Arc<LazyRange> =
            Arc::pin_init(range, GFP_KERNEL).map_err(|_| Reason::NoMemory)?;
        let needs = match (range.needs_entries(), range.is_overcommitted()) {
            (false, _) => Level::Lazy,
            (true, false) => Level::Entries,
            (true, true) => Level::Cache,
        };
        let follows = DEVICE_DAX_IS_LOADABLE && users == Users::DeviceDax && range.needs_entries();
        // While this is held, the hooks are not retired.
        let mut device_dax = follows.then(|| self.device_dax.lock());
        if let Some(hook) = &mut device_dax {
            // SAFETY: The caller is binding or adopting such a device, and `hook` is locked.
            unsafe { self.follow_device_dax(hook, needs) }?;
        }
        let admission = self.admission.lock();
        admission.check(needs)?;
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
        if range.is_overcommitted() {
            self.record_pages
                .fetch_add(range.record_bytes().div_ceil(PAGE_SIZE));
            self.largest_fault.raise(range.frames_in_a_fault());
        }
        self.used.raise(index as u64 + 1);
        // INVARIANT: The slot takes over the clone.
        self.slots[index].set(Arc::into_raw(range.clone()));
        Ok(range)
    }

    /// Takes `range` off the list, if it is finished and still there.
    pub(crate) fn remove(&self, context: MaySleep<'_>, range: &LazyRange) {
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
        if range.is_overcommitted() {
            self.dax.forget_range(range);
            self.record_pages
                .fetch_sub(range.record_bytes().div_ceil(PAGE_SIZE));
        }
        // Only a refusal has ever linked its shared page table.
        if let (Some(walkers), 1..) = (self.walkers.as_ref(), range.account.refused.load()) {
            walkers.wait(context);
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
            self.remove(context, &finished);
        }
        let style = Style {
            overcommit: true,
            verify: false,
            ..style
        };
        let (geometry, pgmap) = (bound.geometry().clone(), bound.pgmap().id());
        // SAFETY: It is a range of that pagemap, and the adoption is ended below.
        let range = unsafe { self.insert(context, geometry, pgmap, bound.owner(), style) }?;
        // SAFETY: `insert` has made it for `bound`, begun it, and checked the hooks and the PFNs.
        if let Err(reason) = unsafe { range.adopt(context, bound) } {
            // SAFETY: `adopt` takes no section if it fails.
            unsafe { range.end_bind(true) };
            self.remove(context, &range);
            return Err(reason);
        }
        let note = |file_system| range.note_file_system(file_system);
        if let Err(reason) = self.dax.catch_up(context, &range, &note) {
            // SAFETY: It has been adopted above.
            unsafe { range.abandon_adoption(context) };
            self.remove(context, &range);
            return Err(reason);
        }
        // SAFETY: `adopt` arms the sections that it takes.
        unsafe { range.end_bind(false) };
        Ok(range)
    }
}
