// SPDX-License-Identifier: GPL-2.0

//! The sizes of real machines. The supervisor's log check catches lockups and stalls.

use pageinit_tests::case::skip;
use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, TIB};

use crate::fixtures::bench::{map, verified};
use crate::fixtures::debugfs::{self, request};
use crate::fixtures::memory::{self, Baseline};

suite![a_hundred_gibibytes, a_tebibyte];

fn check(size: u64, methods: &str) {
    let pages = size / page_size();
    let needed = pages * debugfs::descriptor_size();
    if memory::free() < needed + needed / 16 {
        skip(&format!(
            "the descriptors take {} MiB, which the guest lacks",
            needed >> 20
        ));
    }
    let baseline = Baseline::take();
    map(&format!("size={size}"));
    for sample in verified(&format!("method={methods} rounds=1")) {
        sample.assert(&format!("pages={pages}"));
    }
    request("namespace", "none");
    assert!(
        baseline.fall() < needed / 100,
        "{} bytes did not come back",
        baseline.fall()
    );
}

fn a_hundred_gibibytes() {
    check(100 * GIB, "stream");
}

fn a_tebibyte() {
    check(TIB, "kernel,slow,stream");
}
