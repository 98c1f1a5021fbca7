// SPDX-License-Identifier: GPL-2.0

//! Lists the physical pages under a stretch of the vmemmap.

#![forbid(unsafe_code)]

use crate::{
    fill::Pfn,
    sys::mm::{
        layout::{PAGE_SIZE, TABLE_ENTRIES},
        present::Present,
        tables::vmemmap_address,
    },
};
use core::ops::Range;

/// Physical pages under a stretch of the vmemmap.
pub(crate) struct Extent {
    /// The pages of `struct page`s.
    pub(crate) pages: Range<Pfn>,
    /// The PMD table that leads to them.
    pub(crate) pmd_table: Pfn,
    /// The PTE table, unless the mapping is huge.
    pub(crate) pte_table: Option<Pfn>,
}

/// Every mapping of the `struct page`s of `present`, in order of address.
pub(super) fn extents(present: Present<'_>) -> impl Iterator<Item = Extent> + '_ {
    let pfns = present.pfns();
    let mut page = vmemmap_address(pfns.start) / PAGE_SIZE;
    let end = vmemmap_address(pfns.end).div_ceil(PAGE_SIZE);
    core::iter::from_fn(move || {
        if page >= end {
            return None;
        }
        let path = present.walk(page * PAGE_SIZE)?;
        let count = if path.is_huge {
            (TABLE_ENTRIES - page % TABLE_ENTRIES).min(end - page)
        } else {
            1
        };
        page += count;
        Some(Extent {
            pages: path.pfn..path.pfn + count,
            pmd_table: path.pmd_table,
            pte_table: path.pte_table,
        })
    })
}
