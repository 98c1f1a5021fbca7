// SPDX-License-Identifier: GPL-2.0

//! Bad requests: each gets its errno and a sentence with the cause, and changes nothing.

use libc::{E2BIG, EBUSY, EINVAL, ENODEV, ENOMEM, ENOSPC, EOPNOTSUPP, EPERM, ERANGE};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::bench::{map, run, start_endless, verified};
use crate::fixtures::debugfs::{self, limit, read, refused, request, try_request, REQUESTS};
use crate::fixtures::{module, system};
use crate::supervisor::deadline;

suite![
    malformed_requests,
    impossible_geometries,
    bad_runs,
    bad_hooks,
    limits,
    descriptors_that_do_not_fit,
    base_in_ram,
    base_without_memory,
    a_busy_namespace,
    files_that_take_no_requests,
    bad_module_parameters,
];

/// Checks a table of requests and the word that names the cause, over a namespace with results.
#[track_caller]
fn all_refused(file: &str, errno: i32, table: &[(&str, &str)]) {
    map("size=4M");
    run("method=slow rounds=1");
    for (text, cause) in table {
        refused(file, text, errno, cause);
    }
    verified("method=slow rounds=1");
}

fn malformed_requests() {
    let table = [
        ("colour=blue", "colour"),
        ("size", "size"),
        ("size=", "size"),
        ("size=big", "size"),
        ("size=-4M", "size"),
        ("size=1.5G", "size"),
        ("size=4Q", "size"),
        ("size=0x", "size"),
        ("size=4M size=8M", "size"),
        ("size=16 G", "G"),
        ("mode=raw", "mode"),
        ("map=both", "map"),
        ("layout=mine", "layout"),
        ("overwrite=maybe", "overwrite"),
        ("none size=4M", "none"),
    ];
    all_refused("namespace", EINVAL, &table);
    for (file, _) in REQUESTS {
        for text in [
            &b"\n"[..],
            b"\xff\xfe=\x80",
            b"si\0ze=4M",
            b"=",
            b"%s%n%px",
            b"a\x1b[2J\x07",
        ] {
            refused(file, text, EINVAL, "");
            assert!(
                read("error").chars().all(|c| !c.is_control()),
                "{:?}",
                read("error")
            );
        }
    }
}

fn impossible_geometries() {
    let table = [
        ("size=0", "size"),
        ("size=4K", "size"),
        ("size=3M", "size"),
        ("size=4M align=0", "align"),
        ("mode=devdax size=6M align=3M", "align"),
        ("mode=devdax size=1536M align=1G", "size"),
        ("mode=hugetlb size=512M", "size"),
        ("size=4M base=0x4000001000", "base"),
        ("mode=devdax size=2G align=1G base=0x4010000000", "base"),
        ("size=128M map=dev overwrite=yes", "base"),
        (
            "mode=private size=128M map=dev base=256G overwrite=yes",
            "map=dev",
        ),
        (
            "mode=ordinary size=128M map=dev base=256G overwrite=yes",
            "map=dev",
        ),
        // Too small for its own descriptors and one page more.
        (
            "mode=devdax size=2M align=2M map=dev base=256G overwrite=yes",
            "struct pages",
        ),
        (
            "mode=devdax size=1G align=1G map=dev base=256G overwrite=yes",
            "struct pages",
        ),
    ];
    all_refused("namespace", EINVAL, &table);
    refused(
        "namespace",
        "size=128M map=dev base=256G",
        EPERM,
        "overwrite=yes",
    );
}

fn bad_runs() {
    refused("run", "method=slow", ENODEV, "namespace");
    let table = [
        ("method=quick", "quick"),
        ("method=", "method"),
        ("method=slow,,stream", "method"),
        ("rounds=0", "rounds"),
        ("rounds=ten", "rounds"),
        ("threads=0", "threads"),
        ("threads=1,", "threads"),
        ("store=quantum", "store"),
        ("before=never", "before"),
        ("cache=hot", "cache"),
        ("reader=2", "reader"),
        ("size=4M", "size"),
    ];
    all_refused("run", EINVAL, &table);
    refused("run", "method=slow corrupt=1G", ERANGE, "corrupt");
    for line in debugfs::records("info")
        .iter()
        .filter(|line| line.has("available=no"))
    {
        if let Some(store) = line.get("store") {
            refused(
                "run",
                format!("method=stream store={store}"),
                EOPNOTSUPP,
                store,
            );
        }
    }
    map("mode=hugetlb size=1G");
    refused("run", "method=kernel", EOPNOTSUPP, "kernel");
}

fn bad_hooks() {
    request("hook", "observe");
    let table = [
        ("on", "on"),
        ("method=floor", "floor"),
        ("method=slow,stream", "method"),
        ("method=stream threads=0", "threads"),
        ("method=stream verify=perhaps", "verify"),
        ("off method=stream", "off"),
    ];
    all_refused("hook", EINVAL, &table);
    for file in ["results", "binds"] {
        refused(file, "wipe", EINVAL, "clear");
    }
}

fn limits() {
    let too_large = format!("size={}", limit("max_size") + 2 * MIB);
    let table = [
        (too_large.as_str(), "size"),
        ("size=16384P", "size"),
        ("size=18446744073709551616", "size"),
        ("size=0x10000000000000000", "size"),
        ("size=4M base=0xffffffffffe00000", "base"),
        ("size=4M base=8P", "base"),
    ];
    all_refused("namespace", ERANGE, &table);
    let seventeen: Vec<_> = (1..=17).map(|count| count.to_string()).collect();
    let seventeen = format!("threads={}", seventeen.join(","));
    let table = [
        ("rounds=100001", "rounds"),
        ("rounds=4294967297", "rounds"),
        ("threads=257", "threads"),
        (seventeen.as_str(), "threads"),
    ];
    all_refused("run", ERANGE, &table);
    refused("hook", "method=stream threads=257", ERANGE, "threads");
    refused(
        "run",
        "method=slow,template,stream rounds=100000",
        ERANGE,
        "samples",
    );
    // These would just fit, if one sample were not there already.
    refused(
        "run",
        "method=slow,stream threads=1,2 rounds=65536",
        ENOSPC,
        "clear",
    );
    for (file, text) in REQUESTS {
        refused(file, format!("{text:1025}"), E2BIG, "");
        refused(file, vec![b' '; MIB as usize], E2BIG, "");
    }
}

fn descriptors_that_do_not_fit() {
    let info = debugfs::info();
    let free = crate::fixtures::memory::free();
    let just_over =
        (free / info.number("descriptor_size") * info.number("page_size")).next_multiple_of(GIB);
    let just_over = format!("size={just_over}");
    all_refused(
        "namespace",
        ENOMEM,
        &[(&just_over, "memory"), ("size=4T", "memory")],
    );
}

/// A 2 MiB-aligned address well inside the largest range of RAM.
fn address_in_ram() -> u64 {
    let iomem = system::read("/proc/iomem");
    let ranges = iomem
        .lines()
        .filter_map(|line| line.strip_suffix(" : System RAM")?.split_once('-'));
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let ranges = ranges.map(|(start, end)| (hex(start), hex(end)));
    let (start, end) = ranges.max_by_key(|(start, end)| end - start).unwrap();
    (start + end) / 2 / (128 * MIB) * (128 * MIB)
}

fn base_in_ram() {
    let base = address_in_ram();
    let requests = ["", "map=dev overwrite=yes", "mode=private", "mode=ordinary"]
        .map(|words| format!("size=128M base={base:#x} {words}"));
    all_refused(
        "namespace",
        EBUSY,
        &requests.each_ref().map(|text| (text.as_str(), "RAM")),
    );
}

fn base_without_memory() {
    // A range that the module itself calls free has nothing behind it.
    let vacant = map("size=128M");
    request("namespace", "none");
    let text = format!("size=128M map=dev base={} overwrite=yes", &vacant["base"]);
    refused("namespace", text, ENODEV, "memory");
}

fn a_busy_namespace() {
    let before = map("size=128M");
    let mut writer = start_endless("method=slow");
    for (file, text) in [
        ("namespace", "none"),
        ("namespace", "size=4M"),
        ("run", "rounds=1"),
    ] {
        assert_eq!(try_request(file, text), Err(EBUSY), "{text} > {file}");
        assert!(read("error").starts_with(file), "{}", read("error"));
    }
    assert_eq!(debugfs::record("namespace"), before);
    let progress = debugfs::record("run");
    assert!(
        progress.number("done") < progress.number("total"),
        "{progress:?}"
    );
    assert!(module::try_unload().is_err());
    writer.signal(libc::SIGKILL);
    writer.finish(deadline()).exits(128 + libc::SIGKILL);
    verified("method=slow rounds=1");
}

fn files_that_take_no_requests() {
    for file in ["info", "footprint", "error"] {
        assert!(try_request(file, "clear").is_err(), "{file} took a request");
    }
}

fn bad_module_parameters() {
    module::unload();
    for parameters in ["hook=6", "hook=on", "hook=-1", "hook=1 hook_threads=257"] {
        assert!(
            module::try_load(parameters).is_err(),
            "{parameters} was accepted"
        );
        assert!(
            !system::exists(debugfs::DIRECTORY),
            "{parameters} left the files"
        );
    }
}
