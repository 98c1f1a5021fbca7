// SPDX-License-Identifier: GPL-2.0

//! Every user of `struct page`s at once, against a reclaim that never rests.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, MIB};

use crate::fixtures::debugfs::{read, request};
use crate::fixtures::image::{Image, STEP};
use crate::fixtures::lazy::{arm, count};
use crate::fixtures::memory::random;
use crate::fixtures::nvdimm::{open, Device, Region};
use crate::fixtures::system::{alongside, is_6_18, sh};
use crate::fixtures::view::{holds_in_a_child, reflink, View};
use crate::OPTIONS;

suite![everything_against_reclaim];

/// A huge page, and some small ones after it.
const FILE: u64 = 3 * MIB;
/// What a reader reads at once.
const PIECE: u64 = 16 * MIB;

/// Writes a file through a mapping, pins it, copies it by direct I/O on `disk`, and truncates it.
fn write_files(directory: &str, disk: &File, offset: u64) {
    let files = ["source", "copy"].map(|name| open(&format!("{directory}/{name}")));
    let [source, copy] = files.each_ref().map(|file| {
        file.set_len(FILE).unwrap();
        View::writable(file, FILE, 0)
    });
    let (salt, places) = (random(), Vec::from_iter((0..FILE).step_by(128 << 10)));
    let words = Vec::from_iter(places.iter().map(|at| salt ^ at));
    let load = |view: &View| Vec::from_iter(places.iter().map(|&at| view.load(at)));
    assert_eq!(load(&source), vec![0; places.len()], "after the truncation");
    places.iter().for_each(|&at| source.store(at, salt ^ at));
    if is_6_18() {
        // It warns about a direct write whose buffer has both holes and pages of DAX.
        (8..FILE).step_by(4096).for_each(|at| source.store(at, 0));
    }
    files[0].sync_data().unwrap();
    let pins = source.pin(&places);
    source.write_to(disk, offset);
    drop(source);
    copy.read_from(disk, offset);
    files[1].sync_data().unwrap();
    assert_eq!(load(&copy), words, "after direct I/O");
    assert_eq!(pins.release(places.len()), words, "through the pins");
    files.iter().for_each(|file| file.set_len(0).unwrap());
}

/// Maps a file and its reflinked copy, changes the copy, and deletes both. Each page is mapped once for
/// each file, since the kernel itself warns otherwise.
fn share_and_delete(directory: &str) {
    let paths = ["first", "second"].map(|name| format!("{directory}/{name}"));
    let (files, salt) = (paths.each_ref().map(|path| open(path)), random());
    let data = salt.to_ne_bytes().repeat(FILE as usize / 8);
    files[0].write_all_at(&data, 0).unwrap();
    reflink(&files[0], &files[1]);
    let views = files.each_ref().map(|file| View::writable(file, FILE, 0));
    let load = |at| views.each_ref().map(|view| view.load(at));
    for at in (0..FILE).step_by(128 << 10) {
        assert_eq!(load(at), [salt; 2], "while they share");
    }
    views[1].store(FILE - 8, !salt);
    paths.iter().for_each(|path| fs::remove_file(path).unwrap());
    assert_eq!(load(FILE - 8), [salt, !salt], "after the deletion");
}

/// Has a crowd of threads fault at once, each on a window of its own.
fn stampede(image: &Image) {
    const THREADS: u64 = 200;
    let (view, start) = (&image.map(), &Barrier::new(THREADS as usize));
    let first = random() % (image.size / STEP - THREADS);
    thread::scope(|scope| {
        for window in first..first + THREADS {
            let read = move || {
                start.wait();
                image.read(view, window * STEP..(window + 1) * STEP);
            };
            let small = thread::Builder::new().stack_size(64 << 10);
            small.spawn_scoped(scope, read).unwrap();
        }
    });
}

/// Held while a child lives, which inherits what is open. That keeps a mount busy, and the kernel's
/// device_dax miscounts its `cdev` if a file stays open across a rebind.
static CHILD: Mutex<()> = Mutex::new(());

/// Nothing is mapped at the unbind, which the kernel itself would not survive.
fn rebind(dax: &Device, image: &Image) {
    let (salt, places) = (random(), (128 * MIB..256 * MIB).step_by(4 * MIB as usize));
    let view = dax.view();
    places.clone().for_each(|at| view.store(at, salt ^ at));
    drop(view);
    CHILD.lock().map(|_childless| dax.rebind()).unwrap();
    let view = dax.view();
    places.for_each(|at| assert_eq!(view.load(at), salt ^ at));

    image.scan();
    CHILD.lock().map(|_childless| image.unmount()).unwrap();
    image.device.rebind();
    image.mount();
}

fn everything_against_reclaim() {
    let region = Region::nvdimm();
    let scratch = region.create_fsdax(16 * MIB);
    let mut direct = OpenOptions::new();
    direct.read(true).write(true).custom_flags(libc::O_DIRECT);
    let disk = direct.open(&scratch.node).unwrap();
    // Faults reclaim too, once the crowd has passed the cap.
    arm("overcommit=yes max_ram=4M");
    let [image, passing] = [2048 * MIB, 256 * MIB].map(|size| Image::new(&region, size));
    let dax = region.create_large("mem", page_size(), 272 * MIB);
    let devices = [(); 2].map(|()| region.create_fsdax(512 * MIB));
    let (ext4, xfs) = (devices[0].format("ext4"), devices[1].format("xfs"));
    sh(&format!(
        "fallocate -l 256M {ext4}/before; fallocate -l 256M {xfs}/before"
    ));

    let view = image.map();
    // A page that is read all the time is only ever thawed, so most reads go elsewhere.
    let piece = |of: u64| {
        let start = random() % (of / PIECE) * PIECE;
        start..start + PIECE
    };
    let forking = || {
        let (part, _child) = (piece(image.size), CHILD.lock().unwrap());
        assert!(holds_in_a_child(|| image.is_intact(&view, part)));
    };
    let chores: [&(dyn Fn() + Sync); 8] = [
        &|| share_and_delete(&xfs),
        &|| stampede(&image),
        &|| image.read(&image.map(), piece(image.size)),
        &|| image.read(&view, piece(4 * PIECE)),
        &forking,
        &|| write_files(&ext4, &disk, 0),
        &|| write_files(&xfs, &disk, FILE),
        &|| rebind(&dax, &passing),
    ];
    let length = Duration::from_secs(if OPTIONS.full { 600 } else { 10 });
    let (start, mut passes) = (Instant::now(), 0);
    // The race has not happened until pages were really freed. The deadline fails it otherwise.
    let has_freed = || count(&image.device, "reclaimed_bytes") > 4 * MIB;
    // This fails at once if the image is not lazy.
    has_freed();
    alongside(&chores, || {
        while start.elapsed() < length || !has_freed() {
            request("lazy", "reclaim");
            passes += 1;
        }
    });
    println!("{passes} passes\n{}", read("lazy"));
}
