// SPDX-License-Identifier: GPL-2.0

//! `scan`, on an image of a given size and on the user's own.

use std::fs;
use std::process::Command;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::document::{array, json};
use pageinit_tests::process::Finished;
use pageinit_tests::{suite, GIB, MIB};
use serde_json::Value;

use crate::project::{built, finish, need_full, pageinit, run, scratch};

suite![
    scan_shows_ram_coming_back,
    scan_says_when_the_kernel_alone_does_not_fit,
    scan_refuses_bad_options,
    an_image_gets_its_figures_and_its_setting,
    an_image_can_be_written_and_stays_as_it_was,
    a_superblock_that_rules_dax_out_is_refused,
    files_that_dax_cannot_map_are_refused,
    a_kernel_with_pageinit_built_in_runs_an_image,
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
        ("--image x", "COMMAND"),
        ("-- true", "--image"),
        ("--rounds 2", "--image"),
        ("--image x --size 1G -- true", "--size"),
        ("--image x --overwrite -- true", "never changes"),
        ("--image build/no/such -- true", "No such file"),
        ("--image build -- true", "not a regular file"),
        ("--image COPYING -- true", "EROFS, ext4 or XFS"),
        ("--chart build/no/such/chart.svg", "build/no/such"),
    ] {
        assert_mentions(&run(&format!("scan {words}")).exits(2).stderr, cause);
    }
}

/// Makes `image` in a new directory by `script`, which finds a small root in `tree`.
fn make_image(name: &str, script: &str) -> String {
    let directory = scratch(name);
    let prelude = r#"
        top=$PWD; cd "$0"
        mkfs() { "$top/scripts/in-userland" "mkfs.$@" >/dev/null; }
        from=$("$top/scripts/in-userland")/usr
        mkdir -p tree/bin tree/lib tree/lib64 tree/proc tree/tmp
        cp "$from"/bin/busybox "$from"/bin/vmtouch tree/bin; ln -s busybox tree/bin/sh
        cp "$from"/lib/*/libc.so.6 "$from"/lib/*/libresolv.so.2 tree/lib
        cp "$from"/lib/*/ld-linux-* tree/lib64"#;
    let mut shell = Command::new("sh");
    finish(shell.args(["-ec", &format!("{prelude}\n{script}"), &directory])).exits(0);
    format!("{directory}/image")
}

fn scan_image(image: &str, options: &str, script: &str) -> Finished {
    let words = format!("scan --accel icount --memory 256M {options} --image {image} -- sh -ec");
    finish(pageinit(&words).arg(script))
}

/// An EROFS image of a little over 2G, with a file whose `struct page`s take 2 MiB.
fn large_erofs(name: &str) -> String {
    let script = "truncate -s 128M tree/data; mkfs erofs -E noinline_data image tree
        truncate -s 2147484001 image";
    make_image(name, script)
}

/// One figure of the kernel alone, of overcommit and of the one cap.
fn column(scan: &Value, key: &str) -> [f64; 3] {
    [0, 1, 2].map(|row| {
        let figure = scan["rows"][row]["measured"][key].as_f64();
        figure.unwrap_or_else(|| panic!("row {row} has no {key}: {scan}"))
    })
}

fn in_mib(figures: [f64; 3]) -> [f64; 3] {
    figures.map(|bytes| bytes / MIB as f64)
}

fn an_image_gets_its_figures_and_its_setting() {
    let image = large_erofs("scan-image");
    // The sleep stands for a program's own work, since icount counts it as instructions.
    let script = "test -e /proc/self; echo > /tmp/file; vmtouch -qt /data; busybox sleep 1";
    let scan = json(&scan_image(&image, "--max-ram 512K --rounds 1 --json", script).output());
    assert_eq!(fs::metadata(&image).unwrap().len(), 2147484001);

    let [kernel, overcommit, capped] = in_mib(column(&scan, "guest_ram_bytes"));
    assert!((24.0..32.0).contains(&(kernel - overcommit)), "{scan}");
    assert!(overcommit - capped > 0.5, "{scan}");
    let [kernel, overcommit, _] = in_mib(column(&scan, "host_ram_bytes"));
    assert!(kernel - overcommit > 16.0 && kernel < 256.0, "{scan}");
    let [kernel, overcommit, capped] = column(&scan, "refaults");
    assert!(kernel == 0.0 && overcommit == 0.0 && capped > 0.0, "{scan}");
    let ([_, cold, _], [_, warm, thrashing]) = (column(&scan, "cold"), column(&scan, "warm"));
    assert!(0.0 < warm && warm < cold && warm < thrashing, "{scan}");
    assert!(column(&scan, "first_program").iter().all(|&it| it > 1e6));
    assert_eq!(scan["advice"]["parameters"], "hook=overcommit", "{scan}");
}

fn an_image_can_be_written_and_stays_as_it_was() {
    let ext4 = "mkfs ext4 -b 4096 -d tree image 16M";
    let xfs = r#"
        directory() {
            echo $1 d--755 0 0
            for file in tree/$1/*; do echo ${file##*/} ---755 0 0 $file; done
            echo $
        }
        { printf 'none\n0 0\nd--755 0 0\n'; for name in bin lib lib64; do directory $name; done
            echo $; } > prototype
        truncate -s 300M image; mkfs xfs -p prototype image"#;
    for (name, script) in [("scan-ext4", ext4), ("scan-xfs", xfs)] {
        let image = make_image(name, script);
        let before = fs::read(&image).unwrap();
        // The second run finds what the first one wrote.
        let script =
            "[ ! -e /file ] || { echo it is there >&2; exit 7; }; echo > /file; busybox sync";
        let end = scan_image(&image, "", script).exits(125);
        assert_mentions(&end.stdout, "the command ended with status 7");
        assert_mentions(&end.stderr, "it is there");
        assert!(!end.stdout.contains("Use "), "{}", end.stdout);
        assert!(fs::read(&image).unwrap() == before, "{name} has changed");
    }
}

fn assert_refused(name: &str, script: &str, causes: [&str; 2]) {
    let end = scan_image(&make_image(name, script), "", "true").exits(2);
    for cause in causes {
        assert_mentions(&end.stderr, cause);
    }
}

fn a_superblock_that_rules_dax_out_is_refused() {
    let xfs = "truncate -s 300M image; mkfs xfs -b size=2048 image";
    let cut = "mkfs erofs image tree; truncate -s 1M image";
    for (script, causes) in [
        (
            "mkfs ext4 -b 1024 image 16M",
            ["1024 bytes", "ext4 -b 4096"],
        ),
        (
            "mkfs erofs -b 512 image tree",
            ["512 bytes", "erofs -b 4096"],
        ),
        (xfs, ["2048 bytes", "-b size=4096"]),
        (cut, ["cut short", "1048576 bytes"]),
    ] {
        assert_refused("scan-superblock", script, causes);
    }
}

fn files_that_dax_cannot_map_are_refused() {
    let inline = "mkfs ext4 -b 4096 -O inline_data -d tree image 16M";
    for (script, causes) in [
        ("mkfs erofs -zlz4 image tree", ["compressed", "without -z"]),
        (inline, ["contain inline data", "-O ^inline_data"]),
    ] {
        assert_refused("scan-files", script, causes);
    }
}

fn a_kernel_with_pageinit_built_in_runs_an_image() {
    need_full("it compiles a kernel");
    let options = format!(
        "--json --kernel {}",
        built(&["microvm", "x86_64", "stock", "small"])
    );
    let scan = json(&scan_image(&large_erofs("scan-built-in"), &options, "true").output());
    assert_eq!(scan["built_in"], true);
    let [kernel, overcommit, _] = in_mib(column(&scan, "guest_ram_bytes"));
    assert!(kernel - overcommit > 28.0, "{scan}");
}
