// SPDX-License-Identifier: GPL-2.0

//! Upstream's design: refresh a template, copy it, and go on to the next page.

use super::{host::Page, store};

/// Writes `count` descriptors from `to` on, each with one call of `copy`.
///
/// Before each copy, the words of `template` that follow the PFN gain `step`.
#[inline(always)]
pub(super) fn write<P: Page>(
    to: *mut P,
    count: u64,
    mut template: P,
    step: &P,
    copy: impl Fn(*mut P, &P),
) {
    let pages = (0..count as usize).map(|index| to.wrapping_add(index));
    let mut moving = (0..P::WORDS).filter(|&word| step.as_ref()[word] != 0);
    // Real descriptors have at most two such words: those of a list head.
    match (moving.next(), moving.next(), moving.next()) {
        (None, ..) => pages.for_each(|page| copy(page, &template)),
        (Some(a), None, _) => refreshing(pages, template, step, [a], copy),
        (Some(a), Some(b), None) => refreshing(pages, template, step, [a, b], copy),
        _ => pages.for_each(|page| {
            copy(page, &template);
            template = template.advanced(step, 1);
        }),
    }
}

#[inline(always)]
fn refreshing<P: Page, const N: usize>(
    pages: impl Iterator<Item = *mut P>,
    mut template: P,
    step: &P,
    words: [usize; N],
    copy: impl Fn(*mut P, &P),
) {
    let mut fields = words.map(|word| (word, template.as_ref()[word], step.as_ref()[word]));
    for page in pages {
        for (word, value, step) in &mut fields {
            template.as_mut()[*word] = *value;
            *value = value.wrapping_add(*step);
        }
        copy(page, &template);
    }
}

/// What `memcpy()` of a descriptor compiles to in the kernel: word-sized moves.
///
/// # Safety
///
/// `to` is aligned and valid for writes.
#[inline(always)]
pub(super) unsafe fn copy<P: Page>(to: *mut P, from: &P) {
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
pub(super) unsafe fn copy_nt<P: Page>(to: *mut P, from: &P) {
    // SAFETY: `from` has exactly the words of `*to`.
    unsafe { store::stream_words(to.cast(), from.as_ref()) }
}
