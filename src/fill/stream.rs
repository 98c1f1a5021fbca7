// SPDX-License-Identifier: GPL-2.0

//! Stretches of `struct page`s of any size, as whole cache lines.

use super::{
    recipe::Recipe,
    run::Run,
    runtime::RawPage,
    store::{Line, Lines, Stores, LINE},
    template,
};

/// Writes `run`, which lies in one unit.
#[inline(never)]
pub(super) fn write<P: RawPage>(mut run: Run<'_, P>, recipe: &Recipe<P>, stores: Stores<'_>) {
    if stores.store().is_cached() || P::BYTES != LINE as u64 {
        template::write_lead(&mut run, recipe, |to, from| to.copy(from));
    } else {
        template::write_lead(&mut run, recipe, |to, from| to.copy_nt(from));
    }
    let first = recipe.at(run.pfns().start);
    write_stretch(stores, run, &first, recipe.step());
}

/// Writes `first` to the start of `run`, and then each `struct page` with `step` more.
#[inline]
fn write_stretch<P: RawPage>(stores: Stores<'_>, run: Run<'_, P>, first: &P, step: &P) {
    let as_lines = (
        Line::try_from(first.as_ref()),
        Line::try_from(step.as_ref()),
    );
    match as_lines {
        (Ok(first), Ok(step)) if run.as_ptr() as usize % LINE == 0 => {
            let lines = Lines {
                to: run.as_ptr().cast(),
                count: run.pages() as usize,
                stride: LINE,
                first: &first,
                step: &step,
            };
            // SAFETY: Each `struct page` of the run is one aligned line.
            unsafe { stores.write(lines) }
        }
        _ => write_straddling(stores, run, first, step),
    }
}

/// The same for `struct page`s that straddle lines. Eight of them fill a whole number of lines,
/// so each line of that period is written as a strided sequence of its own.
#[inline(never)]
fn write_straddling<P: RawPage>(stores: Stores<'_>, mut run: Run<'_, P>, first: &P, step: &P) {
    const WORDS: usize = LINE / 8;
    let to = run.as_ptr().cast::<u64>();
    let step_at = |index: usize| step.as_ref()[index % P::WORDS];
    let word_at = |index: usize| {
        let gained = step_at(index).wrapping_mul((index / P::WORDS) as u64);
        first.as_ref()[index % P::WORDS].wrapping_add(gained)
    };

    let total = run.pages() as usize * P::WORDS;
    let ragged = ((to as usize).wrapping_neg() % LINE / 8).min(total);
    let lines = (total - ragged) / WORDS;
    // Partial lines are shared with neighbours, so they go through the cache.
    for index in (0..ragged).chain(ragged + lines * WORDS..total) {
        run.set_word(index, word_at(index));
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
        unsafe { stores.write(sequence) };
    }
}
