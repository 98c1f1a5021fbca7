// SPDX-License-Identifier: GPL-2.0

//! The `info` file: what this kernel and CPU offer, and why they lack the rest.

use crate::{
    hook::MAX_BINDS,
    memmap::{
        geometry::MAX_SIZE,
        request::{MAX_PIN, MAX_ROUNDS, MAX_THREADS},
        text::{yes_no, MAX_REQUEST},
        Method, Named, Store,
    },
    namespace,
    policy::ReasonSuffix,
    samples::MAX_SAMPLES,
    state::State,
    sys::{
        bind,
        debugfs::Output,
        layout::{OFFSETS, PAGE_SIZE, SHARES_TAILS, STRUCT_PAGE_SIZE},
        machine,
        pagemap::HAS_PRIVATE,
        runtime::Kernel,
    },
};

/// The version of the debugfs interface. Additions do not change it.
const INTERFACE: u32 = 1;

/// The module's version.
const VERSION: &str = "0.1.0";

/// Prints the file.
pub(crate) fn show(state: &State, out: &Output<'_>) {
    writeln!(
        out,
        "interface={INTERFACE} version={VERSION} kernel={} arch={} page_size={PAGE_SIZE} \
         descriptor_size={STRUCT_PAGE_SIZE} tails={} bare_metal={} cpus={}",
        machine::release(),
        machine::ARCH,
        if OFFSETS.tail_mask { "mask" } else { "head" },
        yes_no(state.namespace.bare_metal),
        machine::cpus()
    );
    let offer = |key: &str, name: &str, lack: Option<&str>| {
        writeln!(
            out,
            "{key}={name} available={}{}",
            yes_no(lack.is_none()),
            ReasonSuffix(lack)
        );
    };
    let no_ftrace = bind::ftrace_error().map(Named::name);
    // These are the methods of `run`.
    for &method in Method::ALL.iter().filter(|&&it| it != Method::Lazy) {
        let lack = match method {
            Method::Kernel => no_ftrace,
            Method::Slow if !OFFSETS.known => Some("unknown-fields"),
            Method::Custom if !machine::has_custom() => Some("not-built-in"),
            _ => None,
        };
        offer("method", method.name(), lack);
    }
    for &store in Store::ALL {
        let lacking = !store.is_available(&Kernel::uninterruptible());
        offer("store", store.name(), lacking.then_some("cpu"));
    }
    offer("feature", "hook", no_ftrace);
    let untried = (!state.hook.lazy().is_tried).then_some("untried-kernel");
    offer("feature", "lazy", no_ftrace.or(untried));
    let unshared = if STRUCT_PAGE_SIZE.is_power_of_two() {
        "architecture"
    } else {
        "descriptor-size"
    };
    offer(
        "feature",
        "shared-tails",
        (!SHARES_TAILS).then_some(unshared),
    );
    offer(
        "feature",
        "shared-layout",
        namespace::no_shared_layout().map(|(token, _)| token),
    );
    offer(
        "feature",
        "private",
        (!HAS_PRIVATE).then_some("no-device-private"),
    );
    state.bench.auto_cache.show("bench", out);
    state.hook.auto_cache().show("hook", out);
    writeln!(
        out,
        "max_request={MAX_REQUEST} max_size={MAX_SIZE} max_rounds={MAX_ROUNDS} max_threads={MAX_THREADS} \
         max_samples={MAX_SAMPLES} max_binds={MAX_BINDS} max_pin={MAX_PIN}"
    );
}
