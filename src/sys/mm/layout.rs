// SPDX-License-Identifier: GPL-2.0

//! The target kernel's `struct page` and memory model.

use crate::{
    fill::{
        offsets::{Bits, Folio},
        span::LEAD,
        PageOffsets, Pfn,
    },
    request::geometry::SUBSECTION,
    sys::{compat, constants as c, query},
};
use kernel::{bindings, prelude::*};

/// Bytes in a page.
pub(crate) const PAGE_SIZE: u64 = kernel::page::PAGE_SIZE as u64;
/// Bytes in a `struct page`.
pub(crate) const STRUCT_PAGE_SIZE: u64 = c::STRUCT_PAGE_SIZE;
/// Pages in a section.
pub(crate) const SECTION_PAGES: u64 = c::SECTION_PAGES;
/// Entries in a page table.
pub(crate) const TABLE_ENTRIES: u64 = c::TABLE_ENTRIES;
/// Sections, and their vmemmap. That has huge pages only where base pages are 4 KiB.
#[cfg(pageinit_bench)]
pub(crate) const SECTIONS: crate::request::sections::Sections =
    crate::request::sections::Sections {
        size: SECTION_PAGES * PAGE_SIZE,
        vmemmap: SECTION_PAGES * STRUCT_PAGE_SIZE,
        vmemmap_page: match PAGE_SIZE {
            4096 => TABLE_ENTRIES * PAGE_SIZE,
            _ => PAGE_SIZE,
        },
        page: PAGE_SIZE,
    };
/// Pages in a pageblock.
pub(crate) const BLOCK_PAGES: u64 = 1 << c::BLOCK_ORDER;
/// Pages in a subsection, which is the least that can be added.
pub(crate) const SUBSECTION_PAGES: u64 = SUBSECTION / PAGE_SIZE;
/// The PFNs that one page of the vmemmap describes.
pub(crate) const PFNS_IN_PAGE: u64 = PAGE_SIZE / STRUCT_PAGE_SIZE;
/// The largest order of a compound page.
pub(crate) const MAX_FOLIO_ORDER: u32 = c::FOLIO_MAX_ORDER as u32;
/// The zone of plain RAM.
#[cfg(pageinit_bench)]
pub(crate) const ZONE_NORMAL: u64 = bindings::zone_type_ZONE_NORMAL as u64;
/// The zone of device memory.
pub(crate) const ZONE_DEVICE: u64 = bindings::zone_type_ZONE_DEVICE as u64;
/// Whether the kernel maps one page of tails many times, where there is no altmap.
pub(crate) const SHARES_TAILS: bool =
    cfg!(CONFIG_ARCH_WANT_OPTIMIZE_DAX_VMEMMAP) && STRUCT_PAGE_SIZE.is_power_of_two();

/// A `struct page`.
pub(crate) type RawPage = [u64; STRUCT_PAGE_SIZE as usize / 8];
/// A range of them.
pub(crate) type Span<'a> = crate::fill::Span<'a, RawPage>;
/// What they hold.
pub(crate) type Recipe = crate::fill::Recipe<RawPage>;

static_assert!(size_of::<RawPage>() as u64 == STRUCT_PAGE_SIZE);
static_assert!(c::FOLIO_SIZE <= LEAD * STRUCT_PAGE_SIZE);

const fn field(offset: u64, configured: bool) -> Option<usize> {
    if configured && offset != c::NO_FIELD {
        Some(offset as usize)
    } else {
        None
    }
}

/// The fields of a `struct page`.
pub(crate) const OFFSETS: PageOffsets = PageOffsets {
    known: c::FIELDS_KNOWN != 0,
    flags: c::FLAGS as usize,
    lru: c::LRU as usize,
    compound_info: c::COMPOUND_INFO as usize,
    pgmap: c::PGMAP as usize,
    zone_device_data: c::ZONE_DEVICE_DATA as usize,
    mapping: c::MAPPING as usize,
    mapcount: c::MAPCOUNT as usize,
    refcount: c::REFCOUNT as usize,
    last_cpupid: (field(c::CPUPID, true), c::CPUPID_RESET),
    zone: Bits {
        mask: c::ZONE_MASK,
        shift: c::ZONE_SHIFT as u32,
    },
    node: Bits {
        mask: c::NODE_MASK,
        shift: c::NODE_SHIFT as u32,
    },
    reserved: 1 << c::RESERVED_BIT,
    head: 1 << c::HEAD_BIT,
    tail_mapping: c::TAIL_POISON,
    tail_mask: c::TAIL_MASK != 0,
    early_head: compat::PREPARES_HEAD_EARLY,
    folio: Folio {
        order: c::FOLIO_ORDER as usize,
        nr_pages: field(c::FOLIO_NR_PAGES, true),
        large_mapcount: c::FOLIO_LARGE_MAPCOUNT as usize,
        nr_pages_mapped: field(c::FOLIO_NR_PAGES_MAPPED, compat::COUNTS_MAPPED_PAGES),
        entire_mapcount: c::FOLIO_ENTIRE_MAPCOUNT as usize,
        pincount: c::FOLIO_PINCOUNT as usize,
        mm_ids: match field(c::FOLIO_MM_IDS, cfg!(CONFIG_MM_ID)) {
            Some(ids) => Some((ids, c::FOLIO_MM_ID_MAPCOUNT as usize)),
            None => None,
        },
        deferred_list: c::FOLIO_DEFERRED_LIST as usize,
    },
};

/// Where the `struct page` of `pfn` is, or would be.
pub(crate) fn pfn_to_page(pfn: Pfn) -> *mut RawPage {
    query::pageinit_pfn_to_page(pfn.raw()).cast()
}

/// The PFN whose `struct page` lies at `address`. For any other address it is no valid PFN.
pub(crate) fn page_to_pfn(address: usize) -> Pfn {
    let first = pfn_to_page(Pfn::new(0)) as usize;
    Pfn::from_raw(address.wrapping_sub(first) / size_of::<RawPage>())
}
