// SPDX-License-Identifier: GPL-2.0

//! The entries of a DAX file. `fs/dax.c` keeps their format to itself.

use crate::{fill::Pfn, sys::constants::TABLE_ENTRIES};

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

    /// An empty entry of the same size, which remembers the page. The kernel leaves empty entries
    /// itself, and a fault fills them. It tells entries apart by their PFN, so that is one more.
    pub(in crate::sys) fn shadow(self) -> Self {
        Self((self.0 | IS_EMPTY) + (1 << PFN_SHIFT))
    }

    /// The page that it remembers, if it is such a shadow.
    pub(crate) fn shadowed_pfn(self) -> Option<Pfn> {
        if self.0 & (IS_VALUE | IS_EMPTY) != IS_VALUE | IS_EMPTY {
            return None;
        }
        (self.0 >> PFN_SHIFT).checked_sub(1).map(Pfn::from_raw)
    }
}
