// SPDX-License-Identifier: GPL-2.0

//! The shape of a namespace.

#![forbid(unsafe_code)]

use crate::text::{
    named,
    refusal::{ensure, Cause, Refusal},
    Named, Size,
};
use core::fmt;

/// The largest namespace, in bytes.
pub const MAX_SIZE: u64 = 64 << 40;

/// The unit of memory hotplug, on every architecture.
pub const SUBSECTION: u64 = 2 << 20;

const GIGANTIC: u64 = 1 << 30;

/// The size of a huge page, which is what one PMD entry maps: 2M where a page is 4K.
pub const fn huge_page(page_size: u64) -> u64 {
    page_size * (page_size / 8)
}

named! {
    /// Which `struct page`s a namespace holds.
    pub enum Mode {
        /// Persistent memory under a file system.
        Fsdax = "fsdax",
        /// Device-dax, in compound pages of the alignment.
        Devdax = "devdax",
        /// Device memory that the CPU cannot address.
        Private = "private",
        /// The tails of boot-time gigantic HugeTLB pages.
        Hugetlb = "hugetlb",
        /// Plain RAM.
        Ordinary = "ordinary",
    }
}

impl Mode {
    /// Whether `memmap_init_zone_device()` writes such `struct page`s.
    pub fn is_device(self) -> bool {
        !matches!(self, Self::Hugetlb | Self::Ordinary)
    }

    /// The size when none is asked for.
    pub fn default_size(self) -> u64 {
        match self {
            Self::Hugetlb => 64 << 30,
            _ => 16 << 30,
        }
    }

    /// The alignment when none is asked for.
    pub fn default_align(self, page_size: u64) -> u64 {
        match self {
            Self::Hugetlb => GIGANTIC,
            _ => page_size,
        }
    }
}

named! {
    /// Where the `struct page`s are kept.
    pub enum Map {
        /// In RAM.
        Mem = "mem",
        /// At the start of the range that they describe.
        Dev = "dev",
    }
}

named! {
    /// How far compound pages share their vmemmap: the `layout=` key.
    pub enum Sharing {
        /// As the running kernel does.
        Kernel = "kernel",
        /// One tail page and one page table of tails for the whole namespace.
        Shared = "shared",
    }
}

/// A namespace's shape. [`Geometry::check`] says whether it can exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Geometry {
    /// Which `struct page`s it holds.
    pub mode: Mode,
    /// Bytes of memory described.
    pub size: u64,
    /// Bytes in one of its pages.
    pub align: u64,
    /// Where the `struct page`s are kept.
    pub map: Map,
    /// How far they are shared.
    pub layout: Sharing,
}

impl Geometry {
    /// Refuses a shape that no kernel with this page size could map.
    pub fn check(&self, page_size: u64) -> Result<(), Refusal> {
        let Self { mode, .. } = *self;
        let size = Size(self.size);
        let align = Size(self.align);
        let page = Size(page_size);
        ensure!(self.size > 0, Invalid, "size must not be zero");
        ensure!(
            self.size <= MAX_SIZE,
            Range,
            "size {size} is above the limit of {}",
            Size(MAX_SIZE)
        );
        let huge = huge_page(page_size);
        ensure!(
            [page_size, SUBSECTION, huge, GIGANTIC].contains(&self.align),
            Invalid,
            "align {align} is not {page}, {} or 1G",
            Size(huge)
        );
        ensure!(
            self.size % self.grain() == 0,
            Invalid,
            "size {size} is misaligned: it must be a multiple of {}",
            Size(self.grain())
        );
        match mode {
            // As in ndctl, fsdax takes any alignment, and still has single pages.
            Mode::Fsdax | Mode::Devdax => {}
            Mode::Hugetlb => ensure!(
                self.align == GIGANTIC,
                Invalid,
                "mode=hugetlb builds gigantic pages, so align must be 1G, not {align}"
            ),
            _ => ensure!(
                self.align == page_size,
                Invalid,
                "mode={mode} has no compound pages, so align must be {page}; try mode=devdax"
            ),
        }
        ensure!(
            self.map == Map::Mem || matches!(mode, Mode::Fsdax | Mode::Devdax),
            Invalid,
            "mode={mode} cannot have map=dev; only fsdax and devdax hold their own struct pages"
        );
        ensure!(
            self.layout == Sharing::Kernel
                || (mode == Mode::Devdax && self.align > page_size && self.map == Map::Mem),
            Invalid,
            "layout=shared needs mode=devdax, align=2M or 1G, and map=mem"
        );
        Ok(())
    }

    /// What the size and the start must be multiples of.
    pub fn grain(&self) -> u64 {
        self.align.max(SUBSECTION)
    }

    /// The order of its pages.
    pub fn order(&self, page_size: u64) -> u32 {
        match self.mode {
            Mode::Devdax | Mode::Hugetlb => {
                (self.align >> page_size.trailing_zeros()).trailing_zeros()
            }
            _ => 0,
        }
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "mode={} size={} align={} map={} layout={}",
            self.mode, self.size, self.align, self.map, self.layout
        )
    }
}
