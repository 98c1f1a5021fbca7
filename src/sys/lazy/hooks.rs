// SPDX-License-Identifier: GPL-2.0

//! Registers and removes the hooks that lazy ranges need.

use super::{entries, hotplug, registry::Registry};
use crate::sys::ftrace::{self, Entry, FtraceError, Redirects};
use kernel::{
    sync::Arc,
    time::{delay::fsleep, Delta},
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

/// While this exists, binds can be lazy. Dropping it finishes every range.
///
/// # Invariants
///
/// `_redirects` has the same registry.
pub(crate) struct Hooks {
    pub(super) registry: Arc<Registry>,
    _redirects: Redirects<Registry>,
    pub(super) has_entries: bool,
}

impl Hooks {
    /// Redirects the functions.
    pub(crate) fn new(registry: &Arc<Registry>) -> Result<Self, FtraceError> {
        let has_entries =
            cfg!(CONFIG_DAX = "y") && ftrace::ftrace_error(SET) != Some(FtraceError::NotTraceable);
        let redirects = Redirects::new(
            &SET[..SET.len() - if has_entries { 0 } else { 2 }],
            registry.clone(),
        )?;
        Ok(Self {
            registry: registry.clone(),
            _redirects: redirects,
            has_entries,
        })
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        let registry = &self.registry;
        // Owners finish first, when failing is still possible. That leaves only sections
        // that an unbind is about to remove.
        while registry.finish(&|| false).is_err() || registry.ranges().any(|it| it.is_unfinished())
        {
            fsleep(Delta::from_millis(10));
        }
        if registry.ranges().next().is_some() {
            // A task that faulted before the end may have been switched out on its way to the handler.
            ftrace::synchronize_rcu_tasks();
        }
        registry.ranges().for_each(|range| registry.remove(&range));
        registry.reserve.drain();
    }
}
