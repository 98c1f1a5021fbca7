// SPDX-License-Identifier: GPL-2.0

//! Owns the page tables of a lazy range.
//!
//! Each `struct page` of the range is either complete, or not mapped. Whoever touches one of the
//! latter faults, and the fault maps it. `docs/safety.md` has the whole argument.

mod adopt;
mod debts;
mod held;
mod hotplug;
mod marks;
mod recipes;
mod sweep;
mod touch;

pub(crate) use sweep::Sweep;
pub(crate) use {hotplug::Addition, recipes::Recipes};

use super::{
    drivers::Users,
    states::section::{MapError, Section},
};
use crate::{
    base::AtomicWord,
    fill::{Filler, Pfn, Pfns, Store, Stores},
    methods::in_kernel::Kernel,
    planted::Planted,
    report::reason::Reason,
    sys::{
        context::MaySleep,
        machine::IrqsOff,
        mm::{
            frames::{Effort, Frame, Stock},
            layout::{
                Recipe, MAX_FOLIO_ORDER, OFFSETS, PAGE_SIZE, PFNS_IN_PAGE, SECTION_PAGES,
                STRUCT_PAGE_SIZE, SUBSECTION_PAGES, TABLE_ENTRIES,
            },
            owner::{Name, Owner},
            pageblock::MigrateType,
            pagemaps::DeviceRange,
        },
        query, shim,
    },
};
use core::ops::Range;
use held::{Contents, Held, SharedPage};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Mutex, SetOnce},
};

/// Whether one PMD entry maps the `struct page`s of exactly one section.
const SECTION_IS_A_PMD: bool =
    PAGE_SIZE == 4096 && SECTION_PAGES * STRUCT_PAGE_SIZE == TABLE_ENTRIES * PAGE_SIZE;

/// In [`Vmemmap::outstanding`]: the range is being bound or adopted.
const BINDING: u64 = 1 << 62;
/// In [`Vmemmap::outstanding`]: its frames may be given back.
const CACHE: u64 = 1 << 61;

/// The stamp of a frame that is never given back.
pub(crate) const KEPT: u64 = u64::MAX;

/// What a lazy range is asked to be.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    /// Whether a vmemmap in RAM is allocated as it is used. Otherwise it is set aside at the bind.
    pub(crate) overcommit: bool,
    /// Whether all of it is going to be compared with the kernel's result.
    pub(crate) verify: bool,
    /// The stores of a fault, which has no vector registers: whether they bypass the cache.
    pub(crate) streams_in_faults: bool,
    /// The stores of a task.
    pub(crate) bulk: Store,
}

/// Where the frames of a range come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    /// Each whole section has a huge page, in the altmap or in RAM.
    Huge,
    /// They are in the range's stock.
    Stock,
    /// They are allocated as they are used, also for sections that the range shares.
    OnDemand,
}

/// The vmemmap of one range, from before its sections are added until they are removed.
///
/// # Invariants
///
/// - There is one of `sections` for each section that `geometry` touches. While it is not absent,
///   only its holder changes the range's entries in it, and it is armed only once `recipes` is set.
///   An absent section is the kernel's.
/// - `outstanding` counts the pages without a frame in sections that are not absent, and has
///   [`BINDING`] and [`CACHE`]. While it is not zero the range holds the module. It never rises
///   from zero.
/// - Entries are frozen only by the holder of `sweeping`, under [`CACHE`], and none stays so.
#[pin_data]
pub(crate) struct Vmemmap {
    geometry: DeviceRange,
    pgmap: usize,
    name: Name,
    users: Users,
    style: Style,
    backing: Backing,
    sections: KVVec<Section>,
    stock: Stock,
    outstanding: AtomicWord,
    holds_module: AtomicWord,
    ram_pages: AtomicWord,
    /// The address of the PMD entry of the section that was added last.
    latest_pmd: AtomicWord,
    /// The altmap's own pages that the kernel has written, and the migrate type that it was given.
    altmap_seed: SetOnce<(Range<Pfn>, MigrateType)>,
    recipes: SetOnce<Recipes>,
    /// Zeros, if the bind is going to be proved.
    zeros: SetOnce<KBox<Recipe>>,
    shared_page: SetOnce<SharedPage>,
    /// How the bind went.
    outcome: SetOnce<Result<(), Reason>>,
    #[pin]
    sweeping: Mutex<()>,
}

// SAFETY: All that changes is atomic, set once or locked, and all of it is `Send`.
unsafe impl Sync for Vmemmap {}

/// Where the frames of such a range would come from, or why it cannot be lazy.
fn backing(geometry: &DeviceRange, style: &Style) -> Result<Backing, Reason> {
    /// The seeds and the proof take about as much as these.
    const FEWEST_SECTIONS: u64 = 4;
    const FEWEST_SUBSECTIONS: u64 = 8;
    let DeviceRange { all, pfns, .. } = geometry;
    let is_aligned =
        |pfns: &Range<Pfn>, pages| pfns.start.is_aligned(pages) && pfns.end.is_aligned(pages);
    let backing = match (geometry.altmap, style.overcommit, geometry.shares_tails) {
        (false, true, _) => Backing::OnDemand,
        (false, false, true) => Backing::Stock,
        _ => Backing::Huge,
    };
    // With memory encryption, the linear mapping of fsdax shows other bytes than the vmemmap does.
    if !SECTION_IS_A_PMD
        || geometry.order > MAX_FOLIO_ORDER
        || (geometry.altmap && query::pageinit_memory_is_encrypted())
        || (backing == Backing::OnDemand && !OFFSETS.known)
        || !style.bulk.is_available(&Kernel::uninterruptible())
    {
        return Err(Reason::Unsupported);
    }
    if !is_aligned(pfns, 1 << geometry.order) || !is_aligned(all, SUBSECTION_PAGES) {
        return Err(Reason::Unaligned);
    }
    let whole_sections =
        (all.end / SECTION_PAGES).saturating_sub(all.start.align_up(SECTION_PAGES) / SECTION_PAGES);
    if pfns.pages() < FEWEST_SUBSECTIONS * SUBSECTION_PAGES
        || (backing != Backing::OnDemand && whole_sections < FEWEST_SECTIONS)
    {
        return Err(Reason::Small);
    }
    Ok(backing)
}

/// The frames and tables of whole sections whose compound pages share their tails.
fn stock(context: MaySleep<'_>, geometry: &DeviceRange) -> Result<(Stock, u64), Reason> {
    let pages = geometry.all.pages();
    let count = pages / SECTION_PAGES + 2 * (pages >> geometry.order);
    let stock = Stock::new(count as usize)?;
    if !stock.fill(|| Frame::new(context, geometry.node, Effort::Reclaim)) {
        return Err(Reason::NoMemory);
    }
    Ok((stock, count))
}

impl Vmemmap {
    /// One with no section added. It does not hold the module yet.
    pub(crate) fn new(
        context: MaySleep<'_>,
        geometry: DeviceRange,
        pgmap: usize,
        owner: &Owner,
        style: Style,
    ) -> Result<impl PinInit<Self>, Reason> {
        let backing = backing(&geometry, &style)?;
        let users = owner.users(geometry.memory.ok_or(Reason::Unsupported)?);
        let count = geometry.all.end.align_up(SECTION_PAGES) / SECTION_PAGES
            - geometry.all.start / SECTION_PAGES;
        let mut sections = KVVec::with_capacity(count as usize, GFP_KERNEL)?;
        for _ in 0..count {
            (sections.push_within_capacity(Section::default())).map_err(|_| Reason::NoMemory)?;
        }
        let (stock, stocked) = match backing {
            Backing::Stock => stock(context, &geometry)?,
            _ => Default::default(),
        };
        let (ram_pages, name) = (AtomicWord::default(), owner.name());
        ram_pages.store(stocked);
        Ok(pin_init!(Self {
            geometry,
            pgmap,
            name,
            users,
            style,
            backing,
            sections,
            stock,
            outstanding: AtomicWord::new(),
            holds_module: AtomicWord::new(),
            ram_pages,
            latest_pmd: AtomicWord::default(),
            altmap_seed: SetOnce::new(),
            recipes: SetOnce::new(),
            zeros: SetOnce::new(),
            shared_page: SetOnce::new(),
            outcome: SetOnce::new(),
            sweeping <- new_mutex!(()),
        }))
    }

    /// Begins its bind or adoption, unless the module is being unloaded.
    ///
    /// # Safety
    ///
    /// It is called once, before anything else changes the range.
    pub(crate) unsafe fn begin(&self) -> Result<(), Reason> {
        if !query::pageinit_try_module_get() {
            return Err(Reason::Busy);
        }
        let is_cache = self.backing == Backing::OnDemand && !self.style.verify;
        self.holds_module.store(1);
        // INVARIANT: It holds the module.
        self.outstanding
            .store(BINDING | (u64::from(is_cache) * CACHE));
        Ok(())
    }

    /// Takes `amount` off what is outstanding. Returns whether that has let the module go.
    fn count_down(&self, amount: u64) -> bool {
        if amount == 0 || self.outstanding.fetch_sub(amount) != amount {
            return false;
        }
        if Planted::Stall.is_on() {
            query::pageinit_stall();
        }
        // SAFETY: By the invariant, the range held the module. Unloading still waits for hooks and threads.
        unsafe { shim::pageinit_module_put() };
        self.holds_module.store(0);
        true
    }

    /// Clears `flag`, which no other task clears meanwhile. Returns whether the range is finished now.
    fn clear(&self, flag: u64) -> bool {
        self.count_down(self.outstanding.load() & flag)
    }

    fn log_finished(&self) {
        pr_info!("{}", format_args!("lazy: finished device={}\n", self.name));
    }

    /// Ends its bind or adoption.
    ///
    /// # Safety
    ///
    /// That is over. If it `has_failed`, the range has no sections. Otherwise they are all armed.
    pub(crate) unsafe fn end_bind(&self, has_failed: bool) {
        if has_failed {
            self.clear(BINDING | CACHE);
        } else if self.clear(BINDING) {
            self.log_finished();
        }
    }

    /// Where it lies.
    pub(crate) fn geometry(&self) -> &DeviceRange {
        &self.geometry
    }

    /// The name of its device.
    pub(crate) fn name(&self) -> &Name {
        &self.name
    }

    /// Who uses its pages.
    pub(crate) fn users(&self) -> Users {
        self.users
    }

    /// Whether it needs the module.
    #[inline]
    pub(crate) fn is_unfinished(&self) -> bool {
        self.outstanding.load() != 0
    }

    /// Whether it keeps `rmmod` from working, which ends a moment after [`Self::is_unfinished`]
    /// does. Users are told that it is finished only then.
    pub(crate) fn holds_module(&self) -> bool {
        self.holds_module.load() != 0
    }

    /// Whether it is still being bound or adopted.
    pub(crate) fn is_binding(&self) -> bool {
        self.outstanding.load() & BINDING != 0
    }

    /// Whether its frames may be given back.
    pub(crate) fn is_cache(&self) -> bool {
        self.outstanding.load() & (BINDING | CACHE) == CACHE
    }

    /// Whether its frames are allocated as they are used.
    pub(crate) fn is_overcommitted(&self) -> bool {
        self.backing == Backing::OnDemand
    }

    /// Whether a DAX fault must get its `struct page`s before it maps them: because that can
    /// need memory, or because an NMI could otherwise be the first to read a tail.
    #[inline]
    pub(crate) fn needs_entries(&self) -> bool {
        self.users != Users::Driver
            && (self.backing != Backing::Huge || 1 << self.geometry.order > SECTION_PAGES)
    }

    /// How many of its `struct page`s are not mapped.
    pub(crate) fn unwritten(&self) -> u64 {
        (self.outstanding.load() & !(BINDING | CACHE)) * PFNS_IN_PAGE
    }

    /// The frames and tables that it has in RAM, but for sections that are the kernel's.
    pub(crate) fn ram_pages(&self) -> u64 {
        // Two CPUs may each take a page of tails for the one that they free.
        (self.ram_pages.load() as i64).max(0) as u64
    }

    /// The same in bytes, with its own records.
    pub(crate) fn ram_bytes(&self) -> u64 {
        self.ram_pages() * PAGE_SIZE + size_of_val(&*self.sections) as u64
    }

    /// The number under which [`Traffic`](crate::lazy::states::traffic::Traffic) knows `pfn`.
    #[inline]
    pub(crate) fn chunk(&self, pfn: Pfn) -> u64 {
        pfn.number() >> self.geometry.order.max(SUBSECTION_PAGES.ilog2())
    }

    /// The section that has `pfn`, and the range's PFNs in it.
    #[inline]
    fn section(&self, pfn: Pfn) -> Option<(Range<Pfn>, &Section)> {
        let all = &self.geometry.all;
        let index = (pfn / SECTION_PAGES).checked_sub(all.start / SECTION_PAGES)?;
        let pfns = pfn.block(SECTION_PAGES).within(all);
        Some((pfns, self.sections.get(index as usize)?))
    }

    /// The same for all of them.
    fn each_section(&self) -> impl Iterator<Item = (Range<Pfn>, &Section)> {
        let all = &self.geometry.all;
        let firsts = (all.start.align_down(SECTION_PAGES)..all.end).every(SECTION_PAGES);
        firsts
            .map(|first| first.block(SECTION_PAGES).within(all))
            .zip(self.sections.iter())
    }

    fn contents<'a>(&'a self, stores: Stores<'a>) -> Option<Contents<'a>> {
        Some(Contents {
            recipes: self.recipes.as_ref()?,
            zeros: self
                .zeros
                .as_ref()
                .filter(|_| self.is_binding())
                .map(|it| &**it),
            stores,
        })
    }

    /// Runs `work` with interrupts off, while it holds the section of `pfn`. Any context may call it.
    #[inline]
    fn hold<T>(&self, pfn: Pfn, work: impl FnOnce(&mut Held<'_>) -> T) -> Result<T, MapError> {
        self.hold_with(pfn, Stores::general(self.style.streams_in_faults), work)
    }

    /// The same for a task, which writes with the widest stores.
    fn hold_in_task<T>(
        &self,
        context: MaySleep<'_>,
        pfn: Pfn,
        work: impl FnOnce(&mut Held<'_>) -> T,
    ) -> Result<T, MapError> {
        let mut result = Err(MapError::Absent);
        self.with_bulk_stores(context, |stores| result = self.hold_with(pfn, stores, work));
        result
    }

    /// Lends `style.bulk` to `work`, which only stores.
    fn with_bulk_stores(&self, _: MaySleep<'_>, work: impl FnOnce(Stores<'_>)) {
        let (runtime, filler) = (Kernel::uninterruptible(), Filler::Store(self.style.bulk));
        // SAFETY: The caller is a task, and `work` neither sleeps nor comes here again.
        unsafe { Stores::lend(&runtime, filler, work) };
    }

    #[inline]
    fn hold_with<T>(
        &self,
        pfn: Pfn,
        stores: Stores<'_>,
        work: impl FnOnce(&mut Held<'_>) -> T,
    ) -> Result<T, MapError> {
        let (pfns, section) = self.section(pfn).ok_or(MapError::Absent)?;
        let mut is_finished = false;
        let result = IrqsOff::with(|cpu| {
            section.hold(cpu, |state| {
                let before = state.mapped;
                let contents = self.contents(stores).filter(|_| state.is_armed);
                // SAFETY: We hold the section, which was added as `Held` requires.
                let held = unsafe { Held::new(pfns, state, contents, self.shared_page.as_ref()) };
                let result = work(&mut held?);
                // Pages are lost only under `CACHE`, so the count does not rise from zero.
                is_finished = self.count_down(state.mapped.wrapping_sub(before));
                Some(result)
            })
        });
        if is_finished {
            self.log_finished();
        }
        result?.ok_or(MapError::Absent)
    }
}
