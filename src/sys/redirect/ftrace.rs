// SPDX-License-Identifier: GPL-2.0

//! Diverts calls of kernel functions through ftrace. It knows none of them by name.

use super::kallsyms;
use crate::{
    report::reason::Reason,
    sys::{
        compat::{self, function::Function},
        query,
    },
};

/// Where `function` can be diverted, or why it cannot.
pub(crate) fn site(function: &Function) -> Result<usize, Reason> {
    if query::pageinit_tracing_locked_down() {
        return Err(Reason::Lockdown);
    }
    if !cfg!(CONFIG_DYNAMIC_FTRACE_WITH_ARGS) {
        return Err(Reason::NoFtrace);
    }
    if !compat::CAN_REDIRECT {
        return Err(Reason::Helper);
    }
    kallsyms::resolve(function)?;
    match function.site.get() {
        0 => Err(Reason::NotTraceable),
        site => Ok(site),
    }
}

/// Whether a call that the compiler has inlined could escape.
pub(crate) const MISSES_INLINED_CALLS: bool = cfg!(CONFIG_LTO);

pub(crate) use {
    kallsyms::{address, original},
    ops::Attachment,
};

#[cfg(CONFIG_DYNAMIC_FTRACE_WITH_ARGS)]
mod ops {
    use crate::{
        report::reason::Reason,
        sys::{
            compat::function::{Dispatch, Words},
            shim,
        },
    };
    use kernel::{prelude::*, types::Opaque};

    /// # Safety
    ///
    /// Only ftrace calls it, for an [`Attachment`].
    unsafe extern "C" fn callback<D: Dispatch>(
        site: c_ulong,
        _: c_ulong,
        _: *mut shim::ftrace_ops,
        regs: *mut shim::ftrace_regs,
    ) {
        let arguments = || {
            let mut words = Words::default();
            // SAFETY: Both architectures pass six arguments in registers, which `regs` hold.
            unsafe { shim::pageinit_get_arguments(regs, words.as_mut_ptr()) };
            words
        };
        // SAFETY: It is such a call, which is sent to the result.
        if let Some(replacement) = unsafe { D::divert(site, arguments) } {
            // SAFETY: The `ftrace_ops` may redirect, and the replacement takes the same registers.
            unsafe { shim::pageinit_set_instruction_pointer(regs, replacement) };
        }
    }

    /// Catches the calls at some sites. Dropping it waits for callbacks in progress.
    ///
    /// No site can be added later. Only registering tells a BPF trampoline at a site to share it,
    /// and one that has not been told calls the function's own code, whatever we say.
    ///
    /// # Invariants
    ///
    /// `ops` is registered exactly if `is_registered`. Its filter has `count` sites, and not none.
    pub(crate) struct Attachment {
        ops: KBox<Opaque<shim::ftrace_ops>>,
        is_registered: bool,
        count: usize,
    }

    // SAFETY: ftrace does its own locking, and cares for no particular task.
    unsafe impl Send for Attachment {}

    /// ftrace is busy if `kernel.ftrace_enabled` is off, or a live patch has a function.
    fn check(status: c_int) -> Result<(), Reason> {
        match status {
            0 => Ok(()),
            _ if status == ENOMEM.to_errno() => Err(Reason::NoMemory),
            _ => Err(Reason::FtraceBusy),
        }
    }

    impl Attachment {
        /// One that catches `sites`.
        pub(in crate::sys::redirect) fn new<D: Dispatch>(
            sites: &mut [usize],
        ) -> Result<Self, Reason> {
            /// ftrace sleeps before it asks for another try.
            const TRIES: u32 = 1000;
            if sites.is_empty() {
                // An empty filter would stand for every function.
                return Err(Reason::NotTraceable);
            }
            let ops = KBox::new(Opaque::uninit(), GFP_KERNEL)?;
            // SAFETY: It has room for one, and is ours.
            unsafe { shim::pageinit_init_ftrace_ops(ops.get(), Some(callback::<D>)) };
            let mut this = Self {
                ops,
                is_registered: false,
                count: sites.len(),
            };
            this.filter(sites, false)?;
            for _ in 0..TRIES {
                // SAFETY: It is filtered and idle, and is unregistered before it is freed.
                let status = unsafe { shim::pageinit_register_ftrace(this.ops.get()) };
                // A BPF trampoline that is being changed cannot be told at that moment.
                if status != EAGAIN.to_errno() {
                    check(status)?;
                    this.is_registered = true;
                    return Ok(this);
                }
            }
            Err(Reason::FtraceBusy)
        }

        fn filter(&mut self, sites: &mut [usize], removes: bool) -> Result<(), Reason> {
            let (ops, count) = (self.ops.get(), sites.len() as u32);
            // SAFETY: The `ftrace_ops` is ours, and ftrace checks the addresses.
            check(unsafe { shim::pageinit_filter_sites(ops, sites.as_mut_ptr(), count, removes) })
        }

        /// Stops catching `sites`, which are not all. After an error nothing has changed.
        pub(crate) fn remove(&mut self, sites: &mut [usize]) -> Result<(), Reason> {
            if sites.len() >= self.count {
                return Err(Reason::NotTraceable);
            }
            self.filter(sites, true)?;
            self.count -= sites.len();
            Ok(())
        }
    }

    impl Drop for Attachment {
        fn drop(&mut self) {
            if self.is_registered {
                // SAFETY: By the invariant.
                unsafe { shim::pageinit_unregister_ftrace(self.ops.get()) };
            }
            // SAFETY: It is ours, and not registered.
            unsafe { shim::pageinit_free_filter(self.ops.get()) };
        }
    }
}

#[cfg(not(CONFIG_DYNAMIC_FTRACE_WITH_ARGS))]
mod ops {
    use crate::report::reason::Reason;

    /// This kernel can have none.
    pub(crate) enum Attachment {}

    impl Attachment {
        pub(in crate::sys::redirect) fn new<D: crate::sys::compat::function::Dispatch>(
            _: &mut [usize],
        ) -> Result<Self, Reason> {
            Err(Reason::NoFtrace)
        }

        pub(crate) fn remove(&mut self, _: &mut [usize]) -> Result<(), Reason> {
            match *self {}
        }
    }
}
