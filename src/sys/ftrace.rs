// SPDX-License-Identifier: GPL-2.0

//! Finds, calls and replaces `memmap_init_zone_device()`, which is not exported.

use super::{bind::Bind, constants::PATCH_SITE_SIZE, machine, shim};
use crate::memmap::text::{named, Named};
use core::ptr::null_mut;
use kernel::{
    bindings,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed, Release},
        Arc,
    },
};

/// The routine's ftrace site, once a call has passed it.
static SITE: Atomic<usize> = Atomic::new(0);

/// The handler of the one [`Redirect`].
static HANDLER: Atomic<*mut c_void> = Atomic::new(null_mut());

/// Calls that were redirected, and those of them that have finished.
static ENTERED: Atomic<u64> = Atomic::new(0);
static FINISHED: Atomic<u64> = Atomic::new(0);

named! {
    /// Why ftrace cannot be used.
    pub(crate) enum Obstacle {
        Absent = "no-ftrace",
        NotTraceable = "not-traceable",
        Busy = "ftrace-busy",
        Lockdown = "lockdown",
        NoMemory = "no-memory",
    }
}

/// What stands in the way of tracing the routine, if anything does.
pub(crate) fn obstacle() -> Option<Obstacle> {
    ops::Ops::new(locate, false).err()
}

/// How many calls have been redirected so far.
pub(crate) fn redirected() -> u64 {
    ENTERED.load(Relaxed)
}

/// The kernel's routine, entered past its ftrace site and so past any redirection.
///
/// # Invariants
///
/// The address follows the site in the routine's text.
#[derive(Clone, Copy)]
pub(crate) struct Original(usize);

impl Original {
    /// The routine, if a call of it has been seen.
    pub(crate) fn get() -> Option<Self> {
        let site = SITE.load(Relaxed);
        // INVARIANT: Only callbacks that are filtered to the routine set `SITE`.
        (site != 0).then_some(Self(site + PATCH_SITE_SIZE as usize))
    }

    /// Runs `work`, and learns where the routine is if `work` calls it.
    pub(super) fn locate_during<T>(work: impl FnOnce() -> T) -> T {
        let _watch = Self::get()
            .is_none()
            .then(|| ops::Ops::new(locate, false).and_then(ops::Ops::register));
        work()
    }

    /// # Safety
    ///
    /// As for the routine: the range is mapped and nobody uses its descriptors,
    /// `zone` is its zone, and `pgmap` outlives the descriptors' pointers to it.
    pub(super) unsafe fn call(
        self,
        zone: *mut c_void,
        pfn: u64,
        pages: u64,
        pgmap: *mut bindings::dev_pagemap,
    ) {
        // SAFETY: The site precedes the prologue, so entering after it is a call.
        unsafe {
            shim::pageinit_enter(zone, pfn as c_ulong, pages as c_ulong, pgmap.cast(), self.0)
        }
    }
}

/// Does the routine's work.
pub(crate) trait Handler: Send + Sync + 'static {
    /// Called in the binding task, which may sleep. It must leave the descriptors
    /// as the kernel would have.
    fn handle(&self, bind: Bind<'_>);
}

/// Sends every call of the routine to a handler, until it is dropped.
///
/// # Invariants
///
/// `HANDLER` points to `*handler`, and no other `Redirect` exists.
pub(crate) struct Redirect<H: Handler> {
    ops: Option<ops::Ops>,
    _handler: Arc<H>,
}

impl<H: Handler> Redirect<H> {
    /// Starts redirecting.
    pub(crate) fn new(handler: Arc<H>) -> Result<Self, Obstacle> {
        let pointer = Arc::as_ptr(&handler).cast_mut().cast();
        if HANDLER.cmpxchg(null_mut(), pointer, Full).is_err() {
            return Err(Obstacle::Busy);
        }
        // INVARIANT: We have just claimed `HANDLER`.
        let mut this = Self {
            ops: None,
            _handler: handler,
        };
        this.ops = Some(ops::Ops::new(redirect::<H>, true)?.register()?);
        Ok(this)
    }
}

impl<H: Handler> Drop for Redirect<H> {
    fn drop(&mut self) {
        if let Some(ops) = self.ops.take() {
            // This waits for callbacks, so `ENTERED` is final afterwards. It does
            // not wait for replacements, which sleep.
            drop(ops);
            while FINISHED.load(Acquire) != ENTERED.load(Relaxed) {
                // SAFETY: A task may sleep here.
                unsafe { bindings::msleep(1) };
            }
            // The last replacement may have counted itself and not yet returned.
            ops::await_stragglers();
        }
        HANDLER.store(null_mut(), Release);
    }
}

/// # Safety
///
/// Only ftrace calls it, at the routine's site.
unsafe extern "C" fn locate(site: c_ulong, _: c_ulong, _: *mut ops::Raw, _: *mut ops::Regs) {
    SITE.store(site, Relaxed);
}

/// # Safety
///
/// Only ftrace calls it, at the routine's site, for a `Redirect<H>`.
unsafe extern "C" fn redirect<H: Handler>(
    site: c_ulong,
    _: c_ulong,
    _: *mut ops::Raw,
    regs: *mut ops::Regs,
) {
    SITE.store(site, Relaxed);
    ENTERED.add(1, Relaxed);
    // SAFETY: `regs` are ftrace's, and the replacement has the routine's signature.
    unsafe { ops::resume_at(regs, replacement::<H> as usize) };
}

/// # Safety
///
/// It runs in place of the routine, sent here by [`redirect`].
unsafe extern "C" fn replacement<H: Handler>(
    zone: *mut c_void,
    pfn: c_ulong,
    pages: c_ulong,
    pgmap: *mut bindings::dev_pagemap,
) {
    // INVARIANT: `redirect` has just stored the site.
    let original = Original(SITE.load(Relaxed) + PATCH_SITE_SIZE as usize);
    // SAFETY: The `Redirect<H>` keeps its handler until this call is counted as
    // finished. The arguments are those of a call of the routine.
    unsafe {
        let handler = &*HANDLER.load(Acquire).cast::<H>();
        handler.handle(Bind::new(original, zone, pfn as u64, pages as u64, pgmap));
    }
    FINISHED.fetch_add(1, Release);
}

#[cfg(CONFIG_DYNAMIC_FTRACE_WITH_ARGS)]
mod ops {
    use super::*;
    use kernel::types::Opaque;

    pub(super) type Raw = bindings::ftrace_ops;
    pub(super) type Regs = bindings::ftrace_regs;
    type Callback = unsafe extern "C" fn(c_ulong, c_ulong, *mut Raw, *mut Regs);

    const NAME: &[u8; 24] = b"memmap_init_zone_device\0";

    /// An address by which ftrace knows the routine, or 0. Given only a name, it
    /// looks up every traceable function, which takes as long as a large bind.
    fn address() -> usize {
        static ENTRY: Atomic<usize> = Atomic::new(0);
        match (SITE.load(Relaxed), ENTRY.load(Relaxed)) {
            (0, 0) => {
                // SAFETY: The name is a C string, and a task may sleep here.
                let entry = unsafe { shim::pageinit_lookup(NAME.as_ptr()) };
                ENTRY.store(entry, Relaxed);
                entry
            }
            (0, known) | (known, _) => known,
        }
    }

    /// An `ftrace_ops` for the routine.
    ///
    /// # Invariants
    ///
    /// It is registered exactly if `registered`, and then filtered to the routine.
    pub(super) struct Ops {
        raw: KBox<Opaque<Raw>>,
        registered: bool,
    }

    // SAFETY: ftrace does its own locking, and cares for no particular task.
    unsafe impl Send for Ops {}

    impl Ops {
        pub(super) fn new(callback: Callback, redirects: bool) -> Result<Self, Obstacle> {
            if machine::tracing_locked_down() {
                return Err(Obstacle::Lockdown);
            }
            let raw = KBox::new(Opaque::zeroed(), GFP_KERNEL).map_err(|_| Obstacle::NoMemory)?;
            let this = Self {
                raw,
                registered: false,
            };
            let (raw, address) = (this.raw.get(), address());
            // ftrace parses a pattern in place.
            let mut name = *NAME;
            // SAFETY: Zeros are an idle `ftrace_ops`, and this one is ours alone.
            let status = unsafe {
                (*raw).func = Some(callback);
                (*raw).flags = shim::pageinit_ftrace_flags(redirects);
                match address {
                    0 => bindings::ftrace_set_filter(
                        raw,
                        name.as_mut_ptr(),
                        NAME.len() as c_int - 1,
                        1,
                    ),
                    _ => bindings::ftrace_set_filter_ip(raw, address, 0, 1),
                }
            };
            match status {
                0 => Ok(this),
                _ if status == ENOMEM.to_errno() => Err(Obstacle::NoMemory),
                _ => Err(Obstacle::NotTraceable),
            }
        }

        pub(super) fn register(mut self) -> Result<Self, Obstacle> {
            // SAFETY: It is filtered and idle, and unregistered before it is freed.
            match unsafe { bindings::register_ftrace_function(self.raw.get()) } {
                0 => self.registered = true,
                status if status == ENOMEM.to_errno() => return Err(Obstacle::NoMemory),
                // `kernel.ftrace_enabled` is off, or a live patch has the routine.
                _ => return Err(Obstacle::Busy),
            }
            Ok(self)
        }
    }

    impl Drop for Ops {
        fn drop(&mut self) {
            // SAFETY: By the invariant. Unregistering a heap `ftrace_ops` waits
            // until no task is in its callback.
            unsafe {
                if self.registered {
                    bindings::unregister_ftrace_function(self.raw.get());
                }
                bindings::ftrace_free_filter(self.raw.get());
            }
        }
    }

    /// # Safety
    ///
    /// `regs` were given to a callback that may redirect, and `address` is a
    /// function with the traced one's signature.
    pub(super) unsafe fn resume_at(regs: *mut Regs, address: usize) {
        // SAFETY: As the caller promises.
        unsafe { shim::pageinit_set_instruction_pointer(regs.cast(), address) }
    }

    /// Waits until every task has slept or been in user space.
    pub(super) fn await_stragglers() {
        // SAFETY: A task may sleep here.
        unsafe { shim::pageinit_synchronize_rcu_tasks() }
    }
}

/// Without ftrace there can be no `Ops`, and so no callback runs.
#[cfg(not(CONFIG_DYNAMIC_FTRACE_WITH_ARGS))]
mod ops {
    use super::*;

    pub(super) enum Raw {}
    pub(super) enum Regs {}
    pub(super) enum Ops {}
    type Callback = unsafe extern "C" fn(c_ulong, c_ulong, *mut Raw, *mut Regs);

    impl Ops {
        pub(super) fn new(_: Callback, _: bool) -> Result<Self, Obstacle> {
            Err(match machine::tracing_locked_down() {
                true => Obstacle::Lockdown,
                false => Obstacle::Absent,
            })
        }

        pub(super) fn register(self) -> Result<Self, Obstacle> {
            match self {}
        }
    }

    /// # Safety
    ///
    /// None: it is never reached.
    pub(super) unsafe fn resume_at(_: *mut Regs, _: usize) {}

    pub(super) fn await_stragglers() {}
}
