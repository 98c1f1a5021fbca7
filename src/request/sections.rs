// SPDX-License-Identifier: GPL-2.0

//! Which ranges the kernel can give a vmemmap, and take it back from.
//!
//! It maps the `struct page`s of a whole section with huge pages, and those of a
//! partial one with base pages. With 64-byte `struct page`s a section fills its huge
//! page. With other sizes neighbours share one, and the kernel does not expect
//! both kinds there: it takes `struct page`s for a page table, or frees pages of the
//! altmap to the page allocator.
//!
//! With 16 KiB pages and larger, one page of vmemmap describes more than a subsection. The
//! kernel maps too little for a range that starts inside such a page, and then oopses.

#![forbid(unsafe_code)]

use super::geometry::SUBSECTION;
use crate::text::{
    refusal::{ensure, Cause, Refusal},
    Size,
};
use core::ops::Range;

/// A kernel's memory model, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Sections {
    /// The memory in one section.
    pub size: u64,
    /// Its `struct page`s.
    pub vmemmap: u64,
    /// The pages that map those, if the section is whole.
    pub vmemmap_page: u64,
    /// A base page.
    pub page: u64,
}

impl Sections {
    /// The least memory, in whole sections, whose vmemmap shares no page with a
    /// neighbour's.
    pub const fn exclusive(&self) -> u64 {
        let page = self.vmemmap_page.trailing_zeros();
        self.size << page.saturating_sub(self.vmemmap.trailing_zeros())
    }

    /// The least memory, in whole subsections, whose vmemmap is whole base pages.
    pub fn grain(&self) -> u64 {
        let pages_in_section = self
            .vmemmap
            .trailing_zeros()
            .saturating_sub(self.page.trailing_zeros());
        (self.size >> pages_in_section).max(SUBSECTION)
    }

    /// Whether only whole sections may be mapped within or next to `bytes`.
    pub fn must_be_whole(&self, bytes: &Range<u64>) -> bool {
        self.exclusive() > self.size
            && bytes.start.next_multiple_of(self.size) + self.size <= bytes.end
    }

    /// Refuses a range that would mix both kinds of mapping, or start inside a page.
    pub fn check(&self, bytes: &Range<u64>) -> Result<(), Refusal> {
        ensure!(
            bytes.start.trailing_zeros() >= self.grain().trailing_zeros(),
            Invalid,
            "base is misaligned: with this kernel's page size it must be a multiple of {}",
            Size(self.grain())
        );
        ensure!(
            !self.must_be_whole(bytes) || (bytes.start | bytes.end) % self.size == 0,
            Invalid,
            "this kernel's struct page size cannot mix whole and partial sections: \
             base and size must be multiples of {}",
            Size(self.size)
        );
        Ok(())
    }
}
