// SPDX-License-Identifier: GPL-2.0

//! The geometry of a lazy range.

use crate::sys::{layout::SECTION_PAGES, topology::Node};
use core::ops::Range;

/// Where a range lies.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) pgmap: usize,
    pub(super) pfns: Range<u64>,
    /// The first PFN after the altmap.
    pub(super) data: u64,
    pub(super) order: u32,
    pub(super) node: Node,
    pub(super) has_altmap: bool,
    /// Whether a compound page has only two pages of vmemmap, the second mapped many times.
    pub(super) shares_tails: bool,
}

impl Place {
    /// Whether a mapping should get its `struct page`s before it is made: because that can
    /// fail, or because an NMI could otherwise be the first to read a tail.
    pub(super) fn needs_entries(&self) -> bool {
        !self.has_altmap || 1 << self.order > SECTION_PAGES
    }

    /// The PFNs of its whole sections. The kernel maps the others itself.
    pub(super) fn whole(&self) -> Range<u64> {
        self.pfns.start.next_multiple_of(SECTION_PAGES)
            ..self.pfns.end - self.pfns.end % SECTION_PAGES
    }
}
