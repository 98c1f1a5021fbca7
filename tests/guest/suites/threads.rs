// SPDX-License-Identifier: GPL-2.0

//! Splitting a range across CPUs: any count, two nodes, and CPUs that come and go.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pageinit_tests::{suite, sys};

use crate::fixtures::bench::{force, map, own_methods, run, verified};
use crate::fixtures::debugfs::{self, request, try_request};
use crate::fixtures::hook::{all_ours, arm, rebind};
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, need, write};
use crate::OPTIONS;

suite![
    a_sweep_verifies,
    only_threads_that_worked_are_counted,
    a_real_time_task_delays_no_bind,
    isolated_cpus_are_left_alone,
    any_count_splits_cleanly,
    corruption_in_the_last_share_is_seen,
    a_node_without_cpus,
    runs_under_cpu_hotplug,
    binds_under_cpu_hotplug,
];

fn a_sweep_verifies() {
    map("size=1G");
    let samples = verified(&format!("method={} threads=1,2 rounds=1", own_methods()));
    assert_eq!(samples.len(), 2 * own_methods().split(',').count());
    // A helper that starts late finds nothing left, but not every time.
    system::wait_until("two threads share a fill", || {
        verified("method=slow threads=2 rounds=1")[0].has("threads=2 max_threads=2")
    });
    run("method=kernel threads=2 rounds=1")
        .iter()
        .for_each(|sample| sample.assert("threads=1"));
}

fn only_threads_that_worked_are_counted() {
    map("size=2M");
    verified("method=slow threads=4 rounds=1")[0].assert("threads=1 max_threads=4");
    let device = Region::nvdimm().create("-m fsdax -M mem -s 16M");
    arm("method=stream threads=4");
    rebind(&device).assert("threads=1");
}

fn any_count_splits_cleanly() {
    for geometry in [
        "size=2M",
        "size=518M guard=yes",
        "mode=ordinary size=262M",
        "mode=devdax size=2M align=2M",
        "mode=devdax size=1030M align=2M",
        "mode=devdax size=3G align=1G",
    ] {
        map(geometry);
        verified("method=template,stream threads=2,3,7,256 rounds=1");
    }
}

fn corruption_in_the_last_share_is_seen() {
    let bytes = map("size=1G").number("pages") * debugfs::descriptor_size();
    let text = format!(
        "method=stream threads=2 rounds=1 corrupt={} {}",
        bytes - 1,
        force()
    );
    assert_eq!(try_request("run", text), Err(libc::EIO));
}

fn a_real_time_task_delays_no_bind() {
    let device = Region::nvdimm().create("-m fsdax -M dev -s 1G");
    arm("method=stream threads=4");
    device.unbind();
    for server in system::entries("/sys/kernel/debug/sched", "") {
        let runtime = format!("/sys/kernel/debug/sched/{server}/cpu1/runtime");
        if system::exists(&runtime) {
            system::set(&runtime, "0");
        }
    }
    map("size=1G");
    let hogging = AtomicBool::new(true);
    std::thread::scope(|scope| {
        sys::pin_to_cpu(0);
        let hog = scope.spawn(|| {
            sys::pin_to_cpu(1);
            sys::become_real_time();
            let began = Instant::now();
            while hogging.load(Relaxed) && began.elapsed() < Duration::from_secs(15) {
                std::hint::spin_loop()
            }
            hogging.load(Relaxed)
        });
        std::thread::sleep(Duration::from_millis(200));
        request(
            "run",
            &format!("method=stream threads=4 rounds=1 reader=yes {}", force()),
        );
        device.bind();
        hogging.store(false, Relaxed);
        assert!(
            !hog.join().unwrap(),
            "the work waited for the real-time task"
        );
    });
    all_ours();
}

fn isolated_cpus_are_left_alone() {
    system::need_boot_argument("isolcpus=3");
    map("size=2G");
    for sample in verified("method=slow,auto threads=4 rounds=2") {
        assert!(sample.number("threads") <= 3, "{sample:?}");
    }
}

/// The `online` files of the CPUs that can go offline, in this directory of sysfs.
fn switches(directory: &str) -> Vec<String> {
    let cpus = system::entries(directory, "cpu")
        .into_iter()
        .filter(|cpu| cpu != "cpu0");
    let mut files: Vec<_> = cpus
        .map(|cpu| format!("{directory}/{cpu}/online"))
        .collect();
    files.retain(|file| system::exists(file));
    files
        .iter()
        .for_each(|file| system::afterwards(&format!("echo 1 > {file}")));
    files
}

fn a_node_without_cpus() {
    const NODE: &str = "/sys/devices/system/node/node1";
    need(NODE, "the guest has one node");
    let device = Region::nvdimm().create("-m fsdax -M dev -s 1G");
    let check = || {
        map("size=1G");
        verified("method=stream,auto threads=4 rounds=1");
        arm("method=stream threads=4 verify=yes");
        device.rebind();
        all_ours();
    };
    check();
    let cpus = switches(NODE);
    assert!(!cpus.is_empty());
    // Without cpusets, the kernel lets an isolated CPU go only before any other has gone.
    cpus.iter().rev().for_each(|file| write(file, "0"));
    check();
}

/// Repeats `work` while all CPUs but the first and an isolated one keep going and coming back.
fn under_hotplug(work: impl Fn()) {
    need(
        "/sys/devices/system/cpu/cpu1/online",
        "the guest has no CPU to unplug",
    );
    let isolated = system::read("/sys/devices/system/cpu/isolated");
    let mut cpus = switches("/sys/devices/system/cpu");
    cpus.retain(|file| !file.contains(&format!("/cpu{isolated}/")));
    std::thread::scope(|scope| {
        let plugger = scope.spawn(|| {
            for state in ["0", "1"].repeat(if OPTIONS.full { 20 } else { 2 }) {
                cpus.iter().for_each(|file| write(file, state));
            }
        });
        while !plugger.is_finished() {
            work();
        }
    });
}

fn runs_under_cpu_hotplug() {
    map("size=1G");
    under_hotplug(|| {
        verified("method=slow,stream,auto threads=4 rounds=1");
        // With one CPU left there is no other to read, and the module says so.
        let result = try_request(
            "run",
            format!("method=stream rounds=1 reader=yes {}", force()),
        );
        assert!(
            matches!(result, Ok(()) | Err(libc::EOPNOTSUPP)),
            "{}",
            debugfs::read("error")
        );
    });
}

fn binds_under_cpu_hotplug() {
    let device = Region::nvdimm().create("-m fsdax -M dev -s 1G");
    arm("method=stream threads=4 verify=yes");
    under_hotplug(|| {
        request("binds", "clear");
        device.rebind();
        all_ours();
    });
}
