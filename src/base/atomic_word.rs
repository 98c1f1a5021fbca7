// SPDX-License-Identifier: GPL-2.0

//! The one atomic type of the code that is free of the kernel crate, and so cannot name the kernel's.

use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};

/// A word that threads share.
#[repr(transparent)]
pub(crate) struct AtomicWord(Atomic<u64>);

impl Default for AtomicWord {
    fn default() -> Self {
        Self::new()
    }
}

impl AtomicWord {
    /// Zero.
    pub(crate) const fn new() -> Self {
        Self(Atomic::new(0))
    }

    /// Reads it, with acquire ordering.
    #[inline]
    pub(crate) fn load(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// Writes it, with release ordering.
    #[inline]
    pub(crate) fn store(&self, value: u64) {
        self.0.store(value, Release);
    }

    /// Adds to it, unordered, and returns the old value.
    #[inline]
    pub(crate) fn fetch_add(&self, value: u64) -> u64 {
        self.0.fetch_add(value, Relaxed)
    }

    /// Takes from it, fully ordered, and returns the old value.
    #[inline]
    pub(crate) fn fetch_sub(&self, value: u64) -> u64 {
        self.0.fetch_sub(value, Full)
    }

    /// Replaces it by zero, fully ordered, and returns the old value.
    #[inline]
    pub(crate) fn take(&self) -> u64 {
        self.0.xchg(0, Full)
    }

    /// Raises it to `value`, unless it is higher.
    #[inline]
    pub(crate) fn raise(&self, value: u64) {
        let mut old = self.load();
        while old < value {
            old = self.cmpxchg(old, value).err().unwrap_or(value);
        }
    }

    /// Replaces `old` by `new` fully ordered, or returns what it found.
    #[inline]
    pub(crate) fn cmpxchg(&self, old: u64, new: u64) -> Result<u64, u64> {
        self.0.cmpxchg(old, new, Full)
    }
}
