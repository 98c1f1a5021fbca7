// SPDX-License-Identifier: GPL-2.0

//! The one atomic type that `memmap` uses, since it cannot name the kernel's.

use core::sync::atomic::{compiler_fence, Ordering};
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};

/// Whether plain accesses have acquire and release ordering. The kernel crate makes a call of each,
/// and a DAX fault would spend hundreds of instructions on those.
const IS_PLAIN: bool = cfg!(CONFIG_X86_64);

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
        if !IS_PLAIN {
            return self.0.load(Acquire);
        }
        // SAFETY: The word is valid, and the kernel's memory model makes such a read atomic.
        let value = unsafe { self.0.as_ptr().read_volatile() };
        compiler_fence(Ordering::Acquire);
        value
    }

    /// Writes it, with release ordering.
    #[inline]
    pub(crate) fn store(&self, value: u64) {
        if !IS_PLAIN {
            return self.0.store(value, Release);
        }
        compiler_fence(Ordering::Release);
        // SAFETY: The word is valid, and the kernel's memory model makes such a write atomic.
        unsafe { self.0.as_ptr().write_volatile(value) };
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
