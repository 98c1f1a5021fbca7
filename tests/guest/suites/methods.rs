// SPDX-License-Identifier: GPL-2.0

//! Every method gives the kernel's bytes in every mode, and verification notices if not.

use pageinit_tests::case::{assert_mentions, skip};
use pageinit_tests::sys::{huge_page_size, page_size};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::bench::{self, force, map, run, startable, verified, verify_everything};
use crate::fixtures::debugfs::{self, read, records, request, try_request};
use crate::fixtures::memory::Baseline;
use crate::fixtures::module;

suite![
    fsdax,
    private,
    devdax_base_pages,
    devdax_2m,
    devdax_1g,
    ordinary,
    ranges_that_end_inside_a_section,
    corruption_is_seen_and_named,
    every_byte_of_a_descriptor_is_compared,
    guards_stay_untouched,
    guards_see_a_stray_write,
    starting_states,
    floor_claims_no_verification,
    auto_shows_its_choice,
    a_reader_on_another_cpu_finds_no_fault,
    bare_metal_has_no_linear_mapping,
    release_is_complete,
];

/// One small geometry of each kind that has a reference in every guest.
const KINDS: [&str; 5] = [
    "mode=fsdax size=16M",
    "mode=private size=16M",
    "mode=devdax size=16M",
    "mode=devdax size=16M align=2M",
    "mode=ordinary size=16M",
];

/// Those that this kernel has.
fn kinds() -> impl Iterator<Item = &'static str> {
    let has_private = debugfs::has_feature("private");
    (KINDS.into_iter()).filter(move |kind| has_private || !kind.contains("private"))
}

/// Verifies everything over `size` bytes, of which `descriptors` are distinct.
#[track_caller]
fn check(geometry: &str, size: u64, descriptors: u64) {
    let counts = format!(
        "size={size} pages={} descriptors={descriptors}",
        size / page_size()
    );
    map(&format!("{geometry} size={size}")).assert(&counts);
    verify_everything()
        .iter()
        .for_each(|sample| sample.assert(&counts));
}

#[track_caller]
fn check_base_pages(geometry: &str) {
    check(geometry, 256 * MIB, 256 * MIB / page_size());
}

/// Where tails are shared, a compound page has two pages of descriptors of its own.
#[track_caller]
fn check_compound(size: u64, align: u64) {
    let each = match debugfs::has_feature("shared-tails") {
        true => 2 * page_size() / debugfs::descriptor_size(),
        false => align / page_size(),
    };
    check(
        &format!("mode=devdax align={align}"),
        size,
        size / align * each,
    );
}

fn fsdax() {
    check_base_pages("mode=fsdax");
    // Alignment makes no compound pages in this mode.
    check_base_pages("mode=fsdax align=2M");
}

fn private() {
    debugfs::need_feature("private");
    check_base_pages("mode=private");
}

fn devdax_base_pages() {
    check_base_pages("mode=devdax");
}

fn devdax_2m() {
    check_compound(256 * MIB, 2 * MIB);
    if huge_page_size() != 2 * MIB {
        check_compound(GIB, huge_page_size());
    }
}

fn devdax_1g() {
    check_compound(2 * GIB, GIB);
}

fn ordinary() {
    check_base_pages("mode=ordinary");
    let linear = if debugfs::has_feature("private") {
        "no"
    } else {
        "yes"
    };
    debugfs::record("namespace").assert(&format!("reference=kernel-image linear={linear}"));
}

fn ranges_that_end_inside_a_section() {
    let vacant = map("size=1G").number("base");
    request("namespace", "none");
    for (offset, size) in [(0, 2), (2, 2), (126, 4), (62, 198)] {
        for kind in ["mode=fsdax", "mode=devdax align=2M"] {
            let base = vacant + startable(offset * MIB);
            if base != vacant + offset * MIB {
                let text = format!("{kind} size={size}M base={:#x}", vacant + offset * MIB);
                debugfs::refused("namespace", text, libc::EINVAL, "page size");
            }
            let namespace = map(&format!("{kind} size={size}M base={base:#x}"));
            assert_eq!(namespace.number("pfn"), base / page_size());
            verified("rounds=1");
            request("namespace", "none");
        }
    }
}

/// Flips the byte at `offset` after `method`, and asserts that the failure names its place.
#[track_caller]
fn assert_corruption_found(method: &str, offset: u64) {
    let size = debugfs::descriptor_size();
    let pfn = debugfs::record("namespace").number("pfn") + offset / size;
    request("results", "clear");
    let text = format!("method={method} rounds=3 corrupt={offset} {}", force());
    assert_eq!(
        try_request("run", &text),
        Err(libc::EIO),
        "{text}: {}",
        read("namespace")
    );

    let sample = debugfs::record("results");
    sample.assert("verify=fail round=1");
    assert_eq!(
        (sample.number("pfn"), sample.number("offset")),
        (pfn, offset % size),
        "{text}"
    );
    let sentence = read("error");
    assert!(sentence.starts_with("run"), "{sentence}");
    assert_mentions(&sentence, &sample["pfn"]);
    assert_mentions(&sentence, "offset");
}

fn corruption_is_seen_and_named() {
    let size = debugfs::descriptor_size();
    for kind in kinds() {
        let namespace = map(kind);
        for method in bench::own_methods().split(',') {
            assert_corruption_found(method, 70 * size + 9);
        }
        assert_corruption_found("stream", 0);
        if namespace.number("descriptors") == namespace.number("pages") {
            assert_corruption_found("stream", namespace.number("pages") * size - 1);
        }
        // The next geometry unmaps this one straight after a failed run.
    }
    verified("rounds=1");
}

fn every_byte_of_a_descriptor_is_compared() {
    let size = debugfs::descriptor_size();
    map("mode=devdax size=2M align=2M");
    // The head, the tails with folio fields, and a plain tail.
    for offset in 0..5 * size {
        assert_corruption_found("stream", offset);
    }
}

fn guards_stay_untouched() {
    for kind in kinds() {
        map(&format!("{kind} guard=yes"));
        verify_everything();
        run(&format!("method=floor rounds=1 {}", force()));
    }
}

fn guards_see_a_stray_write() {
    let vacant = map("size=16M guard=no");
    vacant.assert("guard=no");
    debugfs::refused("run", "stray=above", libc::EOPNOTSUPP, "guard=yes");
    let base = vacant.number("base") - 4 * GIB;
    for place in [String::new(), format!("base={}", base.max(64 * GIB))] {
        let namespace = map(&format!("size=16M guard=yes {place}"));
        namespace.assert("guard=yes");
        let (first, pages) = (namespace.number("pfn"), namespace.number("pages"));
        for (side, pfn) in [("below", first - 1), ("above", first + pages)] {
            request("results", "clear");
            let result = debugfs::try_request("run", format!("method=slow stray={side}"));
            assert_eq!(result, Err(libc::EIO), "{side} {place}");
            debugfs::record("results").assert(&format!("verify=fail pfn={pfn:#x}"));
            verified("method=slow rounds=1");
        }
    }
}

fn starting_states() {
    map("size=16M");
    for controls in [
        "before=poison cache=cold",
        "before=zero",
        "before=zero cache=warm",
    ] {
        verified(&format!("rounds=1 {controls}"));
    }
    for sample in run("method=slow,kernel rounds=2 before=untouched") {
        sample.assert("verify=skipped reason=untouched");
    }
}

fn floor_claims_no_verification() {
    for kind in kinds() {
        map(kind);
        for sample in run(&format!("method=floor rounds=2 {}", force())) {
            sample.assert("method=floor verify=skipped reason=floor");
        }
    }
}

fn auto_shows_its_choice() {
    for kind in kinds().chain(["size=2M", "size=1G"]) {
        map(kind);
        let sample = verified("method=auto rounds=1").remove(0);
        let choice = format!(
            "auto=bench ran={} threads={}",
            &sample["ran"], &sample["max_threads"]
        );
        assert!(
            records("info").iter().any(|line| line.has(&choice)),
            "info lacks {choice}"
        );
    }
    verified("method=auto threads=1 rounds=1")[0].assert("threads=1");
}

/// Emulated stores are never stale, so only `native --unfenced` can show a missing fence.
fn a_reader_on_another_cpu_finds_no_fault() {
    if debugfs::info().number("cpus") < 2 {
        skip("the guest has one CPU");
    }
    for kind in kinds() {
        map(kind);
        verified("rounds=3 reader=yes");
    }
}

fn bare_metal_has_no_linear_mapping() {
    debugfs::need_feature("private");
    module::reload("bare_metal=1");
    debugfs::info().assert("bare_metal=yes");
    for kind in kinds().chain(["mode=devdax size=1G align=1G"]) {
        map(kind).assert("linear=no");
        verified("rounds=1");
    }
}

fn release_is_complete() {
    if cfg!(target_arch = "x86_64") && crate::fixtures::system::is_6_18() {
        skip("the kernel frees only one page of each huge page of a vmemmap");
    }
    let baseline = Baseline::take();
    for release in [|| request("namespace", "none"), || module::reload("")] {
        map("size=8G");
        assert!(
            baseline.fall() > 8 * GIB / page_size() * 50,
            "the descriptors are not real memory"
        );
        assert_mentions(&crate::fixtures::system::read("/proc/iomem"), "pageinit");
        release();
        baseline.assert_restored();
    }
}
