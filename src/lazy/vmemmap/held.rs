// SPDX-License-Identifier: GPL-2.0

//! The page table entries of one section, for whoever holds it.

use super::{marks::Marks, recipes::Recipes};
use crate::{
    fill::{Pfn, Pfns, Run, Stores},
    lazy::states::{
        idle::Significant,
        section::{Entry, MapError, Slot, State},
    },
    planted::Planted,
    sys::{
        constants::INDEX,
        mm::{
            frames::{Frame, Reference},
            layout::{pfn_to_page, RawPage, Recipe, PFNS_IN_PAGE, SECTION_PAGES, TABLE_ENTRIES},
            tables::{vmemmap_address, Mapping, Pmd, Pte, VACANT},
        },
        query,
    },
};
use core::{marker::PhantomData, mem::ManuallyDrop, ops::Range};
use kernel::prelude::*;

/// What a reader sees if there is no memory for it: one read-only page of idle `struct page`s, and
/// a table that maps nothing but that page.
pub(super) struct SharedPage {
    pub(super) page: Reference,
    pub(super) table: Reference,
}

/// What goes into a frame before it is mapped.
#[derive(Clone, Copy)]
pub(super) struct Contents<'a> {
    pub(super) recipes: &'a Recipes,
    /// During a proof, zeros go in first. Old bytes could stand in for a store that we forgot.
    pub(super) zeros: Option<&'a Recipe>,
    pub(super) stores: Stores<'a>,
}

impl Contents<'_> {
    pub(super) fn write(&self, run: &mut Run<'_, RawPage>) {
        for instead in Iterator::chain(self.zeros.map(Some).into_iter(), [None]) {
            self.recipes.write(run, self.stores, instead);
        }
    }

    /// The same for memory that is about to be mapped.
    fn prepare(&self, mut run: Run<'_, RawPage>) {
        self.write(&mut run);
        if Planted::WrongByte.is_on() {
            // The word after the index is of no use to an idle page.
            run.flip(INDEX as usize + 8, 1);
        }
    }
}

/// A frame that the holder of a section has found in it. It cannot be freed meanwhile.
#[derive(Clone, Copy)]
pub(super) struct HeldFrame<'a>(Pfn, PhantomData<&'a ()>);

impl HeldFrame<'_> {
    fn of(frame: Pfn) -> Self {
        Self(frame, PhantomData)
    }

    fn struct_pages(self) -> *mut RawPage {
        query::pageinit_pfn_to_virt(self.0.raw()).cast()
    }

    /// One word of one of its `struct page`s, which may be changing.
    #[inline(always)]
    pub(super) fn word(self, position: u64, index: usize) -> u64 {
        let page = self
            .struct_pages()
            .wrapping_add((position % PFNS_IN_PAGE) as usize);
        // SAFETY: The word is within the frame.
        unsafe {
            page.cast::<u64>()
                .add(index % size_of::<RawPage>().div_ceil(8))
                .read_volatile()
        }
    }

    /// Whether it follows `recipe`, as the frame for `pfn`.
    pub(super) fn follows(
        self,
        pfn: Pfn,
        recipe: &Recipe,
        order: u32,
        bits: &Significant<RawPage>,
    ) -> bool {
        let pages = self.struct_pages();
        let word = |position: u64, index: usize| {
            // SAFETY: `follow` asks only for words of these `struct page`s, which fill the frame.
            unsafe {
                pages
                    .add(position as usize)
                    .cast::<u64>()
                    .add(index)
                    .read_volatile()
            }
        };
        bits.follow(recipe, order, (pfn..pfn + PFNS_IN_PAGE).numbers(), word)
    }

    /// Only a frame of an overcommitted range has these.
    pub(super) fn marks(&self) -> &Marks {
        // SAFETY: The frame cannot be freed meanwhile.
        unsafe { Marks::of(pfn_to_page(self.0)) }
    }

    pub(super) fn stamp(self) -> u64 {
        self.marks().stamp.load()
    }

    pub(super) fn raise_stamp(self, stamp: u64) {
        self.marks().stamp.raise(stamp);
    }

    /// One more reference to it.
    pub(super) fn share(self) -> Reference {
        // SAFETY: It borrows the reference of the entry, which `release` gives up only after a flush.
        Reference::clone(&ManuallyDrop::new(unsafe { Reference::from_pfn(self.0) }))
    }
}

/// A PTE of a held section. Only [`State`] sets it, by its rules.
struct HeldPte(Pte);

impl Slot for HeldPte {
    #[inline]
    fn get(&self) -> Entry {
        self.0.get()
    }

    #[inline]
    fn set(&self, entry: Entry) {
        // SAFETY: We hold the section. `State` maps only a frame that it was given for this page,
        // and `Held::release` has the condition for freeing one.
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
/// - `contents` is there if the section is armed.
pub(super) struct Held<'a> {
    pfns: Range<Pfn>,
    pmd: Pmd,
    state: &'a mut State,
    contents: Option<Contents<'a>>,
    shared_page: Option<&'a SharedPage>,
}

impl<'a> Held<'a> {
    /// # Safety
    ///
    /// The invariants hold, but for `pmd`: the section has been added.
    #[inline]
    pub(super) unsafe fn new(
        pfns: Range<Pfn>,
        state: &'a mut State,
        contents: Option<Contents<'a>>,
        shared_page: Option<&'a SharedPage>,
    ) -> Option<Self> {
        Some(Self {
            // SAFETY: The section's entry is never none, which keeps the tables above it.
            pmd: unsafe { Pmd::at(vmemmap_address(pfns.start)) }?,
            pfns,
            state,
            contents,
            shared_page,
        })
    }

    pub(super) fn state(&self) -> State {
        *self.state
    }

    /// The first PFN and the PTE of each page of the vmemmap within `pfns`.
    #[inline]
    fn slots(&self, pfns: Range<Pfn>) -> impl Iterator<Item = (Pfn, HeldPte)> {
        let pfns = pfns.within(&self.pfns);
        let (first, end) = (
            pfns.start / PFNS_IN_PAGE,
            (pfns.end + (PFNS_IN_PAGE - 1)) / PFNS_IN_PAGE,
        );
        let ptes = self.pmd.ptes();
        (first..end).map_while(move |page| {
            let pfn = Pfn::new(page * PFNS_IN_PAGE);
            Some((pfn, HeldPte(ptes?.at(vmemmap_address(pfn)))))
        })
    }

    /// Each page within `pfns` that has a frame, and whether it is frozen.
    #[inline]
    pub(super) fn frames(
        &self,
        pfns: Range<Pfn>,
    ) -> impl Iterator<Item = (Pfn, HeldFrame<'_>, bool)> + '_ {
        self.slots(pfns).filter_map(|(pfn, slot)| match slot.get() {
            Entry::Mapped(frame) => Some((pfn, HeldFrame::of(frame), false)),
            Entry::Frozen(frame) => Some((pfn, HeldFrame::of(frame), true)),
            Entry::Vacant | Entry::Shared(_) => None,
        })
    }

    /// Leaves a whole section that has no frame without a table too. Returns whether it is one.
    /// Unless it `stays`, the kernel may free the tables above it.
    fn vacate(&mut self, stays: bool) -> bool {
        let is_empty = self.state.mapped == 0 && self.pfns.pages() == SECTION_PAGES;
        if is_empty {
            // SAFETY: The whole section is ours, and nothing is freed here.
            unsafe {
                self.pmd.set(if stays {
                    Mapping::Vacant
                } else {
                    Mapping::None
                })
            };
        }
        is_empty
    }

    /// Maps the huge page that is set aside for the section, if it has one. Returns whether it has.
    pub(super) fn map_huge(&mut self) -> bool {
        match self.pmd.get() {
            // SAFETY: Only the linear mapping shows the page yet, and it is written first.
            Mapping::Reserved(frame) => unsafe {
                let run = Run::new(HeldFrame::of(frame).struct_pages(), self.pfns.numbers());
                self.contents.inspect(|contents| contents.prepare(run));
                self.pmd.set(Mapping::Huge(frame));
                self.state.mapped = TABLE_ENTRIES;
                true
            },
            mapping => matches!(mapping, Mapping::Huge(_)),
        }
    }

    /// Makes the pages of `pfns` writable, and moves `pfns.start` past those that are. A stamp goes
    /// to each frame. `supply` is asked only for frames that are then used.
    #[inline]
    pub(super) fn map(
        &mut self,
        pfns: &mut Range<Pfn>,
        source: Source<'_>,
        stamp: Option<u64>,
        supply: &mut dyn FnMut() -> Option<Frame>,
    ) -> Result<(), MapError> {
        if self.pmd.ptes().is_none() {
            if self.map_huge() {
                return Ok(());
            }
            if self.state.shows_shared {
                return Err(MapError::SharedPage);
            }
            let table = supply().ok_or(MapError::NoMemory)?.into_table(|_| VACANT);
            // SAFETY: The whole section is ours, it had no table, and the new one maps nothing.
            unsafe { self.pmd.set(Mapping::Table(table.into_pfn())) };
        }
        let contents = self.contents;
        for (pfn, slot) in self.slots(pfns.clone()) {
            let frame = self.state.map(&slot, || match source {
                Source::Tails(tails) => Some(tails.clone().into_pfn()),
                Source::New => {
                    let write = |pages: &mut [RawPage]| {
                        contents
                            .inspect(|contents| contents.prepare(Run::over(pages, pfn.number())));
                    };
                    let frame = supply()?.fill(write).into_pfn();
                    stamp.inspect(|_| HeldFrame::of(frame).marks().reset());
                    Some(frame)
                }
            })?;
            stamp.inspect(|&stamp| HeldFrame::of(frame).raise_stamp(stamp));
            pfns.start = pfn + PFNS_IN_PAGE;
        }
        Ok(())
    }

    /// Arms the section, and writes all that is mapped.
    ///
    /// # Safety
    ///
    /// The bind has not ended, so the `struct page`s are still its alone to write.
    pub(super) unsafe fn arm(&mut self, contents: Contents<'_>) {
        let write = |frame: HeldFrame<'_>, pfns: Range<Pfn>| {
            // SAFETY: Each frame holds these `struct page`s. Aliases get the same bytes again.
            contents.write(&mut unsafe { Run::new(frame.struct_pages(), pfns.numbers()) })
        };
        if let Mapping::Huge(frame) = self.pmd.get() {
            write(HeldFrame::of(frame), self.pfns.clone());
        }
        for (pfn, frame, _) in self.frames(self.pfns.clone()) {
            write(frame, pfn..pfn + PFNS_IN_PAGE);
        }
        self.state.is_armed = true;
    }

    /// Lets `pfn` be read without any memory. Returns whether it can be.
    pub(super) fn map_shared(&mut self, pfn: Pfn) -> bool {
        let Some(shared_page) = self.shared_page.filter(|_| self.state.is_armed) else {
            return false;
        };
        if self.pmd.get() == Mapping::Vacant {
            self.state.map_shared();
            // SAFETY: The whole section is ours, and has no frame. The table is read-only.
            unsafe { self.pmd.set(Mapping::Table(shared_page.table.pfn())) };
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
        let Some(shared_page) = self.shared_page.filter(|_| self.state.shows_shared) else {
            return;
        };
        if self.pmd.get() == Mapping::Table(shared_page.table.pfn()) {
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

    /// Freezes the page of `pfn`, if it looks idle. Returns whether it did.
    pub(super) fn freeze(&mut self, pfn: Pfn, looks_idle: impl Fn(HeldFrame<'_>) -> bool) -> bool {
        let mut slots = self.slots(pfn..pfn + 1);
        slots.any(|(_, slot)| {
            self.state
                .freeze(&slot, |frame| looks_idle(HeldFrame::of(frame)))
        })
    }

    /// Takes the frame of `pfn` if it is still frozen and is idle, or else thaws it.
    ///
    /// # Safety
    ///
    /// Every TLB has been flushed since it was last frozen. `is_idle` holds only if the recipe
    /// can stand in for the frame.
    pub(super) unsafe fn release(
        &mut self,
        pfn: Pfn,
        is_idle: impl FnOnce(HeldFrame<'_>) -> bool,
    ) -> Option<Reference> {
        let (_, slot) = self.slots(pfn..pfn + 1).next()?;
        let frame = self
            .state
            .release(&slot, |frame| is_idle(HeldFrame::of(frame)))?;
        // SAFETY: It is the entry's reference, and no TLB knows the entry.
        Some(unsafe { Reference::from_pfn(frame) })
    }

    /// Unlinks the table if it maps nothing, and returns its frame. A CPU may use that until its
    /// TLB has been flushed.
    pub(super) fn unlink_table(&mut self) -> Option<Pfn> {
        let Mapping::Table(table) = self.pmd.get() else {
            return None;
        };
        (!self.state.shows_shared && self.vacate(true)).then_some(table)
    }

    /// Maps the frames of a huge page through `table`, so that each can go by itself. Gives them
    /// all the oldest stamp. A table that is not needed stays with the caller, since freeing it
    /// may sleep on PREEMPT_RT.
    ///
    /// # Safety
    ///
    /// A huge page came from the page allocator, is not compound, and has one reference.
    pub(super) unsafe fn split(&mut self, table: &mut Option<Frame>) {
        let Mapping::Huge(first) = self.pmd.get() else {
            return self.reset_stamps();
        };
        if let Some(table) = table.take() {
            let table = table
                .into_table(|index| crate::sys::mm::tables::encode(Entry::Mapped(first + index)));
            // SAFETY: The caller vouches for the page, and the table maps it as before.
            unsafe {
                kernel::bindings::split_page(pfn_to_page(first).cast(), TABLE_ENTRIES.ilog2());
                self.pmd.set(Mapping::Table(table.into_pfn()));
            }
        }
        self.reset_stamps();
    }

    /// Gives the oldest stamp to frames that the kernel has allocated.
    pub(super) fn reset_stamps(&self) {
        self.frames(self.pfns.clone())
            .for_each(|(_, frame, _)| frame.marks().reset());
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
        if self.pmd.get() == Mapping::Vacant {
            self.vacate(false);
        }
    }
}
