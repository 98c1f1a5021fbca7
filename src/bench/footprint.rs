// SPDX-License-Identifier: GPL-2.0

//! Counts the distinct pages under the namespace's vmemmap.

#![forbid(unsafe_code)]

use super::raw::extents::Extent;
use crate::{
    fill::{Pfn, Pfns, Runtime, Stopped},
    methods::in_kernel::Kernel,
    sys::{context::MaySleep, mm::layout::PAGE_SIZE},
    text::refusal::Refusal,
};
use core::{fmt, ops::Range};
use kernel::{alloc::AllocError, prelude::*, rbtree::RBTree};

/// A set of physical pages, as a sparse bitmap.
#[derive(Default)]
struct Pages {
    leaves: RBTree<u64, [u64; Pages::WORDS as usize]>,
    count: u64,
    /// What was added last. Aliases come in long runs, which this skips.
    latest: Range<Pfn>,
}

impl Pages {
    const BITS: u64 = u64::BITS as u64;
    /// Words in a leaf: enough for one PMD mapping of 4 KiB pages.
    const WORDS: u64 = 8;

    fn add(&mut self, pfns: Range<Pfn>) -> Result<(), Refusal> {
        if self.latest == pfns {
            return Ok(());
        }
        let pages = pfns.numbers();
        self.latest = pfns;
        for index in pages.start / Self::BITS..pages.end.div_ceil(Self::BITS) {
            let first = index * Self::BITS;
            let below = pages.start.saturating_sub(first);
            let above = (first + Self::BITS).saturating_sub(pages.end);
            let new = self.set(index, (u64::MAX << below) & (u64::MAX >> above))?;
            self.count += u64::from(new.count_ones());
        }
        Ok(())
    }

    /// Sets `bits` in the word of that index, and returns those that were clear.
    fn set(&mut self, index: u64, bits: u64) -> Result<u64, AllocError> {
        let key = index / Self::WORDS;
        let word = (index % Self::WORDS) as usize;
        if let Some(leaf) = self.leaves.get_mut(&key) {
            let new = bits & !leaf[word];
            leaf[word] |= new;
            return Ok(new);
        }
        let leaf = core::array::from_fn(|it| if it == word { bits } else { 0 });
        let inserted = self.leaves.try_create_and_insert(key, leaf, GFP_KERNEL);
        inserted.map(|_| bits).map_err(|_| AllocError)
    }

    fn bytes(&self) -> u64 {
        self.count * PAGE_SIZE
    }
}

/// The memory under a range of the vmemmap.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    memmap_bytes: u64,
    /// Of PMD and PTE tables. Higher ones serve the whole vmemmap.
    table_bytes: u64,
}

impl Footprint {
    /// `struct page`s and tables together.
    pub(super) fn bytes(&self) -> u64 {
        self.memmap_bytes + self.table_bytes
    }

    /// Counts each page of `extents` once.
    #[inline(never)]
    pub(super) fn measure(
        context: MaySleep<'_>,
        extents: impl Iterator<Item = Extent>,
    ) -> Result<Self, Refusal> {
        let runtime = Kernel::interruptible(context);
        let mut struct_pages = Pages::default();
        let mut pmds = Pages::default();
        let mut ptes = Pages::default();
        for (index, extent) in extents.enumerate() {
            struct_pages.add(extent.pages)?;
            pmds.add(extent.pmd_table..extent.pmd_table + 1)?;
            if let Some(table) = extent.pte_table {
                ptes.add(table..table + 1)?;
            }
            if index % 512 == 0 {
                runtime.cond_resched();
                if runtime.stopped() {
                    return Err(Stopped.into());
                }
            }
        }
        Ok(Self {
            memmap_bytes: struct_pages.bytes(),
            table_bytes: pmds.bytes() + ptes.bytes(),
        })
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "descriptor_bytes={} table_bytes={}",
            self.memmap_bytes, self.table_bytes
        )
    }
}

#[cfg(has_kunit_tests)]
#[kunit_tests(pageinit_footprint)]
mod tests {
    use super::*;

    #[test]
    fn a_page_counts_once() {
        let mut pages = Pages::default();
        for range in [
            1..2,
            1..2,
            60..70,
            3..4,
            65..200,
            60..70,
            1..2,
            500..1100,
            512..513,
        ] {
            assert!(pages
                .add(Pfn::new(range.start)..Pfn::new(range.end))
                .is_ok());
        }
        assert_eq!(pages.bytes(), 742 * PAGE_SIZE);
    }
}
