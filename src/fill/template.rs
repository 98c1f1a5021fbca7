// SPDX-License-Identifier: GPL-2.0

//! Upstream's design: refresh a template, copy it, and go on to the next page.

use super::{
    recipe::Recipe,
    run::{Place, Run},
    runtime::{RawPage, Runtime},
};
use core::ops::Range;

/// Writes `run`, which lies in one unit, with one call of `copy` for each `struct page`.
#[inline(never)]
pub(super) fn write<H: Runtime>(
    mut run: Run<'_, H::RawPage>,
    recipe: &Recipe<H::RawPage>,
    copy: impl Fn(Place<'_, H::RawPage>, &H::RawPage),
) {
    write_lead(&mut run, recipe, &copy);
    let template = recipe.at(run.pfns().start);
    let step = recipe.step();
    // In known kernels only the list head follows the PFN: both of its pointers,
    // or the second where the first links a tail to its head.
    let next = H::OFFSETS.lru / 8;
    let only = |words: Range<usize>| {
        (0..H::RawPage::WORDS).all(|it| step.as_ref()[it] == 0 || words.contains(&it))
    };
    if step.is_zero() {
        refreshing(run, template, step, 0..0, copy);
    } else if only(next + 1..next + 2) {
        refreshing(run, template, step, next + 1..next + 2, copy);
    } else if only(next..next + 2) {
        refreshing(run, template, step, next..next + 2, copy);
    } else {
        refreshing(run, template, step, 0..H::RawPage::WORDS, copy);
    }
}

/// The same with one call of `copy` for each stretch of equal `struct page`s.
pub(super) fn write_runs<P: RawPage>(
    mut run: Run<'_, P>,
    recipe: &Recipe<P>,
    copy: impl Fn(Run<'_, P>, &P),
) {
    let copy_one = |to: Place<'_, P>, from: &P| copy(to.into_run(), from);
    write_lead(&mut run, recipe, copy_one);
    let template = recipe.at(run.pfns().start);
    if !recipe.step().is_zero() {
        refreshing(run, template, recipe.step(), 0..P::WORDS, copy_one);
    } else if run.pages() > 0 {
        copy(run, &template);
    }
}

/// Writes the `struct page`s with folio fields, which all differ, and takes them off `run`.
#[inline(always)]
pub(super) fn write_lead<P: RawPage>(
    run: &mut Run<'_, P>,
    recipe: &Recipe<P>,
    copy: impl Fn(Place<'_, P>, &P),
) {
    for to in run.take_below(recipe.split(run.pfns()).0.end).places() {
        let page = recipe.at(to.pfn());
        copy(to, &page);
    }
}

/// Copies `template` all over `run`, advancing its `words` between copies.
#[inline(always)]
fn refreshing<P: RawPage>(
    run: Run<'_, P>,
    mut template: P,
    step: &P,
    words: Range<usize>,
    copy: impl Fn(Place<'_, P>, &P),
) {
    let step = *step;
    for to in run.places() {
        copy(to, &template);
        for word in words.clone() {
            template.as_mut()[word] = template.as_ref()[word].wrapping_add(step.as_ref()[word]);
        }
    }
}
