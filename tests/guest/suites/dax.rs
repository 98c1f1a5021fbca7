// SPDX-License-Identifier: GPL-2.0

//! The hook under real device-dax binds.

use pageinit_tests::sys::{huge_page_size, page_size};
use pageinit_tests::{suite, GIB};

use crate::fixtures::bench::own_methods;
use crate::fixtures::debugfs::{record, request};
use crate::fixtures::hook::{all_ours, arm, rebind, verify_methods};
use crate::fixtures::nvdimm::{ragged, Region};

suite![
    base_pages,
    huge_pages,
    compound_1g,
    a_misaligned_start_is_left_to_the_kernel
];

/// Verifies each method, then uses the device with descriptors that only the module wrote.
fn check(align: u64, size: u64) {
    let region = Region::nvdimm();
    region.need_alignment(align);
    for map in ["mem", "dev"] {
        let device = region.create(&format!("-m devdax -M {map} -a {align} -s {size}"));
        let methods = if align == GIB {
            "template,stream".to_owned()
        } else {
            own_methods()
        };
        for bind in verify_methods(&device, &methods) {
            bind.assert(&format!("mode=devdax align={align} map={map}"));
        }
        request("binds", "clear");
        arm("method=stream threads=2");
        device.rebind();
        device.assert_keeps_data();
        assert_eq!(all_ours().len(), 2);
        device.destroy();
    }
}

fn base_pages() {
    check(page_size(), ragged(144));
}

fn huge_pages() {
    check(
        huge_page_size(),
        ragged(144).next_multiple_of(huge_page_size()),
    );
}

fn compound_1g() {
    // The first gigabyte goes to the info block, and the kernel seeds with the second.
    check(GIB, 4 * GIB);
}

/// The kernel accepts such a device and panics when it is written, so this test never maps it.
fn a_misaligned_start_is_left_to_the_kernel() {
    let region = Region::nvdimm();
    region.need_alignment(GIB);
    region.create("-m fsdax -s 256M");
    let device = region.create("-m devdax -M mem -a 1G -s 2G");
    arm("method=stream");
    let bind = rebind(&device);
    assert_ne!(
        bind.number("pfn") * page_size() % GIB,
        0,
        "the range is aligned after all"
    );
    bind.assert("ran=kernel reason=unaligned");
    record("hook").assert("method=stream");
}
