// SPDX-License-Identifier: GPL-2.0

//! `report` and `compare`, on documents written here from the format's description.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use pageinit_tests::case::assert_mentions;
use pageinit_tests::document::{json as parsed, Document};
use pageinit_tests::process::Process;
use pageinit_tests::suite;
use serde_json::json;

use crate::project::{command_path, finish, pageinit, run, scratch, DEADLINE};

suite![
    every_format_renders,
    the_name_of_the_output_decides_its_format,
    edited_files_open_the_same,
    damaged_files_are_refused,
    the_output_never_replaces_an_input,
    compare_gates,
    memory_is_bounded
];

/// A document of twenty samples from `level` up.
fn document(label: &str, clock: &str, level: u64) -> String {
    let samples: Vec<_> = (0..20).map(|index| level + index * 1000).collect();
    let row = json!({"mode": "fsdax", "size": 1 << 30, "align": 4096, "map": "mem",
        "method": "kernel", "ran": "kernel", "threads": 1, "pages": 262_144,
        "descriptors": 262_144, "verify": "pass", "first": [], "samples": samples});
    let run = json!({"command": "bench", "label": label, "boot": 0, "partial": false,
        "clock": clock, "unit": "ns", "results": [row],
        "environment": {"kernel": "7.3.0", "config_hash": "0", "arch": "x86_64", "cpu": label, "cpus": 2}});
    format!("{:#}", json!({"format": 1, "runs": [run]}))
}

fn save(directory: &str, name: &str, text: &str) -> String {
    let path = format!("{directory}/{name}.json");
    fs::write(&path, text).unwrap();
    path
}

/// Opens a result file in every format, and checks that nothing in it is lost.
#[track_caller]
pub fn read_back(file: &str) {
    for format in [
        "brief", "text", "mail", "cover", "markdown", "csv", "svg", "html",
    ] {
        let report = run(&format!("report {file} --format {format}")).output();
        assert!(report.lines().count() > 1, "{format}: {report}");
    }
    let again = run(&format!("report {file} --json")).output();
    assert_eq!(parsed(&again), parsed(&fs::read_to_string(file).unwrap()));
}

/// The document that a command printed, once it has been read back.
#[track_caller]
pub fn printed(text: &str) -> Document {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let directory = scratch(&format!(
        "printed/{}",
        COUNT.fetch_add(1, Ordering::Relaxed)
    ));
    read_back(&save(&directory, "result", text));
    Document::parse(text)
}

fn every_format_renders() {
    let markup = "<script>alert(1)</script>";
    let file = save(
        &scratch("formats"),
        "a",
        &document(markup, "kvm", 9_000_000),
    );
    for format in ["text", "mail", "markdown", "csv", "svg", "html"] {
        let text = run(&format!("report {file} --format {format}")).output();
        assert_mentions(&text, "kernel");
        assert_mentions(&text, "kvm");
        match format {
            "mail" => assert!(
                text.is_ascii() && text.lines().all(|line| line.len() <= 72),
                "{text}"
            ),
            "svg" | "html" => assert!(text.contains("<svg") && !text.contains(markup), "{text}"),
            _ => {}
        }
    }
}

fn the_name_of_the_output_decides_its_format() {
    let directory = scratch("named");
    let file = save(&directory, "a", &document("a", "kvm", 9_000_000));
    for (name, start) in [
        ("b.html", "<!DOCTYPE"),
        ("b.json", "{"),
        ("b.md --format csv", "command,"),
    ] {
        for command in [format!("report {file}"), format!("compare {file} {file}")] {
            run(&format!("{command} -o {directory}/{name}")).exits(0);
            let name = name.split(' ').next().unwrap();
            let text = fs::read_to_string(format!("{directory}/{name}")).unwrap();
            assert!(text.starts_with(start), "{text}");
        }
    }
}

fn edited_files_open_the_same() {
    let directory = scratch("edited");
    let plain = document("a", "kvm", 9_000_000);
    let edited = plain
        .replace('\n', "\r\n\t")
        .replace("\"boot\"", "\"remark\": [1], \"boot\"");
    let [plain, edited] = [plain, format!("\u{feff}{edited}")]
        .map(|text| run(&format!("report {}", save(&directory, "a", &text))).output());
    assert_eq!(plain, edited);
}

fn damaged_files_are_refused() {
    let directory = scratch("damaged");
    let good = document("a", "kvm", 9_000_000);
    for (text, cause) in [
        (&good[..good.len() / 2], "truncated"),
        (&good.replace("\"format\": 1", "\"format\": 2"), "newer"),
        ("", "empty"),
    ] {
        let end = run(&format!("report {}", save(&directory, "a", text))).exits(2);
        assert_mentions(&end.stderr, cause);
        assert_eq!(end.stdout, "");
    }
    assert_mentions(&run("report missing.json").exits(2).stderr, "missing.json");
}

fn the_output_never_replaces_an_input() {
    let text = document("a", "kvm", 9_000_000);
    let directory = scratch("replaced");
    let (file, other) = (save(&directory, "a", &text), save(&directory, "b", &text));
    for script in [
        r#""$0" report $1 -o $1"#,
        r#""$0" report - -o $1 <$1"#,
        r#""$0" report /dev/stdin -o $1 <$1"#,
        r#"cat $1 | "$0" report - --format csv -o $1"#,
        r#""$0" compare $2 - -o $1 <$1"#,
        r#"cat $1 | "$0" compare $2 - -o $1"#,
    ] {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script])
            .arg(command_path())
            .args([&file, &other]);
        assert_mentions(&finish(&mut shell).exits(2).stderr, "would replace");
        assert_eq!(fs::read_to_string(&file).unwrap(), text, "{script}");
    }
}

fn compare_gates() {
    let directory = scratch("compare");
    let base = save(&directory, "base", &document("base", "kvm", 9_000_000));
    let slower = save(&directory, "slower", &document("slower", "kvm", 10_800_000));
    let emulated = save(&directory, "emulated", &document("base", "tcg", 9_000_000));

    assert_mentions(
        &run(&format!("compare {base} {base} --fail-above 1")).output(),
        "~",
    );
    assert_mentions(
        &run(&format!("compare {base} {slower}")).output(),
        "+19.98%",
    );
    run(&format!("compare {base} {slower} --fail-above 10")).exits(3);
    run(&format!("compare {base} {slower} --fail-above 30")).exits(0);
    run(&format!("compare {slower} {base} --fail-above 10")).exits(0);
    assert_mentions(
        &run(&format!("compare {base} {emulated}")).exits(2).stderr,
        "clock",
    );
}

fn memory_is_bounded() {
    let directory = scratch("memory");
    let within = |mebibytes: u32, words: &str| {
        let command = pageinit(words);
        let script = format!("ulimit -v {}; exec \"$@\" >/dev/null", mebibytes << 10);
        let mut capped = Command::new("sh");
        capped
            .args(["-c", &script, "sh"])
            .arg(command.get_program())
            .args(command.get_args());
        Process::start(&mut capped).finish(DEADLINE)
    };
    let file = |runs: Vec<String>, unknown: &str| {
        let text = format!(
            r#"{{"format": 1, "x": [{unknown}0], "runs": [{}]}}"#,
            runs.join(",")
        );
        save(&directory, "large", &text)
    };
    let run = |label: &str, rows: u32| {
        let rows: Vec<_> = (0..rows)
            .map(|size| json!({"size": size, "samples": [1, 2, 3, 4]}))
            .collect();
        json!({"label": label, "clock": "tcg", "unit": "ns", "results": rows}).to_string()
    };

    let labels = file(
        (0..10_000).map(|n| run(&format!("kernel{n}"), 1)).collect(),
        "",
    );
    within(200, &format!("compare {labels} {labels}")).exits(0);
    let wide = file(Vec::new(), &r#"{"a":0},"#.repeat(2_500_000));
    within(200, &format!("report {wide}")).exits(0);
    // Each of its 2,000 records would repeat a label of a mebibyte.
    let long = file(vec![run(&"x".repeat(1 << 20), 2000)], "");
    let end = within(100, &format!("report {long} --format csv")).exits(2);
    assert_mentions(&end.stderr, "too large");
}
