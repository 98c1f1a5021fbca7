// SPDX-License-Identifier: GPL-2.0

//! Makes all compound pages of a range share one page of tails, on x86-64.
//!
//! The kernel's teardown drops one reference to a page for each PTE that it
//! clears, and one to a PTE table for each PMD entry. The counts are kept to
//! match, so that it frees everything exactly once and nothing is ever unshared.

use super::{
    layout::{descriptor, DESCRIPTOR_SIZE, PAGE_SIZE, TABLE_ENTRIES},
    machine, shim,
    tables::{table_of, walk, Path},
};
use core::ops::Range;
use kernel::{bindings, prelude::*};

/// Pages that no table leads to any more, but that a TLB may still know.
struct Orphans {
    pfns: [c_ulong; 64],
    len: usize,
}

impl Orphans {
    /// # Safety
    ///
    /// No table leads to the page, and its `references` are all that it has.
    unsafe fn add(&mut self, pfn: c_ulong, references: u64) {
        // SAFETY: One reference remains, for `free`.
        unsafe { shim::pageinit_page_ref_add(pfn, 1 - references as c_int) };
        self.pfns[self.len] = pfn;
        self.len += 1;
        if self.len == self.pfns.len() {
            self.free();
        }
    }

    fn free(&mut self) {
        // SAFETY: After the flush no CPU can reach these pages, and we hold the
        // one reference to each.
        unsafe {
            shim::pageinit_flush_tlb_everywhere();
            for &pfn in &self.pfns[..core::mem::take(&mut self.len)] {
                bindings::__free_pages(descriptor(pfn as u64).cast(), 0);
            }
        }
        machine::relax();
    }
}

/// The vmemmap of one compound page.
struct Unit {
    address: u64,
    pages: u64,
}

impl Unit {
    /// # Safety
    ///
    /// The unit is mapped.
    unsafe fn path(&self, page: u64) -> Path {
        // SAFETY: As the caller promises.
        unsafe { walk(self.address + page * PAGE_SIZE) }.unwrap_or_default()
    }

    /// The first pages of the tables that map nothing but tails.
    fn tail_tables(&self) -> impl Iterator<Item = u64> {
        (TABLE_ENTRIES..self.pages).step_by(TABLE_ENTRIES as usize)
    }

    /// Whether it is mapped and counted just as this file assumes.
    ///
    /// # Safety
    ///
    /// The unit is mapped.
    unsafe fn is_as_expected(&self) -> bool {
        // SAFETY: As the caller promises; and the pages that map it are RAM.
        unsafe {
            let tails = self.path(1).pfn;
            let references = |pfn| shim::pageinit_plain_page_refs(pfn) as u64;
            self.address.checked_rem(self.pages * PAGE_SIZE) == Some(0)
                && (1..self.pages)
                    .map(|page| self.path(page))
                    .all(|it| !it.pte.is_null() && it.pfn == tails)
                && references(tails) == self.pages - 1
                && (self.tail_tables())
                    .all(|page| references(table_of(self.path(page).pte) as c_ulong) == 1)
        }
    }
}

/// Remaps the tails of `pfns` to those of its first compound page, and frees the
/// pages and tables that this leaves unused. Returns `false`, with nothing
/// changed, if the kernel's own layout is not the one that this relies on.
///
/// # Safety
///
/// `pfns` are whole compound pages of `order`, mapped without an altmap, whose
/// descriptors nobody else uses. Their vmemmap is at least two pages each.
pub(super) unsafe fn share(pfns: Range<u64>, order: u32) -> bool {
    let unit = |pfn| Unit {
        address: descriptor(pfn) as u64,
        pages: (DESCRIPTOR_SIZE << order) / PAGE_SIZE,
    };
    let units = || {
        pfns.clone()
            .step_by(1 << order)
            .map(unit)
            .inspect(|_| machine::relax())
    };
    // SAFETY: The caller's units are mapped.
    if !units().all(|unit| unsafe { unit.is_as_expected() }) {
        return false;
    }

    let first = unit(pfns.start);
    let mut orphans = Orphans {
        pfns: [0; 64],
        len: 0,
    };
    // SAFETY: The units are mapped throughout, since each entry goes straight from
    // one valid target to another with the same contents. The check above shows
    // that the entries changed here hold every reference to what they led to.
    unsafe {
        let tails = first.path(1).pfn;
        let table =
            (first.tail_tables().next()).map(|page| table_of(first.path(page).pte) as c_ulong);
        for unit in units() {
            let own = unit.path(1).pfn;
            if own != tails {
                for page in 1..unit.pages.min(TABLE_ENTRIES) {
                    shim::pageinit_page_ref_add(tails, 1);
                    shim::pageinit_set_pte(unit.path(page).pte, tails);
                }
            }
            for (path, table) in unit
                .tail_tables()
                .filter_map(|page| Some((unit.path(page), table?)))
            {
                let old = table_of(path.pte) as c_ulong;
                if old == table {
                    continue;
                }
                shim::pageinit_page_ref_add(table, 1);
                shim::pageinit_set_pmd(path.pmd, table);
                orphans.add(old, 1);
                if own == tails {
                    // Its other entries keep this page.
                    shim::pageinit_page_ref_add(tails, -(TABLE_ENTRIES as c_int));
                }
            }
            if own != tails {
                orphans.add(own, unit.pages - 1);
            }
        }
    }
    orphans.free();
    true
}
