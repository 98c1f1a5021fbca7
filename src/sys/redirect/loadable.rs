// SPDX-License-Identifier: GPL-2.0

//! Redirects one function of a driver, without keeping that driver from being unloaded.

use super::{attach, wait_for, Attachment, Redirects, Table};
use crate::{
    base::AtomicWord,
    report::reason::Reason,
    sys::{compat::function::Function, shim},
};
use core::cell::Cell;
use kernel::{bindings, prelude::*, types::Opaque};

/// Ends the attachment when the driver goes. ftrace would keep the site's address, and warn about the
/// next module that lies there.
///
/// # Invariants
///
/// While it is on the chain, only the call that sets `is_gone` uses `attachment`.
#[repr(C)]
struct Watcher {
    /// First, so that its address is ours.
    raw: Opaque<bindings::notifier_block>,
    site: usize,
    is_gone: AtomicWord,
    attachment: Cell<Option<Attachment>>,
}

/// # Safety
///
/// Only the chain of modules calls it, for a [`Watcher`].
unsafe extern "C" fn notify(
    raw: *mut bindings::notifier_block,
    state: c_ulong,
    module: *mut c_void,
) -> c_int {
    // SAFETY: It is the first field of a `Watcher`, which outlives its place on the chain.
    let watcher = unsafe { &*raw.cast::<Watcher>() };
    // SAFETY: The chain passes a module.
    let goes = unsafe { shim::pageinit_module_takes_away(module, state, watcher.site) };
    if goes && watcher.is_gone.cmpxchg(0, 1).is_ok() {
        watcher.attachment.set(None);
    }
    0
}

/// Such a redirection. Dropping it waits for its replacements.
///
/// # Invariants
///
/// `watcher` is on the chain of modules.
pub(crate) struct Loadable {
    function: fn() -> &'static Function,
    watcher: KBox<Watcher>,
}

// SAFETY: Only the chain uses the raw block, under its own lock, and an attachment is `Send`.
unsafe impl Send for Loadable {}

impl Loadable {
    /// Finds `function` anew, and redirects it to the table `C`.
    ///
    /// # Safety
    ///
    /// Its driver stays during the call, and it is not redirected otherwise. A `Redirects<C>` outlives
    /// the result.
    pub(crate) unsafe fn new<C: Table>(
        function: fn() -> &'static Function,
    ) -> Result<Self, Reason> {
        if cfg!(not(MODULE)) {
            return Err(Reason::NotTraceable);
        }
        function().entry.set(0);
        let site = attach::site(function())?;
        let raw = Opaque::new(bindings::notifier_block {
            notifier_call: Some(notify),
            ..Default::default()
        });
        let watcher = Watcher {
            raw,
            site,
            is_gone: AtomicWord::new(),
            attachment: Cell::new(None),
        };
        let watcher = KBox::new(watcher, GFP_KERNEL)?;
        let attachment = Attachment::new::<Redirects<C>>(&mut [site])?;
        watcher.attachment.set(Some(attachment));
        // SAFETY: The block does not move out of its box, and is unregistered in `drop`.
        unsafe { shim::pageinit_register_module_notifier(watcher.raw.get()) };
        Ok(Self { function, watcher })
    }

    /// Whether its driver has been unloaded since. One that is loaded again is not redirected.
    pub(crate) fn is_gone(&self) -> bool {
        self.watcher.is_gone.load() != 0
    }
}

impl Drop for Loadable {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_unregister_module_notifier(self.watcher.raw.get()) };
        self.watcher.attachment.set(None);
        wait_for(&[self.function], false);
    }
}
