// SPDX-License-Identifier: GPL-2.0

//! When a method may run, for `run` and for the hook alike.

pub(crate) mod auto_cache;
pub(crate) mod in_kernel;
pub(crate) mod placement;
pub(crate) mod workers;

use crate::{
    fill::{calibration::auto::Rules, Method, Plan, Store},
    report::reason::Reason,
    request::setting::MAX_THREADS,
    sys::{machine, mm::layout::OFFSETS, topology},
    text::refusal::{ensure, refusal, Cause, Refusal},
};
use core::fmt;

/// What did the work. It displays as the `ran=` value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ran {
    /// The kernel's routine.
    Kernel,
    /// One of the module's fills.
    Plan(Plan),
    /// The module, for the most part after the bind.
    Lazy,
    /// The kernel's routine, before the module took the range over.
    Adopted,
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel => Method::Kernel.fmt(f),
            Self::Plan(plan) => plan.fmt(f),
            Self::Lazy => Method::Lazy.fmt(f),
            Self::Adopted => f.write_str("adopted"),
        }
    }
}

/// Why `method` must give way at this moment, if it must.
///
/// A copied reference count emits no trace event, and KASAN does not see stores
/// in assembly. `auto` and `floor` keep to [`rules`] instead.
pub(crate) fn stand_down(method: Method, store: Store, force: bool) -> Option<Reason> {
    if matches!(method, Method::Kernel | Method::Slow) || method.floor().is_some() {
        return None;
    }
    if machine::tracing() {
        return Some(Reason::Tracepoint);
    }
    let plan = method.plan(store)?;
    if machine::SANITIZED && !plan.is_instrumented() && !force {
        return Some(Reason::Kasan);
    }
    None
}

/// What `auto` and `floor` may choose from. Without a limit, all CPUs that are not
/// isolated may work.
pub(crate) fn rules(threads: Option<u32>, force: bool) -> Rules {
    Rules {
        threads: threads.unwrap_or_else(|| topology::usable_cpus().min(MAX_THREADS)),
        instrumented: machine::SANITIZED && !force,
    }
}

/// The stores for the module's own untimed writes of `bytes`.
pub(crate) fn untimed_store(bytes: u64) -> Store {
    if machine::SANITIZED {
        Store::CachedGeneral
    } else {
        in_kernel::widest_store(bytes)
    }
}

/// Refuses a kind of store that this CPU lacks.
pub(crate) fn check_store(store: Option<Store>) -> Result<(), Refusal> {
    let Some(store) = store else { return Ok(()) };
    ensure!(
        in_kernel::has_store(store),
        Unsupported,
        "this CPU has no {store} stores"
    );
    Ok(())
}

/// Refuses a method that the module could not be built with.
pub(crate) fn check_method(method: Method) -> Result<(), Refusal> {
    ensure!(
        method != Method::Slow || OFFSETS.known,
        Unsupported,
        "method slow does not know this kernel's struct page: a field has been renamed"
    );
    ensure!(
        method != Method::Custom || machine::has_custom(),
        Unsupported,
        "method custom needs a module that was built with PAGEINIT_CUSTOM=FILE.c, as bench --custom does"
    );
    Ok(())
}

/// The refusal of `what`, which needs `memmap_init_zone_device()` and cannot have it for `reason`.
pub(crate) fn needs_ftrace(what: &str, reason: Reason) -> Refusal {
    let (cause, why) = match reason {
        Reason::NoMemory => return refusal!(NoMemory, "out of memory"),
        Reason::NoFtrace => (Cause::Unsupported, "this kernel lacks CONFIG_DYNAMIC_FTRACE_WITH_ARGS"),
        Reason::FtraceBusy => (Cause::Busy, "it is disabled, or another user redirects memmap_init_zone_device()"),
        Reason::Lockdown => (Cause::Forbidden, "the kernel is locked down"),
        Reason::Signature => (
            Cause::Unsupported,
            "the signature of memmap_init_zone_device() is not the one that the module knows, or could not be checked",
        ),
        _ => (Cause::Unsupported, "it cannot trace memmap_init_zone_device() here"),
    };
    Refusal::new(cause, format_args!("{what} needs ftrace, and {why}"))
}
