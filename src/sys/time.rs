// SPDX-License-Identifier: GPL-2.0

//! The kernel's clocks, and sleeping.

use super::query;
use crate::fill::{Delta, Instant};

/// The monotonic clock.
#[inline]
pub(crate) fn now() -> Instant {
    Instant::from_nanos(query::pageinit_now())
}

/// The same in any context, even an NMI.
#[inline]
pub(crate) fn now_anywhere() -> Instant {
    Instant::from_nanos(query::pageinit_now_anywhere())
}

/// Sleeps for a moment, between two looks at something that is about to change.
pub(crate) fn pause(time: Delta) {
    query::pageinit_sleep(time.as_nanos() as usize / 1000);
}
