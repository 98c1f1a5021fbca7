// SPDX-License-Identifier: GPL-2.0

//! Registers and removes all that lazy ranges need of the kernel.

use super::{entries, hotplug, registry::Registry};
use crate::{
    memmap::Runtime,
    sys::{
        ftrace::{self, Entry, FtraceError, Redirects},
        runtime::Kernel,
        shim,
    },
};
use kernel::{
    bindings,
    prelude::*,
    sync::{atomic::Full, Arc},
    time::{delay::fsleep, Delta},
    types::Opaque,
};

/// The last two are in a module unless `CONFIG_DAX=y`, and not every range needs them.
const SET: &[Entry<Registry>] = &[
    Entry::of::<hotplug::Populate>(),
    Entry::of::<hotplug::InitRange>(),
    Entry::of::<hotplug::RemoveSection>(),
    Entry::of::<entries::Fault>(),
    #[cfg(CONFIG_DEBUG_VM)]
    Entry::of::<hotplug::Poison>(),
    #[cfg(CONFIG_MEMORY_FAILURE)]
    Entry::of::<entries::MemoryFailure>(),
    Entry::of::<entries::DirectAccess>(),
    Entry::of::<entries::PgoffToPhys>(),
];

#[repr(C)]
struct Notifier {
    /// First, so that its address is ours.
    block: Opaque<bindings::notifier_block>,
    registry: Arc<Registry>,
}

/// Hibernation reads `struct page`s under locks and copies page tables, so all is written
/// first, or hibernation is refused.
///
/// # Safety
///
/// Only the notifier chain calls it, for a [`Notifier`].
unsafe extern "C" fn notify(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    _: *mut c_void,
) -> c_int {
    // SAFETY: It is the first field of a `Notifier`, which is unregistered before it is freed.
    let registry = unsafe { &(*block.cast::<Notifier>()).registry };
    let begins = matches!(
        event as u32,
        bindings::PM_HIBERNATION_PREPARE | bindings::PM_RESTORE_PREPARE
    );
    registry.is_closed.xchg(begins.into(), Full);
    let runtime = Kernel::interruptible();
    let mut error = 0;
    if begins && registry.finish(&|| runtime.stopped()).is_err() {
        pr_notice!(
            "lazy: no hibernation, since the unwritten struct pages could not be finished\n"
        );
        registry.is_closed.xchg(0, Full);
        error = ENOMEM.to_errno();
    }
    // SAFETY: It only encodes a number.
    unsafe { shim::pageinit_notifier_from_errno(error) }
}

/// While this exists, binds can be lazy. Dropping it finishes every range.
///
/// # Invariants
///
/// `notifier` is registered, and `_redirects` has the same registry.
pub(crate) struct Hooks {
    notifier: KBox<Notifier>,
    _redirects: Redirects<Registry>,
    pub(super) has_entries: bool,
}

// SAFETY: The notifier chain does its own locking, and cares for no particular task.
unsafe impl Send for Hooks {}

impl Hooks {
    /// Redirects the functions.
    pub(crate) fn new(registry: &Arc<Registry>) -> Result<Self, FtraceError> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(notify),
            ..Default::default()
        });
        let notifier = KBox::new(
            Notifier {
                block,
                registry: registry.clone(),
            },
            GFP_KERNEL,
        );
        let notifier = notifier.map_err(|_| FtraceError::NoMemory)?;
        let has_entries =
            cfg!(CONFIG_DAX = "y") && ftrace::ftrace_error(SET) != Some(FtraceError::NotTraceable);
        let redirects = Redirects::new(
            &SET[..SET.len() - if has_entries { 0 } else { 2 }],
            registry.clone(),
        )?;
        // SAFETY: The block is on the heap, and is unregistered in `drop`.
        unsafe { shim::pageinit_register_pm_notifier(notifier.block.get()) };
        Ok(Self {
            notifier,
            _redirects: redirects,
            has_entries,
        })
    }

    pub(super) fn registry(&self) -> &Arc<Registry> {
        &self.notifier.registry
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        // Owners finish first, when failing is still possible, so this finds nothing to do.
        while self.registry().finish(&|| false).is_err() {
            fsleep(Delta::from_millis(100));
        }
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_unregister_pm_notifier(self.notifier.block.get()) };
        if self.registry().ranges().next().is_some() {
            // A task that faulted before the end may have been switched out on its way to the handler.
            ftrace::synchronize_rcu_tasks();
        }
        self.registry()
            .ranges()
            .for_each(|range| self.registry().remove(&range));
        self.registry().reserve.drain();
    }
}
