// SPDX-License-Identifier: GPL-2.0

//! What is noted about each frame of an overcommitted range.

use crate::{
    base::AtomicWord,
    sys::{
        constants::{INDEX, PRIVATE},
        mm::layout::{RawPage, OFFSETS},
    },
};
use kernel::prelude::*;

/// In [`Marks::cgroup`]: somebody has taken it on to charge the frame.
const CLAIMED: u64 = u64::MAX;

static_assert!(!OFFSETS.known || PRIVATE == INDEX + 8);

/// Two words of the frame's own `struct page`, which belong to the page's owner.
#[repr(C)]
pub(super) struct Marks {
    /// When it was last asked for.
    pub(super) stamp: AtomicWord,
    /// The last memory cgroup other than the root whose DAX fault asked for it, or 0.
    cgroup: AtomicWord,
}

impl Marks {
    /// # Safety
    ///
    /// `page` is that of a frame of an overcommitted range, which is not freed during `'a`.
    #[inline]
    pub(super) unsafe fn of<'a>(page: *mut RawPage) -> &'a Self {
        // SAFETY: The words are aligned, and are used for nothing else. An `AtomicWord` is just a word.
        unsafe { &*page.byte_add(INDEX as usize).cast() }
    }

    /// Makes them those of a frame that nobody has asked for.
    pub(super) fn reset(&self) {
        self.stamp.store(0);
        self.cgroup.store(0);
    }

    /// Notes that a task in `cgroup` maps what the frame describes.
    #[inline]
    pub(super) fn note(&self, cgroup: u64) {
        if cgroup == 0 {
            return;
        }
        let last = self.cgroup.load();
        if last != cgroup && last != CLAIMED {
            let _ = self.cgroup.cmpxchg(last, cgroup);
        }
    }

    /// Whether [`Marks::claim`] would give a cgroup now.
    pub(super) fn has_cgroup(&self) -> bool {
        !matches!(self.cgroup.load(), 0 | CLAIMED)
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.cgroup.load() == CLAIMED
    }

    /// The cgroup to charge the frame to. Only one caller ever gets it.
    pub(super) fn claim(&self) -> Option<u64> {
        let cgroup = Some(self.cgroup.load()).filter(|it| !matches!(*it, 0 | CLAIMED))?;
        self.cgroup.cmpxchg(cgroup, CLAIMED).ok()
    }
}
