// SPDX-License-Identifier: GPL-2.0

//! Adds, arms and removes the sections of a lazy range.

use super::{
    contents::SharedPage, held::Held, lru::Lists, Backing, Recipes, Vmemmap, BINDING, CACHE,
};
use crate::{
    fill::{Entry, Pfn, Pfns, Run, Stores},
    lazy::states::section::State,
    report::reason::Reason,
    sys::{
        context::MaySleep,
        machine::{self, IrqsOff},
        mm::{
            frames::{self, Effort, Frame},
            layout::{
                pfn_to_page, RawPage, Recipe, OFFSETS, PFNS_IN_PAGE, SECTION_PAGES,
                SUBSECTION_PAGES, TABLE_ENTRIES,
            },
            pageblock::MigrateType,
            present::Present,
            tables::{self, vmemmap_address, Mapping, Pmd},
        },
        query,
    },
};
use core::ops::Range;
use kernel::{bindings::vmem_altmap, prelude::*};

/// A call that adds one section, or a part of one.
///
/// # Invariants
///
/// It is in progress, under the hotplug lock. `pfns` lie in one section of the range, and follow
/// those of the call before. `altmap` is the range's.
pub(crate) struct Addition<'a> {
    pfns: Range<Pfn>,
    altmap: Option<&'a mut vmem_altmap>,
}

impl Addition<'_> {
    /// # Safety
    ///
    /// These are the arguments of `__populate_section_memmap()`, which has not returned, and the
    /// result is given only to a range that the same task is binding.
    pub(crate) unsafe fn new(pfns: Range<Pfn>, altmap: *mut vmem_altmap) -> Self {
        // SAFETY: It is null or the caller's to change.
        let altmap = unsafe { altmap.as_mut() };
        Self { pfns, altmap }
    }

    fn is_whole(&self) -> bool {
        self.pfns.pages() == SECTION_PAGES
    }

    /// Takes the next huge page of the altmap as the kernel would, if it is aligned and fits.
    fn take_from_altmap(&mut self) -> Option<Pfn> {
        let altmap = self.altmap.as_mut()?;
        let used = altmap.alloc + altmap.align;
        let next = Pfn::from_raw(altmap.base_pfn + altmap.reserve + used);
        if next % TABLE_ENTRIES != 0 || used + TABLE_ENTRIES as c_ulong > altmap.free {
            return None;
        }
        altmap.alloc += TABLE_ENTRIES as c_ulong;
        Some(next)
    }
}

impl Vmemmap {
    /// Whether it is being bound for the pagemap `pgmap`.
    pub(crate) fn is_binding_for(&self, pgmap: usize) -> bool {
        self.pgmap == pgmap && self.is_binding() && self.outcome.as_ref().is_none()
    }

    /// Whether the calling task is binding it.
    #[inline]
    pub(crate) fn is_bound_by_caller(&self) -> bool {
        self.binder == machine::task_id() && self.is_binding_for(self.pgmap)
    }

    /// Makes the absent section of `pfns` ours, with `mapped` pages that have a frame.
    pub(super) fn own_section(&self, pfns: &Range<Pfn>, mapped: u64, is_armed: bool) {
        if let Some((_, section)) = self.section(pfns.start) {
            if self.contents.lru.is_none() {
                self.outstanding
                    .fetch_add(pfns.pages() / PFNS_IN_PAGE - mapped);
            }
            section.add(State {
                is_armed,
                mapped,
                ..State::default()
            });
        }
    }

    /// Adds a whole section with nothing mapped, if `pmd` is free and there is `mapping` for it.
    #[inline]
    fn mark(
        &self,
        addition: &mut Addition<'_>,
        pmd: Pmd,
        mapping: impl FnOnce(&mut Addition<'_>) -> Option<Mapping>,
    ) -> bool {
        if pmd.get() != Mapping::None {
            return false;
        }
        let Some(mapping) = mapping(addition) else {
            return false;
        };
        // SAFETY: The entry is this section's, and stays not valid.
        unsafe { pmd.set(mapping) };
        self.latest_pmd.store(pmd.address());
        self.own_section(&addition.pfns, 0, false);
        true
    }

    /// Does the work of `addition` if that needs no allocation. It does not sleep.
    #[inline]
    pub(crate) fn add_quickly(&self, addition: &mut Addition<'_>) -> bool {
        // SAFETY: Sections are added in order, so the table is that of the section before.
        let Some(pmd) = (unsafe { Pmd::after(self.latest_pmd.load()) }) else {
            return false;
        };
        addition.is_whole()
            && self.mark(addition, pmd, |addition| match self.backing {
                Backing::Huge => addition.take_from_altmap().map(Mapping::Reserved),
                _ => Some(Mapping::Vacant),
            })
    }

    /// Does the work of `addition`. `by_kernel` has the kernel map some of its PFNs, and says whether
    /// that worked, as this does. It gets no PFN twice: Linux 7.4 fails for a tail that is mapped.
    pub(crate) fn add(
        &self,
        context: MaySleep<'_>,
        addition: &mut Addition<'_>,
        by_kernel: impl Fn(Range<Pfn>) -> bool,
    ) -> bool {
        let pfns = addition.pfns.clone();
        let address = vmemmap_address(pfns.start);
        if !addition.is_whole() && !self.is_overcommitted() {
            return by_kernel(pfns);
        }
        // The kernel maps the first section, and any that needs higher tables.
        if self.latest_pmd.load() != 0
            && addition.is_whole()
            && self.add_unmapped(context, addition)
        {
            return true;
        }
        let pages = if self.backing == Backing::Huge {
            SECTION_PAGES
        } else {
            SUBSECTION_PAGES
        };
        // For a later part of a gigantic page, the kernel would read the section before.
        if (self.geometry.shares_tails && self.units(pfns.clone()).start != pfns.start)
            || !by_kernel(pfns.start..pfns.start + pages)
        {
            return false;
        }
        if self.latest_pmd.load() == 0 && !self.shares_tails_as_the_kernel_does(pfns.start) {
            self.abandon_bind(Reason::Unsupported);
            let rest = pfns.start + pages..pfns.end;
            return rest.is_empty() || by_kernel(rest);
        }
        // SAFETY: The hotplug lock is held.
        let Some(pmd) = (unsafe { Pmd::at(address) }) else {
            return false;
        };
        self.latest_pmd.store(pmd.address());
        let (Some(ptes), false) = (pmd.ptes(), self.backing == Backing::Huge) else {
            if !self.geometry.altmap {
                self.count_ram(TABLE_ENTRIES as i64);
            }
            self.own_section(&pfns, pfns.pages() / PFNS_IN_PAGE, false);
            return true;
        };
        for pfn in (pfns.start + pages..pfns.end).every(PFNS_IN_PAGE) {
            // SAFETY: The entry is this range's, and stays not valid.
            unsafe { ptes.at(vmemmap_address(pfn)).set(Some(Entry::Vacant)) };
        }
        let frames = self.without_aliases(pfns.start..pfns.start + pages).pages() / PFNS_IN_PAGE;
        self.count_ram(1 + frames as i64);
        self.own_section(&pfns, pages / PFNS_IN_PAGE, false);
        // SAFETY: The kernel has just allocated them, and no huge page.
        let _ = self.hold(pfns.start, |held| unsafe {
            held.take_over(&mut None, |pfn| self.is_alias(pfn))
        });
        true
    }

    fn add_unmapped(&self, context: MaySleep<'_>, addition: &mut Addition<'_>) -> bool {
        let node = self.geometry.node;
        let table = || {
            let table = Frame::new(context, node, Effort::Kill)?.into_table(|_| 0);
            self.count_ram(1);
            Some(table.into_pfn())
        };
        // SAFETY: The hotplug lock is held, and the table is zeroed.
        let Some(pmd) = (unsafe { Pmd::make(vmemmap_address(addition.pfns.start), table) }) else {
            return false;
        };
        self.mark(addition, pmd, |addition| match self.backing {
            Backing::Huge if self.geometry.altmap => {
                addition.take_from_altmap().map(Mapping::Reserved)
            }
            Backing::Huge => {
                let frame = frames::huge(context, node)?;
                self.count_ram(TABLE_ENTRIES as i64);
                Some(Mapping::Reserved(frame))
            }
            _ => Some(Mapping::Vacant),
        })
    }

    /// Whether the subsection at `pfn`, which the kernel has mapped, has tails only of its own.
    fn shares_tails_as_the_kernel_does(&self, pfn: Pfn) -> bool {
        if !self.geometry.shares_tails {
            return true;
        }
        // SAFETY: The kernel has just mapped it, and no section is removed during the bind.
        let present = unsafe { Present::new(pfn..pfn + SUBSECTION_PAGES) };
        let tails = present.walk(vmemmap_address(pfn + PFNS_IN_PAGE));
        let references = tails.map(|it| tables::references(it.pfn));
        references == (SUBSECTION_PAGES / PFNS_IN_PAGE).checked_sub(1)
    }

    /// Cuts `altmap` short, so that the kernel writes only a seed of its own `struct page`s.
    pub(crate) fn seed_altmap(
        &self,
        context: MaySleep<'_>,
        altmap: &mut vmem_altmap,
        migrate_type: MigrateType,
    ) {
        if !self.style.verify {
            altmap.free = altmap.free.min(2 * PFNS_IN_PAGE as c_ulong);
        }
        let first = Pfn::from_raw(altmap.base_pfn + altmap.reserve);
        let seed = first..first + altmap.free as u64;
        self.populate(context, seed.clone(), &mut || None);
        self.altmap_seed.populate((seed, migrate_type));
    }

    /// What [`Vmemmap::seed_altmap`] has had the kernel write.
    pub(crate) fn altmap_seed(&self) -> Option<(Range<Pfn>, MigrateType)> {
        self.altmap_seed.as_ref().cloned()
    }

    /// Whether what it writes during its bind is zeroed first.
    pub(crate) fn is_proving(&self) -> bool {
        self.contents.is_proving.load() != 0
    }

    /// The stores of a task.
    pub(crate) fn store(&self) -> crate::fill::Store {
        self.style.bulk
    }

    /// Makes the shared page, from the data's `recipe`. Compound pages differ
    /// from one another, so there it shows single pages.
    pub(super) fn make_shared_page(
        &self,
        context: MaySleep<'_>,
        recipe: &Recipe,
    ) -> Result<(), Reason> {
        let new = || Frame::new(context, self.geometry.node, Effort::Kill).ok_or(Reason::NoMemory);
        let mut idle = recipe.at(self.geometry.pfns.start.number());
        idle[OFFSETS.flags / 8] &= !OFFSETS.head;
        let words = size_of::<RawPage>() as u64 / 8;
        let page = new()?.into_table(|index| idle[(index % words) as usize] as usize);
        let table = new()?.into_table(|_| query::pageinit_make_read_only_pte(page.pfn().raw()));
        self.contents
            .shared_page
            .populate(SharedPage { page, table });
        Ok(())
    }

    /// Writes all that is mapped, sections that are the kernel's included. From now on a page is
    /// written before it is mapped. With `proves`, all that the bind writes is zeroed first.
    ///
    /// # Safety
    ///
    /// The caller is in the range's own call of `memmap_init_zone_device()`, and `recipes` are for
    /// PFNs of the range.
    pub(crate) unsafe fn arm(
        &self,
        context: MaySleep<'_>,
        recipes: Recipes,
        proves: bool,
    ) -> Result<(), Reason> {
        if self.is_overcommitted() {
            self.make_shared_page(context, &recipes.data.1)?;
        }
        if proves {
            let zeros = KBox::new(Recipe::constant(0), GFP_KERNEL)?;
            self.contents.zeros.populate(zeros);
            self.contents.is_proving.store(1);
        }
        self.contents.recipes.populate(recipes);
        for (pfns, section) in self.each_section() {
            if section.arm_if_unmapped() {
                continue;
            }
            if section.peek().is_some() {
                // SAFETY: The bind's `struct page`s are the caller's, and the recipes are set.
                let _ = self.hold_in_task(context, pfns.start, |held| unsafe { held.arm() });
            } else {
                // SAFETY: They are the caller's, and the kernel has mapped a section that is absent.
                let mut run = unsafe { Run::new(pfn_to_page(pfns.start), pfns.numbers()) };
                self.with_bulk_stores(context, |stores| self.contents.write(&mut run, stores));
            }
            machine::cond_resched();
        }
        Ok(())
    }

    /// Notes that its bind is to be undone. Returns `false` if it has had an outcome before.
    pub(crate) fn abandon_bind(&self, why: Reason) -> bool {
        self.outcome.populate(Err(why))
    }

    /// Notes that its driver may have it.
    ///
    /// # Safety
    ///
    /// Its recipes are set, and give what the kernel would write.
    pub(crate) unsafe fn complete_bind(&self) {
        self.outcome.populate(Ok(()));
    }

    /// What was noted there.
    pub(crate) fn outcome(&self) -> Result<(), Reason> {
        self.outcome.copy().unwrap_or(Err(Reason::Unsupported))
    }

    /// Hands the section of `pfn` back to the kernel, which is about to free what has a frame.
    ///
    /// # Safety
    ///
    /// The caller is in `sparse_remove_section()` for the range's part of that section.
    pub(crate) unsafe fn remove(&self, context: MaySleep<'_>, pfn: Pfn) {
        let Some((pfns, section)) = self.section(pfn) else {
            return;
        };
        let mut lists = self.contents.lru.as_ref().map(|lru| lru.lock(context));
        let last = IrqsOff::with(|cpu| {
            section.remove(cpu, |state| {
                let stores = Stores::general(false);
                // SAFETY: We hold the section, which was added as `Held` requires.
                let held = unsafe {
                    self.pmd(pfn)
                        .map(|pmd| Held::new(pfns.clone(), pmd, state, &self.contents, stores))
                };
                if let Some(mut held) = held {
                    if let Some(lists) = &mut lists {
                        // SAFETY: The section is absent afterwards.
                        unsafe { self.unlist(lists, &held, pfns.clone()) };
                    }
                    held.hand_back();
                }
                *state
            })
        });
        if let Ok(last) = last {
            if last.shows_shared {
                tables::flush_tlbs();
            }
            if lists.is_none() {
                self.count_down(pfns.pages() / PFNS_IN_PAGE - last.mapped);
            }
        }
        if pfns.end == self.geometry.all.end && !self.is_binding() {
            self.clear(CACHE);
        }
    }

    /// Takes the frames and the table of `held`, which has `pfns`, off the lists, if they are on them.
    ///
    /// # Safety
    ///
    /// Before `lists` are let go, the section is absent or the range no cache any more.
    unsafe fn unlist(&self, lists: &mut Lists<'_>, held: &Held<'_>, pfns: Range<Pfn>) {
        let (Some(lru), true) = (&self.contents.lru, self.outstanding.load() & CACHE != 0) else {
            return;
        };
        for (pfn, frame, _) in held.frames(pfns) {
            if !self.is_alias(pfn) {
                // SAFETY: It is still a cache, and we hold the lists.
                lists.remove(unsafe { frame.listed() });
            }
        }
        if held.table().is_some() {
            lru.count_tables(-1);
        }
    }

    /// Keeps all frames from now on, if nothing is unwritten, and clears `flags`.
    fn stop_caching(&self, lists: &mut Lists<'_>, flags: u64) {
        if self.unwritten() > 0 || lists.any_frozen().is_some() {
            return;
        }
        for (pfns, _) in self.each_section() {
            // SAFETY: `CACHE` is cleared below.
            let _ = self.hold(pfns.start, |held| unsafe { self.unlist(lists, held, pfns) });
            machine::cond_resched();
        }
        if self.clear(flags | CACHE) {
            self.log_finished();
        }
    }

    /// Keeps all frames from now on, if nothing is unwritten. Returns whether the range is
    /// finished, and has let the module go.
    pub(crate) fn seal(&self, context: MaySleep<'_>) -> bool {
        if let (Some(lru), true) = (&self.contents.lru, self.is_cache()) {
            self.stop_caching(&mut lru.lock(context), 0);
        }
        !self.holds_module()
    }

    /// Ends an adoption before any frame has been given back, and so finishes the range.
    ///
    /// # Safety
    ///
    /// The caller has adopted it, and has not ended that.
    pub(crate) unsafe fn abandon_adoption(&self, context: MaySleep<'_>) {
        if let Some(lru) = &self.contents.lru {
            self.stop_caching(&mut lru.lock(context), BINDING);
        }
    }
}
