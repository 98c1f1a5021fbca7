// SPDX-License-Identifier: GPL-2.0

//! Long-term pins on the calling task's memory.

use crate::sys::{machine, mm::layout::PAGE_SIZE};
use kernel::{bindings, prelude::*};

/// A list of pinned pages, which releases them when it is dropped.
///
/// # Invariants
///
/// We hold one pin on each page of `pages`.
pub(crate) struct Pins {
    pages: KVVec<*mut bindings::page>,
}

impl Pins {
    /// An empty list with room for `count` pages.
    pub(crate) fn with_capacity(count: usize) -> Result<Self> {
        let pages = KVVec::with_capacity(count, GFP_KERNEL | __GFP_NOWARN | __GFP_ZERO)?;
        Ok(Self { pages })
    }

    /// How many pages are pinned.
    pub(crate) fn len(&self) -> usize {
        self.pages.len()
    }

    /// Pins, in one call, up to `count` more pages of the range at `address`.
    #[inline]
    pub(crate) fn pin(&mut self, address: u64, count: usize) -> Result {
        let next = address + self.pages.len() as u64 * PAGE_SIZE;
        let room = self.pages.spare_capacity_mut();
        let count = c_int::try_from(count.min(room.len()))?;
        let flags = bindings::FOLL_WRITE | bindings::FOLL_LONGTERM;
        // SAFETY: There is room for `count` pages. The kernel checks the addresses.
        let pinned = unsafe {
            bindings::pin_user_pages_fast(next as c_ulong, count, flags, room.as_mut_ptr().cast())
        };
        match pinned {
            ..0 => return Err(Error::from_errno(pinned)),
            0 => return Err(EFAULT),
            // SAFETY: That many were filled in.
            // INVARIANT: Each has been pinned.
            _ => unsafe { self.pages.inc_len(pinned as usize) },
        }
        Ok(())
    }

    /// Releases the last `count` pages, with one call for each.
    pub(crate) fn unpin_each(&mut self, count: usize) {
        let keep = self.pages.len().saturating_sub(count);
        for &page in &self.pages[keep..] {
            // SAFETY: We hold a pin on it, and forget it below.
            unsafe { bindings::unpin_user_page(page) };
        }
        self.pages.truncate(keep);
    }

    /// Releases the last `count` pages in one call, which goes by compound page.
    pub(crate) fn unpin_batch(&mut self, count: usize) {
        let keep = self.pages.len().saturating_sub(count);
        let batch = &mut self.pages[keep..];
        // SAFETY: We hold a pin on each, and forget them below.
        unsafe { bindings::unpin_user_pages(batch.as_mut_ptr(), batch.len()) };
        self.pages.truncate(keep);
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        while !self.pages.is_empty() {
            self.unpin_batch(1 << 16);
            machine::cond_resched();
        }
    }
}
