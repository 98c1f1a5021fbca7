// SPDX-License-Identifier: GPL-2.0

//! A value that is set once, and read without a lock.

use crate::atomic::{Atomic, Order};
use core::cell::UnsafeCell;

const EMPTY: u64 = 0;
const CLAIMED: u64 = 1;
const SET: u64 = 2;

/// Room for such a value.
///
/// # Invariants
///
/// Only the thread that has made `state` [`CLAIMED`] writes `value`, and it is read only under [`SET`].
pub struct SetOnce<T> {
    state: Atomic<u64>,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: By the invariant. Any thread may set the value, and all may borrow it.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T> Default for SetOnce<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> SetOnce<T> {
    /// An empty one.
    pub const fn new() -> Self {
        Self {
            state: Atomic::new(EMPTY),
            value: UnsafeCell::new(None),
        }
    }

    /// Sets the value. Returns `false` if another call came first.
    pub fn populate(&self, value: T) -> bool {
        if self.state.cmpxchg(EMPTY, CLAIMED, Order::Full).is_err() {
            return false;
        }
        // SAFETY: By the invariant.
        unsafe { *self.value.get() = Some(value) };
        self.state.store(SET, Order::Release);
        true
    }

    /// The value, if it is set.
    #[inline]
    pub fn as_ref(&self) -> Option<&T> {
        if self.state.load(Order::Acquire) != SET {
            return None;
        }
        // SAFETY: By the invariant.
        unsafe { &*self.value.get() }.as_ref()
    }
}

impl<T: Copy> SetOnce<T> {
    /// A copy of it.
    pub fn copy(&self) -> Option<T> {
        self.as_ref().copied()
    }
}
