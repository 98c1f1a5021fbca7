// SPDX-License-Identifier: GPL-2.0

//! The numbers of physical pages.

#![forbid(unsafe_code)]

use core::{
    fmt,
    ops::{Add, AddAssign, Div, Range, Rem, Sub},
};

/// A page frame number, of RAM or of a device. Counts of pages are plain numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pfn(u64);

impl Pfn {
    /// The one with this number.
    #[inline]
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The same from an `unsigned long`.
    #[inline]
    pub const fn from_raw(number: usize) -> Self {
        Self(number as u64)
    }

    /// Its number.
    #[inline]
    pub const fn number(self) -> u64 {
        self.0
    }

    /// The same as an `unsigned long`.
    #[inline]
    pub const fn raw(self) -> usize {
        self.0 as usize
    }

    /// The start of the block of `pages` that has it. That is a power of two.
    #[inline]
    pub const fn align_down(self, pages: u64) -> Self {
        Self(self.0 & pages.wrapping_neg())
    }

    /// The first start of such a block that is not before it.
    #[inline]
    pub const fn align_up(self, pages: u64) -> Self {
        Self(self.0 + pages.wrapping_sub(1)).align_down(pages)
    }

    /// Whether it starts such a block.
    #[inline]
    pub const fn is_aligned(self, pages: u64) -> bool {
        self.0 & pages.wrapping_sub(1) == 0
    }

    /// All of the block that has it.
    #[inline]
    pub const fn block(self, pages: u64) -> Range<Self> {
        let first = self.align_down(pages);
        first..Self(first.0 + pages)
    }
}

impl Add<u64> for Pfn {
    type Output = Self;

    #[inline]
    fn add(self, pages: u64) -> Self {
        Self(self.0 + pages)
    }
}

impl AddAssign<u64> for Pfn {
    #[inline]
    fn add_assign(&mut self, pages: u64) {
        self.0 += pages;
    }
}

impl Sub<u64> for Pfn {
    type Output = Self;

    #[inline]
    fn sub(self, pages: u64) -> Self {
        Self(self.0 - pages)
    }
}

/// The pages between two.
impl Sub for Pfn {
    type Output = u64;

    #[inline]
    fn sub(self, earlier: Self) -> u64 {
        self.0 - earlier.0
    }
}

/// The number of the block that has it.
impl Div<u64> for Pfn {
    type Output = u64;

    #[inline]
    fn div(self, pages: u64) -> u64 {
        self.0 / pages
    }
}

/// Its position in that block.
impl Rem<u64> for Pfn {
    type Output = u64;

    #[inline]
    fn rem(self, pages: u64) -> u64 {
        self.0 % pages
    }
}

impl fmt::LowerHex for Pfn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a range of PFNs can do.
pub trait Pfns {
    /// How many it has.
    fn pages(&self) -> u64;
    /// Their numbers.
    fn numbers(&self) -> Range<u64>;
    /// Those that are in `other` too.
    fn within(&self, other: &Self) -> Self;
    /// The first, and then one every `pages`.
    fn every(&self, pages: u64) -> Every;
}

impl Pfns for Range<Pfn> {
    #[inline]
    fn pages(&self) -> u64 {
        self.end - self.start
    }

    #[inline]
    fn numbers(&self) -> Range<u64> {
        self.start.0..self.end.0
    }

    #[inline]
    fn within(&self, other: &Self) -> Self {
        self.start.max(other.start)..self.end.min(other.end)
    }

    #[inline]
    fn every(&self, pages: u64) -> Every {
        Every {
            rest: self.clone(),
            pages,
        }
    }
}

/// What [`Pfns::every`] gives.
#[derive(Clone)]
pub struct Every {
    rest: Range<Pfn>,
    pages: u64,
}

impl Iterator for Every {
    type Item = Pfn;

    #[inline]
    fn next(&mut self) -> Option<Pfn> {
        if self.rest.is_empty() {
            return None;
        }
        let pfn = self.rest.start;
        self.rest.start += self.pages;
        Some(pfn)
    }
}
