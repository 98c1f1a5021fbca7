// SPDX-License-Identifier: GPL-2.0

//! Long-term pins of the writer's memory.

use std::env;

use libc::{EFAULT, EINVAL, ERANGE};
use pageinit_tests::process::Process;
use pageinit_tests::sys::{page_size, Mapping};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{read, records, refused, request};
use crate::fixtures::memory::pins;
use crate::fixtures::nvdimm::Region;
use crate::fixtures::{module, system};
use crate::supervisor::{child, deadline};

suite![
    ordinary_memory,
    hugetlb_memory,
    device_dax,
    bad_ranges,
    no_pin_outlives_a_killed_caller
];

const SIZE: u64 = 4 * MIB;

fn range(mapping: &Mapping) -> String {
    format!("address={:#x} size={SIZE}", mapping.address())
}

/// Pins with both methods, and checks the samples against the kernel's own count of pins.
#[track_caller]
fn check(mapping: &Mapping) {
    let pages = SIZE / page_size();
    let (taken, held) = pins();
    request("pin", "clear");
    request(
        "pin",
        &format!("{} method=page,batched rounds=2", range(mapping)),
    );

    let samples = records("pin");
    assert_eq!(samples.len(), 4, "{samples:#?}");
    for words in [
        "page round=1",
        "page round=2",
        "batched round=1",
        "batched round=2",
    ] {
        let words = format!("method={words} pages={pages}");
        assert!(
            samples.iter().any(|sample| sample.has(&words)),
            "no {words} in {samples:#?}"
        );
    }
    assert!(samples
        .iter()
        .all(|sample| sample.number("pin_ns") > 0 && sample.number("unpin_ns") > 0));
    assert!(
        pins().0 - taken >= 4 * pages,
        "the kernel counted too few pins"
    );
    assert_eq!(pins().1, held, "pins were left");
}

fn ordinary_memory() {
    let mapping = Mapping::anonymous(SIZE, 0);
    check(&mapping);
    request("pin", &range(&mapping));
    assert_eq!(records("pin").len(), 4 + 2 * 10);
    request("pin", "clear");
    assert_eq!(read("pin"), "");
}

fn hugetlb_memory() {
    system::set(
        "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages",
        "2",
    );
    check(&Mapping::anonymous(
        SIZE,
        libc::MAP_HUGETLB | libc::MAP_HUGE_2MB,
    ));
}

fn device_dax() {
    let region = Region::nvdimm();
    // The largest first, so that it starts on its own alignment.
    for (align, size) in [(GIB, "2G"), (2 * MIB, "32M"), (page_size(), "32M")] {
        region.need_alignment(align);
        check(
            &region
                .create(&format!("-m devdax -M mem -a {align} -s {size}"))
                .map(),
        );
    }
}

fn bad_ranges() {
    let held = pins().1;
    let mapping = Mapping::anonymous(SIZE, 0);
    let address = mapping.address();
    refused("pin", "size=4M", EINVAL, "address");
    refused("pin", format!("address={address} size=0"), EINVAL, "size");
    refused(
        "pin",
        format!("{} method=stream", range(&mapping)),
        EINVAL,
        "method",
    );
    refused("pin", format!("address={address} size=2T"), ERANGE, "size");
    refused(
        "pin",
        format!("{} rounds=100001", range(&mapping)),
        ERANGE,
        "rounds",
    );
    refused("pin", range(&Mapping::read_only(SIZE)), EFAULT, "pin");
    refused("pin", "address=0x1000 size=64K", EFAULT, "pin");
    refused("pin", "address=0xffff888000000000 size=64K", EFAULT, "");
    // The start can be pinned, and the rest cannot.
    for method in ["page", "batched"] {
        refused(
            "pin",
            format!("address={address} size=1G method={method}"),
            EFAULT,
            "pin",
        );
    }
    assert_eq!(pins().1, held, "a refused request left pins");
}

fn no_pin_outlives_a_killed_caller() {
    const METHOD: &str = "PAGEINIT_TEST_PIN_METHOD";
    if let Ok(method) = env::var(METHOD) {
        let mapping = Mapping::anonymous(64 * MIB, 0);
        let text = format!(
            "address={} size=64M method={method} rounds=100000",
            mapping.address()
        );
        return request("pin", &text);
    }
    let held = pins().1;
    for method in ["page", "batched"] {
        let mut caller =
            Process::start(child("pin::no_pin_outlives_a_killed_caller").env(METHOD, method));
        system::wait_until("pages are pinned", || {
            caller.has_ended() || pins().1 != held
        });
        assert!(module::try_unload().is_err());
        caller.signal(libc::SIGKILL);
        caller.finish(deadline()).exits(128 + libc::SIGKILL);
        assert_eq!(pins().1, held, "{method} left pins");
    }
}
