// SPDX-License-Identifier: GPL-2.0

//! What is noted about each frame of a cache, in the frame's own `struct page`.

use crate::{
    base::AtomicWord,
    fill::Pfn,
    sys::{
        constants::PRIVATE,
        mm::{
            frames::Reference,
            layout::{pfn_to_page, RawPage},
        },
    },
};

/// A DAX fault has asked for it since reclaim last looked.
pub(super) const REFERENCED: u64 = 1 << 0;
/// A driver may have its pages without a trace in them, so it stays until the unbind.
pub(super) const KEPT: u64 = 1 << 1;
/// Files have its pages whose entries the folios do not name.
pub(super) const HAS_SHARERS: u64 = 1 << 2;
/// Reclaim has unmapped its pages.
pub(super) const UNMAPPED: u64 = 1 << 3;
/// A DAX fault has asked for it since reclaim began to unmap it, where a page counts no mapping.
pub(super) const FAULTED: u64 = 1 << 4;
/// The bits above have the last memory cgroup whose DAX fault asked for it, other than the root.
const CGROUP_SHIFT: u32 = 32;

/// The word `private`, which belongs to a page's owner.
#[derive(Clone, Copy)]
pub(super) struct Marks<'a>(&'a AtomicWord);

impl Marks<'_> {
    /// # Safety
    ///
    /// `page` is that of a frame of a cache, which is not freed while the result is used.
    #[inline]
    pub(super) unsafe fn of(page: *mut RawPage) -> Self {
        // SAFETY: The word is aligned, and is used for nothing else. An `AtomicWord` is just a word.
        Self(unsafe { &*page.byte_add(PRIVATE as usize).cast() })
    }

    /// The flags above.
    #[inline]
    pub(super) fn flags(self) -> u64 {
        self.0.load()
    }

    /// Makes them those of a frame that nobody has asked for.
    pub(super) fn reset(self) {
        self.0.store(0);
    }

    /// Clears the bits of `clear`, and sets those of `set`. Returns what was there.
    #[inline]
    pub(super) fn change(self, clear: u64, set: u64) -> u64 {
        let mut old = self.0.load();
        while old & !clear | set != old {
            match self.0.cmpxchg(old, old & !clear | set) {
                Ok(_) => break,
                Err(found) => old = found,
            }
        }
        old
    }

    /// The number of the cgroup, or 0.
    #[inline]
    pub(super) fn cgroup(self) -> u64 {
        self.0.load() >> CGROUP_SHIFT
    }

    pub(super) fn set_cgroup(self, cgroup: u32) {
        self.change(u64::MAX << CGROUP_SHIFT, u64::from(cgroup) << CGROUP_SHIFT);
    }
}

/// Keeps the frames of a subsection, or of a compound page, from reclaim, and their DAX entries too.
///
/// # Invariants
///
/// It is a reference to the first of those frames, in a cache.
pub(crate) struct Hold(Reference);

impl Hold {
    /// # Safety
    ///
    /// The invariant holds.
    pub(super) unsafe fn new(frame: Reference) -> Self {
        Self(frame)
    }

    #[inline]
    fn marks(&self) -> Marks<'_> {
        let frame: Pfn = self.0.pfn();
        // SAFETY: By the invariant.
        unsafe { Marks::of(pfn_to_page(frame)) }
    }

    /// Whether reclaim has unmapped pages there, and then had to leave their entries.
    #[inline]
    pub(crate) fn was_unmapped(&self) -> bool {
        self.marks().flags() & UNMAPPED != 0
    }

    /// Whether there is another.
    #[inline]
    pub(crate) fn is_contended(&self) -> bool {
        self.0.count_exceeds(2)
    }

    /// Has reclaim look for the files that share these pages.
    pub(crate) fn note_sharers(&self) {
        self.marks().change(0, HAS_SHARERS);
    }
}
