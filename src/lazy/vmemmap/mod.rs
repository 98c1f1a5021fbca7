// SPDX-License-Identifier: GPL-2.0

//! Owns the page tables of a lazy range.
//!
//! Each `struct page` of the range is either complete, or not mapped. Whoever touches one of the
//! latter faults, and the fault maps it. `docs/safety.md` has the whole argument.

mod adopt;
mod contents;
mod held;
mod held_frame;
mod hotplug;
pub(crate) mod lru;
mod marks;
mod recipes;
pub(crate) mod sweep;
mod touch;

pub(crate) use {
    hotplug::Addition,
    marks::Hold,
    recipes::{Recipes, Users},
    touch::Missing,
};

use super::states::section::{Cpu, MapError, Section};
use crate::{
    base::AtomicWord,
    fill::{Filler, Pfn, Pfns, Store, Stores},
    methods::in_kernel::{self, Kernel},
    planted::Planted,
    report::reason::Reason,
    sys::{
        compat::CAN_RECLAIM,
        context::MaySleep,
        machine::IrqsOff,
        mm::{
            dax_file::Link,
            frames::{Effort, Frame, Stock},
            layout::{
                MAX_FOLIO_ORDER, OFFSETS, PAGE_SIZE, PFNS_IN_PAGE, SECTION_PAGES, STRUCT_PAGE_SIZE,
                SUBSECTION_PAGES, TABLE_ENTRIES,
            },
            owner::Name,
            pageblock::MigrateType,
            pagemaps::DeviceRange,
            tables::{vmemmap_address, Pmd},
        },
        per_cpu::{self, PerCpu},
        query, shim,
    },
};
use contents::Contents;
use core::ops::Range;
use held::Held;
use kernel::{
    prelude::*,
    sync::{Arc, SetOnce},
};
use lru::Lru;

/// Whether one PMD entry maps the `struct page`s of exactly one section.
const SECTION_IS_A_PMD: bool =
    PAGE_SIZE == 4096 && SECTION_PAGES * STRUCT_PAGE_SIZE == TABLE_ENTRIES * PAGE_SIZE;

/// In [`Vmemmap::outstanding`]: the range is being bound or adopted.
const BINDING: u64 = 1 << 62;
/// In [`Vmemmap::outstanding`]: its frames may be given back.
const CACHE: u64 = 1 << 61;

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
/// - `outstanding` has [`BINDING`] and [`CACHE`]. Unless the range is made to be a cache, it also
///   counts the pages without a frame in sections that are not absent. While it is not zero the
///   range holds the module. It never rises from zero.
/// - Under [`CACHE`], each frame of a section that is not absent is in the [`Lru`], and otherwise none
///   is. Only the holder of its lists freezes or takes a frame, or clears that flag.
pub(crate) struct Vmemmap {
    geometry: DeviceRange,
    pgmap: usize,
    /// The task that binds it.
    binder: usize,
    name: Name,
    users: Users,
    style: Style,
    backing: Backing,
    sections: KVVec<Section>,
    stock: Stock,
    outstanding: AtomicWord,
    holds_module: AtomicWord,
    /// Its frames and tables in RAM are the sum of these.
    ram_pages: PerCpu<AtomicWord>,
    /// The address of the PMD entry of the section that was added last.
    latest_pmd: AtomicWord,
    /// For each table of PMD entries, 0 or the address of one in it. This saves a walk. There are at
    /// least as many as tables, so each has a place by its number.
    pmd_tables: KVVec<AtomicWord>,
    /// The altmap's own pages that the kernel has written, and the migrate type that it was given.
    altmap_seed: SetOnce<(Range<Pfn>, MigrateType)>,
    contents: Contents,
    /// For device-dax, once reclaim has unmapped any of it: where its file has its pages.
    device_file: SetOnce<Link>,
    /// How the bind went.
    outcome: SetOnce<Result<(), Reason>>,
}

// SAFETY: All that changes is atomic, set once or locked, and all of it is `Send`.
unsafe impl Sync for Vmemmap {}

impl Cpu for IrqsOff {
    fn id(&self) -> u32 {
        query::pageinit_current_cpu()
    }

    fn relax(&self) {
        kernel::processor::cpu_relax();
    }
}

/// The parts of `pfns` that lie in one subsection each.
pub(crate) fn subsections(pfns: Range<Pfn>) -> impl Iterator<Item = Range<Pfn>> {
    let firsts = (pfns.start.align_down(SUBSECTION_PAGES)..pfns.end).every(SUBSECTION_PAGES);
    firsts
        .map(move |first| first.block(SUBSECTION_PAGES).within(&pfns))
        .filter(|part| !part.is_empty())
}

/// Why no range can be overcommitted on this kernel, if none can.
pub(crate) const OBSTACLE_TO_OVERCOMMIT: Option<Reason> = if !CAN_RECLAIM {
    Some(Reason::Helper)
} else if !OFFSETS.known {
    Some(Reason::UnknownFields)
} else {
    None
};

/// Where the frames of such a range would come from, or why it cannot be lazy.
fn backing(geometry: &DeviceRange, style: &Style) -> Result<Backing, Reason> {
    /// The seeds and the proof take about as much as these.
    const FEWEST_SECTIONS: u64 = 4;
    const FEWEST_SUBSECTIONS: u64 = 8;
    let DeviceRange { all, pfns, .. } = geometry;
    let is_aligned =
        |pfns: &Range<Pfn>, pages| pfns.start.is_aligned(pages) && pfns.end.is_aligned(pages);
    let backing = match (geometry.altmap, style.overcommit, geometry.shares_tails) {
        (false, true, _) => OBSTACLE_TO_OVERCOMMIT.map_or(Ok(Backing::OnDemand), Err)?,
        (false, false, true) => Backing::Stock,
        _ => Backing::Huge,
    };
    // With memory encryption, the linear mapping of fsdax shows other bytes than the vmemmap does.
    if !SECTION_IS_A_PMD
        || geometry.order > MAX_FOLIO_ORDER
        || (geometry.altmap && query::pageinit_memory_is_encrypted())
        || !in_kernel::has_store(style.bulk)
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
        name: Name,
        users: Users,
        style: Style,
        lru: &Arc<Lru>,
    ) -> Result<Self, Reason> {
        let backing = backing(&geometry, &style)?;
        let (stock, stocked) = match backing {
            Backing::Stock => stock(context, &geometry)?,
            _ => (Stock::new(0)?, 0),
        };
        let is_cache = backing == Backing::OnDemand && !style.verify;
        let vmemmap = Self {
            sections: per_cpu::defaults(geometry.sections())?,
            pmd_tables: per_cpu::defaults(geometry.sections() / TABLE_ENTRIES as usize + 2)?,
            geometry,
            pgmap,
            binder: query::pageinit_task_id(),
            name,
            users,
            style,
            backing,
            stock,
            outstanding: AtomicWord::new(),
            holds_module: AtomicWord::new(),
            ram_pages: PerCpu::new()?,
            latest_pmd: AtomicWord::new(),
            altmap_seed: SetOnce::new(),
            contents: Contents::new(is_cache.then(|| lru.clone())),
            device_file: SetOnce::new(),
            outcome: SetOnce::new(),
        };
        vmemmap.count_ram(stocked as i64);
        Ok(vmemmap)
    }

    /// Counts frames and tables that it has gained or lost.
    fn count_ram(&self, pages: i64) {
        self.ram_pages.here().fetch_add(pages as u64);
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
        let is_cache = self.contents.lru.is_some();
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
        self.contents.is_proving.store(0);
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
    #[inline]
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
        if self.contents.lru.is_none() {
            return (self.outstanding.load() & !BINDING) * PFNS_IN_PAGE;
        }
        let sections = self.each_section();
        sections
            .filter_map(|(pfns, section)| {
                Some(pfns.pages() - section.peek()?.mapped * PFNS_IN_PAGE)
            })
            .sum()
    }

    /// The frames and tables that it has in RAM, but for sections that are the kernel's.
    pub(crate) fn ram_pages(&self) -> u64 {
        let parts = self.ram_pages.iter().map(|part| part.load() as i64);
        // A frame may be counted out on one CPU after the sum has passed the one that counted it in.
        parts.sum::<i64>().max(0) as u64
    }

    /// The bytes of its own records.
    pub(crate) fn record_bytes(&self) -> u64 {
        size_of_val(&*self.sections) as u64
    }

    /// `pfns`, widened to whole compound pages.
    #[inline]
    pub(crate) fn units(&self, pfns: Range<Pfn>) -> Range<Pfn> {
        let unit = 1 << self.geometry.order;
        pfns.start.align_down(unit)..pfns.end.align_up(unit)
    }

    /// The part of `pfns` that has frames of its own. They lie in one compound page, if tails are
    /// shared. The kernel maps the second page of such a page's vmemmap for all later ones too.
    #[inline]
    fn without_aliases(&self, pfns: Range<Pfn>) -> Range<Pfn> {
        if !self.geometry.shares_tails {
            return pfns;
        }
        let aliases = self.units(pfns.clone()).start + 2 * PFNS_IN_PAGE;
        pfns.start..pfns.end.min(aliases).max(pfns.start)
    }

    fn is_alias(&self, pfn: Pfn) -> bool {
        self.without_aliases(pfn..pfn + 1).is_empty()
    }

    /// How many frames `pfns` need, which are one compound page or have no aliases.
    pub(crate) fn own_frames(&self, pfns: Range<Pfn>) -> u64 {
        self.without_aliases(pfns).pages() / PFNS_IN_PAGE
    }

    /// The most frames that one fault needs.
    pub(crate) fn frames_in_a_fault(&self) -> u64 {
        let first = self.geometry.pfns.start;
        let for_a_unit = self.own_frames(self.units(first..first + 1));
        for_a_unit.max(SUBSECTION_PAGES / PFNS_IN_PAGE)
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

    /// The PMD entry of the section that has `pfn`.
    ///
    /// # Safety
    ///
    /// The caller holds that section while the result is used.
    #[inline]
    unsafe fn pmd(&self, pfn: Pfn) -> Option<Pmd> {
        let address = vmemmap_address(pfn);
        let section = address / (TABLE_ENTRIES * PAGE_SIZE);
        let index = ((section / TABLE_ENTRIES) as usize).checked_rem(self.pmd_tables.len())?;
        let known = &self.pmd_tables[index];
        // SAFETY: A section's entry is never none, which keeps the tables above it. No section is added
        // once one has been removed, so it is still the table that was found for another.
        unsafe {
            Pmd::beside(known.load(), section).or_else(|| {
                let pmd = Pmd::at(address)?;
                known.store(pmd.address());
                Some(pmd)
            })
        }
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
    fn with_bulk_stores(&self, context: MaySleep<'_>, work: impl FnOnce(Stores<'_>)) {
        let (runtime, filler) = (
            Kernel::uninterruptible(context),
            Filler::Store(self.style.bulk),
        );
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
                // SAFETY: We hold the section, which was added as `Held` requires.
                let mut held =
                    unsafe { Held::new(pfns, self.pmd(pfn)?, state, &self.contents, stores) };
                let result = work(&mut held);
                if self.contents.lru.is_none() {
                    is_finished = self.count_down(state.mapped - before);
                }
                Some(result)
            })
        });
        if is_finished {
            self.log_finished();
        }
        result?.ok_or(MapError::Absent)
    }
}
