// SPDX-License-Identifier: GPL-2.0

//! Proof of the context that code runs in.

use core::marker::PhantomData;

/// Shows that the kernel has called the module from a task that may sleep, and so also use the
/// vector registers. Code that runs in any context has none, and none can be sent to it.
#[derive(Clone, Copy)]
pub(crate) struct MaySleep<'a>(PhantomData<&'a *mut ()>);

impl MaySleep<'_> {
    /// # Safety
    ///
    /// The caller is such a task. The result can reach only the functions that it calls.
    #[inline]
    pub(crate) unsafe fn new() -> Self {
        Self(PhantomData)
    }
}
