// SPDX-License-Identifier: GPL-2.0

//! The kernel's calls for memory, and its word that hibernation begins.

use crate::sys::{context::MaySleep, query, shim};
use core::ptr::{self, NonNull};
use kernel::{bindings, prelude::*, sync::Arc, types::Opaque};

type Callback = KBox<dyn Fn(u32, *mut c_void) -> c_int + Send + Sync>;

#[repr(C)]
struct Block {
    /// First, so that its address is ours.
    raw: Opaque<bindings::notifier_block>,
    callback: Callback,
}

/// A place on a notifier chain. Dropping it waits for a call in progress.
///
/// # Invariants
///
/// `block` is on the chain that `is_oom` selects.
pub(crate) struct Notifier {
    block: KBox<Block>,
    is_oom: bool,
}

// SAFETY: Only the chain uses the raw block, under its own lock.
unsafe impl Send for Notifier {}

/// # Safety
///
/// Only a chain calls it, for a [`Block`].
unsafe extern "C" fn notify(
    raw: *mut bindings::notifier_block,
    event: c_ulong,
    data: *mut c_void,
) -> c_int {
    // SAFETY: It is the first field of a `Block`, which outlives its place on the chain.
    (unsafe { &*raw.cast::<Block>() }.callback)(event as u32, data)
}

impl Notifier {
    fn new(is_oom: bool, callback: Callback) -> Result<Self> {
        let raw = Opaque::new(bindings::notifier_block {
            notifier_call: Some(notify),
            ..Default::default()
        });
        let block = KBox::new(Block { raw, callback }, GFP_KERNEL)?;
        // SAFETY: The block does not move out of its box, and is unregistered in `drop`.
        unsafe { shim::pageinit_register_notifier(block.raw.get(), is_oom) };
        Ok(Self { block, is_oom })
    }

    /// Calls `change` with `true` before a hibernation, which an error prevents, and with `false`
    /// when there is none.
    pub(crate) fn hibernation(
        change: impl Fn(MaySleep<'_>, bool) -> Result + Send + Sync + 'static,
    ) -> Result<Self> {
        let callback = move |event, _| {
            let begins = matches!(
                event,
                bindings::PM_HIBERNATION_PREPARE | bindings::PM_RESTORE_PREPARE
            );
            // SAFETY: The chain is a blocking one.
            let context = unsafe { MaySleep::new() };
            query::pageinit_notifier_from_errno(
                change(context, begins).map_or_else(Error::to_errno, |()| 0),
            )
        };
        Self::new(false, KBox::new(callback, GFP_KERNEL)?)
    }

    /// Calls `free` before the OOM killer picks a victim. If that frees any pages, it picks none.
    pub(crate) fn out_of_memory(free: impl Fn() -> u64 + Send + Sync + 'static) -> Result<Self> {
        let callback = move |_, freed: *mut c_void| {
            let pages = free() as c_ulong;
            // SAFETY: This chain lends its count of freed pages.
            unsafe { *freed.cast::<c_ulong>() += pages };
            query::pageinit_notifier_from_errno(0)
        };
        Self::new(true, KBox::new(callback, GFP_KERNEL)?)
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_unregister_notifier(self.block.raw.get(), self.is_oom) };
    }
}

/// A cache of pages.
pub(crate) trait Shrinkable: Send + Sync + 'static {
    /// How many it could give back. `is_pressure` is `false` for `drop_caches`.
    fn count(&self, is_pressure: bool) -> u64;
    /// Gives back about that many, and returns how many it did.
    fn scan(&self, pages: u64) -> u64;
}

/// A registered shrinker. Dropping it waits for calls in progress.
///
/// # Invariants
///
/// `raw` is ours and registered, and its private data is `*_cache`.
pub(crate) struct Shrinker<T: Shrinkable> {
    raw: NonNull<bindings::shrinker>,
    _cache: Arc<T>,
}

// SAFETY: A shrinker may be freed from any task.
unsafe impl<T: Shrinkable> Send for Shrinker<T> {}

impl<T: Shrinkable> Shrinker<T> {
    /// Registers one for `cache`.
    pub(crate) fn new(cache: Arc<T>) -> Result<Self> {
        let raw = NonNull::new(query::pageinit_alloc_shrinker()).ok_or(ENOMEM)?;
        // SAFETY: Nobody else has it until it is registered.
        unsafe {
            let shrinker = &mut *raw.as_ptr();
            shrinker.count_objects = Some(Self::call::<false>);
            shrinker.scan_objects = Some(Self::call::<true>);
            shrinker.private_data = ptr::from_ref(&*cache).cast_mut().cast();
            bindings::shrinker_register(shrinker);
        }
        Ok(Self { raw, _cache: cache })
    }

    /// # Safety
    ///
    /// Only the kernel calls it, as `scan_objects` if `SCANS` and otherwise as `count_objects`.
    unsafe extern "C" fn call<const SCANS: bool>(
        raw: *mut bindings::shrinker,
        control: *mut bindings::shrink_control,
    ) -> c_ulong {
        // SAFETY: By the invariant, and the call is lent `control`.
        let (cache, control) = unsafe { (&*(*raw).private_data.cast::<T>(), &mut *control) };
        if !SCANS {
            return cache.count(query::pageinit_is_reclaiming()) as c_ulong;
        }
        let freed = cache.scan(control.nr_to_scan as u64) as c_ulong;
        if freed == 0 {
            return bindings::SHRINK_STOP as c_ulong;
        }
        control.nr_scanned = control.nr_scanned.max(freed);
        query::pageinit_account_reclaimed(freed);
        freed
    }
}

impl<T: Shrinkable> Drop for Shrinker<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::shrinker_free(self.raw.as_ptr()) };
    }
}
