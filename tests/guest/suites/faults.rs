// SPDX-License-Identifier: GPL-2.0

//! Fails each of the module's allocations in turn.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use pageinit_tests::record::Record;
use pageinit_tests::sys::{page_size, Mapping};
use pageinit_tests::{suite, MIB};

use crate::fixtures::bench::{map, verified};
use crate::fixtures::debugfs::{self, path, read, records, request, total, FILES};
use crate::fixtures::hook::arm;
use crate::fixtures::memory::{pins, Baseline};
use crate::fixtures::module;
use crate::fixtures::nvdimm::{Device, Region};
use crate::fixtures::system::{self, need, write};

suite![
    loading,
    mapping,
    mapping_a_device,
    running,
    reading,
    pinning,
    hooking,
    lazy_binds,
];

const INJECTORS: [&str; 2] = [
    "/sys/kernel/debug/failslab",
    "/sys/kernel/debug/fail_page_alloc",
];

/// Makes allocations eligible to fail if a module is on the stack and `memremap_pages()` is not:
/// the kernel warns when one of that function's own fails.
fn aim() {
    need(
        &format!("{}/require-start", INJECTORS[0]),
        "the kernel has no fault injection",
    );
    let symbols = system::read("/proc/kallsyms");
    let mut lines = symbols
        .lines()
        .skip_while(|line| !line.ends_with(" memremap_pages"));
    let address = |line: Option<&str>| format!("0x{}", &line.expect("a symbol")[..16]);
    let (start, end) = (address(lines.next()), address(lines.next()));
    let modules = address(symbols.lines().find(|line| line.ends_with(" _einittext")));
    for injector in INJECTORS {
        for (name, value) in [
            ("require-start", modules.as_str()),
            ("require-end", "0xfffffffffffffffe"),
            ("reject-start", &start),
            ("reject-end", &end),
            ("stacktrace-depth", "32"),
            ("ignore-gfp-wait", "N"),
            ("verbose", "0"),
        ] {
            write(&format!("{injector}/{name}"), value);
        }
    }
    write(&format!("{}/min-order", INJECTORS[1]), "0");
    write(&format!("{}/ignore-gfp-highmem", INJECTORS[1]), "N");
}

/// Runs `work` with its first allocation failing, then its second, and so on until it makes no
/// more. `check` sees each result, with no faults armed. Returns the number of faults.
fn each_fault<T>(work: impl Fn() -> T, check: impl Fn(T)) -> usize {
    let counter = File::options()
        .read(true)
        .write(true)
        .open("/proc/thread-self/fail-nth")
        .unwrap();
    for nth in 1.. {
        counter.write_at(nth.to_string().as_bytes(), 0).unwrap();
        let result = work();
        let mut left = [0];
        counter.read_at(&mut left, 0).unwrap();
        counter.write_at(b"0", 0).unwrap();
        check(result);
        if left != *b"0" {
            return nth - 1;
        }
    }
    unreachable!()
}

/// Fails each allocation of a request. It may succeed regardless, or must change nothing.
#[track_caller]
fn each_fault_in(file: &str, text: &str, undo: impl Fn()) -> usize {
    undo();
    let before = debugfs::state();
    let faults = each_fault(
        || debugfs::open(file).map(|mut open| open.write(text.as_bytes())),
        |result| {
            if let Err(error) = &result {
                // No request was made, so `error` has nothing to say.
                assert_eq!(error.raw_os_error(), Some(libc::ENOMEM), "open {file}");
            }
            if let Ok(Err(error)) = result {
                let errno = error.raw_os_error().unwrap();
                // The kernel reports a claim that it could not allocate as a busy range.
                assert!(
                    [libc::ENOMEM, libc::EBUSY].contains(&errno),
                    "{text}: errno {errno}"
                );
                assert!(read("error").starts_with(file), "{text}: {}", read("error"));
                assert_eq!(before[0], read("namespace"), "{text}");
            }
            undo();
            assert_eq!(before, debugfs::state(), "{text}");
        },
    );
    println!("{faults} faults in {text:?} > {file}");
    faults
}

fn loading() {
    aim();
    module::unload();
    let baseline = Baseline::take();
    let faults = each_fault(
        || module::try_load(""),
        |result| match result {
            Ok(()) => module::unload(),
            Err(_) => assert!(!system::exists(debugfs::DIRECTORY)),
        },
    );
    println!("{faults} faults in insmod");
    assert!(faults > 0);
    baseline.assert_restored();
}

fn mapping() {
    aim();

    let baseline = Baseline::take();
    for geometry in [
        "size=4M",
        "mode=private size=4M",
        "mode=ordinary size=4M",
        "mode=hugetlb size=1G",
        "mode=devdax size=4M align=2M",
        "mode=devdax size=4M align=2M layout=shared",
        "mode=devdax size=1G align=1G layout=shared",
    ] {
        assert!(each_fault_in("namespace", geometry, || request("namespace", "none")) > 0);
    }
    baseline.assert_restored();
}

fn mapping_a_device() {
    aim();
    let geometry = format!(
        "size=16M map=dev base={} overwrite=yes",
        Region::nvdimm().base()
    );
    assert!(each_fault_in("namespace", &geometry, || request("namespace", "none")) > 0);
}

fn running() {
    aim();
    map("size=256M");
    let undo = || {
        assert!(records("results")
            .iter()
            .all(|sample| sample.has("verify=pass")));
        request("results", "clear");
    };
    let runs = [
        "method=kernel,slow",
        "method=stream threads=2 reader=yes force=yes",
        "method=auto",
    ];
    let faults = runs.map(|options| each_fault_in("run", &format!("{options} rounds=1"), undo));
    assert!(faults.iter().sum::<usize>() > 0);
    verified("rounds=1");
}

fn reading() {
    aim();
    map("size=4M");
    verified("rounds=1");
    for file in FILES {
        let whole = fs::read_to_string(path(file)).unwrap();
        let faults = each_fault(
            || fs::read_to_string(path(file)),
            |result| match result {
                // `info` tries ftrace, and says so if that ran out of memory.
                Ok(text) if text.contains("available=no reason=no-memory") => {
                    assert_eq!(text.lines().count(), whole.lines().count())
                }
                Ok(text) => assert_eq!(text, whole, "{file}"),
                Err(error) => assert_eq!(error.raw_os_error(), Some(libc::ENOMEM), "{file}"),
            },
        );
        assert!(faults > 0, "reading {file} met no fault");
    }
}

fn pinning() {
    aim();
    let held = pins().1;
    let mapping = Mapping::anonymous(MIB, libc::MAP_POPULATE);
    let text = format!("address={} size=1M rounds=1", mapping.address());
    assert!(each_fault_in("pin", &text, || request("pin", "clear")) > 0);
    assert_eq!(pins().1, held);
}

/// From the module's first function to the end of its last page of code.
fn module_text() -> Range<u64> {
    let symbols = system::read("/proc/kallsyms");
    let functions = symbols.lines().filter_map(|line| {
        let (address, rest) = line.strip_suffix("[pageinit]")?.split_once(' ')?;
        rest.starts_with(['t', 'T'])
            .then(|| u64::from_str_radix(address, 16).unwrap())
    });
    let last = functions.clone().max().expect("the module's symbols");
    functions.min().unwrap()..(last + 1).next_multiple_of(page_size())
}

/// A hooked bind runs both above and below `memremap_pages()`, so this aims at allocations
/// that are only a few calls away from the module's own code.
fn aim_at_binds() {
    let text = module_text();
    for injector in INJECTORS {
        for (name, value) in [
            ("require-start", text.start),
            ("require-end", text.end),
            ("reject-end", 0),
            ("stacktrace-depth", 7),
        ] {
            write(&format!("{injector}/{name}"), &value.to_string());
        }
    }
}

/// Fails each allocation of a bind, and returns the last line of `binds` for each that succeeded.
fn each_fault_in_a_bind(device: &Device, check: impl Fn()) -> Vec<Record> {
    let binds = RefCell::new(Vec::new());
    // What is allocated only once would shift the count, and let another allocation slip through.
    device.rebind();
    device.unbind();
    let faults = each_fault(
        || device.try_bind(),
        |result| {
            if result.is_ok() {
                binds.borrow_mut().push(records("binds").pop().unwrap());
                check();
                device.unbind();
            }
            assert_eq!(read("lazy"), "");
        },
    );
    assert!(faults > 0);
    device.bind();
    let binds = binds.into_inner();
    assert!(
        !binds.iter().any(|bind| bind.has("reason=mismatch")),
        "{binds:#?}"
    );
    binds
}

fn has_fallen_back(binds: &[Record]) -> bool {
    binds.iter().any(|bind| bind.has("reason=no-memory"))
}

fn hooking() {
    aim();
    let device = Region::nvdimm().create("-m fsdax -s 256M");
    for method in ["stream", "lazy"] {
        each_fault_in("hook", &format!("method={method} force=yes"), || {
            request("hook", "off")
        });
    }
    aim_at_binds();
    arm("method=stream threads=2 verify=yes");
    let binds = each_fault_in_a_bind(&device, || ());
    assert!(has_fallen_back(&binds), "{binds:#?}");
    for bind in binds {
        assert!(
            bind.has("verify=pass") || bind.get("reason").is_some(),
            "{bind:?}"
        );
    }
}

fn lazy_binds() {
    aim();
    aim_at_binds();
    let (region, baseline) = (Region::nvdimm(), Baseline::take());
    arm("method=lazy overcommit=yes");
    for options in ["-M dev -s 640M", "-M mem -s 256M"] {
        let device = region.create(&format!("-m devdax {options}"));
        let store = || *device.map().bytes().last_mut().unwrap() = 1;
        let (is_overcommitted, refused) = (options.contains("mem"), total("refused"));
        let binds = each_fault_in_a_bind(&device, store);
        // The kernel's way would need far more RAM, so an overcommitted bind fails instead.
        assert_eq!(has_fallen_back(&binds), !is_overcommitted, "{binds:#?}");
        assert!(total("refused") > refused || !is_overcommitted);
        // One allocation that fails does not fail a mapping.
        let (mut mapping, sink) = (device.map(), File::create("/tmp/sink").unwrap());
        let pages = RefCell::new(mapping.bytes().rchunks(2 * MIB as usize));
        let faults = each_fault(
            || sink.write_at(&pages.borrow_mut().next().unwrap()[..1], 0),
            |result| assert_eq!(result.unwrap(), 1),
        );
        assert!(faults > 0 || !is_overcommitted);
        drop(mapping);
        device.assert_keeps_data();
        device.destroy();
    }
    request("hook", "off");
    baseline.assert_restored();
    module::unload();
}
