// SPDX-License-Identifier: GPL-2.0

//! Standing down for the `page_ref_set` tracepoint and for KASAN.

use pageinit_tests::case::skip;
use pageinit_tests::suite;

use crate::fixtures::bench::{map, own_methods, run, verified};
use crate::fixtures::debugfs::request;
use crate::fixtures::hook::{arm, assert_ours, rebind};
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, read, write};
use crate::OPTIONS;

suite![
    methods_stand_down_for_the_tracepoint,
    the_hook_stands_down_for_the_tracepoint,
    methods_stand_down_for_kasan,
    the_hook_stands_down_for_kasan,
];

const TRACING: &str = "/sys/kernel/tracing";
const EVENT: &str = "/sys/kernel/tracing/events/page_ref/page_ref_set";

/// Turns on the tracepoint for these PFNs, until the test ends.
fn trace(first: u64, count: u64) {
    system::mount_pseudo("tracefs", TRACING, "trace");
    system::need(EVENT, "the kernel has no page_ref_set tracepoint");
    write(
        &format!("{EVENT}/filter"),
        &format!("pfn >= {first} && pfn < {}", first + count),
    );
    system::set(&format!("{EVENT}/enable"), "1");
}

/// The events during `work`, without the task, CPU and time of each.
fn events(work: impl FnOnce()) -> Vec<String> {
    let file = format!("{TRACING}/trace");
    write(&file, "");
    work();
    let text = read(&file);
    text.lines()
        .filter_map(|line| Some(line.split_once("page_ref_set: ")?.1.to_owned()))
        .collect()
}

fn methods_stand_down_for_the_tracepoint() {
    for geometry in ["mode=fsdax size=2M", "mode=devdax size=4M align=2M"] {
        let namespace = map(geometry);
        trace(namespace.number("pfn"), namespace.number("pages"));
        let kernels = events(|| drop(run("method=kernel rounds=1")));
        assert!(
            kernels.len() as u64 >= namespace.number("descriptors"),
            "{} events",
            kernels.len()
        );
        for method in own_methods().split(',').chain(["auto"]) {
            let ours = events(|| {
                let sample = run(&format!("method={method} rounds=1 force=yes")).remove(0);
                sample.assert("ran=slow verify=pass");
                assert_eq!(
                    sample.has("reason=tracepoint"),
                    method != "slow",
                    "{sample:?}"
                );
            });
            let difference = ours
                .iter()
                .zip(&kernels)
                .find(|(ours, kernels)| ours != kernels);
            assert_eq!(
                (ours.len(), difference),
                (kernels.len(), None),
                "{method}, {geometry}"
            );
        }
        write(&format!("{EVENT}/enable"), "0");
        verified("rounds=1");
    }
}

fn the_hook_stands_down_for_the_tracepoint() {
    let device = Region::nvdimm().create("-m fsdax -M mem -s 16M");
    request("hook", "observe");
    trace(rebind(&device).number("pfn") + 1024, 512);
    let kernels = events(|| device.rebind());
    assert!(kernels.len() >= 2 * 512, "{} events", kernels.len());
    arm("method=stream");
    let ours = events(|| rebind(&device).assert("method=stream ran=kernel reason=tracepoint"));
    assert!(
        ours == kernels,
        "{} events against the kernel's {}",
        ours.len(),
        kernels.len()
    );
}

fn need_kasan() {
    if !OPTIONS.debug {
        skip("the kernel has no KASAN");
    }
}

fn methods_stand_down_for_kasan() {
    need_kasan();
    map("size=16M");
    for sample in run("method=template-flushcache,template-nt,stream rounds=1") {
        sample.assert("ran=slow reason=kasan verify=pass");
    }
    let choice = run("method=auto rounds=1").remove(0);
    // These are the ones whose stores the compiler emits.
    assert!(
        ["slow", "template", "stream-cached-general"].contains(&&choice["ran"]),
        "{choice:?}"
    );
    verified("method=template-nt,stream rounds=1");
}

fn the_hook_stands_down_for_kasan() {
    need_kasan();
    let device = Region::nvdimm().create("-m fsdax -s 256M");
    request("hook", "method=stream");
    rebind(&device).assert("ran=kernel reason=kasan");
    request("hook", "method=stream force=yes");
    assert_ours(&rebind(&device));
}
