// SPDX-License-Identifier: GPL-2.0

//! Compares every byte of a span with a recipe.
//!
//! A reference is a recipe that this check has found equal to all that the
//! kernel wrote. Comparing with it is then comparing with the kernel's bytes,
//! without the memory for a copy of them.

use super::{
    instant::Delta,
    recipe::Recipe,
    runtime::{RawPage, Runtime, Stopped},
    span::Span,
};
use crate::base::AtomicWord;
use core::{fmt, ops::Range};

/// The first byte that differs. Its value is withheld: it may be of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// Whose `struct page` it is in.
    pub pfn: u64,
    /// Where in that `struct page`.
    pub offset: u32,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pfn={:#x} offset={}", self.pfn, self.offset)
    }
}

/// Checks the `struct page`s that a fill writes.
pub fn written<H: Runtime>(
    runtime: &H,
    span: &Span<'_, H::RawPage>,
    recipe: &Recipe<H::RawPage>,
) -> Result<Option<Mismatch>, Stopped> {
    span.search(runtime, false, |run| check_run(span, run, recipe))
}

/// Checks those, and also the aliases through which other PFNs see them.
pub fn with_aliases<H: Runtime>(
    runtime: &H,
    span: &Span<'_, H::RawPage>,
    recipe: &Recipe<H::RawPage>,
) -> Result<Option<Mismatch>, Stopped> {
    span.search(runtime, true, |run| check_run(span, run, recipe))
}

/// Runs `write`, while another thread waits to check the last `struct page`s that it
/// writes: those that a missing fence would leave stale. Nothing but a release store
/// and an acquire load lies between the two. If no other thread can run, the caller checks.
pub(super) fn watched<H: Runtime, T>(
    runtime: &H,
    span: &mut Span<'_, H::RawPage>,
    recipe: &Recipe<H::RawPage>,
    mut write: impl FnMut(&mut Span<'_, H::RawPage>) -> Result<T, Stopped>,
) -> (Result<T, Stopped>, Option<Mismatch>) {
    const WATCHED: u64 = 256;
    const PATIENCE: Delta = Delta::from_millis(100);
    const SPINS: usize = 4096;
    let last = span.last_run();
    let pfns = last.start.max(last.end.saturating_sub(WATCHED))..last.end;
    let first = span.at(pfns.start) as usize;
    let waiting = AtomicWord::default();
    let written = AtomicWord::default();
    let checked = AtomicWord::default();
    // The reader's finding: one more than its PFN, or zero.
    let pfn = AtomicWord::default();
    let offset = AtomicWord::default();
    let step = || {
        waiting.store(1);
        if !(0..SPINS).any(|_| written.load() != 0) {
            return true;
        }
        let stale = pfns.clone().rev().find_map(|at| {
            let page = (first as *const H::RawPage).wrapping_add((at - pfns.start) as usize);
            // SAFETY: It is in the span, which stays borrowed, and `write` has returned.
            locate(at, &unsafe { page.read_volatile() }, &recipe.at(at))
        });
        if let Some(stale) = stale {
            offset.store(stale.offset.into());
            pfn.store(stale.pfn + 1);
        }
        checked.store(1);
        false
    };
    let wait_for = |word: &AtomicWord| {
        let began = runtime.now();
        while word.load() == 0 && runtime.now() - began < PATIENCE {
            runtime.cond_resched();
        }
        word.load() != 0
    };
    let mut result = Err(Stopped);
    runtime.in_parallel(1, &step, &mut || {
        let has_reader = wait_for(&waiting);
        result = write(span);
        written.store(1);
        if !has_reader || !wait_for(&checked) {
            step();
        }
    });
    let stale = pfn.load().checked_sub(1).map(|pfn| Mismatch {
        pfn,
        offset: offset.load() as u32,
    });
    (result, stale)
}

fn check_run<P: RawPage>(
    span: &Span<'_, P>,
    run: Range<u64>,
    recipe: &Recipe<P>,
) -> Option<Mismatch> {
    let (lead, stretch) = recipe.split(run);
    for pfn in lead {
        let Some(page) = span.read(pfn) else { continue };
        if let Some(at) = locate(pfn, &page, &recipe.at(pfn)) {
            return Some(at);
        }
    }
    let first = recipe.at(stretch.start);
    let step = recipe.step();
    if step.is_zero() {
        check_stretch(span, stretch, first, |same| same)
    } else {
        check_stretch(span, stretch, first, |page| page.advanced(step, 1))
    }
}

#[inline(always)]
fn check_stretch<P: RawPage>(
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

/// The first byte in which two `struct page`s of `pfn` differ.
pub fn locate<P: RawPage>(pfn: u64, found: &P, expected: &P) -> Option<Mismatch> {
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
