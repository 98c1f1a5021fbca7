// SPDX-License-Identifier: GPL-2.0

//! The `info` file: what this kernel and CPU offer, and why they lack the rest.

#![forbid(unsafe_code)]

use super::parameters;
use crate::{
    fill::{Method, Store},
    hook::{intercepted::bind, replacements, Hook, MAX_BINDS},
    lazy::ranges::Level,
    methods::in_kernel,
    report::{
        output::Output,
        reason::{Reason, ReasonSuffix},
    },
    request::MAX_THREADS,
    sys::{
        machine,
        mm::layout::{OFFSETS, PAGE_SIZE, SHARES_TAILS, STRUCT_PAGE_SIZE},
    },
    text::{yes_no, Named, MAX_REQUEST},
};
use core::fmt::Display;

/// The version of the debugfs interface. Additions do not change it.
const INTERFACE: u32 = 1;

/// The module's version.
const VERSION: &str = "0.1.0";

/// What an optional part of the module adds to the file.
pub(crate) trait MoreInfo: Send + Sync {
    /// Prints its lines.
    fn show(&self, out: &Output<'_>);
    /// Prints its words of the last line.
    fn show_limits(&self, out: &Output<'_>);
}

/// Whether the rules for bare metal apply.
pub(crate) fn is_bare_metal() -> bool {
    parameters::bare_metal() != 0 || !machine::in_guest()
}

/// Prints the line of something that is available, unless there is a `lack`.
pub(crate) fn offer(out: &Output<'_>, key: &str, name: &str, lack: Option<impl Display>) {
    writeln!(
        out,
        "{key}={name} available={}{}",
        yes_no(lack.is_none()),
        ReasonSuffix(lack)
    );
}

fn show_methods(out: &Output<'_>) {
    for &method in Method::ALL {
        let lack = match method {
            // It is no method of `run`, and is listed as a feature.
            Method::Lazy => continue,
            Method::Kernel => bind::obstacle().map(Named::name),
            Method::Slow if !OFFSETS.known => Some(Reason::UnknownFields.name()),
            Method::Custom if !machine::has_custom() => Some("not-built-in"),
            _ => None,
        };
        offer(out, "method", method.name(), lack);
    }
    for &store in Store::ALL {
        let is_available = in_kernel::has_store(store);
        let lack = if is_available { None } else { Some("cpu") };
        offer(out, "store", store.name(), lack);
    }
}

/// Prints the file.
pub(crate) fn show(hook: &Hook, more: Option<&dyn MoreInfo>, out: &Output<'_>) {
    writeln!(
        out,
        "interface={INTERFACE} version={VERSION} kernel={} arch={} page_size={PAGE_SIZE} \
         descriptor_size={STRUCT_PAGE_SIZE} tails={} bare_metal={} cpus={}",
        machine::release(),
        machine::ARCH,
        if OFFSETS.tail_mask { "mask" } else { "head" },
        yes_no(is_bare_metal()),
        machine::cpus()
    );
    show_methods(out);
    offer(out, "feature", "hook", bind::obstacle());
    offer(out, "feature", "lazy", hook.obstacle_to(Level::Lazy));
    offer(out, "feature", "overcommit", hook.obstacle_to(Level::Cache));
    let unshared = if SHARES_TAILS {
        None
    } else if STRUCT_PAGE_SIZE.is_power_of_two() {
        Some("architecture")
    } else {
        Some("descriptor-size")
    };
    offer(out, "feature", "shared-tails", unshared);
    if let Some(more) = more {
        more.show(out);
    }
    hook.auto_cache().show("hook", out);
    for (name, lack) in replacements::functions() {
        offer(out, "function", name, lack);
    }
    let refused = hook.lazy().refused();
    let totals = hook.binds().totals();
    writeln!(
        out,
        "totals=hook refused={refused} mismatches={} missed={}",
        totals.mismatches, totals.missed
    );
    write!(
        out,
        "max_request={MAX_REQUEST} max_threads={MAX_THREADS} max_binds={MAX_BINDS}"
    );
    if let Some(more) = more {
        more.show_limits(out);
    }
    writeln!(out);
}
