// SPDX-License-Identifier: GPL-2.0

//! Stretches of `struct page`s of any size, as whole cache lines.

use super::{
    recipe::Recipe,
    runtime::RawPage,
    store::{Line, Lines, Store, LINE},
    template,
};
use core::ops::Range;

/// Writes one run, whose first `struct page` goes to `to`.
///
/// # Safety
///
/// `run` lies within one unit, `to` is aligned and valid for that many writes, `store`
/// may be executed here, and the caller fences before the `struct page`s are read.
#[inline(never)]
pub(super) unsafe fn write<P: RawPage>(
    to: *mut P,
    run: Range<u64>,
    recipe: &Recipe<P>,
    store: Store,
) {
    let at = |pfn: u64| to.wrapping_add((pfn - run.start) as usize);
    let (lead, stretch) = recipe.split(run.clone());
    // These few all differ, so they go straight from general registers.
    for pfn in lead {
        if store.is_cached() || P::BYTES != LINE as u64 {
            // SAFETY: It is within the run.
            unsafe { template::copy(at(pfn), &recipe.at(pfn)) }
        } else {
            // SAFETY: It is within the run, and the caller fences.
            unsafe { template::copy_nt(at(pfn), &recipe.at(pfn)) }
        }
    }
    let (first, count) = (recipe.at(stretch.start), stretch.end - stretch.start);
    // SAFETY: The stretch is the rest of the run, under the same conditions.
    unsafe { write_stretch(store, at(stretch.start), count, &first, recipe.step()) };
}

/// Writes `count` `struct page`s from `to` on: `first`, then each with `step` more.
///
/// # Safety
///
/// `to` is aligned and valid for that many writes, `store` may be executed here,
/// and the caller fences before the `struct page`s are read.
#[inline]
unsafe fn write_stretch<P: RawPage>(store: Store, to: *mut P, count: u64, first: &P, step: &P) {
    let as_lines = (
        Line::try_from(first.as_ref()),
        Line::try_from(step.as_ref()),
    );
    match as_lines {
        (Ok(first), Ok(step)) if to as usize % LINE == 0 => {
            let lines = Lines {
                to: to.cast(),
                count: count as usize,
                stride: LINE,
                first: &first,
                step: &step,
            };
            // SAFETY: Each `struct page` is one aligned line.
            unsafe { store.write(lines) }
        }
        // SAFETY: It writes the same `count` `struct page`s, at any alignment of words.
        _ => unsafe { write_straddling(store, to, count as usize, first, step) },
    }
}

/// `struct page`s that straddle lines. Eight of them fill a whole number of lines,
/// so each line of that period is written as a strided sequence of its own.
///
/// # Safety
///
/// As for [`write_stretch`].
#[inline(never)]
unsafe fn write_straddling<P: RawPage>(
    store: Store,
    to: *mut P,
    count: usize,
    first: &P,
    step: &P,
) {
    const WORDS: usize = LINE / 8;
    let to = to.cast::<u64>();
    let step_at = |index: usize| step.as_ref()[index % P::WORDS];
    let word_at = |index: usize| {
        let gained = step_at(index).wrapping_mul((index / P::WORDS) as u64);
        first.as_ref()[index % P::WORDS].wrapping_add(gained)
    };

    let total = count * P::WORDS;
    let ragged = ((to as usize).wrapping_neg() % LINE / 8).min(total);
    let lines = (total - ragged) / WORDS;
    // Partial lines are shared with neighbours, so they go through the cache.
    for index in (0..ragged).chain(ragged + lines * WORDS..total) {
        // SAFETY: `index` is below `total`.
        unsafe { to.add(index).write_volatile(word_at(index)) };
    }
    for line in 0..lines.min(P::WORDS) {
        let start = ragged + line * WORDS;
        let sequence = Lines {
            to: to.wrapping_add(start).cast(),
            count: (lines - line).div_ceil(P::WORDS),
            stride: P::WORDS * LINE,
            first: &core::array::from_fn(|word| word_at(start + word)),
            step: &core::array::from_fn(|word| step_at(start + word).wrapping_mul(WORDS as u64)),
        };
        // SAFETY: These are aligned lines among the `lines` whole ones.
        unsafe { store.write(sequence) };
    }
}
