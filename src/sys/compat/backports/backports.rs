// SPDX-License-Identifier: GPL-2.0

//! An older kernel crate, with what the module uses of a current one.
//!
//! Kbuild gives this to the module under the name `kernel`, if the real one lacks anything. An item
//! here hides one of the same name there.

mod atomic;
#[cfg(not(has_vector_methods))]
mod collections;
#[cfg(not(has_try_lock))]
mod mutex;
mod once;

pub use kernel::*;

mod helpers {
    // They are in `helpers.c`.
    extern "C" {
        pub(crate) fn pageinit_cpu_relax();
        pub(crate) fn pageinit_rcu_read_lock();
        pub(crate) fn pageinit_rcu_read_unlock();
    }
}

/// What every file imports.
pub mod prelude {
    #[cfg(not(has_vector_methods))]
    pub use crate::collections::KVecExt;
    pub use crate::str::CStrExt;
    pub use core::ffi::CStr;
    pub use kernel::{ffi::*, prelude::*};

    /// The library that later became a crate of its own.
    #[cfg(not(has_pin_init_crate))]
    pub mod pin_init {
        pub use kernel::init::pin_init_array_from_fn;

        /// A structure of C's, with every field zero.
        pub const fn zeroed<T: crate::bindings::Zeroable>() -> T {
            // SAFETY: As the trait promises.
            unsafe { core::mem::zeroed() }
        }
    }
}

/// The kernel's C declarations.
pub mod bindings {
    pub use kernel::bindings::*;

    /// A structure whose fields are all integers or nullable pointers.
    ///
    /// # Safety
    ///
    /// Zeros are a valid value of it.
    pub unsafe trait Zeroable {}

    // SAFETY: bindgen's own `Default` of each is all zeros.
    unsafe impl Zeroable for dev_pagemap_ops {}
    // SAFETY: As above.
    unsafe impl Zeroable for file_operations {}
    // SAFETY: As above.
    unsafe impl Zeroable for kernel_param_ops {}
}

/// Strings.
pub mod str {
    use kernel::ffi::c_char;
    pub use kernel::str::*;

    /// Converts between core's C strings and the kernel's `char`, which is unsigned.
    pub trait CStrExt {
        /// The string at `text`.
        ///
        /// # Safety
        ///
        /// It ends in NUL, and does not change during `'a`.
        unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self;

        /// Its address.
        fn as_char_ptr(&self) -> *const c_char;
    }

    impl CStrExt for core::ffi::CStr {
        unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self {
            // SAFETY: As the caller promises.
            unsafe { Self::from_ptr(text.cast()) }
        }

        fn as_char_ptr(&self) -> *const c_char {
            self.as_ptr().cast()
        }
    }
}

/// The CPU.
pub mod processor {
    /// Tells it that the caller is spinning.
    pub fn cpu_relax() {
        // SAFETY: It asks nothing of its caller.
        unsafe { crate::helpers::pageinit_cpu_relax() };
    }
}

/// Types that any bytes make.
#[cfg(not(has_transmute))]
pub mod transmute {
    pub use kernel::types::FromBytes;
}

/// Locks and their like.
pub mod sync {
    #[cfg(not(has_try_lock))]
    pub use crate::mutex::{Mutex, MutexGuard};
    pub use crate::once::SetOnce;
    pub use kernel::sync::*;

    /// The kernel's atomics.
    pub mod atomic {
        pub use crate::atomic::{Atomic, Order::*};
    }

    /// References that the kernel counts.
    pub mod aref {
        pub use kernel::types::ARef;
    }

    /// Read-copy-update.
    pub mod rcu {
        use crate::helpers;
        use core::marker::PhantomData;

        /// A read-side critical section of this task.
        pub struct Guard(PhantomData<*mut ()>);

        /// Begins one.
        #[inline]
        pub fn read_lock() -> Guard {
            // SAFETY: It nests, and the guard ends it.
            unsafe { helpers::pageinit_rcu_read_lock() };
            Guard(PhantomData)
        }

        impl Drop for Guard {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: This task has begun it.
                unsafe { helpers::pageinit_rcu_read_unlock() };
            }
        }
    }
}
