// SPDX-License-Identifier: GPL-2.0

//! What descriptors and their page tables take, in the kernel's layout and in the shared one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, MIB, TIB};

use crate::fixtures::bench::{force, map, verified, verify_everything};
use crate::fixtures::debugfs::{self, need_feature, record, refused, request, try_request};
use crate::fixtures::memory::{noise, Baseline};
use crate::fixtures::{module, system};
use crate::OPTIONS;

suite![
    matches_the_fall_in_free_memory,
    counts_shared_pages_once,
    the_modules_own_memory_is_small,
    shared_layout_verifies,
    shared_layout_frees_real_memory,
    shared_layout_is_refused_elsewhere,
];

/// The bytes of the current namespace's descriptors and page tables.
fn total() -> u64 {
    let footprint = record("footprint");
    footprint.number("descriptor_bytes") + footprint.number("table_bytes")
}

/// Maps a namespace, compares its footprint with the fall in free memory, and releases it.
#[track_caller]
fn measure(geometry: &str) -> u64 {
    let baseline = Baseline::take();
    let size = map(geometry).number("size");
    let (claimed, fall) = (total(), baseline.fall());
    // Mapping also takes tables for the linear map, and a record for each section.
    let other = size / GIB * 16 * 1024;
    let agrees = claimed <= fall + noise() && fall <= claimed + other + noise();
    assert!(
        agrees,
        "{geometry}: the footprint is {claimed}, but free memory fell by {fall}"
    );
    request("namespace", "none");
    baseline.assert_restored();
    claimed
}

fn matches_the_fall_in_free_memory() {
    measure("mode=fsdax size=8G");
    measure("mode=devdax size=8G align=2M");
    measure("mode=devdax size=8G align=1G");
}

fn counts_shared_pages_once() {
    let whole = 4 * GIB / page_size() * debugfs::descriptor_size();
    for align in [page_size(), 2 * MIB, GIB] {
        map(&format!("mode=devdax size=4G align={align}"));
        let shares = align > page_size() && debugfs::has_feature("shared-tails");
        let bytes = if shares {
            4 * GIB / align * 2 * page_size()
        } else {
            whole
        };
        record("footprint").assert(&format!(
            "align={align} layout=kernel descriptor_bytes={bytes}"
        ));
        assert!(record("footprint").number("table_bytes") > 0);
    }
}

fn the_modules_own_memory_is_small() {
    module::unload();
    let baseline = Baseline::take();
    module::load("");
    map(if OPTIONS.full {
        "size=100G"
    } else {
        "size=16G"
    });
    let peak = AtomicU64::new(0);
    let watch = || {
        peak.fetch_max(baseline.fall_now(), Ordering::Relaxed);
        thread::sleep(Duration::from_millis(50));
    };
    system::alongside(&[&watch], || {
        drop(verified("method=kernel,stream rounds=1"))
    });
    let descriptors = record("footprint").number("descriptor_bytes");
    let own = peak.into_inner().saturating_sub(descriptors);
    assert!(
        own < descriptors / 50 + 16 * MIB,
        "{own} bytes beside {descriptors} of descriptors"
    );
}

fn shared_layout_verifies() {
    need_feature("shared-layout");
    for geometry in [
        "size=2M align=2M",
        "size=262M align=2M",
        "size=1G align=1G",
        "size=3G align=1G",
    ] {
        map(&format!("mode=devdax layout=shared {geometry}")).assert("layout=shared");
        verify_everything()
            .iter()
            .for_each(|sample| sample.assert("layout=shared"));
        verified("method=stream threads=2 rounds=1");
        // A descriptor in the page that all tails share.
        let corrupt = format!("method=stream rounds=1 corrupt=5000 {}", force());
        assert_eq!(try_request("run", corrupt), Err(libc::EIO));
    }
    module::reload("");
}

fn shared_layout_frees_real_memory() {
    need_feature("shared-layout");
    let large = if OPTIONS.debug { 64 } else { 256 };
    for (gib, align, most_per_tib) in [(32, "2M", 21 * GIB / 10), (large, "1G", 12 * MIB)] {
        let bytes = measure(&format!(
            "mode=devdax size={gib}G align={align} layout=shared"
        ));
        let per_tib = bytes * (TIB / GIB) / gib;
        assert!(
            OPTIONS.debug || per_tib <= most_per_tib,
            "{per_tib} bytes per TiB at {align}"
        );
    }
}

fn shared_layout_is_refused_elsewhere() {
    if !debugfs::has_feature("shared-layout") {
        return refused(
            "namespace",
            "mode=devdax size=4M align=2M layout=shared",
            libc::EOPNOTSUPP,
            "shared",
        );
    }
    for geometry in [
        "mode=fsdax size=4M",
        "mode=devdax size=4M",
        "mode=hugetlb size=1G",
        "mode=devdax size=128M align=2M map=dev base=256G overwrite=yes",
    ] {
        refused(
            "namespace",
            format!("{geometry} layout=shared"),
            libc::EINVAL,
            "shared",
        );
    }
}
