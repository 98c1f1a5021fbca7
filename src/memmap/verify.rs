// SPDX-License-Identifier: GPL-2.0

//! Compares every byte of a span with a recipe.
//!
//! A reference is a recipe that this check has found equal to all that the
//! kernel wrote. Comparing with it is then comparing with the kernel's bytes,
//! without the memory for a copy of them.

use super::{
    host::{Host, Page, Stopped},
    recipe::Recipe,
    span::Span,
};
use core::{fmt, marker::PhantomData, ops::Range};

/// The first byte that differs. Its value is withheld: it may be of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// Whose descriptor it is in.
    pub pfn: u64,
    /// Where in that descriptor.
    pub offset: u32,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pfn={:#x} offset={}", self.pfn, self.offset)
    }
}

/// Checks the descriptors that a fill writes.
pub fn written<H: Host>(
    host: &H,
    span: &Span<'_, H::Page>,
    recipe: &Recipe<H::Page>,
) -> Result<Option<Mismatch>, Stopped> {
    span.search(host, false, |run| check_run(span, run, recipe))
}

/// Checks those, and also the aliases through which other PFNs see them.
pub fn with_aliases<H: Host>(
    host: &H,
    span: &Span<'_, H::Page>,
    recipe: &Recipe<H::Page>,
) -> Result<Option<Mismatch>, Stopped> {
    span.search(host, true, |run| check_run(span, run, recipe))
}

/// A view of the last few descriptors that a fill writes: the ones that another
/// CPU would find stale if a fence were missing.
///
/// # Invariants
///
/// `first` is the descriptor of `pfns.start`, and all are readable for `'a`.
pub struct Latest<'a, P> {
    first: *const P,
    pfns: Range<u64>,
    lent: PhantomData<&'a [P]>,
}

// SAFETY: It only reads plain words.
unsafe impl<P: Page> Sync for Latest<'_, P> {}

impl<'a, P: Page> Latest<'a, P> {
    /// The view of `span`, which stays free to be written. Its user orders each
    /// check after the writes, as the fence under test is meant to allow.
    pub fn of(span: &Span<'a, P>) -> Self {
        const COUNT: u64 = 256;
        let pfns = span.pfns();
        let from = match span.shape().order {
            0 => pfns.start,
            order => pfns.end - (1 << order),
        };
        let run = span.runs(from..pfns.end).last().unwrap_or(from..from);
        let pfns = run.start.max(run.end.saturating_sub(COUNT))..run.end;
        // INVARIANT: They are in the span, whose memory is lent for `'a`.
        Self {
            first: span.at(pfns.start),
            pfns,
            lent: PhantomData,
        }
    }

    /// Checks them, the very last first.
    pub fn check(&self, recipe: &Recipe<P>) -> Option<Mismatch> {
        self.pfns.clone().rev().find_map(|pfn| {
            // SAFETY: By the invariant.
            let found = unsafe {
                self.first
                    .add((pfn - self.pfns.start) as usize)
                    .read_volatile()
            };
            locate(pfn, &found, &recipe.at(pfn))
        })
    }
}

fn check_run<P: Page>(span: &Span<'_, P>, run: Range<u64>, recipe: &Recipe<P>) -> Option<Mismatch> {
    let (mut lead, stretch) = recipe.split(run);
    lead.find_map(|pfn| locate(pfn, &span.read(pfn)?, &recipe.at(pfn)))
        .or_else(|| {
            let (first, step) = (recipe.at(stretch.start), recipe.step());
            match step.is_zero() {
                true => check_stretch(span, stretch, first, |same| same),
                false => check_stretch(span, stretch, first, |page| page.advanced(step, 1)),
            }
        })
}

#[inline(always)]
fn check_stretch<P: Page>(
    span: &Span<'_, P>,
    pfns: Range<u64>,
    mut expected: P,
    next: impl Fn(P) -> P,
) -> Option<Mismatch> {
    for pfn in pfns {
        let words = span.at(pfn).cast::<u64>();
        for (index, &word) in expected.as_ref().iter().enumerate() {
            // SAFETY: `search` yields only PFNs of the span, which is readable.
            let differs = unsafe { words.add(index).read_volatile() } ^ word;
            if differs != 0 {
                return Some(mismatch(pfn, index, differs));
            }
        }
        expected = next(expected);
    }
    None
}

/// The first byte in which two descriptors of `pfn` differ.
pub fn locate<P: Page>(pfn: u64, found: &P, expected: &P) -> Option<Mismatch> {
    let differs = found.zip(expected, |a, b| a ^ b);
    let index = differs.as_ref().iter().position(|&word| word != 0)?;
    Some(mismatch(pfn, index, differs.as_ref()[index]))
}

#[cold]
fn mismatch(pfn: u64, word: usize, differs: u64) -> Mismatch {
    Mismatch {
        pfn,
        offset: word as u32 * 8 + u64::from_le(differs).trailing_zeros() / 8,
    }
}
