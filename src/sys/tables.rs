// SPDX-License-Identifier: GPL-2.0

//! Reads the page tables that map the vmemmap.

use super::{
    layout::{pfn_to_page, PAGE_SIZE, STRUCT_PAGE_SIZE, TABLE_ENTRIES},
    machine, shim,
};
use crate::memmap::span::Shape;
use core::{ops::Range, ptr::NonNull};
use kernel::{bindings, prelude::*};

/// How one page of the vmemmap is mapped.
pub(super) struct Path {
    pub(super) pmd: *mut bindings::pmd_t,
    /// `None` under a huge PMD.
    pub(super) pte: Option<*mut bindings::pte_t>,
    pub(super) pfn: u64,
    writable: bool,
}

/// The PUD entry for `address`, if there is a table for it.
///
/// # Safety
///
/// `address` is in the vmemmap of a section that is not removed while the result is used, or
/// the caller holds the hotplug lock.
pub(super) unsafe fn pud(address: u64) -> Option<NonNull<bindings::pud_t>> {
    let address = address as c_ulong;
    // A kernel thread's borrowed root lasts only until it is switched out.
    machine::without_preemption(|| {
        // SAFETY: The root stays, as said, and has an entry for every address.
        let pgd = unsafe { shim::pageinit_pgd_offset(shim::pageinit_kernel_pgd(), address) };
        // SAFETY: The tables above a section are freed only with it, under the hotplug lock.
        let p4d = NonNull::new(unsafe { shim::pageinit_p4d_offset(pgd, address) })?;
        // SAFETY: As for `p4d`.
        NonNull::new(unsafe { shim::pageinit_pud_offset(p4d.as_ptr(), address) })
    })
}

/// The PMD entry for `address`, if there is a table for it.
///
/// # Safety
///
/// As for [`pud`].
pub(super) unsafe fn pmd(address: u64) -> Option<*mut bindings::pmd_t> {
    // SAFETY: The tables above the address stay.
    let pmd = unsafe { shim::pageinit_pmd_offset(pud(address)?.as_ptr(), address as c_ulong) };
    NonNull::new(pmd).map(NonNull::as_ptr)
}

/// How `address` is mapped, if it is.
///
/// # Safety
///
/// As for [`pmd`].
pub(super) unsafe fn walk(address: u64) -> Option<Path> {
    // SAFETY: The section stays, so its entries are valid throughout this function.
    let pmd = unsafe { pmd(address) }.filter(|&pmd| unsafe { shim::pageinit_pmd_present(pmd) })?;
    // SAFETY: It is present, and a present entry of the vmemmap keeps its kind.
    if unsafe { shim::pageinit_pmd_leaf(pmd) } {
        // SAFETY: These only decode the entry.
        let (first, writable) =
            unsafe { (shim::pageinit_pmd_pfn(pmd), shim::pageinit_pmd_write(pmd)) };
        let pfn = first as u64 + address / PAGE_SIZE % TABLE_ENTRIES;
        return Some(Path {
            pmd,
            pte: None,
            pfn,
            writable,
        });
    }
    // SAFETY: The entry leads to a table.
    let pte = unsafe { shim::pageinit_pte_offset(pmd, address as c_ulong) };
    // SAFETY: It only decodes the entry.
    if !unsafe { shim::pageinit_pte_present(pte) } {
        return None;
    }
    // SAFETY: As above.
    let (pfn, writable) = unsafe {
        (
            shim::pageinit_pte_pfn(pte) as u64,
            shim::pageinit_pte_write(pte),
        )
    };
    Some(Path {
        pmd,
        pte: Some(pte),
        pfn,
        writable,
    })
}

/// The page that holds a page table entry.
pub(super) fn table_of<T>(entry: *mut T) -> u64 {
    // SAFETY: Walks return entries in the linear mapping, and this only subtracts.
    unsafe { shim::pageinit_virt_to_pfn(entry.cast()) as u64 }
}

/// The references to a page that came from the page allocator, or 0 for any other.
///
/// # Safety
///
/// `pfn` has a `struct page`.
pub(super) unsafe fn references(pfn: u64) -> u64 {
    let page = pfn_to_page(pfn).cast();
    // SAFETY: The `struct page` exists, and is only read.
    if !unsafe { shim::pageinit_page_is_plain(page) } {
        return 0;
    }
    // SAFETY: As above.
    unsafe { shim::pageinit_page_ref_count(page) as u64 }
}

/// Which `struct page`s of the compound page at `pfn` have memory of their own.
///
/// The tables are asked rather than the kernel's rules repeated, so that another
/// way of sharing gives `None` instead of wrong writes.
///
/// # Safety
///
/// The `struct page` of `pfn` is mapped.
pub(super) unsafe fn shape(pfn: u64, order: u32) -> Option<Shape> {
    let pages = (STRUCT_PAGE_SIZE << order) / PAGE_SIZE;
    if pages < 2 || !STRUCT_PAGE_SIZE.is_power_of_two() {
        return Some(Shape::whole(order));
    }
    // SAFETY: These pages are under the same tables as the first, or are mapped
    // with it as parts of one compound page.
    let page = |index: u64| unsafe { walk(pfn_to_page(pfn) as u64 + index * PAGE_SIZE) };
    let (head, tails) = (page(0)?, page(1)?);
    if !head.writable || head.pfn == tails.pfn {
        return None;
    }
    if tails.pte.is_none() {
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
    let is_ours = tails.writable && unsafe { references(tails.pfn) } == pages - 1;
    let owned = 1 + u64::from(is_ours);
    Some(Shape::shared(order, owned * PAGE_SIZE / STRUCT_PAGE_SIZE))
}

/// Physical pages under a stretch of the vmemmap.
pub(crate) struct Extent {
    /// The pages of `struct page`s.
    pub(crate) pages: Range<u64>,
    /// The PMD table that leads to them.
    pub(crate) pmd_table: u64,
    /// The PTE table, unless the mapping is huge.
    pub(crate) pte_table: Option<u64>,
}

/// Every mapping of the `struct page`s of `pfns`, in order of address.
///
/// # Safety
///
/// They stay mapped while the iterator is used.
pub(super) unsafe fn extents(pfns: Range<u64>) -> impl Iterator<Item = Extent> {
    let mut page = pfn_to_page(pfns.start) as u64 / PAGE_SIZE;
    let end = (pfn_to_page(pfns.end) as u64).div_ceil(PAGE_SIZE);
    core::iter::from_fn(move || {
        if page >= end {
            return None;
        }
        // SAFETY: The page is in the range, which stays mapped.
        let path = unsafe { walk(page * PAGE_SIZE) }?;
        let count = match path.pte {
            None => (TABLE_ENTRIES - page % TABLE_ENTRIES).min(end - page),
            Some(_) => 1,
        };
        page += count;
        Some(Extent {
            pages: path.pfn..path.pfn + count,
            pmd_table: table_of(path.pmd),
            pte_table: path.pte.map(table_of),
        })
    })
}
