// SPDX-License-Identifier: GPL-2.0

//! Nobody can tell that the vmemmap is a cache, except by the RAM.

use std::fs;
use std::sync::Barrier;
use std::thread;

use pageinit_tests::case::skip;
use pageinit_tests::record::number;
use pageinit_tests::sys::{evicted_pages, page_size, Mapping};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{read, request};
use crate::fixtures::image::{Image, STEP};
use crate::fixtures::lazy::{arm, count, ram, reclaim, SLACK};
use crate::fixtures::memory::{noise, take_all_but};
use crate::fixtures::nvdimm::{mount, open, Region};
use crate::fixtures::system::{self, alongside, sh, write};
use crate::fixtures::view::View;

suite![
    empty_entries_bring_nothing_back,
    empty_entries_name_no_cgroup,
    every_cap_makes_progress,
    unmapped_pages_go_first,
    a_shortage_of_page_cache_unmaps_nothing,
    nothing_is_killed_beside_busy_cpus,
    a_stripe_over_five_devices,
    a_deleted_file_frees_its_space_at_once,
    an_unmounted_device_is_not_busy,
    it_counts_as_reclaimable,
    thrashing_shows,
];

fn every_cap_makes_progress() {
    const THREADS: u64 = 200;
    arm("overcommit=yes max_ram=4K");
    let image = Image::new(&Region::nvdimm(), 2 * GIB);
    let (view, start) = (image.map(), Barrier::new(THREADS as usize));
    thread::scope(|scope| {
        for number in 0..THREADS {
            let (view, start) = (&view, &start);
            scope.spawn(move || {
                start.wait();
                [1, 3].map(|window| view.load_across((4 * number + window) * STEP))
            });
        }
    });
    assert!(ram(&image.device) < 2 * MIB, "{}", read("lazy"));
}

fn unmapped_pages_go_first() {
    const KEPT: u64 = GIB / 4;
    const PIECE: u64 = 32 * MIB;
    arm("overcommit=yes max_ram=8M");
    let image = Image::new(&Region::nvdimm(), 2 * GIB);
    let view = image.map();
    image.read(&view, 0..KEPT);
    for start in (KEPT..image.size).step_by(PIECE as usize) {
        image.read(&image.map(), start..start + PIECE);
    }
    assert!(count(&image.device, "reclaimed_bytes") > 16 * MIB);
    let before = system::page_faults();
    image.read(&view, 0..KEPT);
    assert!(system::page_faults() - before < 8, "{}", read("lazy"));
}

fn a_shortage_of_page_cache_unmaps_nothing() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), GIB);
    let view = image.map();
    image.read(&view, 0..image.size);
    let (_hog, used) = (take_all_but(96 * MIB), ram(&image.device));
    sh(&format!(
        "dd if={} of=/dev/null bs=1M count=256",
        image.device.node
    ));
    assert!(ram(&image.device) + SLACK >= used, "{}", read("lazy"));
}

/// The OOM killer would fail this, as it does any test.
fn nothing_is_killed_beside_busy_cpus() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), 4 * GIB);
    let (_hog, view) = (take_all_but(96 * MIB), image.map());
    image.read(&view, 0..image.size);
    let spin: &(dyn Fn() + Sync) = &std::hint::spin_loop;
    alongside(&[spin; 8], || {
        drop(Mapping::anonymous(64 * MIB, libc::MAP_POPULATE))
    });
    assert!(count(&image.device, "reclaimed_bytes") > 16 * MIB);
}

fn a_stripe_over_five_devices() {
    const SIZE: u64 = 200 * MIB;
    arm("overcommit=yes");
    let region = Region::nvdimm();
    let legs = [(); 5].map(|()| region.create_fsdax(64 * MIB));
    let table = String::from_iter(legs.iter().map(|leg| format!(" {} 0", leg.node)));
    system::afterwards("dmsetup remove stripe");
    sh(&format!(
        "dmsetup create stripe --table '0 {} striped 5 128{table}'
        mkfs.ext4 -qF -b 4096 -m 0 -N 64 -E nodiscard -O ^has_journal /dev/mapper/stripe",
        5 * 60 * MIB / 512
    ));
    mount("/dev/mapper/stripe", "ext4");
    sh(&format!("fallocate -l {SIZE} /mnt/file"));
    let total = || legs.iter().map(reclaim).sum::<u64>();
    let (idle, view) = (total(), View::writable(&open("/mnt/file"), SIZE, 0));
    let places = (0..SIZE).step_by(192 << 10);
    places.clone().for_each(|at| view.store(at, at));
    assert!(legs.iter().map(ram).sum::<u64>() > idle + SIZE / 128);
    assert!(total() <= idle + SLACK, "{}", read("lazy"));
    places.for_each(|at| assert_eq!(view.load(at), at));
}

fn a_deleted_file_frees_its_space_at_once() {
    const SIZE: u64 = 64 * MIB;
    arm("overcommit=yes");
    let directory = Region::nvdimm().create_fsdax(128 * MIB).format("ext4");
    let path = format!("{directory}/file");
    alongside(&[&|| request("lazy", "reclaim")], || {
        for _ in 0..6 {
            // Two of them do not fit, and the journal frees blocks only at a commit.
            sh(&format!("sync; fallocate -l {SIZE} {path}"));
            let view = View::writable(&open(&path), SIZE, 0);
            (0..SIZE)
                .step_by(STEP as usize)
                .for_each(|at| view.store(at, 1));
            drop(view);
            fs::remove_file(&path).unwrap();
        }
    });
}

fn an_unmounted_device_is_not_busy() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), GIB / 2);
    alongside(&[&|| request("lazy", "reclaim")], || {
        for _ in 0..6 {
            image.scan();
            image.unmount();
            system::open_exclusively(&image.device.node);
            image.mount();
        }
    });
}

fn it_counts_as_reclaimable() {
    let bytes = |key: &str| {
        write("/proc/sys/vm/stat_refresh", "1");
        let meminfo = system::read("/proc/meminfo");
        let line = meminfo.lines().find_map(|line| line.strip_prefix(key));
        number(line.unwrap().trim_end_matches("kB")) * 1024
    };
    let ours = || bytes("KReclaimable:").saturating_sub(bytes("SReclaimable:"));
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), 2 * GIB);
    reclaim(&image.device);
    let (idle, needed) = (ours(), image.size / 64);
    image.scan();
    assert!(
        ours().abs_diff(idle + needed) < MIB,
        "{} of {needed}",
        ours()
    );
    // The kernel counts at least half of what is reclaimable as available.
    let available = bytes("MemAvailable:");
    reclaim(&image.device);
    assert!(ours() < idle + MIB);
    assert!(bytes("MemAvailable:") < available + needed / 2 + noise());
}

fn thrashing_shows() {
    arm("overcommit=yes max_ram=8M");
    let image = Image::new(&Region::nvdimm(), GIB);
    let (view, refaults) = (image.map(), || count(&image.device, "refaults"));
    for _ in 0..2 {
        image.read(&view, GIB / 4 * 3..GIB);
    }
    assert_eq!(refaults(), 0, "a set that fits");
    for _ in 0..2 {
        image.read(&view, 0..GIB);
    }
    assert!(refaults() >= GIB / 64 / 4096 / 2, "{}", read("lazy"));
}

/// Linux 6.18 reads the `struct page` that an empty entry names, at each fault and removal.
fn empty_entries_bring_nothing_back() {
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), GIB / 4);
    let (device, view) = (&image.device, image.map());
    image.read(&view, 0..image.size);
    reclaim(device);
    let faults = count(device, "faults");
    drop(view);
    image.unmount();
    assert_eq!(count(device, "faults"), faults);
}

/// `cachestat()` takes a DAX entry for a shadow of the page cache, and oopses if that names a cgroup.
fn empty_entries_name_no_cgroup() {
    const MULTI_GEN_LRU: &str = "/sys/kernel/mm/lru_gen/enabled";
    arm("overcommit=yes");
    let image = Image::new(&Region::nvdimm(), GIB / 4);
    if evicted_pages(&image.open()).is_err() {
        skip("the kernel has no cachestat()");
    }
    let view = image.map();
    image.read(&view, 0..image.size);
    reclaim(&image.device);
    // The PFNs of the guest's RAM would name the first of these.
    system::mount_pseudo("cgroup2", "/sys/fs/cgroup", "cgroup.procs");
    sh("cd /sys/fs/cgroup; echo +memory > cgroup.subtree_control; mkdir $(seq 1024)");
    system::afterwards("cd /sys/fs/cgroup; rmdir $(seq 1024)");
    // With it on, the kernel's own entries are enough for that.
    if system::exists(MULTI_GEN_LRU) {
        system::set(MULTI_GEN_LRU, "n");
    }
    let evicted = evicted_pages(&image.open()).unwrap();
    assert_eq!(evicted, image.size / page_size());
}
