// SPDX-License-Identifier: GPL-2.0

//! The entries of a DAX file. `fs/dax.c` keeps their format to itself.

use crate::{
    fill::Pfn,
    sys::{
        constants::{SECTION_PAGES, TABLE_ENTRIES},
        query,
    },
};

const IS_VALUE: usize = 1 << 0;
const IS_LOCKED: usize = 1 << 1;
const IS_PMD: usize = 1 << 2;
const IS_ZERO_PAGE: usize = 1 << 3;
const IS_EMPTY: usize = 1 << 4;
const PFN_SHIFT: u32 = 5;

/// One entry, or none.
#[derive(Clone, Copy)]
pub(crate) struct DaxEntry(pub(in crate::sys) usize);

impl DaxEntry {
    /// How many pages of the file it is for.
    pub(crate) fn pages(self) -> u64 {
        if self.0 & (IS_VALUE | IS_PMD) == IS_VALUE | IS_PMD {
            TABLE_ENTRIES
        } else {
            1
        }
    }

    /// Whether a fault, or a writeback, is working on it.
    pub(crate) fn is_locked(self) -> bool {
        self.0 & (IS_VALUE | IS_LOCKED) == IS_VALUE | IS_LOCKED
    }

    /// Its first page, unless it has none.
    pub(crate) fn pfn(self) -> Option<Pfn> {
        let has_page = self.0 & (IS_VALUE | IS_ZERO_PAGE | IS_EMPTY) == IS_VALUE;
        has_page.then_some(Pfn::from_raw(self.0 >> PFN_SHIFT))
    }

    /// An empty entry of the same size, with a hash of its PFN. The kernel leaves empty entries itself,
    /// and a fault fills them.
    pub(in crate::sys) fn shadow(self) -> Self {
        self.shadow_of(Pfn::from_raw(self.0 >> PFN_SHIFT))
    }

    /// Whether it has the page of `pfn`, or may be the shadow of an entry that had.
    pub(crate) fn may_have_had(self, pfn: Pfn) -> bool {
        let first = pfn.align_down(self.pages());
        self.pfn() == Some(first) || self.0 & !IS_LOCKED == self.shadow_of(first).0
    }

    /// Linux 6.18 reads the `struct page` of an empty entry too. So the hash is a PFN in a section of
    /// the kernel's own image, whose vmemmap is whole and stays.
    fn shadow_of(self, first: Pfn) -> Self {
        // Writeback tells entries apart by their PFN, so the lowest bit differs.
        let hash = first / self.pages() * 2 + (1 - first % 2);
        let section = Pfn::from_raw(query::pageinit_init_task_pfn()).align_down(SECTION_PAGES);
        let pfn = section + hash % SECTION_PAGES;
        Self((pfn.raw() << PFN_SHIFT) | (self.0 & IS_PMD) | IS_EMPTY | IS_VALUE)
    }
}
