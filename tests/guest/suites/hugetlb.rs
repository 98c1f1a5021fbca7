// SPDX-License-Identifier: GPL-2.0

//! The tails of gigantic pages, with and without a boot-time page to compare with.

use std::fs::File;
use std::os::unix::fs::FileExt;

use pageinit_tests::case::skip;
use pageinit_tests::sys::Mapping;
use pageinit_tests::{suite, GIB};

use crate::fixtures::bench::{force, map, run, verify_everything};
use crate::fixtures::debugfs::try_request;
use crate::fixtures::system;

suite![
    with_a_reference,
    the_reference_is_left_alone,
    a_reference_in_use,
    without_a_reference
];

const NO_HVO: &str = "hugetlb_free_vmemmap=off";

fn gigantic_page() -> Mapping {
    Mapping::anonymous(GIB, libc::MAP_HUGETLB | libc::MAP_HUGE_1GB)
}

fn with_a_reference() {
    system::need_boot_argument(NO_HVO);
    map("mode=hugetlb size=2G").assert(&format!("align={GIB} reference=boot-hugetlb linear=no"));
    let samples = verify_everything();
    assert!(samples.iter().all(|sample| &sample["method"] != "kernel"));
    assert_eq!(
        try_request("run", "method=stream rounds=1 corrupt=100000"),
        Err(libc::EIO)
    );
}

/// The flags of all pages that belong to HugeTLB.
fn huge_page_flags() -> Vec<u64> {
    const KPF_HUGE: u64 = 1 << 17;
    let (file, mut flags) = (File::open("/proc/kpageflags").unwrap(), Vec::new());
    // Every 61st page of the first 8 GiB: reading them all is slow under emulation.
    for pfn in (0..2 << 20).step_by(61) {
        let mut word = [0; 8];
        if file.read_exact_at(&mut word, pfn * 8).is_ok() {
            flags.push(u64::from_ne_bytes(word));
        }
    }
    flags.retain(|flags| flags & KPF_HUGE != 0);
    flags
}

fn the_reference_is_left_alone() {
    system::need_boot_argument(NO_HVO);
    let before = huge_page_flags();
    assert!(!before.is_empty(), "the guest has no gigantic page");
    map("mode=hugetlb size=1G");
    run(&format!("method=slow,stream,floor rounds=1 {}", force()));
    assert!(
        before == huge_page_flags(),
        "the boot-time page's descriptors changed"
    );
}

/// A page that is mapped has counts in its descriptors that a fresh one lacks.
fn a_reference_in_use() {
    system::need_boot_argument(NO_HVO);
    let mut page = gigantic_page();
    page.bytes()[0] = 1;
    map("mode=hugetlb size=1G");
    for sample in run(&format!("method=slow,stream rounds=1 {}", force())) {
        assert!(
            sample.has("verify=pass") || sample.has("reason=no-reference"),
            "{sample:?}"
        );
    }
}

/// Either there is no gigantic page, or HVO has mapped its tails read-only onto one page.
fn without_a_reference() {
    if system::read("/proc/cmdline").contains(NO_HVO) {
        skip("the guest has a reference");
    }
    if system::read("/proc/cmdline").contains("hugepagesz=1G") {
        system::need(
            "/proc/sys/vm/hugetlb_optimize_vmemmap",
            "the kernel has no HVO",
        );
        assert_eq!(
            system::read("/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"),
            "1"
        );
    }
    map("mode=hugetlb size=1G").assert("reference=none");
    for sample in run(&format!("rounds=1 {}", force())) {
        sample.assert("verify=skipped reason=no-reference");
    }
}
