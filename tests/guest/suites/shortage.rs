// SPDX-License-Identifier: GPL-2.0

//! What runs without overcommit also runs with it while RAM is full, unless it cannot fit.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use pageinit_tests::case::{assert_mentions, skip};
use pageinit_tests::kernel_log::KernelLog;
use pageinit_tests::sys::{page_size, Mapping};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{read, refused, request, total};
use crate::fixtures::hook::all_ours;
use crate::fixtures::image::Image;
use crate::fixtures::lazy::{arm, count, finish};
use crate::fixtures::memory::{free_now, take_all_but};
use crate::fixtures::module;
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, sh};
use crate::supervisor::expect_report;
use crate::OPTIONS;

suite![
    a_mapping_needs_no_headroom,
    beside_dentries,
    beside_page_cache,
    beside_memory_that_can_be_swapped,
    what_cannot_fit_is_refused,
    a_reader_of_raw_pfns_waits_for_memory,
    a_memory_error_reaches_xfs,
];

/// With less than this free, RAM is full. The tests then need more than this.
const FULL: u64 = 24 * MIB;
/// The part of RAM that is filled with something that the kernel can evict.
const ROOM: u64 = 80 * MIB;

fn a_mapping_needs_no_headroom() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), GIB / 2);
    let _hog = take_all_but(FULL);
    image.scan();
    assert_eq!(count(&image.device, "refused"), 0);
}

/// Once `fill` has filled RAM, binds a large device, maps two others, and has `end` finish them.
fn works_beside<T>(fill: impl FnOnce(&Image) -> T, end: impl FnOnce()) {
    let region = Region::large_nvdimm(70 * GIB);
    arm("overcommit=yes");
    let image = Image::new(&region, GIB / 4);
    let dax = region.create_large("mem", page_size(), 2 * GIB);
    let large = region.create_fsdax(64 * GIB);
    large.unbind();
    request("binds", "clear");
    let _filling = fill(&image);
    assert!(free_now() < FULL, "{} bytes are free", free_now());

    large.bind();
    all_ours();
    large.unbind();
    image.scan();
    // While device-dax is mapped, only something else can make room.
    let view = dax.view();
    for offset in (0..GIB).step_by(256 << 10) {
        view.load(offset);
    }
    end();
    assert_eq!(read("lazy"), "");
    image.scan();
}

fn beside_dentries() {
    if OPTIONS.debug {
        // Without the module, a program that touches anonymous memory is killed there too.
        skip("KASAN's quarantine keeps the dentries that reclaim frees");
    }
    let look_up_what_is_not_there = |image: &Image| {
        let hog = take_all_but(ROOM);
        for number in 0..1 << 20 {
            if number % 4096 == 0 && free_now() < FULL - 4 * MIB {
                break;
            }
            fs::metadata(format!("{}/{number:0250}", image.directory)).unwrap_err();
        }
        hog
    };
    works_beside(look_up_what_is_not_there, finish);
}

/// Leaves RAM full of clean page cache, which lasts while the file is open.
fn fill_page_cache(image: &Image) -> (File, File) {
    let (hog, disk) = (take_all_but(ROOM), File::open(&image.device.node).unwrap());
    io::copy(&mut (&disk).take(2 * ROOM), &mut io::sink()).unwrap();
    (hog, disk)
}

fn beside_page_cache() {
    works_beside(fill_page_cache, || request("hook", "off"));
}

fn beside_memory_that_can_be_swapped() {
    system::need("/sys/power/disk", "the kernel cannot hibernate");
    let swap = Region::nvdimm().create_fsdax(256 * MIB).node;
    system::afterwards(&format!("swapoff {swap}"));
    sh(&format!("mkswap {swap}; swapon {swap}"));
    // The kernel's own image need not fit. The ranges are finished before that is tried.
    expect_report("page allocation failure:");
    let hibernate = || drop(system::rehearse_sleep("freezer", "disk"));
    works_beside(|_| take_all_but(4 * MIB), hibernate);
}

/// The OOM killer would fail this, as it does any test.
fn what_cannot_fit_is_refused() {
    module::reload("hook=5");
    let device = Region::large_nvdimm(64 * GIB).create_large("mem", page_size(), 64 * GIB);
    let _hog = take_all_but(48 * MIB);
    let mut log = KernelLog::from_now();
    refused("lazy", "finish", libc::ENOMEM, "memory");
    assert_mentions(&log.take().join("\n"), "pageinit: lazy: refused");
    let refusals = count(&device, "refused");
    assert!(refusals > 0 && total("refused") == refusals);

    refused("hook", "off", libc::ENOMEM, "memory");
    if system::exists("/sys/power/disk") {
        system::rehearse_sleep("freezer", "disk").expect_err("hibernation went on");
    }
    assert!(count(&device, "refused") > refusals);
    // The attempts have not used the memory up.
    drop(Mapping::anonymous(24 * MIB, libc::MAP_POPULATE));
    device.assert_keeps_data();
    device.unbind();
    request("hook", "off");
}

fn a_reader_of_raw_pfns_waits_for_memory() {
    const INJECTOR: &str = "/sys/kernel/debug/hwpoison";
    const PFNS: u64 = 8000;
    system::afterwards("rmmod hwpoison_inject");
    system::try_sh("modprobe hwpoison_inject");
    system::need(INJECTOR, "the kernel has no hwpoison_inject");
    // With the filter on, it only looks at a page of a device.
    system::write(&format!("{INJECTOR}/corrupt-filter-enable"), "1");
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), 4 * GIB);
    let first = (image.device.attribute("resource") + GIB) / page_size();
    let _filling = fill_page_cache(&image);
    let mut file = File::create(format!("{INJECTOR}/corrupt-pfn")).unwrap();
    for pfn in (0..PFNS).map(|index| first + index * 64) {
        file.write_all(pfn.to_string().as_bytes()).unwrap();
    }
    assert!(count(&image.device, "faults") >= PFNS, "{}", read("lazy"));
    assert_eq!(count(&image.device, "refused"), 0);
    image.read(&image.map(), GIB..2 * GIB);
}

fn a_memory_error_reaches_xfs() {
    arm("overcommit=yes");
    let device = Region::nvdimm().create_fsdax(GIB);
    let directory = device.format("xfs");
    // The second allocation group's headers, whose `struct page`s nothing has needed.
    let mut superblock = [0; 88];
    device.open().read_exact_at(&mut superblock, 0).unwrap();
    let blocks = u32::from_be_bytes(superblock[84..].try_into().unwrap());
    let headers = device.attribute("resource") + u64::from(blocks) * page_size();

    sh(&format!(
        "cd {directory}; fallocate -l 256M before; dd if=/dev/zero of=data bs=1M count=32"
    ));
    let _hog = take_all_but(16 * MIB);
    // This uses up whatever the module has put by.
    system::try_sh(&format!("vmtouch -qt {directory}/data"));
    let mut log = KernelLog::from_now();
    system::report_memory_failure(headers);
    assert_mentions(&log.take().join("\n"), "shutting down filesystem");
    File::create(format!("{directory}/file")).expect_err("XFS goes on writing");
}
