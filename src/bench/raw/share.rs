// SPDX-License-Identifier: GPL-2.0

//! Makes all compound pages of a range share one page of tails, on x86-64.
//!
//! The kernel's teardown drops one reference to a page for each PTE that it
//! clears, and one to a PTE table for each PMD entry. The counts are kept to
//! match, so that it frees everything exactly once and nothing is ever unshared.

use crate::{
    fill::{Entry, Pfn, Pfns},
    sys::{
        machine,
        mm::{
            frames::Reference,
            layout::{pfn_to_page, PAGE_SIZE, STRUCT_PAGE_SIZE, TABLE_ENTRIES},
            present::Present,
            tables::{self, flush_tlbs, references, Mapping, Path, Pmd, Pte},
        },
        shim,
    },
};
use kernel::prelude::*;

/// # Safety
///
/// `pfn` is a page that we hold, and keeps at least one reference.
unsafe fn add_references(pfn: Pfn, count: i64) {
    // SAFETY: The page cannot be freed by this or meanwhile.
    unsafe { shim::pageinit_page_ref_add(pfn_to_page(pfn).cast(), count as c_int) };
}

/// Pages that no table leads to any more, but that a TLB may still know.
///
/// # Invariants
///
/// We hold the one reference to each of the first `len` pages.
struct Orphans {
    pfns: [Pfn; 64],
    len: usize,
}

impl Orphans {
    /// # Safety
    ///
    /// No table leads to the page, and its `references` are all that it has.
    unsafe fn add(&mut self, pfn: Pfn, references: u64) {
        // SAFETY: One reference remains, for `free`.
        unsafe { add_references(pfn, 1 - references as i64) };
        self.pfns[self.len] = pfn;
        self.len += 1;
        if self.len == self.pfns.len() {
            self.free();
        }
    }

    fn free(&mut self) {
        flush_tlbs();
        for &pfn in &self.pfns[..core::mem::take(&mut self.len)] {
            // SAFETY: By the invariant, and after the flush no CPU can reach the page.
            drop(unsafe { Reference::from_pfn(pfn) });
        }
        machine::cond_resched();
    }
}

/// The vmemmap of one compound page.
///
/// # Invariants
///
/// Its sections stay, and nobody else frees their tables. It does not outlive [`share`].
struct Unit {
    address: u64,
    pages: u64,
}

impl Unit {
    /// The mapping of one of its pages, if that has a PTE.
    fn path(&self, page: u64) -> Option<(Path, Pte)> {
        // SAFETY: By the invariant.
        let path = unsafe { tables::walk(self.address + page.min(self.pages - 1) * PAGE_SIZE) }?;
        path.pte.map(|pte| (path, pte))
    }

    /// The frame under that page.
    fn frame(&self, page: u64) -> Option<Pfn> {
        let (path, _) = self.path(page)?;
        Some(path.pfn)
    }

    /// The PMD entries that map nothing but tails, each with its table.
    fn tail_tables(&self) -> impl Iterator<Item = (Pmd, Pfn)> + '_ {
        let pages = (TABLE_ENTRIES..self.pages).step_by(TABLE_ENTRIES as usize);
        pages
            .filter_map(|page| self.path(page))
            .map(|(path, pte)| (path.pmd, pte.table()))
    }

    /// Its page of tails, if it is mapped and counted just as this file assumes.
    fn tails(&self) -> Option<Pfn> {
        let tails = self.frame(1)?;
        let is_as_expected = self.address.checked_rem(self.pages * PAGE_SIZE) == Some(0)
            && (1..self.pages).all(|page| self.frame(page) == Some(tails))
            && references(tails) == self.pages - 1
            && self.tail_tables().all(|(_, table)| references(table) == 1);
        is_as_expected.then_some(tails)
    }
}

/// Remaps the tails of `present` to those of its first compound page, and frees the
/// pages and tables that this leaves unused. Returns `false`, with nothing
/// changed, if the kernel's own layout is not the one that this relies on.
///
/// # Safety
///
/// It is whole compound pages of `order`, mapped without an altmap, whose
/// `struct page`s nobody else uses. Their vmemmap is at least two pages each.
pub(super) unsafe fn share(present: &Present<'_>, order: u32) -> bool {
    let pfns = present.pfns();
    // INVARIANT: The caller vouches for it.
    let unit = |pfn| Unit {
        address: pfn_to_page(pfn) as u64,
        pages: (STRUCT_PAGE_SIZE << order) / PAGE_SIZE,
    };
    let heads = pfns.every(1 << order);
    let first = unit(pfns.start);
    let Some(tails) = first.tails() else {
        return false;
    };
    for head in heads.clone() {
        machine::cond_resched();
        if unit(head).tails().is_none() {
            return false;
        }
    }
    let table = first
        .tail_tables()
        .next()
        .map_or(Pfn::new(0), |(_, table)| table);
    let mut orphans = Orphans {
        pfns: [Pfn::new(0); 64],
        len: 0,
    };
    for unit in heads.map(unit) {
        machine::cond_resched();
        let own = unit.frame(1).unwrap_or(tails);
        if own != tails {
            for page in 1..unit.pages.min(TABLE_ENTRIES) {
                let Some((_, pte)) = unit.path(page) else {
                    continue;
                };
                // SAFETY: The first unit's entries hold the page.
                unsafe { add_references(tails, 1) };
                // SAFETY: The entry is the caller's, and the new page has the same contents.
                unsafe { pte.set(Some(Entry::Mapped(tails))) };
            }
        }
        for (pmd, old) in unit.tail_tables() {
            if old == table {
                continue;
            }
            // SAFETY: The first unit's entry holds the table.
            unsafe { add_references(table, 1) };
            // SAFETY: The entry is the caller's, and both tables map only tails.
            unsafe { pmd.set(Mapping::Table(table)) };
            // SAFETY: `Unit::tails` showed that this entry held the only reference.
            unsafe { orphans.add(old, 1) };
            if own == tails {
                // SAFETY: These were the old table's, and other entries keep the page.
                unsafe { add_references(tails, -(TABLE_ENTRIES as i64)) };
            }
        }
        if own != tails {
            // SAFETY: `Unit::tails` showed that the entries changed above held them all.
            unsafe { orphans.add(own, unit.pages - 1) };
        }
    }
    orphans.free();
    true
}
