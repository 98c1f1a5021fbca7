// SPDX-License-Identifier: GPL-2.0

//! Every `struct page` of a range, in a few hundred bytes.

#![forbid(unsafe_code)]

use super::{
    runtime::RawPage,
    span::{Shape, Span, LEAD},
};
use core::ops::Range;

/// A `struct page`, and what each of its words gains from one unit to the next.
#[derive(Clone, Copy, Default)]
struct Model<P> {
    words: P,
    per_unit: P,
}

/// The `struct page` of any PFN, as templates and the steps by which their words
/// follow the PFN.
///
/// It is learned from real `struct page`s and knows nothing of their fields, so it
/// is a guess until [`verify`](super::verify) has compared it with more of them.
#[derive(Clone, Copy)]
pub struct Recipe<P> {
    order: u32,
    /// The number of the unit that the models describe.
    unit: u64,
    /// The head and the tails with folio fields. Unused at order 0.
    lead: [Model<P>; LEAD as usize],
    /// The other `struct page`s, reckoned back to the start of the unit.
    rest: Model<P>,
    /// What each word gains from one of those to the next.
    step: P,
}

impl<P: RawPage> Recipe<P> {
    /// Learns from the first two `struct page`s of `span`, or from the first
    /// [`SEED`](super::span::SEED) if it has compound pages.
    pub fn learn(span: &Span<'_, P>) -> Self {
        let start = span.pfns().start;
        let read = |pfn| span.read(pfn).unwrap_or_default();
        Self::learn_from(read, span.at(start) as u64, start, span.shape())
    }

    /// The same from copies of `struct page`s, of which that of `start` lies at `address`.
    pub fn learn_from(read: impl Fn(u64) -> P, address: u64, start: u64, shape: Shape) -> Self {
        let read = |index: u64| read(start + index);
        let plain = if shape.order == 0 { 0 } else { LEAD };
        let step = read(plain + 1).zip(&read(plain), u64::wrapping_sub);

        // A pointer into the unit's own `struct page`s moves with the unit.
        let unit_bytes = shape.unit() * P::BYTES;
        let moved = |word: u64, otherwise: u64| match word.wrapping_sub(address) {
            offset if offset < unit_bytes => unit_bytes,
            _ => otherwise,
        };
        let rest = Model {
            words: read(plain).advanced(&step, plain.wrapping_neg()),
            per_unit: read(plain).zip(&step, |word, step| moved(word, step << shape.order)),
        };
        let lead = core::array::from_fn(|index| {
            let like_rest = rest.words.advanced(&step, index as u64);
            if shape.order == 0 || shape.first > 0 {
                // Without a head there are no folio fields either.
                return Model {
                    words: like_rest,
                    ..rest
                };
            }
            let words = read(index as u64);
            let differs = words.zip(&like_rest, |a, b| a ^ b);
            let inherited = rest
                .per_unit
                .zip(&differs, |by, diff| if diff == 0 { by } else { 0 });
            Model {
                words,
                per_unit: words.zip(&inherited, moved),
            }
        });
        Self {
            order: shape.order,
            unit: start >> shape.order,
            lead,
            rest,
            step,
        }
    }

    /// The same word throughout.
    pub fn constant(word: u64) -> Self {
        let rest = Model {
            words: P::default().zip(&P::default(), |_, _| word),
            per_unit: P::default(),
        };
        Self {
            order: 0,
            unit: 0,
            lead: [rest; LEAD as usize],
            rest,
            step: P::default(),
        }
    }

    /// The recipe that differs from this one in every word, so that no forgotten
    /// store can hide under it.
    ///
    /// A few readers look at any valid PFN. So the flags keep their zone and node, and
    /// only `flag` is inverted; and no word gets bit 0, which would make it a link to
    /// a head. All other bits are inverted.
    pub fn poison(mut self, flag: u64) -> Self {
        let negate = |page: P| page.zip(&page, |word, _| word.wrapping_neg());
        for model in self.lead.iter_mut().chain([&mut self.rest]) {
            let flags = model.words.as_ref()[0];
            model.words = model.words.zip(&model.words, |word, _| !word & !1);
            model.words.as_mut()[0] = flags ^ flag;
            model.per_unit = negate(model.per_unit);
        }
        self.step = negate(self.step);
        self
    }

    /// Clears `bits` in the word at byte `offset` of every `struct page`.
    pub fn clear(&mut self, offset: usize, bits: u64) {
        for model in self.lead.iter_mut().chain([&mut self.rest]) {
            model.words.as_mut()[offset / 8] &= !bits;
        }
    }

    /// Whether the plain tails of all compound pages are the same bytes.
    pub fn has_equal_tails(&self) -> bool {
        self.step.is_zero() && self.rest.per_unit.is_zero()
    }

    /// What each word gains from one `struct page` of a stretch to the next.
    #[inline(always)]
    pub fn step(&self) -> &P {
        &self.step
    }

    /// The `struct page` of `pfn`.
    #[inline(always)]
    pub fn at(&self, pfn: u64) -> P {
        let units = (pfn >> self.order).wrapping_sub(self.unit);
        let index = pfn & ((1 << self.order) - 1);
        match self.lead.get(index as usize) {
            Some(model) => model.words.advanced(&model.per_unit, units),
            None => self
                .rest
                .words
                .advanced(&self.rest.per_unit, units)
                .advanced(&self.step, index),
        }
    }

    /// Where the run that starts at `pfn` must end: with its compound page, if it has one.
    pub fn unit_end(&self, pfn: u64) -> u64 {
        match self.order {
            0 => u64::MAX,
            order => ((pfn >> order) + 1) << order,
        }
    }

    /// Cuts a run, which lies in one unit, in two: `struct page`s with folio fields,
    /// and a stretch that repeats its first `struct page` with [`Recipe::step`].
    #[inline(always)]
    pub fn split(&self, run: Range<u64>) -> (Range<u64>, Range<u64>) {
        let plain = match self.order {
            0 => run.start,
            order => ((run.start >> order << order) + LEAD)
                .max(run.start)
                .min(run.end),
        };
        (run.start..plain, plain..run.end)
    }
}
