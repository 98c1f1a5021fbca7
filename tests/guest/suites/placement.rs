// SPDX-License-Identifier: GPL-2.0

//! Which CPUs work, in a guest with two caches of two cores, each with two threads.

use std::collections::BTreeSet;

use pageinit_tests::case::skip;
use pageinit_tests::{suite, sys};

use crate::fixtures::bench::{force, map};
use crate::fixtures::debugfs::{self, request};
use crate::fixtures::lazy;
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, read, write};

suite![
    threads_share_as_little_as_they_can,
    lazy_workers_take_a_cache_each
];

const TRACING: &str = "/sys/kernel/tracing";

/// How many different groups `cpus` are in, by this file of each in sysfs.
fn groups(cpus: &BTreeSet<u32>, file: &str) -> usize {
    let group = |cpu| read(&format!("/sys/devices/system/cpu/cpu{cpu}/{file}"));
    BTreeSet::from_iter(cpus.iter().map(group)).len()
}

fn caches_and_cores(cpus: &BTreeSet<u32>) -> [usize; 2] {
    [
        "cache/index3/shared_cpu_list",
        "topology/thread_siblings_list",
    ]
    .map(|file| groups(cpus, file))
}

/// Turns on a trace event until the test ends.
fn trace(event: &str) {
    if debugfs::info().number("cpus") != 8 {
        skip("the guest has another topology");
    }
    assert_eq!(caches_and_cores(&(0..8).collect()), [2, 4]);
    system::mount_pseudo("tracefs", TRACING, "trace");
    system::set(&format!("{TRACING}/events/{event}/enable"), "1");
}

/// The number after `before` in each line of the trace that has `marker`.
fn traced(marker: &str, before: &str) -> Vec<u32> {
    let number = |line: &str| {
        let rest = line.split_once(before)?.1;
        rest.split([' ', ']']).next()?.parse().ok()
    };
    let trace = read(&format!("{TRACING}/trace"));
    trace
        .lines()
        .filter(|line| line.contains(marker))
        .filter_map(number)
        .collect()
}

fn threads_share_as_little_as_they_can() {
    trace("workqueue/workqueue_queue_work");
    map("size=1G");
    for (caller, threads, shared) in [
        (0, 2, [2, 2]),
        (5, 2, [2, 2]),
        (3, 4, [2, 4]),
        (6, 6, [2, 4]),
    ] {
        sys::pin_to_cpu(caller);
        // Work that is still queued from before is not queued again.
        system::wait_until("every helper is asked", || {
            write(&format!("{TRACING}/trace"), "");
            request(
                "run",
                &format!("method=stream threads={threads} rounds=1 {}", force()),
            );
            traced("workqueue=pageinit", "req_cpu=").len() == threads - 1
        });
        let mut cpus = BTreeSet::from_iter(traced("workqueue=pageinit", "req_cpu="));
        cpus.insert(caller);
        assert_eq!(
            (cpus.len(), caches_and_cores(&cpus)),
            (threads, shared),
            "{cpus:?}"
        );
    }
}

fn lazy_workers_take_a_cache_each() {
    trace("sched/sched_process_exit");
    lazy::arm("");
    write(&format!("{TRACING}/trace"), "");
    let device = lazy::create(&Region::nvdimm(), "-m fsdax -M dev -s 4G");
    let ended = || traced("comm=pageinit-lazy", " [");
    system::wait_until("two workers end", || ended().len() >= 2);
    assert_eq!(
        (
            ended().len(),
            caches_and_cores(&ended().into_iter().collect())[0]
        ),
        (2, 2)
    );
    assert_eq!(debugfs::read("lazy"), "");
    device.assert_keeps_data();
}
