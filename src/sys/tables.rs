// SPDX-License-Identifier: GPL-2.0

//! Reads the page tables that map the vmemmap.

use super::{
    layout::{descriptor, DESCRIPTOR_SIZE, PAGE_SIZE, TABLE_ENTRIES},
    shim,
};
use crate::memmap::span::Shape;
use core::ops::Range;
use kernel::prelude::*;

/// How one page of the vmemmap is mapped.
pub(super) use shim::pageinit_path as Path;

/// # Safety
///
/// `address` is in vmemmap that stays mapped while the result is used.
pub(super) unsafe fn walk(address: u64) -> Option<Path> {
    let mut path = Path::default();
    // SAFETY: The tables above a mapped address stay in place.
    unsafe { shim::pageinit_walk(address as c_ulong, &mut path) }.then_some(path)
}

/// The page that holds a page table entry.
pub(super) fn table_of(entry: *mut c_void) -> u64 {
    // SAFETY: Walks return entries in the linear mapping, and this only subtracts.
    unsafe { shim::pageinit_table_pfn(entry) as u64 }
}

/// Which descriptors of the compound page at `pfn` have memory of their own.
///
/// The tables are asked rather than the kernel's rules repeated, so that another
/// way of sharing gives `None` instead of wrong writes.
///
/// # Safety
///
/// The descriptor of `pfn` is mapped.
pub(super) unsafe fn shape(pfn: u64, order: u32) -> Option<Shape> {
    let pages = (DESCRIPTOR_SIZE << order) / PAGE_SIZE;
    if pages < 2 || !DESCRIPTOR_SIZE.is_power_of_two() {
        return Some(Shape::whole(order));
    }
    // SAFETY: These pages are under the same tables as the first, or are mapped
    // with it as parts of one compound page.
    let page = |index: u64| unsafe { walk(descriptor(pfn) as u64 + index * PAGE_SIZE) };
    let (head, tails) = (page(0)?, page(1)?);
    if !head.writable || head.pfn == tails.pfn {
        return None;
    }
    if tails.pte.is_null() {
        return tails.writable.then_some(Shape::whole(order));
    }
    let (next, last) = (page(2.min(pages - 1))?, page(pages - 1)?);
    if pages < 4 || (next.pfn == tails.pfn) != (last.pfn == tails.pfn) {
        return None;
    }
    if next.pfn != tails.pfn {
        return (tails.writable && next.pfn != last.pfn).then_some(Shape::whole(order));
    }
    // Each PTE holds a reference, so any other count means other users. Linux 7.4
    // has one page of tails for all the devices of a node.
    // SAFETY: Tails are shared only in RAM, which has `struct page`s.
    let references = unsafe { shim::pageinit_plain_page_refs(tails.pfn) };
    let owned = if tails.writable && references as u64 == pages - 1 {
        2
    } else {
        1
    };
    Some(Shape::shared(order, owned * PAGE_SIZE / DESCRIPTOR_SIZE))
}

/// Physical pages under a stretch of the vmemmap.
pub(crate) struct Extent {
    /// The pages of descriptors.
    pub(crate) pages: Range<u64>,
    /// The PMD table that leads to them.
    pub(crate) pmd_table: u64,
    /// The PTE table, unless the mapping is huge.
    pub(crate) pte_table: Option<u64>,
}

/// Every mapping of the descriptors of `pfns`, in order of address.
///
/// # Safety
///
/// They stay mapped while the iterator is used.
pub(super) unsafe fn extents(pfns: Range<u64>) -> impl Iterator<Item = Extent> {
    let mut page = descriptor(pfns.start) as u64 / PAGE_SIZE;
    let end = (descriptor(pfns.end) as u64).div_ceil(PAGE_SIZE);
    core::iter::from_fn(move || {
        // SAFETY: As the caller promises.
        let path = (page < end).then(|| unsafe { walk(page * PAGE_SIZE) })??;
        let count = match path.pte.is_null() {
            true => (TABLE_ENTRIES - page % TABLE_ENTRIES).min(end - page),
            false => 1,
        };
        page += count;
        Some(Extent {
            pages: path.pfn as u64..path.pfn as u64 + count,
            pmd_table: table_of(path.pmd),
            pte_table: (!path.pte.is_null()).then(|| table_of(path.pte)),
        })
    })
}
