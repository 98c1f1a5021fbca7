// SPDX-License-Identifier: GPL-2.0

//! The `struct page`s that reclaim has to leave.

use std::os::unix::fs::FileExt;

use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::image::{Image, STEP};
use crate::fixtures::lazy::{arm, assert_gives_back, count, reclaim};
use crate::fixtures::memory::pattern;
use crate::fixtures::nvdimm::{open, Device, Region};
use crate::fixtures::system::{self, sh};
use crate::fixtures::view::View;

suite![pinned_pages, a_poisoned_page, the_pages_of_dm_writecache,];

fn pinned_pages() {
    let region = Region::nvdimm();
    arm("overcommit=yes max_ram=1M");
    let image = Image::new(&region, GIB);
    let dax = region.create_large("mem", page_size(), 2 * GIB);
    let places = Vec::from_iter((0..GIB).step_by(STEP as usize));
    let check = |device: &Device, view: View| {
        let idle = reclaim(device);
        let words = Vec::from_iter(places.iter().map(|&at| view.load(at)));
        let pins = view.pin(&places);
        drop(view);
        // That is twice the cap.
        assert!(reclaim(device) >= places.len() as u64 * page_size());
        assert_eq!(pins.release(places.len()), words);
        assert_gives_back(device, idle);
    };
    check(&image.device, image.map());
    check(&dax, dax.view());
    image.scan();
}

fn a_poisoned_page() {
    const PLACE: u64 = 701 * MIB;
    arm("overcommit=yes");
    let device = Region::nvdimm().create_large("mem", page_size(), GIB);
    let written_after_reclaim = || {
        reclaim(&device);
        count(&device, "written")
    };
    // The kernel marks only a page that has been mapped.
    device.view().load(PLACE);
    let healthy = written_after_reclaim();
    device.view().load(PLACE);
    system::report_memory_failure(device.attribute("resource") + PLACE);
    assert!(written_after_reclaim() > healthy);
}

fn the_pages_of_dm_writecache() {
    const CACHE: u64 = 256 * MIB;
    system::need_module("dm_writecache");
    let region = Region::nvdimm();
    let origin = region.create_fsdax(32 * MIB);
    arm("overcommit=yes");
    let cache = region.create_fsdax(CACHE);
    cache.use_as_write_cache_of(&origin);
    assert!(reclaim(&cache) >= cache.attribute("size") / 64);

    let data = pattern(4 * MIB);
    open("/dev/mapper/cached").write_all_at(&data, 0).unwrap();
    reclaim(&cache);
    // Writing back hands the cache's pages to the block layer.
    sh("dmsetup message cached 0 flush");
    let mut copy = vec![0; data.len()];
    origin.open().read_exact_at(&mut copy, 0).unwrap();
    assert!(copy == data, "the data did not reach the origin");
}
