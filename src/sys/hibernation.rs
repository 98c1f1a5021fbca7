// SPDX-License-Identifier: GPL-2.0

//! The kernel's word that hibernation begins.

use super::{
    constants::{BEFORE_HIBERNATION, BEFORE_RESTORE},
    context::MaySleep,
    query, shim,
};
use kernel::{bindings, prelude::*, sync::Arc, types::Opaque};

type Callback = Arc<dyn Fn(MaySleep<'_>, bool) -> Result + Send + Sync>;

#[repr(C)]
struct Block {
    /// First, so that its address is ours.
    raw: Opaque<bindings::notifier_block>,
    callback: Callback,
}

/// A place on the chain of power management. Dropping it waits for a call in progress.
///
/// # Invariants
///
/// The block is on that chain.
pub(crate) struct Notifier(KBox<Block>);

// SAFETY: Only the chain uses the raw block, under its own lock.
unsafe impl Send for Notifier {}

/// # Safety
///
/// Only the chain calls it, for a [`Block`].
unsafe extern "C" fn notify(
    raw: *mut bindings::notifier_block,
    event: c_ulong,
    _: *mut c_void,
) -> c_int {
    let begins = matches!(event as u64, BEFORE_HIBERNATION | BEFORE_RESTORE);
    // SAFETY: It is the first field of a `Block`, which outlives its place on the chain. The chain
    // is a blocking one.
    let result = unsafe { ((*raw.cast::<Block>()).callback)(MaySleep::new(), begins) };
    query::pageinit_notifier_from_errno(result.map_or_else(Error::to_errno, |()| 0))
}

impl Notifier {
    /// Calls `change` with `true` before a hibernation, which an error prevents, and with `false`
    /// when there is none.
    pub(crate) fn new(
        change: impl Fn(MaySleep<'_>, bool) -> Result + Send + Sync + 'static,
    ) -> Result<Self> {
        let raw = Opaque::new(bindings::notifier_block {
            notifier_call: Some(notify),
            ..Default::default()
        });
        let callback = Arc::new(change, GFP_KERNEL)?;
        let block = KBox::new(Block { raw, callback }, GFP_KERNEL)?;
        // SAFETY: The block does not move out of its box, and is unregistered in `drop`.
        unsafe { shim::pageinit_register_pm_notifier(block.raw.get()) };
        Ok(Self(block))
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_unregister_pm_notifier(self.0.raw.get()) };
    }
}
