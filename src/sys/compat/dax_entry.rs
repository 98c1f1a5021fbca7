// SPDX-License-Identifier: GPL-2.0

//! The entries of a DAX file. `fs/dax.c` keeps their format to itself.

use crate::{
    fill::Pfn,
    sys::{
        constants::NODE_MASK,
        mm::layout::{PFNS_IN_PAGE, SECTION_PAGES, TABLE_ENTRIES},
        query,
    },
};

const IS_VALUE: usize = 1 << 0;
const IS_LOCKED: usize = 1 << 1;
const IS_PMD: usize = 1 << 2;
const IS_ZERO_PAGE: usize = 1 << 3;
const IS_EMPTY: usize = 1 << 4;
const PFN_SHIFT: u32 = 5;
/// A shadow of the page cache has a node from `IS_PMD` up, and then the ID of a memory cgroup.
/// So many PFNs leave that ID alone.
const BELOW_CGROUP_ID: u64 = NODE_MASK / 8 + 1;
const CGROUP_ID_BITS: u32 = 16;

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

    /// The kernel's own empty entries name PFN 0. The hash goes where no reader can tell ours from those:
    ///
    /// - Linux 6.18 reads the `struct page` of that PFN, so it must be in the same section, if there is one.
    /// - `cachestat()` takes the entry for a shadow of the page cache. It oopses on the node that it
    ///   finds there, unless it finds no memory cgroup.
    fn shadow_of(self, first: Pfn) -> Self {
        // Writeback tells entries apart by their PFN, and this is never the same.
        let hash = first / self.pages().max(PFNS_IN_PAGE);
        let pfn = if !query::pageinit_valid_section(0) {
            hash * (BELOW_CGROUP_ID << CGROUP_ID_BITS)
        } else if cfg!(all(CONFIG_CACHESTAT_SYSCALL, CONFIG_NUMA)) {
            hash % BELOW_CGROUP_ID
        } else {
            hash % SECTION_PAGES
        };
        Self((Pfn::new(pfn).raw() << PFN_SHIFT) | (self.0 & IS_PMD) | IS_EMPTY | IS_VALUE)
    }
}
