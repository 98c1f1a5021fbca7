// SPDX-License-Identifier: GPL-2.0

//! The running system: its CPUs, tasks, memory and clock.

use super::{compat, query, shim};
use crate::{fill::runtime::Feature, text::refusal::Cause};
use core::marker::PhantomData;
use kernel::{bindings, prelude::*, task::Task};

/// The architecture, as the command names it.
pub(crate) const ARCH: &str = if cfg!(CONFIG_X86_64) {
    "x86_64"
} else {
    "arm64"
};

/// Whether the kernel checks the compiler's stores, and would miss others.
pub(crate) const SANITIZED: bool = cfg!(any(CONFIG_KASAN, CONFIG_KMSAN));

pub(crate) use query::{
    freezing as is_freezing, pageinit_cond_resched as cond_resched,
    pageinit_debugfs_locked_down as is_locked_down, pageinit_has_copy as has_custom,
    pageinit_in_guest as in_guest, pageinit_is_killed as is_killed,
    pageinit_num_online_cpus as cpus, pageinit_task_id as task_id,
    pageinit_total_pages as total_pages, pageinit_tracing_ref_set as tracing,
    pageinit_unix_time as unix_time,
};

/// Whether the CPU has `feature`, and the kernel has enabled it.
#[cfg(CONFIG_X86_64)]
pub(crate) fn has(feature: Feature) -> bool {
    use super::constants;
    let (bit, state) = match feature {
        Feature::Avx2 => (constants::FEATURE_AVX2, constants::XFEATURES_AVX2),
        Feature::Avx512 => (constants::FEATURE_AVX512, constants::XFEATURES_AVX512),
        Feature::Clzero => (constants::FEATURE_CLZERO, 0),
        Feature::Clflushopt => (constants::FEATURE_CLFLUSHOPT, 0),
        Feature::Neon => return false,
    };
    query::pageinit_cpu_has(bit as u32, state as c_ulong)
}

/// Whether the CPU has `feature`, and the kernel has enabled it.
#[cfg(CONFIG_ARM64)]
pub(crate) fn has(feature: Feature) -> bool {
    feature == Feature::Neon && query::pageinit_kernel_fpu_available()
}

/// This CPU, while its interrupts are off.
pub(crate) struct IrqsOff(c_ulong, PhantomData<*mut ()>);

impl IrqsOff {
    /// Runs `work`, which must not sleep, with interrupts off.
    pub(crate) fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: It nests, and is undone below.
        let off = Self(unsafe { shim::pageinit_local_irq_save() }, PhantomData);
        let result = work(&off);
        // SAFETY: These are the flags from above.
        unsafe { shim::pageinit_local_irq_restore(off.0) };
        result
    }
}

/// Runs `work`, which must not sleep, without being switched out.
pub(crate) fn without_preemption<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: It nests, and is undone below.
    unsafe { shim::pageinit_preempt_disable() };
    let result = work();
    // SAFETY: It undoes the call above.
    unsafe { shim::pageinit_preempt_enable() };
    result
}

/// Whether `task` has a signal that asks it to end, even one that it handles.
pub(crate) fn is_told_to_end(task: &Task) -> bool {
    use bindings::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
    let pending = query::pending_signals(task);
    [SIGKILL, SIGINT, SIGTERM, SIGHUP]
        .iter()
        .any(|signal| pending & (1 << (signal - 1)) != 0)
}

/// The kernel's release.
pub(crate) fn release() -> &'static str {
    // SAFETY: The initial namespace's release is a C string that never changes.
    let release = unsafe { CStr::from_char_ptr(shim::pageinit_release()) };
    release.to_str().unwrap_or("unknown")
}

/// The errno that stands for `cause`.
pub(crate) fn errno(cause: Cause) -> Error {
    match cause {
        Cause::Invalid => EINVAL,
        Cause::Range => ERANGE,
        Cause::TooLong => E2BIG,
        Cause::NoMemory => ENOMEM,
        Cause::Full => ENOSPC,
        Cause::Busy => EBUSY,
        Cause::Missing => ENODEV,
        Cause::Unsupported => compat::not_supported(),
        Cause::Forbidden => EPERM,
        Cause::Fault => EFAULT,
        Cause::Mismatch => EIO,
        // The freezer's signal is gone after the thaw, and the request starts again.
        Cause::Stopped if current!().signal_pending() && !is_told_to_end(current!()) => {
            ERESTARTNOINTR
        }
        Cause::Stopped => EINTR,
    }
}

/// Runs `work` while every wait for an RCU grace period is expedited.
pub(crate) fn with_expedited_rcu<T>(work: impl FnOnce() -> T) -> T {
    query::pageinit_expedite_rcu(true);
    let result = work();
    query::pageinit_expedite_rcu(false);
    result
}
