// SPDX-License-Identifier: GPL-2.0

//! The running system: its CPUs, tasks, memory and clock.

use super::{
    compat,
    layout::{PAGE_SIZE, ZONE_NORMAL},
    shim,
};
use crate::memmap::{lazy, runtime::Feature, Cause};
use kernel::{bindings, prelude::*, task::Task, types::NotThreadSafe};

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
    pub(crate) fn cond_resched() = pageinit_cond_resched;
    /// How many CPUs are online.
    pub(crate) fn cpus() -> u32 = pageinit_num_online_cpus;
    /// Whether this is known to be a virtual machine.
    pub(crate) fn in_guest() -> bool = pageinit_in_guest;
    /// Whether the `page_ref_set` tracepoint is on.
    pub(crate) fn tracing() -> bool = pageinit_tracing_ref_set;
    /// Whether lockdown forbids changing the kernel through debugfs.
    pub(crate) fn debugfs_locked_down() -> bool = pageinit_debugfs_locked_down;
    /// Whether lockdown forbids tracing.
    pub(crate) fn tracing_locked_down() -> bool = pageinit_tracing_locked_down;
    /// Whether the module was built with a function for method `custom`.
    pub(crate) fn has_custom() -> bool = pageinit_has_copy;
    /// The size of the last-level cache on Intel's CPUs, and less on others.
    pub(super) fn cache_kib() -> u32 = pageinit_cache_kib;
    fn nodes() -> u32 = pageinit_nr_node_ids;
}

/// Whether the CPU has `feature`, and the kernel has enabled it.
#[cfg(CONFIG_X86_64)]
pub(super) fn has(feature: Feature) -> bool {
    use super::constants;
    let (bit, state) = match feature {
        Feature::Avx2 => (constants::FEATURE_AVX2, constants::XFEATURES_AVX2),
        Feature::Avx512 => (constants::FEATURE_AVX512, constants::XFEATURES_AVX512),
        Feature::Clzero => (constants::FEATURE_CLZERO, 0),
        Feature::Clflushopt => (constants::FEATURE_CLFLUSHOPT, 0),
        Feature::Neon => return false,
    };
    // SAFETY: Both only test bits that the kernel defines.
    unsafe {
        shim::pageinit_boot_cpu_has(bit as u32)
            && shim::pageinit_cpu_has_xfeatures(state as c_ulong)
    }
}

/// Whether the CPU has `feature`, and the kernel has enabled it.
#[cfg(CONFIG_ARM64)]
pub(super) fn has(feature: Feature) -> bool {
    // SAFETY: It only reads the CPU's capabilities.
    feature == Feature::Neon && unsafe { shim::pageinit_kernel_fpu_available() }
}

/// The monotonic clock, in nanoseconds.
pub(crate) fn now() -> u64 {
    // SAFETY: It may be called from any task.
    unsafe { bindings::ktime_get() as u64 }
}

/// The same in any context, even an NMI. It may step back a little.
pub(super) fn now_anywhere() -> u64 {
    // SAFETY: It takes no lock.
    unsafe { bindings::ktime_get_mono_fast_ns() }
}

/// Seconds since 1970.
pub(crate) fn unix_time() -> i64 {
    // SAFETY: It may be called from any task.
    unsafe { bindings::ktime_get_real_seconds() }
}

/// This CPU, while its interrupts are off.
pub(super) struct IrqsOff(c_ulong, NotThreadSafe);

impl IrqsOff {
    /// Runs `work`, which must not sleep, with interrupts off.
    pub(super) fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: It nests, and is undone below.
        let off = Self(unsafe { shim::pageinit_local_irq_save() }, NotThreadSafe);
        let result = work(&off);
        // SAFETY: These are the flags from above.
        unsafe { shim::pageinit_local_irq_restore(off.0) };
        result
    }
}

impl lazy::Cpu for IrqsOff {
    fn id(&self) -> u32 {
        kernel::cpu::CpuId::current().as_u32()
    }

    fn relax(&self) {
        kernel::processor::cpu_relax();
    }
}

/// Displays a kernel address as the name of its function.
pub(crate) struct Symbol(pub(super) u64);

impl core::fmt::Display for Symbol {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let (mut name, format) = ([0u8; 64], c"%ps".as_char_ptr());
        // SAFETY: The buffer has this size, and `%ps` takes any address.
        unsafe { bindings::snprintf(name.as_mut_ptr(), name.len(), format, self.0 as usize) };
        // A module's name follows after a space.
        let name = name.split(|&byte| byte == 0 || byte == b' ').next();
        match name.and_then(|name| core::str::from_utf8(name).ok()) {
            Some(name) if !name.starts_with("0x") => f.write_str(name),
            _ => f.write_str("unknown"),
        }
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
pub(super) fn is_told_to_end(task: &Task) -> bool {
    use bindings::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
    let task = task.as_ptr();
    // SAFETY: The task is alive, and its `signal` lives as long.
    let pending = unsafe { shim::pageinit_own_signals(task) | shim::pageinit_shared_signals(task) };
    // SAFETY: The task is alive.
    let pending = pending & !unsafe { shim::pageinit_blocked_signals(task) };
    [SIGKILL, SIGINT, SIGTERM, SIGHUP]
        .iter()
        .any(|signal| pending & (1 << (signal - 1)) != 0)
}

/// Whether the freezer is waiting for `task`.
pub(super) fn is_freezing(task: &Task) -> bool {
    // SAFETY: The task is alive.
    unsafe { shim::pageinit_freezing(task.as_ptr()) }
}

/// About how many bytes `GFP_KERNEL` can get. The kernel's own estimate also counts
/// `ZONE_MOVABLE` and CMA, which only movable allocations may use.
pub(crate) fn available_memory() -> u64 {
    // SAFETY: It only reads counters.
    let estimate = unsafe { bindings::si_mem_available() };
    let nodes = (0..nodes()).filter(|&node| {
        // SAFETY: The number is below `nr_node_ids`.
        unsafe { shim::pageinit_node_online(node) }
    });
    let zones = nodes.flat_map(|node| {
        // SAFETY: An online node has every zone, for ever.
        (0..=ZONE_NORMAL as u32).map(move |index| unsafe { shim::pageinit_node_zone(node, index) })
    });
    let unmovable: c_ulong = zones
        .map(|zone| {
            // SAFETY: These read counters of a zone.
            let count = |item| unsafe { shim::pageinit_zone_page_state(zone, item) };
            // SAFETY: As above.
            let reserved = unsafe { shim::pageinit_zone_reserve(zone) };
            // SAFETY: As above.
            let cma = unsafe { shim::pageinit_zone_cma_pages(zone) };
            let free_cma = count(bindings::zone_stat_item_NR_FREE_CMA_PAGES);
            let cache = count(bindings::zone_stat_item_NR_ZONE_ACTIVE_FILE)
                + count(bindings::zone_stat_item_NR_ZONE_INACTIVE_FILE);
            let cache = cache.saturating_sub(cma.saturating_sub(free_cma));
            (count(bindings::zone_stat_item_NR_FREE_PAGES) + cache)
                .saturating_sub(free_cma + reserved)
        })
        .sum();
    unmovable.min(estimate.try_into().unwrap_or(0)) as u64 * PAGE_SIZE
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
