// SPDX-License-Identifier: GPL-2.0

//! References to the kernel's objects, which the helpers of `query` take.

use kernel::types::Opaque;

/// An object that the kernel has set up, and that stays so while it is borrowed. Others may change it.
#[repr(transparent)]
pub(crate) struct Live<T>(Opaque<T>);

impl<T> Live<T> {
    /// # Safety
    ///
    /// `raw` points to such an object for as long as the result is used.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(raw: *mut T) -> &'a Self {
        // SAFETY: The types have the same layout, and `Opaque` assumes nothing of the contents.
        unsafe { &*raw.cast() }
    }

    /// # Safety
    ///
    /// As for [`Live::from_raw`], unless `raw` is null.
    #[inline]
    pub(crate) unsafe fn from_nullable<'a>(raw: *mut T) -> Option<&'a Self> {
        // SAFETY: As in `from_raw`.
        unsafe { raw.cast::<Self>().as_ref() }
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

/// Those of the objects that the module meets.
#[allow(dead_code)] // Some are used in one configuration only.
pub(crate) mod types {
    use super::Live;
    use kernel::{bindings::*, task::Task};

    pub(crate) type LivePgmap<'a> = &'a Live<dev_pagemap>;
    pub(crate) type LiveRegs<'a> = &'a Live<pt_regs>;
    pub(crate) type LiveTask<'a> = &'a Task;
    pub(crate) type LiveZone<'a> = &'a Live<zone>;
}
