// SPDX-License-Identifier: GPL-2.0

//! A mutex that can be tried. Only the kernel crate could add that to its own.

use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};
use kernel::{bindings, ffi::c_char, prelude::*, sync::LockClassKey, types::Opaque};

// They are in `helpers.c`.
#[allow(improper_ctypes)] // Only pointers are passed.
extern "C" {
    fn pageinit_mutex_init(raw: *mut bindings::mutex, name: *const c_char, key: &LockClassKey);
    fn pageinit_mutex_lock(raw: *mut bindings::mutex);
    fn pageinit_mutex_trylock(raw: *mut bindings::mutex) -> bool;
    fn pageinit_mutex_unlock(raw: *mut bindings::mutex);
}

/// The initializer of a [`Mutex`], with a lock class for the place where it is written.
#[macro_export]
macro_rules! new_mutex {
    ($value:expr) => {
        $crate::sync::Mutex::new(
            $value,
            $crate::optional_name!(),
            $crate::static_lock_class!(),
        )
    };
}

/// A value, and the `struct mutex` that guards it.
#[pin_data]
pub struct Mutex<T> {
    #[pin]
    raw: Opaque<bindings::mutex>,
    value: UnsafeCell<T>,
}

// SAFETY: A mutex that is not locked belongs to no task.
unsafe impl<T: Send> Send for Mutex<T> {}
// SAFETY: One task at a time has the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

/// The value of a mutex.
///
/// # Invariants
///
/// This task has locked it.
#[must_use]
pub struct MutexGuard<'a, T>(&'a Mutex<T>, PhantomData<*mut ()>);

impl<T> Mutex<T> {
    /// See [`new_mutex`].
    pub fn new(value: T, name: &'static CStr, key: &'static LockClassKey) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: The slot does not move, and the name and the key last.
            raw <- Opaque::ffi_init(|slot| unsafe { pageinit_mutex_init(slot, name.as_char_ptr(), key) }),
            value: UnsafeCell::new(value),
        })
    }

    /// Waits for it.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: It is initialized.
        unsafe { pageinit_mutex_lock(self.raw.get()) };
        MutexGuard(self, PhantomData)
    }

    /// Takes it, if it is free.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // SAFETY: It is initialized.
        unsafe { pageinit_mutex_trylock(self.raw.get()) }.then(|| MutexGuard(self, PhantomData))
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariant.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the invariant.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { pageinit_mutex_unlock(self.0.raw.get()) };
    }
}
