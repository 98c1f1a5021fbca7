// SPDX-License-Identifier: GPL-2.0

//! A memory error in a mapped page is handled after reclaim as it is without.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};

use pageinit_tests::case::assert_mentions;
use pageinit_tests::kernel_log::KernelLog;
use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, MIB};

use crate::fixtures::lazy::{arm, count, reclaim};
use crate::fixtures::memory::random;
use crate::fixtures::nvdimm::{open, Device, Region};
use crate::fixtures::system::{self, sh, wait_until};
use crate::fixtures::view::View;

suite![on_device_dax, on_ext4, on_xfs];

static SIGNALS: AtomicU32 = AtomicU32::new(0);

extern "C" fn count_signal(_: i32) {
    SIGNALS.fetch_add(1, Ordering::Relaxed);
}

/// Reports an error at `place` in `device`, which this process has mapped and used.
fn assert_is_handled(device: &Device, place: u64) {
    // SAFETY: The handler only adds to an atomic.
    unsafe { libc::signal(libc::SIGBUS, count_signal as extern "C" fn(i32) as usize) };
    let (signals, used) = (SIGNALS.load(Ordering::Relaxed), count(device, "written"));
    reclaim(device);
    let healthy = count(device, "written");
    assert!(healthy < used, "reclaim left the page");
    let mut log = KernelLog::from_now();
    system::report_memory_failure(device.attribute("resource") + place);
    assert_mentions(&log.take().join("\n"), "dax page: Recovered");
    wait_until("SIGBUS comes", || SIGNALS.load(Ordering::Relaxed) > signals);
    reclaim(device);
    assert!(count(device, "written") > healthy, "the poison is lost");
}

fn on_device_dax() {
    const PLACE: u64 = 200 * MIB;
    arm("overcommit=yes");
    let region = Region::nvdimm();
    for align in [page_size(), 2 * MIB] {
        let device = region.create_large("mem", align, 256 * MIB);
        let view = device.view();
        view.load(PLACE);
        assert_is_handled(&device, PLACE);
    }
}

/// A place where `disk` has `salt`.
fn find(disk: &File, size: u64, salt: u64) -> u64 {
    let has_it = |&place: &u64| {
        let mut word = [0; 8];
        disk.read_exact_at(&mut word, place).unwrap();
        u64::from_ne_bytes(word) == salt
    };
    (0..size)
        .step_by(MIB as usize)
        .find(has_it)
        .expect("no block has it")
}

fn on_a_file(kind: &str) {
    const SIZE: u64 = 4 * MIB;
    arm("overcommit=yes");
    let device = Region::nvdimm().create_fsdax(512 * MIB);
    let directory = device.format(kind);
    sh(&format!("fallocate -l 256M {directory}/before"));
    let (file, salt) = (open(&format!("{directory}/file")), random());
    let data = salt.to_ne_bytes().repeat(SIZE as usize / 8);
    file.write_all_at(&data, 0).unwrap();
    file.sync_all().unwrap();
    let view = View::read_only(&file, SIZE);
    for at in (0..SIZE).step_by(page_size() as usize) {
        view.load(at);
    }
    assert_is_handled(
        &device,
        find(&device.open(), device.attribute("size"), salt),
    );
}

fn on_ext4() {
    on_a_file("ext4");
}

fn on_xfs() {
    on_a_file("xfs");
}
