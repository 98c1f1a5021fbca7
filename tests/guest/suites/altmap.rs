// SPDX-License-Identifier: GPL-2.0

//! `map=dev`: a test namespace whose descriptors lie in its own first pages, on a real NVDIMM.

use std::os::unix::fs::FileExt;

use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::bench::{map, startable, verified, verify_everything};
use crate::fixtures::debugfs::{self, record, refused, request};
use crate::fixtures::memory::{noise, pattern, Baseline};
use crate::fixtures::nvdimm::Region;

suite![
    every_method_verifies,
    descriptors_take_no_ram,
    a_claimed_device_is_left_alone
];

fn every_method_verifies() {
    let start = Region::nvdimm().base();
    let descriptor_size = debugfs::descriptor_size();
    for (kind, offset, size) in [
        ("mode=fsdax", 0, 256 * MIB),
        ("mode=fsdax", 18 * MIB, 8 * MIB),
        ("mode=devdax", 0, 130 * MIB),
        ("mode=devdax align=2M", 2 * MIB, 256 * MIB),
        (
            "mode=devdax align=1G",
            start.next_multiple_of(GIB) - start,
            2 * GIB,
        ),
    ] {
        let base = start + startable(offset);
        let namespace = map(&format!(
            "{kind} size={size} map=dev base={base:#x} overwrite=yes"
        ));
        let (pfn, pages) = (namespace.number("pfn"), namespace.number("pages"));
        assert_eq!((pfn + pages) * page_size(), base + size, "{namespace:?}");
        assert!(
            pfn * page_size() - base >= pages * descriptor_size,
            "{namespace:?}"
        );
        assert_eq!(
            pfn * page_size() % namespace.number("align"),
            0,
            "{namespace:?}"
        );
        // With an altmap no tails are shared.
        for sample in verify_everything() {
            sample.assert(&format!("map=dev pages={pages} descriptors={pages}"));
        }
        verified("method=stream threads=2 rounds=1");
    }
}

fn descriptors_take_no_ram() {
    let base = Region::nvdimm().base();
    let baseline = Baseline::take();
    map(&format!("size=4G map=dev base={base:#x} overwrite=yes"));
    assert!(record("footprint").number("descriptor_bytes") >= 56 * MIB);
    assert!(
        baseline.fall() < 4 * MIB + noise(),
        "{} bytes of RAM went",
        baseline.fall()
    );
    request("namespace", "none");
    baseline.assert_restored();
}

fn a_claimed_device_is_left_alone() {
    let region = Region::nvdimm();
    let device = region.create("-m raw -s 128M");
    let data = pattern(MIB);
    let file = device.open();
    file.write_all_at(&data, 0).unwrap();
    file.sync_all().unwrap();

    for words in ["size=128M", "size=256M map=dev overwrite=yes"] {
        refused(
            "namespace",
            format!("{words} base={:#x}", region.base()),
            libc::EBUSY,
            "base",
        );
    }
    crate::fixtures::system::write("/proc/sys/vm/drop_caches", "1");
    let mut after = vec![0; data.len()];
    file.read_exact_at(&mut after, 0).unwrap();
    assert!(after == data, "the refused request wrote to the device");
}
