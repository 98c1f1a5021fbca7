// SPDX-License-Identifier: GPL-2.0

//! Repetition, concurrency and pressure. `--full` gives the long versions.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pageinit_tests::record::number;
use pageinit_tests::sys::Mapping;
use pageinit_tests::{suite, MIB};

use crate::fixtures::bench::{force, map, own_methods, run, start_endless, verified};
use crate::fixtures::debugfs::{self, path, read, records, request, try_request, FILES};
use crate::fixtures::memory::{self, Baseline};
use crate::fixtures::module;
use crate::fixtures::system::{self, alongside};
use crate::supervisor::deadline;
use crate::OPTIONS;

suite![
    map_run_unmap,
    insmod_rmmod,
    eight_writers_and_readers,
    rmmod_against_users,
    a_kill_ends_a_run,
    walkers_compaction_and_pressure,
];

const GEOMETRIES: [&str; 8] = [
    "mode=fsdax size=130M",
    "mode=private size=64M",
    "mode=devdax size=32M",
    "mode=devdax size=256M align=2M",
    "mode=devdax size=1G align=1G",
    "mode=hugetlb size=1G",
    "mode=ordinary size=32M",
    "mode=devdax size=256M align=2M layout=shared",
];

fn length(short: usize, full: usize) -> usize {
    if OPTIONS.full {
        full
    } else {
        short
    }
}

/// The geometries that this machine has, without end.
fn geometries() -> impl Iterator<Item = &'static str> + Clone {
    let shared = debugfs::has_feature("shared-layout");
    GEOMETRIES
        .into_iter()
        .filter(move |geometry| shared || !geometry.contains("shared"))
        .cycle()
}

/// Maps and runs; only the mode that can lack a reference may go unverified.
#[track_caller]
fn map_and_run(geometry: &str, options: &str) {
    map(geometry);
    for sample in run(&format!("{options} rounds=1 {}", force())) {
        assert!(
            sample.has("verify=pass") || sample.has("mode=hugetlb reason=no-reference"),
            "{sample:?}"
        );
    }
}

fn map_run_unmap() {
    let methods = own_methods();
    let cycles = |count| {
        for (geometry, method) in geometries().zip(methods.split(',').cycle()).take(count) {
            map_and_run(geometry, &format!("method={method} threads=1,2"));
            request("namespace", "none");
        }
    };
    // The kernel keeps some page tables from the first use of an address.
    cycles(GEOMETRIES.len());
    let baseline = Baseline::take();
    cycles(length(32, 1000));
    baseline.assert_restored();
}

fn insmod_rmmod() {
    let geometries = geometries();
    let cycles = |count| {
        for (geometry, hook) in geometries.clone().zip((0..4).cycle()).take(count) {
            module::load(&format!("hook={hook}"));
            map_and_run(geometry, "method=stream");
            module::unload();
        }
    };
    module::unload();
    cycles(2);
    let baseline = Baseline::take();
    cycles(length(8, 200));
    baseline.assert_restored();
}

fn eight_writers_and_readers() {
    let accepted = AtomicUsize::new(0);
    let turn = AtomicUsize::new(0);
    let stream = format!("method=stream threads=2 {}", force());
    let user = || {
        let mapping = Mapping::anonymous(MIB, 0);
        let requests = [
            ("namespace", "size=16M"),
            ("run", "rounds=1"),
            ("hook", "observe"),
            (
                "pin",
                &format!("address={} size=1M rounds=1", mapping.address()),
            ),
            ("namespace", "mode=devdax size=16M align=2M"),
            ("run", &format!("{stream} rounds=2")),
            ("results", "clear"),
            ("hook", &stream),
            ("namespace", "nonsense"),
            ("binds", "clear"),
            ("namespace", "none"),
            ("pin", "clear"),
            ("hook", "off"),
        ];
        let turn = turn.fetch_add(1, Ordering::Relaxed);
        let (file, text) = requests[turn % requests.len()];
        match try_request(file, text) {
            Ok(()) => drop(accepted.fetch_add(1, Ordering::Relaxed)),
            Err(libc::EBUSY | libc::ENODEV) => {}
            Err(errno) => assert_eq!(
                (errno, text),
                (libc::EINVAL, "nonsense"),
                "{}",
                read("error")
            ),
        }
        read(FILES[turn % FILES.len()]);
        // Each line is whole, whatever was appended or cleared meanwhile.
        records("results")
            .iter()
            .for_each(|sample| sample.assert("verify=pass"));
    };
    let enough = length(150, 5000);
    alongside(&[&user as &(dyn Fn() + Sync); 8], || {
        while turn.load(Ordering::Relaxed) < enough {
            let before = turn.load(Ordering::Relaxed);
            system::wait_until("a request ends", || turn.load(Ordering::Relaxed) > before);
        }
    });
    assert!(accepted.into_inner() > enough / 4);
    map("size=16M");
    verified("rounds=1");
}

fn rmmod_against_users() {
    let reader = || {
        FILES.iter().for_each(|file| drop(fs::read(path(file))));
        thread::sleep(Duration::from_millis(20));
    };
    let writer = || {
        for (file, text) in [
            ("namespace", "size=64M"),
            ("run", "method=slow threads=2 rounds=2"),
        ] {
            assert_ne!(try_request(file, text), Err(libc::EIO));
        }
        thread::sleep(Duration::from_millis(50));
    };
    let iomem = system::read("/proc/iomem");
    alongside(&[&reader, &writer], || {
        for _ in 0..length(5, 100) {
            system::wait_until("rmmod succeeds", || module::try_unload().is_ok());
            module::load("");
            thread::sleep(Duration::from_millis(60));
        }
    });
    module::unload();
    assert_eq!(iomem, system::read("/proc/iomem"));
}

fn a_kill_ends_a_run() {
    let limit = Duration::from_secs(if OPTIONS.debug { 20 } else { 2 });
    map("mode=fsdax");
    for options in ["method=slow", "method=stream threads=2"] {
        // A busy host can hold the guest up for that long by itself, so one of five must do.
        let in_time = (0..5).any(|attempt| {
            let mut writer = start_endless(options);
            thread::sleep(Duration::from_millis(150 + 100 * attempt));
            let start = Instant::now();
            writer.signal(libc::SIGKILL);
            writer.finish(deadline()).exits(128 + libc::SIGKILL);
            start.elapsed() < limit
        });
        assert!(in_time, "{options} went on for more than {limit:?}");
        assert_eq!(read("run"), "state=idle");
        assert!(records("results")
            .iter()
            .all(|sample| sample.has("verify=pass")));
    }
}

fn walkers_compaction_and_pressure() {
    let walker = || {
        for file in ["/proc/kpageflags", "/proc/kpagecount"] {
            // The lowest pages, and then those of the namespace of the moment.
            let mut file = File::open(file).unwrap();
            io::copy(&mut file.by_ref().take(MIB), &mut io::sink()).unwrap();
            if let Some(pfn) = debugfs::record("namespace").get("pfn") {
                let offset = number(pfn) * 8;
                file.read_at(&mut vec![0; MIB as usize], offset).unwrap();
            }
        }
    };
    let compactor = || system::write("/proc/sys/vm/compact_memory", "1");
    // Leaves little enough memory for the allocator to work hard, and too much for the OOM killer.
    let most = memory::free().saturating_sub(400 * MIB);
    let size = if OPTIONS.full {
        most
    } else {
        most.min(200 * MIB)
    };
    let hog = || drop(Mapping::anonymous(size, libc::MAP_POPULATE));
    alongside(&[&walker, &compactor, &hog], || {
        for geometry in geometries().take(length(8, 100)) {
            map_and_run(geometry, "method=slow,stream");
        }
    });
}
