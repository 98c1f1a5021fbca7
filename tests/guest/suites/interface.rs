// SPDX-License-Identifier: GPL-2.0

//! The debugfs files, as people and scripts use them.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::kernel_log::KernelLog;
use pageinit_tests::process::Process;
use pageinit_tests::record::Record;
use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, MIB, TIB};

use crate::fixtures::bench::{map, run, DEFAULT_METHODS};
use crate::fixtures::debugfs::{self, path, read, record, records, request, FILES};
use crate::fixtures::{module, system};
use crate::supervisor::deadline;

suite![
    loading_maps_and_hooks_nothing,
    info_describes_the_machine,
    readme_example,
    omitted_keys_take_their_defaults,
    results_append_and_interleave,
    the_summary_has_the_medians_and_ratios_of_the_results,
    custom_is_refused_unless_built_in,
    spellings,
    one_descriptor_takes_many_requests,
    short_reads_give_the_same_text,
    unprivileged_users_reach_nothing,
    no_kernel_address_is_printed,
    open_files_hold_the_module,
];

fn loading_maps_and_hooks_nothing() {
    module::unload();
    let iomem = system::read("/proc/iomem");
    module::load("");
    assert_eq!(system::entries(debugfs::DIRECTORY, ""), FILES);
    assert_eq!(iomem, system::read("/proc/iomem"));
    let files = [
        "namespace",
        "footprint",
        "hook",
        "run",
        "results",
        "binds",
        "pin",
        "error",
    ];
    assert_eq!(
        files.map(read),
        ["none", "none", "off", "state=idle", "", "", "", ""]
    );
}

fn info_describes_the_machine() {
    let info = debugfs::info();
    info.assert(&format!(
        "interface=1 bare_metal=no page_size={}",
        page_size()
    ));
    assert_eq!(&info["kernel"], system::read("/proc/sys/kernel/osrelease"));
    assert_eq!(
        &info["arch"],
        std::env::consts::ARCH.replace("aarch64", "arm64")
    );
    assert_eq!(
        info.number("cpus"),
        std::thread::available_parallelism().unwrap().get() as u64
    );
    assert!((56..=96).contains(&info.number("descriptor_size")));
    assert!(["mask", "head"].contains(&&info["tails"]));

    let lines = records("info");
    let methods = DEFAULT_METHODS
        .iter()
        .chain(&["auto", "floor"])
        .map(|name| format!("method={name}"));
    let features =
        ["hook", "shared-tails", "shared-layout", "private"].map(|name| format!("feature={name}"));
    for entry in methods.chain(features) {
        assert!(
            lines.iter().any(|line| line.has(&entry)),
            "info lacks {entry}"
        );
    }
    for line in lines.iter().filter(|line| line.get("available").is_some()) {
        assert_eq!(
            line.has("available=no"),
            line.get("reason").is_some(),
            "{line:?}"
        );
    }
    // Other tests skip what is unavailable, so what every test kernel can do is demanded here.
    assert!(debugfs::has_feature("hook"));
    // Only CONFIG_DEVICE_PRIVATE has that function. Debian's 6.12 lacks it.
    assert_eq!(
        debugfs::has_feature("private"),
        system::has_function("make_device_exclusive")
    );
    assert_eq!(
        debugfs::has_feature("shared-layout"),
        cfg!(target_arch = "x86_64") && info.has("tails=mask")
    );
    lines.last().unwrap().assert(&format!(
        "max_request=1024 max_size={} max_rounds=100000 max_threads=256 max_samples=262144 \
         max_binds=1024 max_pin={TIB}",
        64 * TIB
    ));
}

fn readme_example() {
    system::need("/README.md", "the README was not copied into the guest");
    let readme = system::read("/README.md");
    let (_, after) = readme
        .split_once("<!-- debugfs example -->")
        .expect("the README's marker");
    let block = after
        .trim_start()
        .strip_prefix("```sh\n")
        .expect("a sh block after the marker");
    let (script, _) = block.split_once("```").unwrap();

    module::unload();
    let samples = Record::lines(&system::sh(&format!("cd /\n{script}")));
    assert!(!samples.is_empty(), "the example printed nothing");
    samples
        .iter()
        .for_each(|sample| sample.assert("verify=pass"));
}

fn omitted_keys_take_their_defaults() {
    let pages = 16 * GIB / page_size();
    map("mode=fsdax").assert(&format!(
        "size={} align={} map=mem layout=kernel pages={pages} descriptors={pages}",
        16 * GIB,
        page_size()
    ));
    map("size=2M").assert("mode=fsdax reference=kernel linear=yes");
    let samples = run("method=slow");
    assert_eq!(samples.len(), 10);
    samples.iter().for_each(|sample| sample.assert("threads=1"));

    let mut methods: Vec<_> = run("rounds=1")
        .iter()
        .map(|sample| sample["method"].to_owned())
        .collect();
    let mut expected = debugfs::available("method");
    expected.retain(|method| DEFAULT_METHODS.contains(&method.as_str()));
    methods.sort();
    expected.sort();
    assert_eq!(methods, expected);
}

fn results_append_and_interleave() {
    module::reload("");
    map("size=4M");
    request("run", "method=slow,template rounds=3");
    map("mode=devdax size=8M");
    request("run", "method=kernel rounds=1");

    let samples = records("results");
    assert_eq!(samples.len(), 7);
    for (round, pair) in samples[..6].chunks(2).enumerate() {
        assert_ne!(&pair[0]["method"], &pair[1]["method"]);
        for sample in pair {
            sample.assert(&format!(
                "run=1 round={} mode=fsdax size={}",
                round + 1,
                4 * MIB
            ));
            sample.assert(&format!(
                "map=mem layout=kernel pages={}",
                4 * MIB / page_size()
            ));
            assert!(sample.number("ns") > 0, "{sample:?}");
        }
    }
    samples[6].assert("run=2 round=1 mode=devdax method=kernel ran=kernel threads=1");
    assert_eq!(read("run"), "state=idle");
    request("results", "clear");
    assert_eq!(read("results"), "");
}

fn spellings() {
    for text in [
        "mode=devdax size=1G align=2M",
        "align=2m size=1g mode=devdax\n",
        "MODE=DEVDAX SIZE=1GIB ALIGN=2MB",
        "mode=devdax\tsize=1GiB\talign=2048K\r\n",
        "  mode=devdax\r\nsize=1GB\n\nalign=2MiB  ",
        "mode=devdax size=0x40000000 align=0X200000",
        "mode=devdax size=1073741824 align=2097152",
        "mode=devdax size=1024M align=2M map=mem layout=kernel overwrite=no",
    ] {
        map(text).assert(&format!("mode=devdax size={GIB} align={}", 2 * MIB));
        request("namespace", "NONE\r\n");
        assert_eq!(read("namespace"), "none");
    }
    map("size=2M");
    assert_eq!(run("ROUNDS=0x2\tMethod=Slow,TEMPLATE\r\n").len(), 4);
    assert_eq!(run(&format!("{:1024}", "method=slow rounds=1")).len(), 1);
    request("results", "Clear\n");
    assert_eq!(read("results"), "");
}

fn one_descriptor_takes_many_requests() {
    let mut file = debugfs::open("namespace").unwrap();
    for size in [2 * MIB, 4 * MIB] {
        file.write_all(format!("size={size}\n").as_bytes()).unwrap();
        assert_eq!(record("namespace").number("size"), size);
    }
}

fn short_reads_give_the_same_text() {
    map("size=2M");
    run("method=slow rounds=100");
    for name in ["info", "namespace", "results"] {
        let whole = fs::read(path(name)).unwrap();
        let mut file = File::open(path(name)).unwrap();
        for step in [7, 4097] {
            let (mut pieces, mut buffer) = (Vec::<u8>::new(), vec![0; step]);
            while let length @ 1.. = file.read(&mut buffer).unwrap() {
                pieces.extend(&buffer[..length]);
            }
            assert!(
                pieces == whole,
                "{name} differs when read {step} bytes at a time"
            );
            file.rewind().unwrap();
        }
    }
}

fn unprivileged_users_reach_nothing() {
    // Even where the administrator has opened debugfs itself.
    system::afterwards("chmod 700 /sys/kernel/debug");
    system::sh("chmod 755 /sys/kernel/debug");
    let as_nobody = |script: String| {
        let mut shell = Command::new("sh");
        Process::start(shell.args(["-c", &script]).uid(65534).gid(65534)).finish(deadline())
    };
    as_nobody("ls /sys/kernel/debug".into()).exits(0);
    for file in FILES.map(path) {
        let metadata = fs::metadata(&file).unwrap();
        assert_eq!((metadata.uid(), metadata.mode() & 0o077), (0, 0), "{file}");
        let end = as_nobody(format!("cat {file}; echo none > {file}"));
        assert_eq!(
            end.stderr.matches("Permission denied").count(),
            2,
            "{}",
            end.summary()
        );
    }
    for name in system::entries("/sys/module/pageinit/parameters", "") {
        let metadata = fs::metadata(format!("/sys/module/pageinit/parameters/{name}")).unwrap();
        assert_eq!(
            metadata.mode() & 0o022,
            0,
            "others can write the parameter {name}"
        );
    }
}

/// Whether a word is a number, in either base, in the kernel's half of the address space.
fn is_kernel_address(word: &str) -> bool {
    let readings = [
        word.parse(),
        u64::from_str_radix(word.trim_start_matches("0x"), 16),
    ];
    readings.iter().flatten().any(|value| value >> 56 == 0xff)
}

fn no_kernel_address_is_printed() {
    assert!(is_kernel_address("0xffffea0004000000") && is_kernel_address("18446719884453740544"));
    let mut log = KernelLog::from_now();
    module::reload("hook=2");
    let mut text = String::new();
    for geometry in [
        "size=4M",
        "mode=devdax size=4M align=2M",
        "mode=ordinary size=4M",
    ] {
        map(geometry);
        request("run", "method=auto rounds=1");
        // Bytes 8 to 15 hold a pointer, which a report of the difference must not quote.
        assert_eq!(
            debugfs::try_request("run", "method=slow rounds=1 corrupt=72"),
            Err(libc::EIO)
        );
        text += &FILES.map(read).join("\n");
    }
    text += &log.take().join("\n");
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    assert_eq!(
        words.find(|word| is_kernel_address(word)),
        None,
        "in:\n{text}"
    );
}

fn open_files_hold_the_module() {
    for name in FILES {
        let mut file = File::open(path(name)).unwrap();
        let refusal = module::try_unload().expect_err(name);
        assert_eq!(refusal.raw_os_error(), Some(libc::EWOULDBLOCK), "{name}");
        file.read_to_end(&mut Vec::new()).unwrap();
    }
    // A path alone does not hold the module, and has to be harmless after it has gone.
    let script = format!("cd {}; rmmod pageinit; cat info", debugfs::DIRECTORY);
    assert_mentions(&system::try_sh(&script).exits(1).stderr, "no such file");
    assert!(!module::is_loaded());
}

fn the_summary_has_the_medians_and_ratios_of_the_results() {
    let pages = map("size=64M").number("pages") as f64;
    run("method=template,kernel rounds=3");
    request("run", "method=template rounds=2");
    let results = records("results");
    request("run", "method=template rounds=1 cache=cold");
    let median = |method: &str| {
        let own = results.iter().filter(|sample| sample.has(method));
        let mut ns = Vec::from_iter(own.map(|sample| sample.number("ns")));
        ns.sort();
        ns[ns.len() / 2] as f64
    };
    let (kernels, ours) = (median("method=kernel"), median("method=template"));
    let [kernel, template, cold] = &records("summary")[..] else {
        panic!("{}", read("summary"))
    };
    kernel.assert(&format!(
        "method=kernel median_ns={kernels} ratio=1.00 samples=3"
    ));
    template.assert(&format!(
        "median_ns={ours} baseline=kernel samples=5 verify=pass"
    ));
    for (key, due) in [("ratio", kernels / ours), ("ns_per_page", ours / pages)] {
        let shown: f64 = template[key].parse().unwrap();
        assert!((shown - due).abs() < 0.006, "{key} is {shown}, not {due}");
    }
    cold.assert("cache=cold samples=1");
    assert_eq!(cold.get("ratio"), None);
    request("results", "clear");
    assert_eq!(read("summary"), "");
}

fn custom_is_refused_unless_built_in() {
    map("size=2M");
    for file in ["run", "hook"] {
        debugfs::refused(file, "method=custom", libc::EOPNOTSUPP, "bench --custom");
    }
}
