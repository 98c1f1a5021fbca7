// SPDX-License-Identifier: GPL-2.0

//! Times. The kernel crate's are not in user space, nor in every kernel.

#![forbid(unsafe_code)]

use core::ops::{Add, Sub};

/// A reading of a monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delta(u64);

impl Instant {
    /// For keeping one in an atomic word.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The one that is this long after the clock's start.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// How many whole `period`s have passed since the clock's start.
    pub const fn periods(self, period: Delta) -> u64 {
        // objtool does not know that the panic of a division by zero never returns.
        match self.0.checked_div(period.0) {
            Some(periods) => periods,
            None => 0,
        }
    }
}

impl Delta {
    /// So many microseconds.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros * 1000)
    }

    /// So many milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self::from_micros(millis * 1000)
    }

    /// Its nanoseconds.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }
}

impl Add<Delta> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, delta: Delta) -> Self {
        Self(self.0 + delta.0)
    }
}

/// The time between two. It is zero if the clock seems to have gone back, as in an NMI it can.
impl Sub for Instant {
    type Output = Delta;

    #[inline]
    fn sub(self, earlier: Self) -> Delta {
        Delta(self.0.saturating_sub(earlier.0))
    }
}
