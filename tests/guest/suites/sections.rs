// SPDX-License-Identifier: GPL-2.0

//! Ranges cut out of RAM with `memmap=`: in boot-time sections, beside online pages, and in pieces.

use std::fs::File;
use std::os::unix::fs::FileExt;

use pageinit_tests::record::number;
use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, MIB};

use crate::fixtures::bench::{own_methods, verified};
use crate::fixtures::debugfs::{limit, read, record, records, request, try_request};
use crate::fixtures::hook::{all_ours, arm, verify_methods};
use crate::fixtures::nvdimm::{Device, Region};
use crate::fixtures::system::{self, alongside, need_boot_argument, sh, write};

suite![
    compound_pages_in_a_boot_time_section,
    a_test_namespace_beside_online_pages,
    a_device_of_many_ranges,
    binds_is_bounded,
];

/// The start of the reserved hole that `memmap=32M$672M` makes in a section of RAM.
const HOLE: u64 = 672 * MIB;

/// Walks the descriptors of the hole's section, as tools that read `/proc/kpageflags` do.
fn walk_section() {
    let mut flags = vec![0; (128 * MIB / page_size() * 8) as usize];
    let first = HOLE / (128 * MIB) * (128 * MIB) / page_size();
    File::open("/proc/kpageflags")
        .unwrap()
        .read_exact_at(&mut flags, first * 8)
        .unwrap();
}

/// There the tails are not shared, although the kernel shares them for this geometry elsewhere.
fn compound_pages_in_a_boot_time_section() {
    let device = Region::legacy().create("-m devdax -M mem -a 2M");
    verify_methods(&device, &own_methods());
    arm("method=stream");
    device.rebind();
    device.assert_keeps_data();
    // Pinning follows each tail to its head, and so trips over one that was left out.
    let mapping = device.map();
    request(
        "pin",
        &format!(
            "address={} size={} rounds=1",
            mapping.address(),
            device.attribute("size")
        ),
    );
    all_ours();
}

/// The module may refuse, since it cannot poison there. It may not crash a PFN walker.
fn a_test_namespace_beside_online_pages() {
    need_boot_argument("memmap=32M$672M");
    alongside(&[&walk_section], || {
        for kind in ["mode=fsdax", "mode=devdax align=2M", "mode=private"] {
            match try_request("namespace", format!("{kind} size=32M base={HOLE}")) {
                Ok(()) => drop(verified("rounds=3")),
                Err(errno) => {
                    assert_eq!(errno, libc::EBUSY, "{}", read("error"));
                    assert!(read("error").contains("RAM"), "{}", read("error"));
                    assert_eq!(read("namespace"), "none");
                }
            }
            request("namespace", "none");
        }
    });
}

/// A bound device-dax instance of `count` separate ranges of `size` bytes, in soft-reserved memory.
fn scattered_device(count: u64, size: u64) -> Device {
    const DRIVER: &str = "/sys/bus/dax/drivers/device_dax";
    need_boot_argument("memmap=256M%768M");
    system::try_sh("modprobe device_dax; modprobe dax_hmem region_idle=1");
    let path = sh("echo /sys/bus/platform/devices/hmem.*/dax*.0")
        .trim()
        .to_owned();
    system::need(&path, "the kernel has no dax_hmem");
    let device = Device::dax(path.rsplit('/').next().unwrap());
    let name = &device.name;
    system::afterwards(&format!(
        "echo {name} > {DRIVER}/unbind; echo {name} > {DRIVER}/remove_id; echo 0 > {path}/size"
    ));
    for start in (0..count).map(|index| 768 * MIB + index * (size + 2 * MIB)) {
        write(
            &format!("{path}/mapping"),
            &format!("{start:#x}-{:#x}", start + size - 1),
        );
    }
    write(&format!("{DRIVER}/new_id"), name);
    assert!(device.is_bound());
    device
}

fn a_device_of_many_ranges() {
    let device = scattered_device(3, 70 * MIB);
    for setting in [
        "method=template verify=yes",
        "method=stream verify=yes",
        "method=stream",
    ] {
        arm(setting);
        request("binds", "clear");
        device.rebind();
        let starts: Vec<_> = all_ours()
            .iter()
            .map(|bind| bind.number("pfn") * page_size() / MIB)
            .collect();
        assert_eq!(starts, [768, 840, 912]);
    }
    device.assert_keeps_data();
}

fn binds_is_bounded() {
    const RANGES: u64 = 60;
    let device = scattered_device(RANGES, 2 * MIB);
    let (kept, binds) = (limit("max_binds"), limit("max_binds") / RANGES + 1);
    request("hook", "observe");
    (0..binds).for_each(|_| device.rebind());

    let mut lines = records("binds");
    assert_eq!(
        number(&lines.pop().unwrap()["dropped"]),
        binds * RANGES - kept
    );
    assert_eq!(lines.len() as u64, kept);
    let latest = (768 + (RANGES - 1) * 4) * MIB / page_size();
    assert_eq!(lines.last().unwrap().number("pfn"), latest);
    request("binds", "clear");
    assert_eq!(read("binds"), "");
    record("hook").assert("observe");
}
