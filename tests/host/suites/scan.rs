// SPDX-License-Identifier: GPL-2.0

//! `scan`, on an image of a given size and on the user's own.

use std::fs;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::document::{array, json};
use pageinit_tests::{suite, GIB, MIB};
use serde_json::Value;

use crate::project::{run, scratch};

suite![
    scan_shows_ram_coming_back,
    scan_says_when_the_kernel_alone_does_not_fit,
    scan_refuses_bad_options,
];

fn mib(sample: &Value) -> f64 {
    sample["ram_bytes"].as_f64().unwrap() / MIB as f64
}

fn scan_shows_ram_coming_back() {
    let chart = format!("{}/chart.svg", scratch("scan"));
    let words = format!("scan --accel tcg --cpus 1 --size 2G --max-ram 8M --json --chart {chart}");
    let scan = json(&run(&words).output());
    assert_eq!(scan["clock"], "tcg");
    // Once mounted, at the most, and after drop_caches.
    let figures = array(&scan["rows"]).iter().map(|row| {
        let samples = array(&row["samples"]);
        assert_eq!(samples.last().unwrap()["mapped_bytes"], 2 * GIB - 2 * MIB);
        let highest = samples.iter().map(mib).fold(0.0, f64::max);
        [mib(&samples[0]), highest, mib(&row["after_drop_caches"])]
    });
    let figures = Vec::from_iter(figures);
    let [kernel, overcommit, capped] = figures[..] else {
        panic!("{scan}")
    };
    assert!(kernel.iter().all(|&ram| ram > 30.0), "{figures:?}");
    assert!(overcommit[0] < 4.0 && overcommit[1] > 28.0, "{figures:?}");
    assert!(overcommit[2] < 4.0 && capped[1] < 12.0, "{figures:?}");
    let chart = fs::read_to_string(chart).unwrap();
    for part in ["max_ram=8M", "clock tcg", "<polyline", "<circle"] {
        assert_mentions(&chart, part);
    }
}

fn scan_says_when_the_kernel_alone_does_not_fit() {
    let table = run("scan --accel tcg --cpus 1 --size 20G --memory 384M").output();
    assert_mentions(&table, "does not fit: its struct pages need 320 MiB");
    assert_eq!(table.matches(" ms\n").count(), 2, "{table}");
}

fn scan_refuses_bad_options() {
    for (words, cause) in [
        ("--size 257M", "multiple of 2M"),
        ("--size 9T", "8T"),
        ("--max-ram 0", "above zero"),
        ("--max-ram 1G,1024M", "twice"),
        ("--pmem 1G", "--pmem"),
        ("--no-module", "--no-module"),
        ("--chart build/no/such/chart.svg", "build/no/such"),
    ] {
        assert_mentions(&run(&format!("scan {words}")).exits(2).stderr, cause);
    }
}
