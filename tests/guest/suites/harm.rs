// SPDX-License-Identifier: GPL-2.0

//! What else happens on a machine while the module is at work.

use pageinit_tests::case::assert_mentions;
use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::bench::{map, own_methods, run, start_endless, verified};
use crate::fixtures::debugfs::{self, path, record, records, refused, request};
use crate::fixtures::hook::{all_ours, arm, verify_methods};
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, sh, wait_until};
use crate::fixtures::{memory, module};

suite![
    memory_failures_during_runs,
    memory_failures_during_proofs,
    a_handled_interrupt_ends_a_run,
    a_run_does_not_block_suspend,
    movable_memory_is_not_counted,
    devices_below_4g_are_refused,
    reserved_memory_is_refused_on_bare_metal,
    tails_shared_by_a_node_are_never_written,
    a_lazy_bind_leaves_such_tails_to_the_kernel,
];

const NODE_TAILS: &str = "/sys/module/kernel/parameters/dax_node_tails";

fn memory_failures_during_runs() {
    let base = Region::nvdimm().base();
    for (kind, methods) in [
        ("mode=fsdax", "kernel,stream"),
        ("mode=devdax align=2M", "kernel,slow"),
        ("mode=fsdax", "floor,floor-nonzero"),
    ] {
        map(&format!(
            "{kind} size=256M map=dev base={base} overwrite=yes"
        ));
        let writer = start_endless(&format!("method={methods}"));
        (1..=100).for_each(|page| system::report_memory_failure(base + 256 * MIB - page * 4096));
        record("run").assert("state=running");
        drop(writer);
        wait_until("the run ends", || record("run").has("state=idle"));
    }
}

fn memory_failures_during_proofs() {
    let device = Region::nvdimm().create("-m devdax -M dev -a 4096 -s 256M");
    let last = device.attribute("resource") + device.attribute("size") - page_size();
    arm("method=slow verify=yes");
    system::report_memory_failure(last);
    system::alongside(&[&|| system::report_memory_failure(last)], || {
        (0..3).for_each(|_| device.rebind())
    });
    all_ours();
}

fn a_handled_interrupt_ends_a_run() {
    map("size=64M");
    let script = format!(
        "trap : INT WINCH; echo method=slow rounds=100000 > {}",
        path("run")
    );
    let mut shell = system::start(&format!("exec bash -c '{script}'"));
    let samples = || records("results").len();
    wait_until("a round ends", || samples() > 0);
    shell.signal(libc::SIGWINCH);
    let before = samples();
    wait_until("another signal is ignored", || samples() > before + 2);
    shell.signal(libc::SIGINT);
    assert_mentions(
        &shell
            .finish(crate::supervisor::deadline() / 10)
            .exits(1)
            .stderr,
        "interrupted",
    );
    assert!(samples() > before, "the finished rounds are gone");
    verified("rounds=1");
}

fn a_run_does_not_block_suspend() {
    system::need("/sys/power/pm_test", "the kernel cannot rehearse a suspend");
    map("size=64M");
    let _run = start_endless("method=slow");
    system::rehearse_sleep("freezer", "freeze").expect("suspend");
    wait_until("the run goes on", || record("run").has("state=running"));
}

fn movable_memory_is_not_counted() {
    let ram = memory::free();
    system::set("/sys/devices/system/memory/auto_online_blocks", "offline");
    let device = Region::nvdimm().create("-m devdax -M dev -s 2G");
    system::afterwards(&format!(
        "daxctl reconfigure-device -f -m devdax {}",
        device.name
    ));
    sh(&format!(
        "daxctl reconfigure-device -m system-ram {}",
        device.name
    ));
    assert!(memory::free() > ram + GIB);
    let size = (ram + 256 * MIB) / debugfs::descriptor_size() * page_size() / GIB;
    refused(
        "namespace",
        format!("size={size}G"),
        libc::ENOMEM,
        "free memory",
    );
}

fn devices_below_4g_are_refused() {
    for base in [0xfee0_0000u64, 0xfec0_0000, 0xffc0_0000] {
        refused(
            "namespace",
            format!("size=2M base={base}"),
            libc::EBUSY,
            "base",
        );
    }
}

fn reserved_memory_is_refused_on_bare_metal() {
    system::need_boot_argument("memmap=128M$1G");
    let text = "size=128M map=dev base=1G overwrite=yes";
    map(text);
    module::reload("bare_metal=1");
    refused("namespace", text, libc::EBUSY, "firmware");
}

/// Linux 7.4's layout, which `qemu/node-tails.patch` gives to the sanitizer kernel.
fn tails_shared_by_a_node_are_never_written() {
    system::need(
        NODE_TAILS,
        "the kernel does not share tails between devices",
    );
    let region = Region::nvdimm();
    let [live, other] = [(); 2].map(|()| region.create("-m devdax -M mem -a 2M -s 256M"));
    // A pin finds the head through a tail, so it fails while the tails are anything else.
    let mapping = live.map();
    let tail = format!(
        "address={} size=1M rounds=1 method=page",
        mapping.address() + MIB as usize
    );
    let heads = 64 * 512;
    system::alongside(&[&|| request("pin", &tail)], || {
        verify_methods(&other, &own_methods());
        arm("method=stream");
        other.assert_keeps_data();
        request("hook", "off");
        map("mode=devdax size=1G align=2M").assert(&format!("descriptors={heads}"));
        verified("rounds=1");
        verified("method=stream rounds=1 before=zero");
        run("method=floor,floor-nonzero rounds=1");
    });
    refused(
        "namespace",
        "mode=devdax size=4M align=2M layout=shared",
        libc::EOPNOTSUPP,
        "layout",
    );
    drop(mapping);
    live.assert_keeps_data();
}

/// The lazy bind is undone and made again. The patched kernel warns if a tail is mapped twice.
fn a_lazy_bind_leaves_such_tails_to_the_kernel() {
    system::need(
        NODE_TAILS,
        "the kernel does not share tails between devices",
    );
    for options in ["", "overcommit=yes"] {
        arm(&format!("method=lazy {options}"));
        let device = Region::nvdimm().create_large("mem", 2 * MIB, GIB);
        records("binds").pop().unwrap().assert("reason=unsupported");
        device.assert_keeps_data();
    }
}
