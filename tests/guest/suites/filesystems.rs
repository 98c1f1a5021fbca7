// SPDX-License-Identifier: GPL-2.0

//! Pages that the hook initialized hold up under DAX file systems.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use pageinit_tests::case::skip;
use pageinit_tests::sys::Mapping;
use pageinit_tests::{suite, MIB};

use crate::fixtures::hook::{all_ours, arm};
use crate::fixtures::memory::pattern;
use crate::fixtures::nvdimm::{self, ragged, Device, Region};
use crate::fixtures::system::{self, sh};

suite![ext4, xfs];

const SIZE: u64 = 3 * MIB;

fn direct(path: &str) -> File {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .write(true)
        .create(true)
        .custom_flags(libc::O_DIRECT)
        .open(path)
        .unwrap()
}

/// A new file of `SIZE` bytes, mapped.
fn mapped(path: &str) -> Mapping {
    let file = direct(path);
    file.set_len(SIZE).unwrap();
    Mapping::of(&file, SIZE)
}

/// Writes files in every way that involves the descriptors, rebinds, and compares every byte.
pub fn check(device: &Device, kind: &str) {
    check_node(&device.node, kind, || device.rebind());
}

/// The same on a device-mapper device that leaves out the first `skipped` bytes.
pub fn check_on_linear(device: &Device, kind: &str, skipped: u64) {
    let sectors = (device.attribute("size") - skipped) / 512;
    let table = format!("0 {sectors} linear {} {}", device.node, skipped / 512);
    let (create, remove) = (
        format!("dmsetup create linear --table '{table}'"),
        "dmsetup remove linear",
    );
    system::afterwards(remove);
    sh(&create);
    check_node("/dev/mapper/linear", kind, || {
        sh(remove);
        device.rebind();
        sh(&create);
    });
    sh(remove);
}

fn check_node(node: &str, kind: &str, rebind: impl Fn()) {
    system::try_sh(&format!("modprobe {kind}"));
    if !system::read("/proc/filesystems").contains(kind) {
        skip(&format!("the kernel has no {kind}"));
    }
    let options = if kind == "xfs" {
        "-f -K -m reflink=0 -b size="
    } else {
        "-F -O ^has_journal -b "
    };
    let block = pageinit_tests::sys::page_size();
    sh(&format!("mkfs.{kind} -q {options}{block} {node}"));
    nvdimm::mount(node, kind);

    let data = pattern(SIZE);
    let mut source = mapped("/mnt/mapped");
    source.bytes().copy_from_slice(&data);
    // Direct I/O from one DAX mapping, and into another.
    direct("/mnt/direct").write_all(source.bytes()).unwrap();
    direct("/mnt/direct")
        .read_exact(mapped("/mnt/read").bytes())
        .unwrap();
    fs::write("/mnt/written", &data).unwrap();
    // Freeing blocks waits for their pages' reference counts to fall.
    fs::remove_file("/mnt/mapped").unwrap();
    drop(source);

    sh("umount /mnt");
    rebind();
    nvdimm::mount(node, kind);
    for path in ["/mnt/direct", "/mnt/read", "/mnt/written"] {
        assert!(fs::read(path).unwrap() == data, "{path} changed");
        assert!(mapped(path).bytes() == data, "{path} differs when mapped");
    }
    sh("umount /mnt");
}

fn hooked(kind: &str, map: &str, size: u64) {
    let region = Region::nvdimm();
    // No verify=yes here: it would leave the kernel's descriptors in place of the module's.
    arm("method=stream");
    check(
        &region.create(&format!("-m fsdax -M {map} -s {size}")),
        kind,
    );
    assert!(all_ours().len() >= 2);
}

fn ext4() {
    hooked("ext4", "dev", ragged(336));
}

fn xfs() {
    hooked("xfs", "mem", 336 * MIB);
}
