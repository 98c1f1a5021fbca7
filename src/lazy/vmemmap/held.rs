// SPDX-License-Identifier: GPL-2.0

//! The page table entries of one section, for whoever holds it.

use super::{
    contents::Contents,
    held_frame::{struct_pages, HeldFrame},
    lru,
};
use crate::{
    fill::{Entry, Pfn, Pfns, Run, Stores},
    lazy::states::section::{MapError, Slot, State},
    planted::Planted,
    sys::compat::TEARS_DOWN_BY_TYPE,
    sys::mm::{
        frames::{Frame, Reference},
        layout::{pfn_to_page, RawPage, PAGE_SIZE, PFNS_IN_PAGE, SECTION_PAGES, TABLE_ENTRIES},
        tables::{self, vmemmap_address, Mapping, Pmd, Pte, Ptes, VACANT},
    },
};
use core::ops::Range;

/// A PTE of a held section.
///
/// # Invariants
///
/// Only this file makes one. It sets it only to a frame that has the page's `struct page`s and whose
/// reference it hands over, to the shared page, or to nothing. It gives a frame up only in
/// [`Held::release`].
struct HeldPte(Pte);

impl Slot for HeldPte {
    #[inline]
    fn get(&self) -> Entry {
        self.0.get()
    }

    #[inline]
    fn set(&self, entry: Entry) {
        // SAFETY: By the invariants.
        unsafe { self.0.set(Some(entry)) };
    }
}

/// Where the frames of new PTEs come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// Each gets a new one.
    New,
    /// All get this page of tails.
    Tails(&'a Reference),
}

/// A range's part of a section.
///
/// # Invariants
///
/// - `pmd` is the entry of the section, whose lock guards `state`. Nobody else changes the entries
///   for `pfns` or frees their tables meanwhile.
/// - If `pfns` is not the whole section, `pmd` leads to a table, and stays so.
/// - `ptes` is the table that `pmd` leads to.
/// - `contents` are those of the range.
pub(super) struct Held<'a> {
    pfns: Range<Pfn>,
    pmd: Pmd,
    ptes: Option<Ptes>,
    state: &'a mut State,
    contents: &'a Contents,
    stores: Stores<'a>,
}

impl<'a> Held<'a> {
    /// # Safety
    ///
    /// The invariants hold.
    #[inline]
    pub(super) unsafe fn new(
        pfns: Range<Pfn>,
        pmd: Pmd,
        state: &'a mut State,
        contents: &'a Contents,
        stores: Stores<'a>,
    ) -> Self {
        Self {
            ptes: pmd.ptes(),
            pmd,
            pfns,
            state,
            contents,
            stores,
        }
    }

    pub(super) fn state(&self) -> State {
        *self.state
    }

    /// # Safety
    ///
    /// As for [`Pmd::set`].
    unsafe fn set_pmd(&mut self, mapping: Mapping) {
        // SAFETY: As the caller promises.
        unsafe { self.pmd.set(mapping) };
        self.ptes = self.pmd.ptes();
    }

    /// The first PFN and the PTE of each page of the vmemmap within `pfns`.
    #[inline]
    fn slots(&self, pfns: Range<Pfn>) -> impl Iterator<Item = (Pfn, HeldPte)> {
        let pfns = pfns.within(&self.pfns);
        let pages = (pfns.start.align_down(PFNS_IN_PAGE)..pfns.end).every(PFNS_IN_PAGE);
        let ptes = self.ptes;
        let mut address = vmemmap_address(pfns.start);
        pages.map_while(move |pfn| {
            let pte = ptes?.at(address);
            address = address.wrapping_add(PAGE_SIZE);
            Some((pfn, HeldPte(pte)))
        })
    }

    /// # Safety
    ///
    /// A PTE of the section has `frame`.
    #[inline]
    unsafe fn held_frame(&self, frame: Pfn) -> HeldFrame<'_> {
        // SAFETY: That PTE changes only through `&mut self`.
        unsafe { HeldFrame::new(frame, self.contents.lru.is_some()) }
    }

    /// Each page within `pfns` that has a frame, and whether it is frozen.
    #[inline]
    pub(super) fn frames(
        &self,
        pfns: Range<Pfn>,
    ) -> impl Iterator<Item = (Pfn, HeldFrame<'_>, bool)> + '_ {
        self.slots(pfns).filter_map(|(pfn, slot)| {
            let entry = slot.get();
            let (Entry::Mapped(frame) | Entry::Frozen(frame)) = entry else {
                return None;
            };
            // SAFETY: This PTE has it.
            let held = unsafe { self.held_frame(frame) };
            Some((pfn, held, entry == Entry::Frozen(frame)))
        })
    }

    /// The frame for `pfn`, if there is one.
    #[inline]
    pub(super) fn frame(&self, pfn: Pfn) -> Option<HeldFrame<'_>> {
        let (_, frame, _) = self.frames(pfn..pfn + 1).next()?;
        Some(frame)
    }

    /// The page table, if the section has one of its own.
    pub(super) fn table(&self) -> Option<Pfn> {
        let Mapping::Table(table) = self.pmd.get() else {
            return None;
        };
        let shared = self.contents.shared_page.as_ref();
        shared
            .is_none_or(|it| it.table.pfn() != table)
            .then_some(table)
    }

    /// Whether all of `pfns` can be written without a fault.
    #[inline]
    pub(super) fn is_mapped(&self, pfns: Range<Pfn>) -> bool {
        let mut slots = self.slots(pfns).peekable();
        if slots.peek().is_none() {
            return matches!(self.pmd.get(), Mapping::Huge(_));
        }
        slots.all(|(_, slot)| slot.0.is_mapped())
    }

    /// The first frame of `pfns`, if all of them have a PTE that can be written without a fault.
    #[inline(always)]
    pub(super) fn first_if_mapped(&self, pfns: &Range<Pfn>) -> Option<HeldFrame<'_>> {
        let (ptes, address) = (self.ptes?, vmemmap_address(pfns.start));
        if pfns.start < self.pfns.start || pfns.end > self.pfns.end {
            return None;
        }
        let later = (pfns.end - pfns.start.align_down(PFNS_IN_PAGE)).div_ceil(PFNS_IN_PAGE);
        let is_mapped = |index: u64| ptes.at(address.wrapping_add(index * PAGE_SIZE)).is_mapped();
        match ptes.at(address).get() {
            Entry::Mapped(frame) if (1..later).all(is_mapped) => {
                // SAFETY: This PTE has it.
                Some(unsafe { self.held_frame(frame) })
            }
            _ => None,
        }
    }

    /// Leaves a whole section that has no frame without a table too. Returns whether it is one.
    /// Unless it `stays`, the kernel may free the tables above it.
    fn vacate(&mut self, stays: bool) -> bool {
        let is_empty = self.state.mapped == 0 && self.pfns.pages() == SECTION_PAGES;
        if is_empty {
            // SAFETY: The whole section is ours, and nothing is freed here.
            unsafe {
                self.set_pmd(if stays {
                    Mapping::Vacant
                } else {
                    Mapping::None
                })
            };
        }
        is_empty
    }

    /// Writes memory that is about to be mapped, unless the recipes are still to be learned.
    #[inline]
    fn prepare(&self, run: Run<'_, RawPage>) {
        if self.state.is_armed {
            self.contents.prepare(run, self.stores);
        }
    }

    /// Maps the huge page that is set aside for the section, if it has one. Returns whether it has.
    pub(super) fn map_huge(&mut self) -> bool {
        match self.pmd.get() {
            // SAFETY: Only the linear mapping shows the page yet, and it is written first.
            Mapping::Reserved(frame) => unsafe {
                self.prepare(Run::new(struct_pages(frame), self.pfns.numbers()));
                self.set_pmd(Mapping::Huge(frame));
                self.state.mapped = TABLE_ENTRIES;
                true
            },
            mapping => matches!(mapping, Mapping::Huge(_)),
        }
    }

    /// Gives a whole section that has none a table.
    fn set_table(&mut self, table: Reference) {
        let table = table.into_pfn();
        if let Some(lru) = &self.contents.lru {
            // SAFETY: The table is new.
            unsafe { lru::label(table, self.pfns.start) };
            lru.count_tables(1);
        }
        // SAFETY: The whole section is ours. Both callers' tables map what was mapped before.
        unsafe { self.set_pmd(Mapping::Table(table)) };
    }

    /// Makes the pages of `pfns` writable, and moves `pfns.start` past those that are. `supply` is
    /// asked only for frames that are then used.
    #[inline]
    pub(super) fn map(
        &mut self,
        pfns: &mut Range<Pfn>,
        source: Source<'_>,
        supply: &mut dyn FnMut() -> Option<Frame>,
    ) -> Result<(), MapError> {
        if self.ptes.is_none() {
            if self.map_huge() {
                return Ok(());
            }
            if self.state.shows_shared {
                return Err(MapError::SharedPage);
            }
            self.set_table(supply().ok_or(MapError::NoMemory)?.into_table(|_| VACANT));
        }
        for (pfn, slot) in self.slots(pfns.clone()) {
            let mut state = *self.state;
            state.map(&slot, || match source {
                Source::Tails(tails) => Some(tails.clone().into_pfn()),
                Source::New => {
                    let write =
                        |pages: &mut [RawPage]| self.prepare(Run::over(pages, pfn.number()));
                    let frame = supply()?.fill(write).into_pfn();
                    if let Some(lru) = &self.contents.lru {
                        // SAFETY: The frame is new, and we hold its section.
                        unsafe { lru.add(frame, pfn) };
                    }
                    Some(frame)
                }
            })?;
            *self.state = state;
            pfns.start = pfn + PFNS_IN_PAGE;
        }
        Ok(())
    }

    /// Arms the section, and writes all that is mapped.
    ///
    /// # Safety
    ///
    /// The bind has not ended, so the `struct page`s are still its alone to write. The recipes are set.
    pub(super) unsafe fn arm(&mut self) {
        let write = |frame, pfns: Range<Pfn>| {
            // SAFETY: Each frame holds these `struct page`s. Aliases get the same bytes again.
            let mut run = unsafe { Run::new(struct_pages(frame), pfns.numbers()) };
            self.contents.write(&mut run, self.stores);
        };
        if let Mapping::Huge(frame) = self.pmd.get() {
            write(frame, self.pfns.clone());
        }
        for (pfn, frame, _) in self.frames(self.pfns.clone()) {
            write(frame.pfn(), pfn..pfn + PFNS_IN_PAGE);
        }
        self.state.is_armed = true;
    }

    /// Lets `pfn` be read without any memory. Returns whether it can be.
    pub(super) fn map_shared(&mut self, pfn: Pfn) -> bool {
        let (Some(shared_page), true) = (self.contents.shared_page.as_ref(), self.state.is_armed)
        else {
            return false;
        };
        if self.pmd.get() == Mapping::Vacant {
            self.state.map_shared();
            // SAFETY: The whole section is ours, and has no frame. The table is read-only.
            unsafe { self.set_pmd(Mapping::Table(shared_page.table.pfn())) };
        }
        for (_, slot) in self
            .slots(pfn..pfn + 1)
            .filter(|it| it.1.get() == Entry::Vacant)
        {
            self.state.map_shared();
            slot.set(Entry::Shared(shared_page.page.pfn()));
        }
        true
    }

    /// Clears every entry that shows the shared page. The TLBs may still hold them.
    pub(super) fn unmap_shared(&mut self) {
        if !self.state.shows_shared {
            return;
        }
        if self.table().is_none() {
            self.vacate(true);
        }
        for (_, slot) in self.slots(self.pfns.clone()) {
            if matches!(slot.get(), Entry::Shared(_)) {
                slot.set(Entry::Vacant);
            }
        }
    }

    /// See [`State::shared_is_flushed`].
    ///
    /// # Safety
    ///
    /// Every TLB has been flushed since [`Held::unmap_shared`] left the section in `cleared`.
    pub(super) unsafe fn shared_is_flushed(&mut self, cleared: State) {
        self.state.shared_is_flushed(cleared);
    }

    /// Freezes the pages of `pfns` that are mapped.
    pub(super) fn freeze(&mut self, pfns: Range<Pfn>) {
        for (_, slot) in self.slots(pfns) {
            self.state.freeze(&slot);
        }
    }

    /// Takes the frame of `pfn` if it is still frozen and `is_idle`, or else thaws it. The caller gets
    /// the reference of the PTE.
    ///
    /// # Safety
    ///
    /// Every TLB has been flushed since it was last frozen. If `is_idle`, the recipe can stand in for
    /// the frame.
    pub(super) unsafe fn release(&mut self, pfn: Pfn, is_idle: bool) -> Option<Pfn> {
        let (_, slot) = self.slots(pfn..pfn + 1).next()?;
        self.state.release(&slot, |_| is_idle)
    }

    /// Unlinks the table if it maps nothing. The caller gets its reference, but a CPU may use it
    /// until its TLB has been flushed.
    pub(super) fn unlink_table(&mut self) -> Option<Pfn> {
        if self.state.mapped > 0 || self.state.shows_shared {
            return None;
        }
        let table = self.table()?;
        self.vacate(true).then_some(table)
    }

    /// Takes over what the kernel has mapped. A huge page gets `table`, so that each of its frames can
    /// go by itself. Otherwise that stays with the caller, since freeing it may sleep on PREEMPT_RT.
    /// `is_alias` tells the pages that only map another's frame.
    ///
    /// # Safety
    ///
    /// It is called once for a section of a cache. The frames came from the page allocator, and a
    /// huge page is not compound and has one reference.
    pub(super) unsafe fn take_over(
        &mut self,
        table: &mut Option<Frame>,
        is_alias: impl Fn(Pfn) -> bool,
    ) {
        let Some(lru) = &self.contents.lru else {
            return;
        };
        match self.pmd.get() {
            Mapping::Huge(first) => {
                let Some(table) = table.take() else { return };
                // SAFETY: The caller vouches for the page.
                unsafe {
                    kernel::bindings::split_page(pfn_to_page(first).cast(), TABLE_ENTRIES.ilog2())
                };
                self.set_table(
                    table.into_table(|index| tables::encode(Entry::Mapped(first + index))),
                );
            }
            Mapping::Table(table) => {
                if self.pfns.pages() == SECTION_PAGES {
                    // SAFETY: The whole section is ours, and so is its table.
                    unsafe { lru::label(table, self.pfns.start) };
                }
                lru.count_tables(1);
            }
            _ => {}
        }
        for (pfn, frame, _) in self.frames(self.pfns.clone()) {
            if !is_alias(pfn) {
                // SAFETY: The caller vouches for the frame.
                unsafe { lru.add(frame.pfn(), pfn) };
            }
        }
    }

    /// Leaves the entries as the kernel's teardown expects them. It frees what has a frame.
    pub(super) fn hand_back(&mut self) {
        self.unmap_shared();
        let leaks = Planted::Leak.is_on();
        for (_, slot) in self.slots(self.pfns.clone()) {
            if leaks || slot.get() == Entry::Vacant {
                // SAFETY: The entry is ours, and nothing is freed here.
                unsafe { slot.0.set(None) };
            }
        }
        match self.pmd.get() {
            Mapping::Vacant => _ = self.vacate(false),
            // SAFETY: The page is the section's own, and nobody reads the `struct page`s of a
            // section that is being removed.
            Mapping::Reserved(frame) if TEARS_DOWN_BY_TYPE => unsafe {
                self.set_pmd(Mapping::Huge(frame))
            },
            _ => {}
        }
    }
}
