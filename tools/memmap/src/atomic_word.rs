// SPDX-License-Identifier: GPL-2.0

/// The module's `AtomicWord`, over the `AtomicU64` that is in scope.
#[derive(Default)]
pub struct AtomicWord(AtomicU64);

impl AtomicWord {
    /// Reads it, with acquire ordering.
    pub fn load(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }

    /// Writes it, with release ordering.
    pub fn store(&self, value: u64) {
        self.0.store(value, Ordering::Release);
    }

    /// Adds to it, unordered, and returns the old value.
    pub fn fetch_add(&self, value: u64) -> u64 {
        self.0.fetch_add(value, Ordering::Relaxed)
    }

    /// Replaces `old` by `new` fully ordered, or returns what it found.
    pub fn cmpxchg(&self, old: u64, new: u64) -> Result<u64, u64> {
        let result = (self.0).compare_exchange(old, new, Ordering::AcqRel, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        result
    }
}
