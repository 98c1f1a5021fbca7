// SPDX-License-Identifier: GPL-2.0

use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::system::page_size;

const BINDS: &str = "\
    pfn=0x1000 pages=900 ran=slow ns=9 threads=1 verify=skipped device=pfn0.0 proof=this seed_pages=0 seed_ns=0 time=1
    pfn=0x1000 pages=900 ran=lazy ns=1 threads=1 verify=skipped device=pfn0.0 proof=earlier seed_pages=100 seed_ns=50 time=1
    pfn=0x9000 pages=500 ran=lazy ns=2 threads=1 verify=skipped device=dax1.0 proof=this seed_pages=0 seed_ns=0 time=1
    dropped=3";
const LAZY: &str = "pfn=0xff0 pages=916 written=116 faults=3 ram_bytes=8192 device=pfn0.0 \
    peak_bytes=12288 reclaimed_bytes=4096 refused=0 refused_finishes=0";

fn files(binds: &str, lazy: &str) -> Evidence {
    Evidence {
        source: Source::Sysfs,
        hook: "method=lazy".to_owned(),
        binds: binds.to_owned(),
        lazy: lazy.to_owned(),
        ..Evidence::default()
    }
}

/// The status where pfn0.0 is bound, and the dax bus's dax1.0 has this driver.
fn status_with(evidence: &Evidence, driver: &str) -> Status {
    let sys = tempfile::tempdir().unwrap();
    for (path, driver, pfn) in [
        ("nd/devices/pfn0.0", "nd_pmem", 0x1000),
        ("nd/devices/dax1.0", "dax_pmem", 0x9000),
        ("dax/devices/dax1.0", driver, 0x9000),
    ] {
        let directory = sys.path().join("bus").join(path);
        fs::create_dir_all(&directory).unwrap();
        symlink(driver, directory.join("driver")).unwrap();
        for (file, pages) in [("resource", pfn), ("size", 900)] {
            fs::write(directory.join(file), (pages * page_size()).to_string()).unwrap();
        }
    }
    fs::create_dir_all(sys.path().join("module/gpu")).unwrap();
    Status::of(evidence, sys.path()).unwrap()
}

fn status(evidence: &Evidence) -> Status {
    status_with(evidence, "device_dax")
}

#[test]
fn each_device_has_its_latest_bind_and_its_counters() {
    let status = status(&files(BINDS, LAZY));
    let devices = status.devices.iter();
    let devices = devices.map(|it| (it.ns, it.unwritten_pages, it.reclaimed_bytes));
    assert_eq!(
        Vec::from_iter(devices),
        [(1, Some(800), Some(4096)), (2, Some(0), None)]
    );
    assert_eq!(status.devices[0].kernel_ns_estimate, Some(450));
    let text = status.to_string();
    assert!(text.contains("from its pace on 100 pages") && text.contains("an earlier bind"));
    assert!(status.problems().is_empty());
}

#[test]
fn the_log_tells_the_binds_but_not_what_is_unwritten() {
    let lines = BINDS.lines().map(|line| format!("bind: {line}"));
    let status = status(&Evidence::from_log(lines.collect()));
    assert_eq!((status.devices.len(), &*status.hook), (2, "unknown"));
    assert_eq!(status.devices[0].unwritten_pages, None);
}

#[test]
fn a_range_outlasts_the_line_of_its_bind() {
    let status = status(&files("", LAZY));
    let bind = &status.devices[0];
    assert_eq!((&*bind.device, bind.ram_bytes), ("pfn0.0", Some(8192)));
}

#[test]
fn a_bind_that_has_ended_is_not_shown_as_bound() {
    let bound = |status: Status| Vec::from_iter(status.devices.iter().map(|it| it.bound));
    let as_ram = status_with(&files(BINDS, ""), "kmem");
    assert_eq!(as_ram.to_string().matches(" s ago").count(), 1);
    assert!(!prometheus::render(&as_ram).contains("dax1.0"));
    assert_eq!(bound(as_ram), [Some(true), Some(false)]);

    let moved = BINDS.replace("0x9000", "0x8000");
    assert_eq!(bound(status(&files(&moved, ""))), [Some(true), Some(false)]);
    let remade = BINDS.replacen("0x1000", "0x1010", 1);
    assert_eq!(
        bound(status(&files(&remade, ""))),
        [Some(true), Some(false), Some(true)]
    );
    for (owner, expected) in [("unknown", None), ("gpu", None), ("removed.0", Some(false))] {
        let foreign = BINDS.replace("dax1.0", owner);
        assert_eq!(bound(status(&files(&foreign, ""))), [Some(true), expected]);
    }
}

#[test]
fn a_mismatch_outlasts_later_binds_and_the_module() {
    assert!(status(&files(&BINDS.replacen("skipped", "fail", 1), "")).mismatch);
    for source in [Source::None, Source::Sysfs] {
        let evidence = Evidence {
            source,
            log: vec!["hook: off reason=mismatch".to_owned()],
            ..Evidence::default()
        };
        assert!(status(&evidence).mismatch);
    }
}

#[test]
fn a_device_is_early_until_the_hook_has_seen_it() {
    let early = |binds| {
        let evidence = Evidence {
            log: vec!["early: device=pfn0.0 pfn=0x1000 was bound before the hook".to_owned()],
            ..files(binds, "")
        };
        status(&evidence).early.contains("pfn0.0")
    };
    assert!(early("") && !early(BINDS));
}

#[test]
fn the_check_names_each_problem() {
    let problems = |evidence: Evidence| status(&evidence).problems().join("; ");
    let totals = |counts: &str| Evidence {
        info: format!("interface=1\ntotals=hook {counts}"),
        ..files("", "")
    };
    assert_eq!(problems(Evidence::default()), "the module is not loaded");
    assert_eq!(problems(totals("refused=0 mismatches=0 missed=0")), "");
    assert_eq!(
        problems(Evidence {
            lazy: LAZY.replace("refused=0", "refused=3"),
            ..totals("refused=3 mismatches=1 missed=2")
        }),
        "mismatches: 1; missed binds: 2; refusals of memory: 3"
    );
    let untried = Evidence {
        hook: "observe reason=untried-kernel".to_owned(),
        ..files("", "")
    };
    assert!(problems(untried).contains("untried-kernel"));
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_refusal_is_a_problem_until_it_is_resolved() {
    const OF_BIND: &str = "lazy: refused device=pfn0.0 total=1: no memory for its bind";
    const OF_WRITE: &str = "lazy: refused device=pfn0.0 total=1: no memory for a write";
    const BOUND: &str = "bind: pfn=0x1000 pages=900 ran=lazy ns=1 threads=1 device=pfn0.0 \
        seed_pages=0 seed_ns=0 time=1";
    let is_healthy = |total: u64, lazy: &str, log: &str| {
        let status = status(&Evidence {
            info: format!("totals=hook refused={total} mismatches=0 missed=0"),
            log: lines(log),
            ..files("", lazy)
        });
        assert_eq!(status.refused, total);
        status.problems().is_empty()
    };
    let refused = LAZY.replace("refused=0", "refused=1");
    assert!(!is_healthy(1, &refused, OF_WRITE));
    let not_finished = refused.replace("finishes=0", "finishes=1");
    assert!(is_healthy(1, &not_finished, ""));
    assert!(is_healthy(1, "", OF_WRITE), "finished or unbound since");
    assert!(is_healthy(1, LAZY, OF_WRITE), "bound again since");
    assert!(!is_healthy(1, "", &format!("{BOUND}\n{OF_BIND}")));
    assert!(is_healthy(1, LAZY, &format!("{OF_BIND}\n{BOUND}")));
    assert!(is_healthy(0, "", OF_BIND), "loaded again since");

    let in_log = |log: String| status(&Evidence::from_log(lines(&log))).problems();
    assert_eq!(in_log(format!("{BOUND}\n{OF_WRITE}")).len(), 1);
    assert!(in_log(format!("{OF_WRITE}\nlazy: finished device=pfn0.0")).is_empty());
}

#[test]
fn the_log_has_a_miss_only_while_that_bind_stands() {
    let problems = |binds: &[(&str, &str)]| {
        let line = |(device, how): &(&str, &str)| {
            format!(
                "bind: pfn=0x1000 pages=900 ns=1 threads=1 seed_pages=0 seed_ns=0 time=1 \
                 device={device} {how}"
            )
        };
        let log = binds.iter().map(line).collect();
        status(&Evidence::from_log(log)).problems().join("; ")
    };
    let missed = "ran=kernel reason=no-memory";
    assert_eq!(problems(&[("pfn0.0", missed)]), "missed binds: 1");
    assert_eq!(problems(&[("pfn0.0", "ran=kernel reason=small")]), "");
    assert_eq!(problems(&[("pfn0.0", missed), ("pfn0.0", "ran=lazy")]), "");
    assert_eq!(problems(&[("pfn9.0", missed)]), "", "it is unbound");
}

#[test]
fn prometheus_gets_one_series_for_each_device() {
    let second = LAZY.replace("0xff0", "0x5000");
    let ranges = format!("{LAZY}\n{second}").replace("pfn0.0", "a\"b");
    let text = prometheus::render(&status(&files("", &ranges)));
    for line in [
        "pageinit_healthy 1",
        "# TYPE pageinit_device_faults_total counter",
        r#"pageinit_device_ram_bytes{device="a\"b"} 16384"#,
    ] {
        assert_eq!(text.lines().filter(|it| *it == line).count(), 1, "{text}");
    }
}

#[test]
fn refaults_show_in_each_format_and_are_no_problem() {
    let thrashing = status(&files(BINDS, &format!("{LAZY} refaults=42")));
    assert!(thrashing.to_string().contains("\n  refaults    42\n"));
    let json = serde_json::to_value(&thrashing).unwrap();
    assert_eq!(json["devices"][0]["refaults"], 42);
    assert!(json["devices"][1]["refaults"].is_null(), "it is finished");
    assert!(prometheus::render(&thrashing).contains(
        "# TYPE pageinit_device_refaults_total counter\n\
         pageinit_device_refaults_total{device=\"pfn0.0\"} 42\n"
    ));
    assert!(thrashing.problems().is_empty());
}
