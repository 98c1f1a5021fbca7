// SPDX-License-Identifier: GPL-2.0

//! Upstream's design: refresh a template, copy it, and go on to the next page.

use super::{
    recipe::Recipe,
    runtime::{RawPage, Runtime},
    span::Span,
    store,
};
use core::ops::Range;

/// Writes one run of `span`, with one call of `copy` for each `struct page`.
#[inline(never)]
pub(super) fn write<H: Runtime>(
    span: &Span<'_, H::RawPage>,
    run: Range<u64>,
    recipe: &Recipe<H::RawPage>,
    copy: impl Fn(*mut H::RawPage, &H::RawPage),
) {
    let (lead, stretch) = recipe.split(run);
    lead.for_each(|pfn| copy(span.at(pfn), &recipe.at(pfn)));

    let (template, step) = (recipe.at(stretch.start), recipe.step());
    let (to, count) = (
        span.at(stretch.start),
        (stretch.end - stretch.start) as usize,
    );
    // In known kernels only the list head follows the PFN: both of its pointers,
    // or the second where the first links a tail to its head.
    let next = H::OFFSETS.lru / 8;
    let only = |words: Range<usize>| {
        (0..H::RawPage::WORDS).all(|it| step.as_ref()[it] == 0 || words.contains(&it))
    };
    if step.is_zero() {
        refreshing(to, count, template, step, 0..0, copy);
    } else if only(next + 1..next + 2) {
        refreshing(to, count, template, step, next + 1..next + 2, copy);
    } else if only(next..next + 2) {
        refreshing(to, count, template, step, next..next + 2, copy);
    } else {
        refreshing(to, count, template, step, 0..H::RawPage::WORDS, copy);
    }
}

/// Writes one run of `span`, with one call of `copy` for each stretch of equal `struct page`s.
pub(super) fn write_runs<P: RawPage>(
    span: &Span<'_, P>,
    run: Range<u64>,
    recipe: &Recipe<P>,
    copy: impl Fn(*mut P, &P, u64),
) {
    let (lead, stretch) = recipe.split(run);
    lead.for_each(|pfn| copy(span.at(pfn), &recipe.at(pfn), 1));
    let (to, template, count) = (
        span.at(stretch.start),
        recipe.at(stretch.start),
        stretch.end - stretch.start,
    );
    if !recipe.step().is_zero() {
        refreshing(
            to,
            count as usize,
            template,
            recipe.step(),
            0..P::WORDS,
            |to, from| copy(to, from, 1),
        );
    } else if count > 0 {
        copy(to, &template, count);
    }
}

/// Copies `template` `count` times, advancing its `words` between copies.
#[inline(always)]
fn refreshing<P: RawPage>(
    to: *mut P,
    count: usize,
    mut template: P,
    step: &P,
    words: Range<usize>,
    copy: impl Fn(*mut P, &P),
) {
    let step = *step;
    for index in 0..count {
        copy(to.wrapping_add(index), &template);
        for word in words.clone() {
            template.as_mut()[word] = template.as_ref()[word].wrapping_add(step.as_ref()[word]);
        }
    }
}

/// What `memcpy()` of a `struct page` compiles to in the kernel: word-sized moves.
///
/// # Safety
///
/// `to` is aligned and valid for writes.
#[inline(always)]
pub(super) unsafe fn copy<P: RawPage>(to: *mut P, from: &P) {
    for (index, &word) in from.as_ref().iter().enumerate() {
        // SAFETY: The word is within `*to`. Being volatile keeps a user-space
        // build from using vector registers, which the kernel's cannot.
        unsafe { to.cast::<u64>().add(index).write_volatile(word) };
    }
}

/// The same with the narrowest non-temporal stores.
///
/// # Safety
///
/// `to` is aligned and valid for writes. The caller fences before they are read.
#[inline(always)]
pub(super) unsafe fn copy_nt<P: RawPage>(to: *mut P, from: &P) {
    // SAFETY: `from` has exactly the words of `*to`.
    unsafe { store::stream_words(to.cast(), from.as_ref()) }
}
