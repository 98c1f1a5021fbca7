// SPDX-License-Identifier: GPL-2.0

//! One range of a pagemap, from before its sections are added until they are removed.

use super::{
    faults::Faults,
    pages::{Reserve, ZeroPage},
    place::Place,
    vmemmap::{Held, Recipes, PFNS_IN_PAGE},
};
use crate::{
    memmap::{
        lazy::{self, State, Unavailable},
        Runtime, Store,
    },
    sys::{
        bind::Failure,
        ftrace::{Arguments, Original},
        kthread::IdleThread,
        layout::{pfn_to_page, PAGE_SIZE, SECTION_PAGES, TABLE_ENTRIES},
        machine::{self, IrqsOff},
        runtime::Kernel,
        shim, tables,
    },
    AtomicWord,
};
use core::{ops::Range, ptr::NonNull};
use kernel::{
    bindings, new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Full},
        Arc, Mutex, SetOnce,
    },
};

/// Free memory that is never spent on a vmemmap, which nothing could reclaim.
pub(super) const HEADROOM: u64 = 32 << 20;

type Section = lazy::Section<TABLE_ENTRIES>;

/// The stores that write a range.
#[derive(Clone, Copy)]
pub(crate) struct Stores {
    /// In a fault, which has no vector registers: whether they bypass the cache.
    pub(crate) streams_in_faults: bool,
    /// In a task.
    pub(crate) bulk: Store,
}

impl Stores {
    pub(super) fn fault(self) -> Store {
        if self.streams_in_faults {
            Store::General
        } else {
            Store::CachedGeneral
        }
    }
}

/// Why `struct page`s could not be had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shortage {
    NoMemory,
    /// The section is being removed, or the caller has interrupted its writer.
    Unavailable,
    Stopped,
}

impl From<Unavailable> for Shortage {
    fn from(_: Unavailable) -> Self {
        Self::Unavailable
    }
}

/// A range whose whole sections are mapped as they are used.
///
/// # Invariants
///
/// - There is one of `sections` for each whole section. While it is not absent, only its
///   holder changes its page table entries, and it is armed only once `recipes` are set.
/// - With an altmap, each section has the huge page after that of the one before,
///   starting at `backing`.
/// - `unfinished` counts the sections that are neither absent nor complete, and the bind
///   until it ends. While it is not zero, the range holds the module.
#[pin_data]
pub(crate) struct LazyRange {
    pub(super) place: Place,
    pub(super) stores: Stores,
    sections: KVVec<Section>,
    pub(super) backing: AtomicWord,
    /// The PMD entry of the section that was added last.
    pub(super) latest_pmd: AtomicWord,
    /// The call of `memmap_init_range()` that was put off.
    pub(super) init_altmap: SetOnce<(Original, Arguments)>,
    pub(super) recipes: SetOnce<Recipes>,
    /// How `memmap_init_zone_device()` was served.
    pub(super) outcome: SetOnce<Result<(), Failure>>,
    unfinished: Atomic<usize>,
    pub(super) ram_pages: AtomicWord,
    pub(crate) faults: Faults,
    /// How many sections have been dealt out to the workers.
    dealt: AtomicWord,
    /// Stopped when the range leaves the registry.
    #[pin]
    pub(super) workers: Mutex<KVec<IdleThread>>,
}

// SAFETY: All that changes is atomic, set once or locked, and all of it is `Send`.
unsafe impl Sync for LazyRange {}

impl LazyRange {
    /// A range with no section added. It fails if the module is being unloaded.
    pub(super) fn new(place: Place, stores: Stores) -> Result<Arc<Self>> {
        let count = place.whole().step_by(SECTION_PAGES as usize).count();
        let mut sections = KVVec::with_capacity(count, GFP_KERNEL)?;
        (0..count).try_for_each(|_| {
            sections
                .push_within_capacity(Section::default())
                .map_err(|_| ENOMEM)
        })?;
        let range = pin_init!(Self {
            place,
            stores,
            sections,
            backing: AtomicWord::default(),
            latest_pmd: AtomicWord::default(),
            init_altmap: SetOnce::new(),
            recipes: SetOnce::new(),
            outcome: SetOnce::new(),
            unfinished: Atomic::new(1),
            ram_pages: AtomicWord::default(),
            faults: Faults::default(),
            dealt: AtomicWord::default(),
            workers <- new_mutex!(KVec::new()),
        });
        let range = Arc::pin_init(range, GFP_KERNEL)?;
        // SAFETY: The caller runs in this module.
        // INVARIANT: The one that is counted is the bind.
        if !unsafe { shim::pageinit_try_module_get() } {
            return Err(EBUSY);
        }
        Ok(range)
    }

    /// Counts a section, or the bind, as finished.
    pub(super) fn count_finished(&self) {
        if self.unfinished.fetch_sub(1, Full) == 1 {
            // SAFETY: By the invariant, the range held the module. Unloading still waits
            // for hooks and workers.
            unsafe { shim::pageinit_module_put() };
        }
    }

    /// Whether some of it is still to be written.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.unfinished.load(kernel::sync::atomic::Acquire) != 0
    }

    /// All of its PFNs, with those of an altmap.
    pub(crate) fn pfns(&self) -> Range<u64> {
        self.place.pfns.clone()
    }

    /// How many of its `struct page`s are not mapped.
    pub(crate) fn unwritten(&self) -> u64 {
        let states = self.sections.iter().filter_map(Section::peek);
        states
            .map(|state| (TABLE_ENTRIES - state.mapped) * PFNS_IN_PAGE)
            .sum()
    }

    /// The RAM that its whole sections have taken so far.
    pub(crate) fn ram_bytes(&self) -> u64 {
        self.ram_pages.load() * PAGE_SIZE + size_of_val(&*self.sections) as u64
    }

    /// About how much more it takes to finish it.
    pub(super) fn ram_to_finish(&self) -> u64 {
        let pages = self.unwritten() / PFNS_IN_PAGE;
        let own = match (self.place.has_altmap, self.place.shares_tails) {
            (true, _) => return 0,
            (_, true) => (2 * self.unwritten()) >> self.place.order,
            _ => pages,
        };
        (own + pages / TABLE_ENTRIES) * PAGE_SIZE
    }

    /// The number of the whole section that has `pfn`, and the section.
    pub(super) fn section(&self, pfn: u64) -> Option<(u64, &Section)> {
        let index = pfn.checked_sub(self.place.whole().start)? / SECTION_PAGES;
        Some((index, self.sections.get(index as usize)?))
    }

    /// Notes that the section at `pfn` has been added.
    ///
    /// # Safety
    ///
    /// It was absent. Its entry is marked as unmapped, or the kernel has mapped its first
    /// `mapped` pages. With an altmap, its huge page is the one that the invariant names.
    pub(super) unsafe fn add(&self, pfn: u64, mapped: u64) {
        if let Some((_, section)) = self.section(pfn) {
            self.unfinished.add(1, kernel::sync::atomic::Relaxed);
            section.add(mapped);
        }
    }

    /// Runs `work` with interrupts off, and with the vector registers if `store` needs them.
    fn locked(
        &self,
        pfn: u64,
        store: Store,
        work: impl FnOnce(&Section, &IrqsOff) -> Result<bool, Unavailable>,
    ) -> Result<(), Unavailable> {
        let (_, section) = self.section(pfn).ok_or(Unavailable::Absent)?;
        let mut result = Ok(false);
        let work = || result = IrqsOff::with(|cpu| work(section, cpu));
        if store.is_vector() {
            // SAFETY: Only `stores.bulk` is a vector store, and only tasks pass it.
            unsafe { Kernel::uninterruptible().with_vectors(work) };
        } else {
            work();
        }
        if result? {
            self.count_finished();
        }
        Ok(())
    }

    /// Holds the section of `pfn` for `map`, unless all of it is mapped.
    fn touch(
        &self,
        pfn: u64,
        store: Store,
        map: impl FnOnce(&Held, State) -> u64,
    ) -> Result<(), Unavailable> {
        self.locked(pfn, store, |section, cpu| {
            section.touch(cpu, |state| {
                // SAFETY: We hold the section, and `locked` has provided for the store.
                let held = unsafe { Held::new(pfn - pfn % SECTION_PAGES) };
                held.map_or(0, |held| map(&held, state))
            })
        })
    }

    /// Maps the least that holds the `struct page` of `pfn`: a section of an altmap, or a
    /// page of RAM. `supply` must not sleep.
    fn map(
        &self,
        pfn: u64,
        store: Store,
        supply: &mut dyn FnMut() -> Option<ZeroPage>,
    ) -> Result<(), Shortage> {
        let contents = |state: State| {
            self.recipes
                .as_ref()
                .filter(|_| state.is_armed)
                .map(|it| (it, store))
        };
        if self.place.has_altmap {
            let (index, _) = self.section(pfn).ok_or(Shortage::Unavailable)?;
            return Ok(self.touch(pfn, store, |held, state| {
                // SAFETY: An altmap's section is mapped whole or not at all, and by the
                // invariant this is its huge page.
                unsafe {
                    held.map_huge(self.backing.load() + index * TABLE_ENTRIES, contents(state))
                };
                TABLE_ENTRIES
            })?);
        }
        let tails = (pfn >> self.place.order << self.place.order) + PFNS_IN_PAGE;
        let mut shared = None;
        if self.place.shares_tails && pfn >= tails + PFNS_IN_PAGE {
            self.map(tails, store, supply)?;
            self.locked(tails, store, |section, cpu| {
                section.hold(cpu, || {
                    // SAFETY: We hold the section, and store nothing.
                    let held = unsafe { Held::new(tails - tails % SECTION_PAGES) };
                    shared = held.and_then(|it| it.share(tails));
                })
            })?;
            shared.as_ref().ok_or(Shortage::Unavailable)?;
        }
        let mut counted = || supply().inspect(|_| _ = self.ram_pages.fetch_add(1));
        let mut result = Ok(false);
        self.touch(pfn, store, |held, state| {
            result = match shared {
                Some(tails) => held.map_alias(pfn, tails, &mut counted),
                None => held.map_page(pfn, contents(state), &mut counted),
            };
            u64::from(result == Ok(true))
        })?;
        result.map(drop).map_err(|()| Shortage::NoMemory)
    }

    /// Serves a fault on the `struct page` of `pfn`, in any context.
    pub(super) fn fault(&self, pfn: u64, caller: u64, reserve: &Reserve) -> Result<(), Shortage> {
        let began = machine::now_anywhere();
        self.map(pfn, self.stores.fault(), &mut || {
            reserve.take(self.place.node)
        })?;
        self.faults
            .add(caller, machine::now_anywhere().saturating_sub(began));
        Ok(())
    }

    /// Maps the `struct page`s of `pfns`, as far as they are in whole sections. The caller
    /// is a task that may sleep.
    pub(super) fn populate(
        &self,
        pfns: Range<u64>,
        stopped: &dyn Fn() -> bool,
    ) -> Result<(), Shortage> {
        let whole = self.place.whole();
        // Saving the vector registers costs more than a page of `struct page`s does.
        let (step, store) = if self.place.has_altmap {
            (SECTION_PAGES, self.stores.bulk)
        } else {
            (PFNS_IN_PAGE, self.stores.fault())
        };
        let first = pfns.start.max(whole.start);
        let mut spare = None;
        for pfn in (first - first % step..pfns.end.min(whole.end)).step_by(step as usize) {
            loop {
                if stopped() {
                    return Err(Shortage::Stopped);
                }
                match self.map(pfn, store, &mut || spare.take()) {
                    Err(Shortage::NoMemory) => spare = Some(self.allocate()?),
                    result => break result?,
                }
            }
            machine::cond_resched();
        }
        Ok(())
    }

    /// Writes all that is unwritten, but for sections that are removed meanwhile.
    pub(crate) fn finish(&self, stopped: &dyn Fn() -> bool) -> Result<(), Shortage> {
        let pfns = self.place.whole().step_by(SECTION_PAGES as usize);
        for (pfn, section) in pfns.zip(self.sections.iter()) {
            if section
                .peek()
                .is_some_and(|state| state.mapped < TABLE_ENTRIES)
            {
                match self.populate(pfn..pfn + SECTION_PAGES, stopped) {
                    Err(Shortage::Unavailable) => {}
                    result => result?,
                }
            }
        }
        Ok(())
    }

    /// The same as one of several workers. Each takes the next section that no other has, and then
    /// whatever one that lost its CPU has left.
    pub(super) fn finish_together(&self, stopped: &dyn Fn() -> bool) -> Result<(), Shortage> {
        let whole = self.place.whole();
        loop {
            let pfn = whole.start + self.dealt.fetch_add(1) * SECTION_PAGES;
            if pfn >= whole.end || self.populate(pfn..pfn + SECTION_PAGES, stopped).is_err() {
                return self.finish(stopped);
            }
        }
    }

    fn allocate(&self) -> Result<ZeroPage, Shortage> {
        // Asking takes longer than allocating, so it is done now and then.
        if self.ram_pages.load() % 64 == 63 && machine::available_memory() < HEADROOM {
            return Err(Shortage::NoMemory);
        }
        ZeroPage::new(self.place.node).ok_or(Shortage::NoMemory)
    }

    /// Writes what is mapped of each section with `store`, and with `arm` arms them.
    ///
    /// # Safety
    ///
    /// The bind has not ended, and `store` is one of `self.stores`.
    pub(super) unsafe fn rewrite(&self, store: Store, arm: bool) {
        let Some(recipes) = self.recipes.as_ref() else {
            return;
        };
        let pfns = self.place.whole().step_by(SECTION_PAGES as usize);
        for (pfn, section) in pfns.zip(self.sections.iter()) {
            let is_blank = section.peek().is_some_and(|state| state.mapped > 0);
            if !is_blank && (!arm || section.arm_if_unmapped()) {
                continue;
            }
            let write = || {
                // SAFETY: We hold the section, and `locked` has provided for the store.
                if let Some(held) = unsafe { Held::new(pfn) } {
                    // SAFETY: The bind has not ended.
                    unsafe { held.rewrite(recipes, store) };
                }
            };
            // No section is removed during the bind, and a task interrupts nobody.
            let _ = self.locked(pfn, store, |section, cpu| {
                if arm {
                    section.arm(cpu, write)
                } else {
                    section.hold(cpu, write)
                }
            });
            machine::cond_resched();
        }
    }

    /// Makes the section at `pfn` absent. Returns whether nothing of it was mapped.
    pub(super) fn remove(&self, pfn: u64) -> bool {
        let mut was_unmapped = false;
        let release = |state: State| {
            was_unmapped = state.mapped == 0;
            // SAFETY: We hold the section, and store nothing.
            if let Some(held) = unsafe { Held::new(pfn) } {
                held.unmark();
            }
        };
        let _ = self.locked(pfn, self.stores.fault(), |section, cpu| {
            section.remove(cpu, release)
        });
        was_unmapped
    }

    /// Lends `read` the address of a `struct page` that is not mapped yet, if there is one.
    pub(super) fn with_unwritten(&self, read: impl FnOnce(*const u64)) {
        // SAFETY: It takes any PFN. The reference holds off an unbind.
        let pgmap = unsafe { bindings::get_dev_pagemap(self.place.data as c_ulong) };
        let Some(pgmap) = NonNull::new(pgmap) else {
            return;
        };
        let mut sections = self
            .place
            .whole()
            .step_by(SECTION_PAGES as usize)
            .zip(self.sections.iter());
        let pending = sections.find(|(_, it)| {
            it.peek()
                .is_some_and(|it| it.is_armed && it.mapped < TABLE_ENTRIES)
        });
        if let Some((first, _)) = pending {
            let mut pages = (first..first + SECTION_PAGES)
                .step_by(PFNS_IN_PAGE as usize)
                .map(pfn_to_page);
            // SAFETY: The section stays, since its pagemap does.
            if let Some(page) = pages.find(|&page| unsafe { tables::walk(page as u64) }.is_none()) {
                read(page.cast());
            }
        }
        // SAFETY: It is the reference from above.
        unsafe { shim::pageinit_put_dev_pagemap(pgmap.as_ptr()) };
    }
}
