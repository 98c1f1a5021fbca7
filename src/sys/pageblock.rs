// SPDX-License-Identifier: GPL-2.0

//! The migrate types of pageblocks, which live outside the `struct page`s.
//!
//! Their setter is not exported. They are packed into words that a neighbouring
//! range may be changing, so each word is updated by compare-and-exchange.

use super::{
    constants::{BLOCK_BITS, BLOCK_TYPE_MASK},
    layout::{BLOCK_PAGES, SECTION_PAGES},
    machine, shim,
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
/// Their sections stay present for `'a`.
pub(crate) struct Pageblocks<'a> {
    blocks: Range<u64>,
    present: PhantomData<&'a ()>,
}

impl Pageblocks<'_> {
    /// # Safety
    ///
    /// The sections of `pfns` stay present for the lifetime of the result.
    pub(super) unsafe fn new(pfns: Range<u64>) -> Self {
        Self {
            blocks: pfns.start.div_ceil(BLOCK_PAGES)..pfns.end.div_ceil(BLOCK_PAGES),
            present: PhantomData,
        }
    }

    /// Each word, with a mask of the type bits of our blocks in it.
    fn words(&self) -> impl Iterator<Item = (&Atomic<u64>, u64)> {
        let Range { mut start, end } = self.blocks;
        core::iter::from_fn(move || {
            let in_section = (start < end).then_some(start % BLOCKS_IN_SECTION)?;
            if in_section == 0 {
                machine::cond_resched();
            }
            let first = in_section % BLOCKS_IN_WORD;
            let count =
                (end - start).min((BLOCKS_IN_WORD - first).min(BLOCKS_IN_SECTION - in_section));
            let ours =
                (u64::MAX >> (u64::from(u64::BITS) - count * BLOCK_BITS)) << (first * BLOCK_BITS);
            // SAFETY: By the invariant, the section is present.
            let flags = unsafe { shim::pageinit_pageblock_flags((start * BLOCK_PAGES) as c_ulong) };
            let word = flags.wrapping_add((in_section / BLOCKS_IN_WORD) as usize);
            // SAFETY: It has a word for each of its blocks, which the kernel changes atomically too.
            let word = unsafe { Atomic::from_ptr(word.cast()) };
            start += count;
            Some((word, ours & (BLOCK_TYPE_MASK * EACH_BLOCK)))
        })
    }

    /// The type that they all have, if there are any and they agree.
    pub(crate) fn common_type(&self) -> Option<MigrateType> {
        let (word, mask) = self.words().next()?;
        let first = MigrateType((word.load(Relaxed) >> mask.trailing_zeros()) & BLOCK_TYPE_MASK);
        self.all_are(first).then_some(first)
    }

    /// Whether they all have this type.
    pub(crate) fn all_are(&self, MigrateType(bits): MigrateType) -> bool {
        (self.words()).all(|(word, mask)| (word.load(Relaxed) ^ (bits * EACH_BLOCK)) & mask == 0)
    }

    /// Gives them all this type.
    pub(crate) fn set(&self, MigrateType(bits): MigrateType) {
        for (word, mask) in self.words() {
            let mut old = word.load(Relaxed);
            let ours = (bits * EACH_BLOCK) & mask;
            while let Err(found) = word.cmpxchg(old, (old & !mask) | ours, Relaxed) {
                old = found;
            }
        }
    }
}

/// A migrate type that the kernel gave to some block.
#[derive(Clone, Copy)]
pub(crate) struct MigrateType(u64);
