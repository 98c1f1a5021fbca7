// SPDX-License-Identifier: GPL-2.0

//! Ranges that the kernel has bound already are taken over while they are in use.

use std::os::unix::fs::FileExt;
use std::{process, thread};

use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{read, record, records, request, total};
use crate::fixtures::image::Image;
use crate::fixtures::lazy::{arm, line_of, reclaim, SLACK};
use crate::fixtures::memory::{self, memmap_pages, random, target, Baseline};
use crate::fixtures::module;
use crate::fixtures::nvdimm::{open, Region};
use crate::fixtures::system::{self, alongside, sh};
use crate::fixtures::view::{reflink, View};

suite![
    a_mounted_image_under_load,
    mapped_device_dax,
    beside_a_frozen_file_system,
    reflinked_files_that_are_mapped,
    not_under_dm_writecache,
    only_named_devices_with_their_struct_pages_in_ram,
];

fn a_mounted_image_under_load() {
    let image = Image::new(&Region::nvdimm(), 5 * GIB);
    let device = &image.device;
    module::unload();
    image.unmount();
    device.unbind();
    let (unbound, memmap) = (Baseline::take(), memmap_pages());
    device.bind();
    image.mount();
    let free = memory::free();

    let view = image.map();
    image.read(&view, 0..2 * GIB);
    let mapped = || image.read(&view, 0..GIB / 4);
    let faulting = || image.read(&image.map(), 3 * GIB..3 * GIB + GIB / 4);
    alongside(&[&mapped, &faulting], || {
        module::load("hook=5 adopt=yes");
        record("binds").assert(&format!("ran=adopted device={}", device.name));
        (0..3).for_each(|_| request("lazy", "reclaim"));
    });
    assert_eq!(total("missed"), 0);
    reclaim(device);
    let gained = memory::free().saturating_sub(free);
    assert!(
        target(gained) >= image.size / 64 / 100 * 95,
        "{gained} bytes"
    );

    // It is the kernel's device again, and goes as any other.
    alongside(&[&mapped, &faulting], || {
        request("hook", "off");
        module::unload();
    });
    image.read(&view, 0..image.size);
    drop(view);
    image.unmount();
    device.unbind();
    assert_eq!(memmap_pages(), memmap);
    unbound.assert_restored();
    device.bind();
    image.mount();
    image.read(&image.map(), 0..GIB);
}

fn mapped_device_dax() {
    let region = Region::nvdimm();
    for align in [page_size(), 2 * MIB] {
        let device = region.create_large("mem", align, GIB);
        let (view, salt) = (device.view(), random());
        let places = Vec::from_iter((0..GIB / 2).step_by(8 * MIB as usize));
        places.iter().for_each(|&at| view.store(at, salt));
        let pins = view.pin(&places);
        arm("overcommit=yes adopt=yes");
        // Each pin keeps the vmemmap of its page. Only x86-64 shares the tails of a huge one.
        let frames = match (align == page_size(), cfg!(target_arch = "x86_64")) {
            (true, _) => 1,
            (false, true) => 2,
            (false, false) => 8,
        };
        let kept = places.len() as u64 * frames * page_size();
        assert!(reclaim(&device) <= kept + SLACK, "{}", read("lazy"));
        assert_eq!(pins.release(places.len()), vec![salt; places.len()]);
        view.store(GIB / 4 * 3, salt);
        places
            .iter()
            .for_each(|&at| assert_eq!(view.load(at), salt));
        drop(view);
        // An adopted range can also go while it is lazy.
        device.assert_keeps_data();
        device.unbind();
        request("hook", "off");
    }
}

fn beside_a_frozen_file_system() {
    let device = Region::nvdimm().create_fsdax(256 * MIB);
    let directory = device.format("ext4");
    sh(&format!("fallocate -l 8M {directory}/file"));
    let view = View::writable(&open(&format!("{directory}/file")), 8 * MIB, 0);
    view.store(0, 1);
    let thaw = format!("fsfreeze --unfreeze {directory}");
    system::afterwards(&thaw);
    sh(&format!("fsfreeze --freeze {directory}"));
    thread::scope(|scope| {
        let writer = scope.spawn(|| view.store(4 * MIB, 2));
        let is_waiting = || {
            system::try_sh(&format!(
                "grep 'State:.D' /proc/{}/task/*/status",
                process::id()
            ))
            .status
                == Some(0)
        };
        system::wait_until("the writer waits", is_waiting);
        arm("overcommit=yes adopt=yes");
        reclaim(&device);
        assert!(!writer.is_finished());
        sh(&thaw);
    });
    reclaim(&device);
    assert_eq!([view.load(0), view.load(4 * MIB)], [1, 2]);
}

fn reflinked_files_that_are_mapped() {
    const SIZE: u64 = 16 * MIB;
    let device = Region::nvdimm().create_fsdax(512 * MIB);
    let directory = device.format("xfs");
    let files = ["original", "copy"].map(|name| open(&format!("{directory}/{name}")));
    let salt = random();
    let data = salt.to_ne_bytes().repeat(SIZE as usize / 8);
    files[0].write_all_at(&data, 0).unwrap();
    reflink(&files[0], &files[1]);
    let views = files.each_ref().map(|file| View::read_only(file, SIZE));
    let read_both = || {
        for at in (0..SIZE).step_by(256 << 10) {
            assert_eq!(views.each_ref().map(|view| view.load(at)), [salt; 2]);
        }
    };
    read_both();
    arm("overcommit=yes adopt=yes");
    assert!(reclaim(&device) < SIZE / 64 / 2, "{}", read("lazy"));
    read_both();
}

/// Nothing in their `struct page`s shows that it has taken the pages.
fn not_under_dm_writecache() {
    system::need_module("dm_writecache");
    let region = Region::nvdimm();
    let [origin, cache] = [32 * MIB, 256 * MIB].map(|size| region.create_fsdax(size));
    cache.use_as_write_cache_of(&origin);
    arm(&format!("overcommit=yes adopt=yes device={}", cache.name));
    record("binds").assert("reason=device-mapper");
    assert!(line_of(&cache).is_none());
}

fn only_named_devices_with_their_struct_pages_in_ram() {
    let region = Region::nvdimm();
    let [named, other, altmap] =
        ["mem", "mem", "dev"].map(|map| region.create_large(map, page_size(), GIB));
    arm(&format!(
        "overcommit=yes adopt=yes device={},{}",
        named.name, altmap.name
    ));
    let adopted = [&named, &other, &altmap].map(|device| line_of(device).is_some());
    assert_eq!(adopted, [true, false, false]);
    let binds = records("binds");
    let says_why = binds
        .iter()
        .any(|it| it["device"] == altmap.name && it.get("reason").is_some());
    assert!(says_why, "{binds:#?}");
    altmap.assert_keeps_data();
}
