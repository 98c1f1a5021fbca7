// SPDX-License-Identifier: GPL-2.0

//! What the `struct page` of a DAX file tells. `docs/safety.md` has a row for each difference.

use crate::sys::{constants as c, shim};

/// Whether a DAX entry makes one folio of its pages, which counts each mapping. Otherwise each page
/// names its file by itself, has a count of 1 while it is idle, and shows no mapping at all.
pub(crate) const HAS_FOLIOS: bool = cfg!(has_dax_folios);

/// What a page has for `mapping` while it counts the entries of several files.
pub(crate) const SHARED_MAPPING: u64 = if HAS_FOLIOS { 0 } else { 1 };

/// Whether the kernel leaves `index` set in a small folio whose entry has gone. That word is also
/// the count of a folio that is shared.
pub(crate) const LEAVES_INDEX: bool = cfg!(all(has_dax_folios, not(has_dax_folio_reset_order)));

/// The file that a page names with this `mapping`.
#[inline]
pub(crate) fn named_file(mapping: u64) -> Option<usize> {
    (mapping > SHARED_MAPPING).then_some(mapping as usize)
}

/// Makes single pages of the folio at `head`, if it is a large one. Its own `mapping` and `index` are
/// the caller's to clear.
///
/// # Safety
///
/// It is a folio of fsdax whose last entry is going, and nobody uses it. Its `struct page`s are mapped.
pub(crate) unsafe fn split_folio(head: *mut u64) {
    if cfg!(has_dax_folio_reset_order) {
        // SAFETY: As the caller promises.
        return unsafe { shim::pageinit_dax_folio_reset(head.cast()) };
    }
    let at = |offset: u64| head.wrapping_byte_add(offset as usize);
    // SAFETY: These are fields of the folio's own `struct page`s.
    unsafe {
        let flags = at(c::FLAGS).read_volatile();
        if flags & (1 << c::HEAD_BIT) == 0 {
            return;
        }
        let (pgmap, with_order) = (at(c::PGMAP).read(), at(c::FOLIO_ORDER).read());
        at(c::FLAGS).write_volatile(flags & !(1 << c::HEAD_BIT));
        at(c::FOLIO_ORDER).write_volatile(with_order & !0xff);
        if c::FOLIO_NR_PAGES != c::NO_FIELD {
            at(c::FOLIO_NR_PAGES).cast::<u32>().write_volatile(0);
        }
        for tail in 1..1 << (with_order & 0xff) {
            // The pagemap takes the place of the link to the head.
            for (field, value) in [(c::PGMAP, pgmap), (c::MAPPING, 0), (c::INDEX, 0)] {
                at(tail * c::STRUCT_PAGE_SIZE + field).write_volatile(value);
            }
        }
    }
}
