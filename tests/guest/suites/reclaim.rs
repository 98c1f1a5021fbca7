// SPDX-License-Identifier: GPL-2.0

//! Overcommitted `struct page`s are a cache, and their RAM comes back.

use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{process, thread};

use pageinit_tests::record::number;
use pageinit_tests::sys::{page_size, Mapping};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{read, request};
use crate::fixtures::image::{Image, STEP};
use crate::fixtures::lazy::{arm, assert_gives_back, count, ram, reclaim, some_of, SLACK};
use crate::fixtures::memory::{free_now, noise, random, take_all_but, target, Baseline};
use crate::fixtures::module;
use crate::fixtures::nvdimm::{mount_at, open, Region};
use crate::fixtures::system::{self, sh, wait_until, write};
use crate::fixtures::view::{reflink, View};
use crate::supervisor::expect_report;
use crate::OPTIONS;

suite![
    a_set_that_fits_is_left_alone,
    each_trigger_gives_back,
    an_image_whose_struct_pages_exceed_ram,
    the_cap_holds,
    a_cgroup_starves_nobody_else,
    a_job_that_pins_pays_for_it,
    ext4_loses_no_dirty_page,
    xfs_loses_no_dirty_page,
    reflinked_files,
    a_reflinked_page_that_is_pinned,
    huge_pages_that_are_mapped_twice,
    device_dax_once_it_is_unmapped,
    device_dax_after_its_driver_is_reloaded,
    a_fault_thaws_what_is_frozen,
];

/// An image of 128G under `--full`, and otherwise of `usual` bytes.
fn large_image(usual: u64) -> Image {
    let size = if OPTIONS.full { 128 * GIB } else { usual };
    Image::new(&Region::large_nvdimm(size + GIB), size)
}

fn a_set_that_fits_is_left_alone() {
    arm("overcommit=yes max_ram=32M");
    let image = Image::new(&Region::nvdimm(), GIB);
    let reclaimed = count(&image.device, "reclaimed_bytes");
    image.scan();
    let used = ram(&image.device);
    assert!(used >= GIB / 64, "{}", read("lazy"));
    // A worker that should not run gets the time to.
    thread::sleep(Duration::from_secs(1));
    image.scan();
    assert_eq!(ram(&image.device), used);
    assert_eq!(count(&image.device, "reclaimed_bytes"), reclaimed);
}

fn each_trigger_gives_back() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), GIB);
    let (device, whole) = (&image.device, 0..image.size);
    let (idle, needed) = (ram(device), image.size / 64);
    let is_given_back_by = |what: &str, trigger: &dyn Fn()| {
        let (used, free) = (ram(device), free_now());
        let reclaimed = count(device, "reclaimed_bytes");
        assert!(used >= needed, "before {what}: {}", read("lazy"));
        trigger();
        wait_until(what, || ram(device) <= idle + SLACK);
        assert!(count(device, "reclaimed_bytes") - reclaimed > needed / 2);
        assert!(count(device, "peak_bytes") >= used);
        wait_until("it is free", || free_now() + noise() + idle > free + needed);
    };
    // The file stays mapped, so each read faults it in again.
    let view = image.map();
    image.read(&view, whole.clone());
    is_given_back_by("reclaim works", &|| assert_gives_back(device, idle));
    image.read(&view, whole);
    let (mapped, drop_caches) = (ram(device), || write("/proc/sys/vm/drop_caches", "2"));
    drop_caches();
    assert!(
        ram(device) + SLACK >= mapped,
        "drop_caches took mapped pages"
    );
    drop(view);
    is_given_back_by("drop_caches works", &drop_caches);
    image.scan();
    is_given_back_by("umount works", &|| image.unmount());
}

fn an_image_whose_struct_pages_exceed_ram() {
    module::reload("hook=5");
    let image = large_image(8 * GIB);
    let _hog = (!OPTIONS.full).then(|| take_all_but(48 * MIB));
    let baseline = Baseline::take();
    image.scan();
    assert!(count(&image.device, "peak_bytes") < image.size / 64);
    baseline.assert_within(target(4 * MIB));
}

fn the_cap_holds() {
    const PIECE: u64 = 64 * MIB;
    module::reload("hook=5 max_ram=16M");
    let image = large_image(3 * GIB);
    let (device, baseline, view) = (&image.device, Baseline::take(), image.map());
    for start in (0..image.size).step_by(PIECE as usize) {
        image.read(&view, start..start + PIECE);
        // KASAN's quarantine would count too.
        let fall = baseline.fall_now();
        assert!(OPTIONS.debug || fall <= 18 * MIB, "{fall} bytes at {start}");
    }
    assert!(count(device, "peak_bytes") <= 18 * MIB, "{}", read("lazy"));

    // What was faulted last is still there, and what was faulted long ago is not.
    let cost = |start: u64| {
        let allocated = || ram(device) + count(device, "reclaimed_bytes");
        let before = allocated();
        image.read(&view, start..start + PIECE);
        allocated().saturating_sub(before)
    };
    assert!(cost(image.size - PIECE) < PIECE / 128, "{}", read("lazy"));
    assert!(cost(GIB) > PIECE / 128, "{}", read("lazy"));
}

/// Runs `job` in a memory cgroup that has this limit, and is named after it.
fn in_a_cgroup<T>(limit: &str, job: impl FnOnce() -> T) -> T {
    system::mount_pseudo("cgroup2", "/sys/fs/cgroup", "cgroup.procs");
    let enter = |group| {
        format!(
            "echo {} > /sys/fs/cgroup/{group}/cgroup.procs",
            process::id()
        )
    };
    system::afterwards(&format!(
        "cd /sys/fs/cgroup; echo $$ > cgroup.procs; {}; echo 1 > {limit}/cgroup.kill
        until rmdir {limit}; do sleep 0.1; done",
        enter(".")
    ));
    sh(&format!(
        "cd /sys/fs/cgroup; echo +memory > cgroup.subtree_control
        mkdir {limit}; echo {limit} > {limit}/memory.max; {}",
        enter(limit)
    ));
    let result = job();
    sh(&enter("."));
    result
}

/// The OOM killer would fail this, as it does any test.
fn a_cgroup_starves_nobody_else() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), 6 * GIB);
    let (_hog, view) = (take_all_but(80 * MIB), image.map());
    in_a_cgroup("32M", || image.read(&view, 0..image.size));
    // This fitted before the job, whose mapping is still there.
    drop(Mapping::anonymous(56 * MIB, libc::MAP_POPULATE));
    image.read(&view, 0..GIB);
}

/// The greedy job's pins keep three times as much in `struct page`s as its limit allows.
fn a_job_that_pins_pays_for_it() {
    const MODEST: u64 = GIB / 2;
    expect_report("invoked oom-killer");
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), MODEST + 3 * GIB);
    let (_hog, idle) = (take_all_but(104 * MIB), ram(&image.device));
    let [modest, mut greedy] =
        [("32M", 0..MODEST), ("16M", MODEST..image.size)].map(|(limit, part)| {
            let places = Vec::from_iter(part.step_by(STEP as usize));
            in_a_cgroup(limit, || {
                // It inherits the pipe that has the pins.
                let _pins = image.map().pin(&places);
                system::start("exec sleep 1000")
            })
        });
    let charged = || number(&system::read("/sys/fs/cgroup/32M/memory.current"));
    sh("echo 4M > /sys/fs/cgroup/32M/memory.high");
    assert!(reclaim(&image.device) >= image.size / 64);
    assert!(!greedy.has_ended(), "it was killed with memory to spare");
    assert!(charged() < MODEST / 64 / 2);
    // This fitted before the jobs.
    drop(Mapping::anonymous(72 * MIB, libc::MAP_POPULATE));
    assert!(greedy.has_ended(), "{}", read("lazy"));
    assert!(charged() >= MODEST / 64);
    drop(modest);
    system::wait_until("the charge has gone with the pins", || {
        charged() < MODEST / 64 / 2
    });
    assert_gives_back(&image.device, idle);
    image.scan();
}

/// The parts of files that the kernel has flushed since the trace was cleared, in bytes.
fn flushed() -> Vec<std::ops::Range<u64>> {
    let part = |line: &str| {
        let (first, pages) = line.split_once(" pgoff ")?.1.split_once(" pglen ")?;
        Some(number(first) * page_size()..(number(first) + number(pages)) * page_size())
    };
    let trace = system::read("/sys/kernel/tracing/trace");
    trace.lines().filter_map(part).collect()
}

/// An emulator has no cache that could lose a store, so the kernel's trace is the witness.
fn loses_no_dirty_page(kind: &str) {
    const SIZE: u64 = 320 * MIB;
    arm("overcommit=yes");
    let device = Region::nvdimm().create_fsdax(512 * MIB);
    let (directory, idle) = (device.format(kind), ram(&device));
    sh(&format!("fallocate -l {SIZE} {directory}/file"));
    let file = open(&format!("{directory}/file"));
    // The last 64K can only be mapped page by page.
    file.set_len(SIZE + (64 << 10)).unwrap();
    let places = Vec::from_iter((SIZE - 16 * STEP..=SIZE).step_by(512 << 10));
    system::set(
        "/sys/kernel/tracing/events/fs_dax/dax_writeback_one/enable",
        "1",
    );

    let mut salt = 0;
    for flags in [libc::MAP_SYNC, 0] {
        let view = View::writable(&file, SIZE + (64 << 10), flags);
        for _ in 0..2 {
            salt = random();
            write("/sys/kernel/tracing/trace", "");
            places.iter().for_each(|&at| view.store(at, salt ^ at));
            assert!(ram(&device) > idle + SLACK, "{}", read("lazy"));
            request("lazy", "reclaim");
            file.sync_all().unwrap();
            let flushed = flushed();
            for at in &places {
                let is_flushed = flushed.iter().any(|part| part.contains(at));
                assert!(is_flushed, "fsync left out {at:#x}: {flushed:x?}");
                assert_eq!(view.load(*at), salt ^ at);
            }
            assert_gives_back(&device, idle);
        }
    }
    drop(file);
    sh(&format!("umount {directory}"));
    mount_at(&device.node, kind, &directory);
    let (file, mut word) = (open(&format!("{directory}/file")), [0; 8]);
    for at in places {
        file.read_exact_at(&mut word, at).unwrap();
        assert_eq!(u64::from_ne_bytes(word), salt ^ at);
    }
}

fn ext4_loses_no_dirty_page() {
    loses_no_dirty_page("ext4");
}

fn xfs_loses_no_dirty_page() {
    loses_no_dirty_page("xfs");
}

/// Each file has one mapping, since the kernel itself warns when a shared block gets a second.
fn reflinked_files() {
    const SIZE: u64 = 16 * MIB;
    arm("overcommit=yes");
    let device = Region::nvdimm().create_fsdax(512 * MIB);
    let directory = device.format("xfs");
    sh(&format!("fallocate -l 256M {directory}/before"));
    let files = ["original", "copy"].map(|name| open(&format!("{directory}/{name}")));
    let salt = random();
    let data = salt.to_ne_bytes().repeat(SIZE as usize / 8);
    files[0].write_all_at(&data, 0).unwrap();
    reflink(&files[0], &files[1]);

    let idle = reclaim(&device);
    let views = files.each_ref().map(|file| View::writable(file, SIZE, 0));
    for _ in 0..2 {
        for at in (0..SIZE).step_by(256 << 10) {
            assert_eq!(views.each_ref().map(|view| view.load(at)), [salt; 2]);
        }
        assert!(ram(&device) > idle + SLACK, "{}", read("lazy"));
        assert_gives_back(&device, idle);
    }
    views[1].store(0, !salt);
    files[1].sync_all().unwrap();
    assert_gives_back(&device, idle);
    assert_eq!(views.each_ref().map(|view| view.load(0)), [salt, !salt]);
}

/// The kernel warns if a fault finds a shared block pinned. With the planted fault the pin seems to come
/// just as reclaim unmaps the page.
fn a_reflinked_page_that_is_pinned() {
    const SIZE: u64 = 4 * MIB;
    arm("overcommit=yes");
    let device = Region::nvdimm().create_fsdax(512 * MIB);
    let directory = device.format("xfs");
    sh(&format!("fallocate -l 256M {directory}/before"));
    let files = ["original", "copy"].map(|name| open(&format!("{directory}/{name}")));
    let salt = random();
    let data = salt.to_ne_bytes().repeat(SIZE as usize / 8);
    files[0].write_all_at(&data, 0).unwrap();
    reflink(&files[0], &files[1]);
    let idle = reclaim(&device);
    for fault in [0, 10] {
        module::plant(fault);
        let view = View::read_only(&files[0], SIZE);
        let pins = view.pin(&[0]);
        for _ in 0..2 {
            reclaim(&device);
            assert_eq!([view.load(0), view.load(page_size())], [salt; 2]);
        }
        assert_eq!(pins.release(1), [salt]);
        assert_gives_back(&device, idle);
    }
}

/// Their second reference is no pin.
fn huge_pages_that_are_mapped_twice() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), GIB / 4);
    let (idle, views) = (ram(&image.device), [image.map(), image.map()]);
    for _ in 0..2 {
        (views.iter()).for_each(|view| image.read(view, 0..image.size));
        assert_gives_back(&image.device, idle);
    }
}

fn device_dax_once_it_is_unmapped() {
    let region = Region::nvdimm();
    arm("overcommit=yes");
    let layouts = [(page_size(), GIB / 2), (2 * MIB, GIB), (GIB, 4 * GIB)];
    let usable = if cfg!(target_arch = "x86_64") { 3 } else { 2 };
    for (align, size) in some_of(&layouts[..usable], 2).into_iter().rev() {
        let device = region.create_large("mem", align, size);
        let (idle, salt) = (ram(&device), random());
        let places = || (0..device.attribute("size")).step_by(4 * MIB as usize);
        let check = |view: &View| places().for_each(|at| assert_eq!(view.load(at), salt ^ at));
        let view = device.view();
        places().for_each(|at| view.store(at, salt ^ at));
        assert!(align == GIB || ram(&device) > idle + SLACK);
        request("lazy", "reclaim");
        check(&view);
        drop(view);
        for _ in 0..2 {
            assert_gives_back(&device, idle);
            check(&device.view());
        }
    }
}

/// In older kernels the function that is hooked goes with the driver.
fn device_dax_after_its_driver_is_reloaded() {
    arm("overcommit=yes");
    let device = Region::nvdimm().create_large("mem", 2 * MIB, GIB);
    for round in 0..3 {
        let (idle, view) = (ram(&device), device.view());
        (0..64).for_each(|index| view.store(index * 8 * MIB, round));
        assert!(ram(&device) > idle + SLACK);
        assert_eq!(count(&device, "faults"), 0, "{}", read("lazy"));
        drop(view);
        assert_gives_back(&device, idle);
        sh("rmmod device_dax; modprobe device_dax");
        wait_until("it is bound again", || device.is_bound());
        wait_until("it has its file", || system::exists(&device.node));
    }
}

/// A DAX fault that took a frozen entry for a mapped one would go on to fault on the vmemmap.
fn a_fault_thaws_what_is_frozen() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), 3 * GIB);
    let view = image.map();
    let length = Duration::from_secs(if OPTIONS.full { 120 } else { 5 });
    let start = Instant::now();
    system::alongside(&[&|| request("lazy", "reclaim")], || {
        while start.elapsed() < length {
            for section in (0..24).rev() {
                let at = section * 128 * MIB;
                image.read(&view, at..at + STEP);
            }
            thread::sleep(Duration::from_micros(random() % 2000));
        }
    });
    assert!(count(&image.device, "reclaimed_bytes") > 0);
    assert_eq!(count(&image.device, "faults"), 0, "{}", read("lazy"));
}
