// SPDX-License-Identifier: GPL-2.0

//! The migrate types of pageblocks, which live outside the `struct page`s.
//!
//! Their setter is not exported. They are packed into words that a neighbouring
//! range may be changing, so such a word is updated by compare-and-exchange.

use super::layout::{BLOCK_PAGES, SECTION_PAGES};
use crate::{
    fill::{Pfn, Pfns},
    sys::{
        constants::{BLOCK_BITS, BLOCK_TYPE_MASK},
        machine, shim,
    },
};
use core::{marker::PhantomData, ops::Range};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

const BLOCKS_IN_WORD: u64 = u64::BITS as u64 / BLOCK_BITS;
const BLOCKS_IN_SECTION: u64 = SECTION_PAGES / BLOCK_PAGES;

/// The lowest bit of each block in a word.
const EACH_BLOCK: u64 = u64::MAX / ((1 << BLOCK_BITS) - 1);

/// The pageblocks that start within a range.
///
/// # Invariants
///
/// Their sections stay present for `'a`, and nobody else uses the blocks.
pub(crate) struct Pageblocks<'a> {
    blocks: Range<u64>,
    present: PhantomData<&'a ()>,
}

impl Pageblocks<'_> {
    /// # Safety
    ///
    /// The sections of `pfns` stay present, and `pfns` the caller's, while the result exists.
    pub(crate) unsafe fn new(pfns: Range<Pfn>) -> Self {
        let pfns = pfns.numbers();
        Self {
            blocks: pfns.start.div_ceil(BLOCK_PAGES)..pfns.end.div_ceil(BLOCK_PAGES),
            present: PhantomData,
        }
    }

    /// Calls `visit` for each word, with a mask of the type bits of our blocks in it, and
    /// whether its whole section is ours.
    #[inline(always)]
    fn each_word(&self, mut visit: impl FnMut(&Atomic<u64>, u64, bool)) {
        const TYPES: u64 = BLOCK_TYPE_MASK * EACH_BLOCK;
        let Range { start, end } = self.blocks;
        for section in start / BLOCKS_IN_SECTION..end.div_ceil(BLOCKS_IN_SECTION) {
            // SAFETY: By the invariant, the section is present.
            let flags =
                unsafe { shim::pageinit_pageblock_flags((section * SECTION_PAGES) as c_ulong) };
            // SAFETY: It has a word for each of its blocks, which the kernel changes atomically too.
            let word = |index: u64| unsafe { Atomic::from_ptr(flags.add(index as usize).cast()) };
            let first = section * BLOCKS_IN_SECTION;
            if start <= first
                && first + BLOCKS_IN_SECTION <= end
                && BLOCKS_IN_SECTION >= BLOCKS_IN_WORD
            {
                for index in 0..BLOCKS_IN_SECTION / BLOCKS_IN_WORD {
                    visit(word(index), TYPES, true);
                }
            } else {
                for block in start.max(first) - first..end.min(first + BLOCKS_IN_SECTION) - first {
                    let shift = block % BLOCKS_IN_WORD * BLOCK_BITS;
                    visit(
                        word(block / BLOCKS_IN_WORD),
                        BLOCK_TYPE_MASK << shift,
                        false,
                    );
                }
            }
            if section % 256 == 0 {
                machine::cond_resched();
            }
        }
    }

    /// The type that they all have, if there are any and they agree.
    pub(crate) fn common_type(&self) -> Option<MigrateType> {
        let mut first = None;
        self.each_word(|word, mask, _| {
            first.get_or_insert((word.load(Relaxed) >> mask.trailing_zeros()) & BLOCK_TYPE_MASK);
        });
        let first = MigrateType(first?);
        if !self.all_are(first) {
            return None;
        }
        Some(first)
    }

    /// Whether they all have this type.
    pub(crate) fn all_are(&self, MigrateType(bits): MigrateType) -> bool {
        let mut differs = 0;
        self.each_word(|word, mask, _| {
            differs |= (word.load(Relaxed) ^ (bits * EACH_BLOCK)) & mask
        });
        differs == 0
    }

    /// Gives them all this type.
    pub(crate) fn set(&self, MigrateType(bits): MigrateType) {
        self.each_word(|word, mask, is_ours| {
            let ours = (bits * EACH_BLOCK) & mask;
            if is_ours {
                // SAFETY: Only the owner of a block changes its bits, so nothing races with this.
                return unsafe { *word.as_ptr() = (*word.as_ptr() & !mask) | ours };
            }
            let mut old = word.load(Relaxed);
            while let Err(found) = word.cmpxchg(old, (old & !mask) | ours, Relaxed) {
                old = found;
            }
        });
    }
}

/// A migrate type that the kernel gave to some block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MigrateType(u64);

impl MigrateType {
    /// # Safety
    ///
    /// The kernel is giving `raw` to the blocks of a range.
    pub(crate) unsafe fn from_raw(raw: i32) -> Self {
        Self(raw as u64)
    }
}
