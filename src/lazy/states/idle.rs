// SPDX-License-Identifier: GPL-2.0

//! Tells whether `struct page`s that have been used are as good as new.

#![forbid(unsafe_code)]

use crate::fill::{recipe::Recipe, runtime::RawPage};
use core::ops::Range;

const UNROLL: u64 = 16;

/// The bits of a `struct page` that are compared.
#[derive(Clone, Copy)]
pub struct Significant<P> {
    /// In a head, or in a page that is not compound.
    pub head: P,
    /// In a tail.
    pub tail: P,
}

impl<P: RawPage> Significant<P> {
    /// For the `struct page` of `pfn`, in units of `order`.
    pub fn at(&self, pfn: u64, order: u32) -> &P {
        if pfn.trailing_zeros() >= order {
            &self.head
        } else {
            &self.tail
        }
    }

    /// Whether the `struct page`s of `pfns` follow `recipe`. `word` reads one word, given the
    /// position of the `struct page` among them and that of the word in it.
    #[inline(always)]
    pub fn follow(
        &self,
        recipe: &Recipe<P>,
        order: u32,
        pfns: Range<u64>,
        word: impl Fn(u64, usize) -> u64,
    ) -> bool {
        let follows = |run: Range<u64>, step: &P| {
            let bits = self.at(run.start, order);
            if bits.is_zero() {
                return true;
            }
            let first = recipe.at(run.start);
            (0..P::WORDS).all(|index| {
                let (mut expected, bits) = (first.as_ref()[index], bits.as_ref()[index]);
                if bits == 0 {
                    return true;
                }
                let (mut position, end) = (run.start - pfns.start, run.end - pfns.start);
                let (step, mut differs) = (step.as_ref()[index], 0);
                // This loop is most of the cost of reclaim, so the usual case is unrolled.
                while step == 0 && end.wrapping_sub(position) >= UNROLL {
                    for ahead in 0..UNROLL {
                        differs |= word(position.wrapping_add(ahead), index) ^ expected;
                    }
                    position = position.wrapping_add(UNROLL);
                }
                for position in position..end {
                    differs |= word(position, index) ^ expected;
                    expected = expected.wrapping_add(step);
                }
                differs & bits == 0
            })
        };
        let mut start = pfns.start;
        while start < pfns.end {
            let (mut lead, stretch) = recipe.split(start..recipe.unit_end(start).min(pfns.end));
            start = stretch.end;
            if !lead.all(|pfn| follows(pfn..pfn + 1, recipe.step()))
                || !follows(stretch, recipe.step())
            {
                return false;
            }
        }
        true
    }
}
