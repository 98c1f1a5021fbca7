// SPDX-License-Identifier: GPL-2.0

//! The page table entries and the `struct page`s of one section, for whoever holds it.

use super::pages::ZeroPage;
use crate::{
    memmap::{fill, store, Store},
    sys::{
        layout::{
            pfn_to_page, RawPage, Recipe, PAGE_SIZE, SECTION_PAGES, STRUCT_PAGE_SIZE, TABLE_ENTRIES,
        },
        shim, tables,
    },
};
use core::ops::Range;
use kernel::{bindings, prelude::*};

/// Whether one PMD entry maps the `struct page`s of exactly one section.
pub(super) const SECTION_IS_A_PMD: bool =
    PAGE_SIZE == 4096 && SECTION_PAGES * STRUCT_PAGE_SIZE == TABLE_ENTRIES * PAGE_SIZE;

/// The PFNs that one page of vmemmap describes.
pub(super) const PFNS_IN_PAGE: u64 = PAGE_SIZE / STRUCT_PAGE_SIZE;

/// The PMD entry of a section with nothing mapped. No CPU reads it as present, but it is not
/// `pmd_none()`, so the table is not freed when a neighbour's last entry in it goes.
pub(super) const UNMAPPED: c_ulong = 1 << 9;

/// What the `struct page`s of a range hold.
pub(super) struct Recipes {
    /// For the pages that hold an altmap. Those before them are never initialized.
    pub(super) altmap: Option<(Range<u64>, KBox<Recipe>)>,
    /// For all later ones.
    pub(super) data: (Range<u64>, KBox<Recipe>),
}

impl Recipes {
    /// Each recipe, with the PFNs that it is for.
    pub(super) fn parts(&self) -> impl Iterator<Item = &(Range<u64>, KBox<Recipe>)> {
        Iterator::chain(self.altmap.iter(), [&self.data])
    }

    /// # Safety
    ///
    /// `to` is valid for the `struct page`s of `pfns`, and `store` may be executed here.
    pub(super) unsafe fn write(&self, to: *mut RawPage, pfns: Range<u64>, store: Store) {
        for (all, recipe) in self.parts() {
            let part = pfns.start.max(all.start)..pfns.end.min(all.end);
            let to = to.wrapping_add((part.start - pfns.start) as usize);
            // SAFETY: The part is empty or within `pfns`, at its own offset.
            unsafe { fill::stream_to(to, part, recipe, store) };
        }
    }
}

/// What goes into a page before it is mapped: nothing while its section is blank.
pub(super) type Contents<'a> = Option<(&'a Recipes, Store)>;

/// A section's vmemmap.
///
/// # Invariants
///
/// `pmd` is the entry of the section at `pfn`, whose lock is held. Nobody else changes
/// the entries or frees the tables meanwhile. A store given to it may be executed here.
pub(super) struct Held {
    pfn: u64,
    pmd: *mut bindings::pmd_t,
}

impl Held {
    /// # Safety
    ///
    /// The section at `pfn` has been added, its lock is held while the result exists, and
    /// the stores that are passed to it may be executed.
    pub(super) unsafe fn new(pfn: u64) -> Option<Self> {
        // SAFETY: The section's entry is never none, which keeps the tables above it.
        let pmd = unsafe { tables::pmd(pfn_to_page(pfn) as u64) }?;
        Some(Self { pfn, pmd })
    }

    fn is_present(&self) -> bool {
        // SAFETY: By the invariant, the entry is valid.
        unsafe { shim::pageinit_pmd_present(self.pmd) }
    }

    /// Writes `pfns` through the linear mapping of `backing`, and orders that before a mapping.
    ///
    /// # Safety
    ///
    /// There is room from the page `backing` on, and nobody else uses it.
    unsafe fn prepare(backing: u64, pfns: Range<u64>, contents: Contents<'_>) {
        let Some((recipes, store)) = contents else {
            return store::fence();
        };
        // SAFETY: It only computes an address.
        let to = unsafe { shim::pageinit_pfn_to_virt(backing as c_ulong) };
        // SAFETY: The caller lends the memory, and the invariant covers the store.
        unsafe { recipes.write(to.cast(), pfns, store) };
    }

    /// Maps all of it to the huge page at `backing`.
    ///
    /// # Safety
    ///
    /// Nothing is mapped yet, and `backing` is what the altmap has set aside for this section.
    pub(super) unsafe fn map_huge(&self, backing: u64, contents: Contents<'_>) {
        // SAFETY: Nothing maps the backing but the linear mapping, which goes after the section.
        unsafe { Self::prepare(backing, self.pfn..self.pfn + SECTION_PAGES, contents) };
        // SAFETY: The entry is ours and was not present, so no TLB knows it.
        unsafe { shim::pageinit_set_pmd_huge(self.pmd, backing as c_ulong) };
    }

    /// The PTE for `pfn`, if the section has a table and the entry is as `present` says.
    fn pte(&self, pfn: u64, present: bool) -> Option<*mut bindings::pte_t> {
        // SAFETY: By the invariant, the entry is valid.
        if !self.is_present() || unsafe { shim::pageinit_pmd_leaf(self.pmd) } {
            return None;
        }
        // SAFETY: The entry leads to a table, and the address only selects an index.
        let pte = unsafe { shim::pageinit_pte_offset(self.pmd, pfn_to_page(pfn) as c_ulong) };
        // SAFETY: It is an entry of that table.
        (unsafe { shim::pageinit_pte_present(pte) } == present).then_some(pte)
    }

    /// The empty PTE for `pfn`, or `Ok(None)` if it is in use. `Err` if a table is lacking.
    fn vacant_pte(
        &self,
        pfn: u64,
        supply: &mut dyn FnMut() -> Option<ZeroPage>,
    ) -> Result<Option<*mut bindings::pte_t>, ()> {
        if !self.is_present() {
            let table = supply().ok_or(())?.into_pfn();
            store::fence();
            // SAFETY: The entry is ours and was not present, and the table is empty.
            unsafe { shim::pageinit_set_pmd_table(self.pmd, table as c_ulong) };
        }
        Ok(self.pte(pfn, false))
    }

    /// Maps a page of its own for `pfn`, which is in the section. Returns whether it did.
    pub(super) fn map_page(
        &self,
        pfn: u64,
        contents: Contents<'_>,
        supply: &mut dyn FnMut() -> Option<ZeroPage>,
    ) -> Result<bool, ()> {
        let Some(pte) = self.vacant_pte(pfn, supply)? else {
            return Ok(false);
        };
        let (page, first) = (supply().ok_or(())?.into_pfn(), pfn - pfn % PFNS_IN_PAGE);
        // SAFETY: The page has just been allocated.
        unsafe { Self::prepare(page, first..first + PFNS_IN_PAGE, contents) };
        // SAFETY: The entry is ours and was not present, so no TLB knows it.
        unsafe { shim::pageinit_set_pte(pte, page as c_ulong) };
        Ok(true)
    }

    /// Takes one more reference to the page that is mapped for `pfn`.
    pub(super) fn share(&self, pfn: u64) -> Option<SharedTails> {
        // SAFETY: It is a present entry of the section.
        let page = unsafe { shim::pageinit_pte_pfn(self.pte(pfn, true)?) } as u64;
        // SAFETY: That entry holds a reference.
        unsafe { shim::pageinit_page_ref_add(pfn_to_page(page).cast(), 1) };
        Some(SharedTails(page))
    }

    /// Maps `tails` for `pfn`, as the kernel maps all but the first two pages of a compound page.
    pub(super) fn map_alias(
        &self,
        pfn: u64,
        tails: SharedTails,
        supply: &mut dyn FnMut() -> Option<ZeroPage>,
    ) -> Result<bool, ()> {
        let Some(pte) = self.vacant_pte(pfn, supply)? else {
            return Ok(false);
        };
        // SAFETY: The entry is ours and was not present. It takes over the reference.
        unsafe { shim::pageinit_set_pte(pte, core::mem::ManuallyDrop::new(tails).0 as c_ulong) };
        Ok(true)
    }

    /// Writes all that is mapped.
    ///
    /// # Safety
    ///
    /// The bind has not ended, so the `struct page`s are still its alone to write.
    pub(super) unsafe fn rewrite(&self, recipes: &Recipes, store: Store) {
        // SAFETY: By the invariant, the entry is valid.
        let is_huge = self.is_present() && unsafe { shim::pageinit_pmd_leaf(self.pmd) };
        let step = if is_huge { SECTION_PAGES } else { PFNS_IN_PAGE };
        for pfn in (self.pfn..self.pfn + SECTION_PAGES).step_by(step as usize) {
            if is_huge || self.pte(pfn, true).is_some() {
                // SAFETY: These are mapped, and the caller's. Aliases get the same bytes again.
                unsafe { recipes.write(pfn_to_page(pfn), pfn..pfn + step, store) };
            }
        }
    }

    /// Leaves the entry as the kernel's teardown expects it.
    pub(super) fn unmark(&self) {
        if !self.is_present() {
            // SAFETY: The entry is ours, and stays not present.
            unsafe { shim::pageinit_set_pmd(self.pmd, 0) };
        }
    }
}

/// A reference to a page of tails.
pub(super) struct SharedTails(u64);

impl Drop for SharedTails {
    fn drop(&mut self) {
        // SAFETY: It is our reference. If it is the last, which takes a touch in the middle of
        // an unbind, the page is leaked, since it cannot be freed in every context.
        unsafe { shim::pageinit_page_ref_add(pfn_to_page(self.0).cast(), -1) };
    }
}
