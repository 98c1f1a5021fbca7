// SPDX-License-Identifier: GPL-2.0

//! Keeps a DAX fault and reclaim's writeback out of the same 2 MiB of a file.
//!
//! Writeback waits for an entry that is locked, and the fault that has locked it may be waiting
//! for reclaim. So each announces its window first, and then looks for the other. Reclaim gives
//! way, or else the fault waits until that one window is written.

#![forbid(unsafe_code)]

use crate::base::AtomicWord;

/// The window that one fault, or reclaim, is in. Windows are known by numbers other than 0, and two
/// may have the same number.
#[derive(Default)]
pub struct Presence(AtomicWord);

impl Presence {
    /// Announces `window`, unless it is in one already.
    #[inline]
    pub fn enter(&self, window: u64) -> bool {
        self.0.cmpxchg(0, window).is_ok()
    }

    /// Whether it is in `window`.
    #[inline]
    pub fn is_in(&self, window: u64) -> bool {
        self.0.load() == window
    }

    /// Leaves its window.
    #[inline]
    pub fn leave(&self) {
        self.0.store(0);
    }

    /// Runs `work` in `window`, unless one of `others` is there. Returns whether it did.
    pub fn alone<'a>(
        &self,
        window: u64,
        mut others: impl Iterator<Item = &'a Self>,
        work: impl FnOnce(),
    ) -> bool {
        if !self.enter(window) {
            return false;
        }
        let is_alone = others.all(|other| !other.is_in(window));
        if is_alone {
            work();
        }
        self.leave();
        is_alone
    }
}
