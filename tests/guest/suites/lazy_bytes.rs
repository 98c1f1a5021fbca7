// SPDX-License-Identifier: GPL-2.0

//! Compares what a lazy bind leaves in its altmap with the kernel's, without the module's help.

use std::fs::File;
use std::os::unix::fs::FileExt;

use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB};

use crate::fixtures::debugfs::request;
use crate::fixtures::hook::all_ours;
use crate::fixtures::kcore::Kcore;
use crate::fixtures::lazy::{arm, finish, some_of};
use crate::fixtures::nvdimm::{ragged, Region};
use crate::fixtures::system::{self, sh};

suite![equal_the_kernels];

/// What the info block takes.
const RESERVED: u64 = 8192;

/// Lends the bytes of a disabled namespace.
fn raw<T>(namespace: &str, work: impl FnOnce(&File) -> T) -> T {
    let directory = format!("/sys/bus/nd/devices/{namespace}");
    sh(&format!(
        "echo 1 > {directory}/force_raw; echo {namespace} > /sys/bus/nd/drivers/nd_pmem/bind"
    ));
    let node = format!(
        "/dev/{}",
        system::entries(&format!("{directory}/block"), "")[0]
    );
    let file = File::options().read(true).write(true).open(node).unwrap();
    let result = work(&file);
    file.sync_all().unwrap();
    drop(file);
    sh(&format!(
        "echo {namespace} > /sys/bus/nd/drivers/nd_pmem/unbind; echo 0 > {directory}/force_raw"
    ));
    result
}

fn check(region: &Region, kind: &str, size: u64) {
    request("hook", "off");
    let device = region.create(&format!("-m {kind} -M dev -s {size}"));
    let namespace = &device.namespace;
    let end = (device.attribute("resource") + device.attribute("size")) / page_size();
    let pfns = end - size / page_size()..end;
    let length = (size - device.attribute("size")).min(size / 32) - RESERVED;
    let disable = format!("ndctl disable-namespace {namespace}");
    sh(&disable);
    // A bind that finds the last one's bytes could leave a store out unnoticed.
    let scribble = vec![0xa4; length as usize];
    let bind = |while_bound: &dyn Fn()| {
        raw(namespace, |file| {
            file.write_all_at(&scribble, RESERVED).unwrap()
        });
        request("binds", "clear");
        sh(&format!("ndctl enable-namespace {namespace}"));
        while_bound();
        let core = Kcore::open();
        let sections = (
            core.section_words(pfns.clone()),
            core.pageblock_flags(pfns.clone()),
        );
        sh(&disable);
        let mut bytes = scribble.clone();
        raw(namespace, |file| {
            file.read_exact_at(&mut bytes, RESERVED).unwrap()
        });
        (sections, bytes)
    };
    let (kernels_sections, kernels) = bind(&|| ());
    let changed = kernels
        .chunks(64)
        .filter(|page| page[..8] != scribble[..8])
        .count() as u64;
    assert!(
        changed > size / page_size() / 2,
        "these are not struct pages"
    );
    arm("background=no");
    // The first bind is proved, which has the kernel write more of it.
    for _ in some_of(&[(); 2], 1) {
        let (sections, ours) = bind(&|| {
            all_ours();
            request("lazy", "touch");
            finish();
        });
        assert_eq!(sections, kernels_sections, "{kind}");
        // Only the address of the pagemap may differ.
        let mut differing = kernels
            .chunks(8)
            .zip(ours.chunks(8))
            .filter(|(a, b)| a != b);
        let pagemaps = differing
            .next()
            .filter(|(_, ours)| ours[7] == 0xff || panic!("{ours:x?}"));
        assert_eq!(
            differing.find(|&pair| Some(pair) != pagemaps),
            None,
            "{kind}"
        );
    }
    device.destroy();
}

fn equal_the_kernels() {
    // `CONFIG_DEBUG_VM` would poison them at each unbind.
    system::need_boot_argument("vm_debug=-");
    let region = Region::nvdimm();
    if crate::OPTIONS.full {
        check(&region, "devdax -a 1G", 3 * GIB);
    }
    region.create(&format!("-m raw -s {}", ragged(144)));
    for kind in some_of(&["fsdax", "devdax -a 2M", "devdax -a 4K"], 2) {
        check(&region, kind, ragged(1056));
    }
}
