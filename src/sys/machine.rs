// SPDX-License-Identifier: GPL-2.0

//! Facts about the running system, and the calling task's manners.

use super::{constants, layout::PAGE_SIZE, shim};
use crate::memmap::{store::Feature, Cause};
use kernel::{bindings, prelude::*};

/// The architecture, as the command names it.
pub(crate) const ARCH: &str = if cfg!(CONFIG_X86_64) {
    "x86_64"
} else {
    "arm64"
};

/// Whether the kernel checks the compiler's stores, and would miss others.
pub(crate) const SANITIZED: bool = cfg!(any(CONFIG_KASAN, CONFIG_KMSAN));

/// Defines safe functions over shim functions that take nothing and ask nothing.
macro_rules! queries {
    ($($(#[$meta:meta])* $vis:vis fn $name:ident() $(-> $type:ty)? = $shim:ident;)+) => {$(
        $(#[$meta])*
        $vis fn $name() $(-> $type)? {
            // SAFETY: It has no arguments, and may be called from any task.
            unsafe { shim::$shim() }
        }
    )+};
}

queries! {
    /// Lets other tasks run.
    pub(crate) fn relax() = pageinit_cond_resched;
    /// Pauses within a spin loop.
    pub(crate) fn spin() = pageinit_cpu_relax;
    /// How many CPUs are online.
    pub(crate) fn cpus() -> u32 = pageinit_online_cpus;
    /// Whether this is known to be a virtual machine.
    pub(crate) fn in_guest() -> bool = pageinit_in_guest;
    /// Whether the `page_ref_set` tracepoint is on.
    pub(crate) fn tracing() -> bool = pageinit_tracing_ref_set;
    /// Whether lockdown forbids changing the kernel through debugfs.
    pub(crate) fn debugfs_locked_down() -> bool = pageinit_debugfs_locked_down;
    /// Whether lockdown forbids tracing.
    pub(crate) fn tracing_locked_down() -> bool = pageinit_tracing_locked_down;
    /// The CPU that the caller was just on.
    pub(super) fn this_cpu() -> u32 = pageinit_this_cpu;
}

/// Whether the CPU has `feature`, and the kernel has enabled it.
pub(super) fn has(feature: Feature) -> bool {
    // SAFETY: These only read the CPU's capabilities.
    unsafe {
        match feature {
            #[cfg(CONFIG_X86_64)]
            Feature::Avx2 => shim::pageinit_has_avx2(),
            #[cfg(CONFIG_X86_64)]
            Feature::Avx512 => shim::pageinit_has_avx512(),
            #[cfg(CONFIG_X86_64)]
            Feature::Clzero => shim::pageinit_has_clzero(),
            #[cfg(CONFIG_X86_64)]
            Feature::Clflushopt => shim::pageinit_has_clflushopt(),
            #[cfg(CONFIG_ARM64)]
            Feature::Neon => shim::pageinit_has_neon(),
            _ => false,
        }
    }
}

/// The monotonic clock, in nanoseconds.
pub(crate) fn now() -> u64 {
    // SAFETY: It may be called from any task.
    unsafe { bindings::ktime_get() as u64 }
}

/// The kernel's estimate of the bytes that can be allocated.
pub(crate) fn available_memory() -> u64 {
    // SAFETY: It only reads counters.
    let pages = unsafe { bindings::si_mem_available() };
    u64::try_from(pages).unwrap_or(0) * PAGE_SIZE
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
        // Linux 7.2's kernel crate has no name for it.
        Cause::Unsupported => Error::from_errno(-(constants::NOT_SUPPORTED as c_int)),
        Cause::Forbidden => EPERM,
        Cause::Fault => EFAULT,
        Cause::Mismatch => EIO,
        Cause::Stopped => EINTR,
    }
}
