// SPDX-License-Identifier: GPL-2.0

//! Other users of ftrace on the hooked functions, whether they come before or after the hook.

use pageinit_tests::{suite, MIB};

use crate::fixtures::bpf::{attach, Place};
use crate::fixtures::debugfs::{read, record, records, request};
use crate::fixtures::image::Image;
use crate::fixtures::lazy::{arm, assert_gives_back, count, ram};
use crate::fixtures::module;
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, sh, write};

suite![
    bpf_before_and_after_each_change,
    graphs_and_probes_before_and_after_each_change,
];

const TRACING: &str = "/sys/kernel/tracing";

fn hooked() -> Vec<String> {
    let lines = records("info");
    let names = lines.iter().filter_map(|line| line.get("function"));
    names.map(str::to_owned).collect()
}

/// Goes through the replacements, and shows that they have run.
fn use_the_hooks(image: &Image) {
    image.unmount();
    request("binds", "clear");
    image.device.rebind();
    record("binds").assert("ran=lazy");
    image.mount();
    let idle = ram(&image.device);
    image.scan();
    assert_eq!(count(&image.device, "faults"), 0, "{}", read("lazy"));
    assert_gives_back(&image.device, idle);
    request("lazy", "touch");
    assert_eq!(count(&image.device, "faults"), 1, "{}", read("lazy"));
}

/// `trace` attaches tracers, which stay while its result does. `off` would hang if a call had been
/// counted and had not reached its replacement.
fn around_each_change<T>(image: &Image, trace: impl Fn() -> T) {
    module::reload("hook=1");
    let before = trace();
    arm("overcommit=yes");
    use_the_hooks(image);
    request("hook", "observe");
    arm("overcommit=yes");
    use_the_hooks(image);
    drop(before);
    let _after = trace();
    use_the_hooks(image);
    request("hook", "off");
}

fn bpf_before_and_after_each_change() {
    let image = Image::new(&Region::nvdimm(), 256 * MIB);
    // BPF refuses a function that never returns.
    let mut functions = hooked();
    functions.retain(|name| name != "page_fault_oops");
    let everywhere = |place| Vec::from_iter(functions.iter().map(|name| attach(name, place)));
    around_each_change(&image, || everywhere(Place::Exit));
    let _entries = everywhere(Place::Entry);
    around_each_change(&image, || everywhere(Place::Exit));
}

fn graphs_and_probes_before_and_after_each_change() {
    struct Tracers;
    const STOP: &str = "cd /sys/kernel/tracing; echo nop > current_tracer; echo > set_ftrace_filter
        echo 0 > events/enable; echo > kprobe_events";
    impl Drop for Tracers {
        fn drop(&mut self) {
            sh(STOP);
        }
    }

    system::need(
        &format!("{TRACING}/kprobe_events"),
        "the kernel has no kprobe events",
    );
    system::afterwards(STOP);
    let image = Image::new(&Region::nvdimm(), 256 * MIB);
    // For each name, ftrace would look up every function again. A line's number needs no search.
    let (functions, all) = (
        hooked(),
        system::read(&format!("{TRACING}/available_filter_functions")),
    );
    let line = |name: &String| all.lines().position(|it| it == name).unwrap() + 1;
    let lines = Vec::from_iter(functions.iter().map(|name| line(name).to_string()));
    around_each_change(&image, || {
        let filter = format!("{TRACING}/set_ftrace_filter");
        write(&filter, &lines.join(" "));
        let traced = system::read(&filter);
        assert!(
            functions.iter().all(|name| traced.contains(name)),
            "{traced}"
        );
        write(&format!("{TRACING}/current_tracer"), "function_graph");
        let probes = "p dax_iomap_fault\nr dax_direct_access\nr memremap_pages\n";
        write(&format!("{TRACING}/kprobe_events"), probes);
        write(&format!("{TRACING}/events/kprobes/enable"), "1");
        Tracers
    });
}
