// SPDX-License-Identifier: GPL-2.0

//! The measuring subcommands, from the command line to the result document.

use std::fs;
use std::os::unix::process::CommandExt;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::document::{array, assert_samples, json, Document};
use pageinit_tests::process::{within, Process};
use pageinit_tests::{suite, sys, GIB, MIB};

use super::saved::printed;
use crate::project::{pageinit, run, scratch, DEADLINE};

suite![
    rebind,
    rebind_prints_the_answer_and_saves_the_rest,
    the_tracer_agrees_with_the_hook,
    here_tells_what_really_happened,
    here_leaves_other_devices_lazy,
    a_first_bind_counts_only_its_own_work,
    phases_account_for_a_bind_and_an_unbind,
    a_custom_method_is_timed_and_verified,
    the_manuals_rebind_loop_runs,
    pin,
    pin_rdma,
    bench_as_a_document,
    bench_as_a_table,
    bench_after_ctrl_c,
    ctrl_c_between_boots_leaves_no_empty_run,
    footprint,
    native,
];

/// Runs a subcommand with `--json`, and checks that every run names it and its clock.
#[track_caller]
fn measure(words: &str, clock: &str) -> Document {
    let accel = if clock == "native" {
        String::new()
    } else {
        format!("--accel {clock}")
    };
    let document = printed(&run(&format!("{words} {accel} --json")).output());
    for run in document.runs() {
        assert_eq!(run["command"], words.split(' ').next().unwrap());
        assert_eq!(run["clock"], clock);
        assert_eq!(
            run["unit"],
            if clock == "icount" {
                "instructions"
            } else {
                "ns"
            }
        );
        assert_eq!(run["partial"], false);
    }
    document
}

fn bench_as_a_document() {
    let file = scratch("bench") + "/result.json";
    let document = measure(
        &format!("bench --size 256MiB --rounds 3 --output {file}"),
        "icount",
    );
    assert_eq!(document.0, printed(&fs::read_to_string(&file).unwrap()).0);
    for key in ["kernel", "config_hash", "arch", "cpu", "cpus"] {
        assert!(
            !document.runs()[0]["environment"][key].is_null(),
            "the environment lacks {key}"
        );
    }
    for method in [
        "kernel",
        "slow",
        "template",
        "template-flushcache",
        "template-nt",
        "stream",
    ] {
        let row = document.row("method", method);
        assert!(
            row["mode"] == "fsdax" && row["map"] == "mem" && row["verify"] == "pass",
            "{row}"
        );
        assert!(
            row["size"] == 256 * MIB && row["align"] == 4096 && row["pages"] == 65536,
            "{row}"
        );
        assert!(row["ran"].as_str().unwrap().starts_with(method), "{row}");
        assert_samples(row, "samples", 3);
    }
    assert_mentions(&run(&format!("report {file}")).output(), "instructions");
}

fn bench_as_a_table() {
    let words = "bench --accel tcg --mode devdax --align 2M --map dev --size 256M \
                 --method kernel,stream --threads 1,2 --rounds 2";
    let table = run(words).output();
    for part in ["devdax", "kernel", "stream", "pass", "tcg"] {
        assert_mentions(&table, part);
    }
}

fn bench_after_ctrl_c() {
    let file = scratch("interrupted") + "/result.json";
    let words =
        format!("bench --accel tcg --size 1G --method slow --rounds 100000 --output {file}");
    let mut process = Process::start(pageinit(&words).process_group(0));
    let shows_rounds_done =
        |line: &str| line.contains(" of 100000 done") && !line.contains(" 0 of");
    within(DEADLINE, || {
        process.has_ended() || process.stderr().lines().any(shows_rounds_done)
    });
    sys::kill(-process.id(), libc::SIGINT);
    process.finish(DEADLINE).exits(128 + libc::SIGINT);

    let document = printed(&fs::read_to_string(&file).unwrap());
    assert_eq!(document.runs()[0]["partial"], true);
    assert!((1..100_000).contains(&array(&document.rows()[0]["samples"]).len()));
    assert_mentions(&run(&format!("report {file}")).output(), "partial");
}

fn ctrl_c_between_boots_leaves_no_empty_run() {
    let words = "bench --accel tcg --size 64M --rounds 1 --json --kernel stock --kernel stock --kernel stock";
    let mut process = Process::start(pageinit(words).process_group(0));
    within(DEADLINE, || {
        process.has_ended() || process.stderr().contains("boot 2 of 15")
    });
    sys::kill(-process.id(), libc::SIGINT);
    let document = printed(&process.finish(DEADLINE).exits(128 + libc::SIGINT).stdout);
    assert!(
        document.runs().len() == 1 && document.runs()[0]["partial"] == true,
        "{}",
        document.0
    );
}

fn rebind() {
    let document = measure(
        "rebind --size 1G --rounds 2 --method kernel,stream,lazy",
        "tcg",
    );
    for method in ["kernel", "stream", "lazy"] {
        let row = document.row("method", method);
        assert!(row["mode"] == "fsdax" && row["map"] == "dev", "{row}");
        for key in ["samples", "bind_samples", "ready_samples", "unbind_samples"] {
            assert_samples(row, key, 2);
        }
        let mut pairs = array(&row["samples"])
            .iter()
            .zip(array(&row["bind_samples"]));
        assert!(
            pairs.all(|(init, bind)| init.as_f64() < bind.as_f64()),
            "{row}"
        );
    }
    let [stream, lazy] = ["stream", "lazy"].map(|method| document.row("method", method));
    assert!(
        stream["verify"] == "pass" && stream["ready_samples"] == stream["bind_samples"],
        "{stream}"
    );
    assert!(lazy["verify"] == "pass" && lazy["ran"] == "lazy", "{lazy}");
    assert!(
        lazy["ready_samples"][0].as_f64() > lazy["bind_samples"][0].as_f64(),
        "{lazy}"
    );
    assert_samples(lazy, "touch_samples", 2);
    assert!(lazy["ram_bytes"].as_u64().unwrap() < 8 << 20, "{lazy}");
    assert!(
        document
            .rows()
            .iter()
            .any(|row| row["first"][0].is_number()),
        "no first bind"
    );
}

fn rebind_prints_the_answer_and_saves_the_rest() {
    let file = scratch("brief") + "/result.json";
    let words =
        format!("rebind --accel icount --size 1G --rounds 2 --method kernel,stream,lazy -o {file}");
    let brief = run(&words).output();
    let [_, table, sentence] = brief.split("\n\n").collect::<Vec<_>>()[..] else {
        panic!("{brief}")
    };
    assert_eq!(table.lines().count(), 4, "{brief}");
    assert_mentions(sentence, "A bind with lazy takes");
    assert_mentions(&run(&format!("report {file}")).output(), "unbind + bind");
}

fn a_first_bind_counts_only_its_own_work() {
    // The kernel's tests of its ciphers run on after the boot.
    let words = "rebind --size 2G --rounds 1 --method kernel --append cryptomgr.notests=0";
    let document = measure(words, "icount");
    let row = document.row("method", "kernel");
    let [first, later] = ["first", "samples"].map(|key| row[key][0].as_f64().unwrap());
    assert!(
        (first / later - 1.0).abs() < 0.05 && row["disturbed"].is_null(),
        "{row}"
    );
}

/// One guest with one CPU, and a device-dax of two ranges, of which the hook leaves one alone.
fn here_tells_what_really_happened() {
    let script = "D=/sys/kernel/debug/pageinit
        modprobe device_dax; modprobe dax_hmem region_idle=1
        until [ -e /sys/bus/dax/devices/dax0.0 ]; do sleep 0.1; done
        for range in 0x100000000-0x11fffffff 0x130000000-0x1301fffff; do
            echo $range > /sys/bus/dax/devices/dax0.0/mapping
        done
        echo dax0.0 > /sys/bus/dax/drivers/device_dax/new_id
        pageinit rebind --here --device dax0.0 --method stream --threads 1,4 --rounds 1 --json
        echo @; echo size=64M guard=yes > $D/namespace
        (until grep -q size=1073741824 $D/namespace; do sleep 0.01; done; while :; do :; done) &
        pageinit bench --here --size 1G --method slow --rounds 6 --json
        kill $!; echo @; cat $D/namespace
        echo @; pageinit status --json || exit
        echo @; echo method=slow verify=yes corrupt=0 > $D/hook
        for file in unbind bind; do echo dax0.0 > /sys/bus/dax/drivers/device_dax/$file; done
        pageinit status; echo exit $?; umount /sys/kernel/debug; pageinit status; echo exit $?";
    let mut command =
        pageinit("vm --accel tcg --cpus 1 --memory 4G --append memmap=1G%4G-1+0xefffffff");
    let output = Process::start(command.args(["--", "bash", "-c", script]))
        .finish(DEADLINE)
        .output();
    let [rebind, bench, namespace, status, mismatch] = output.split("@\n").collect::<Vec<_>>()[..]
    else {
        panic!("{output}")
    };
    let rebind = printed(rebind);
    let [one, four] = rebind.rows()[..] else {
        panic!("{}", rebind.0)
    };
    let ran = one["ran"].as_str().unwrap();
    assert!(
        ran.starts_with("stream") && ran.ends_with("+kernel") && one["verify"] == "pass",
        "{one}"
    );
    assert!(
        four["threads"] == 1 && four["controls"]["max_threads"] == "4",
        "{four}"
    );
    assert!(
        printed(bench).rows()[0]["disturbed"][0].is_number(),
        "{bench}"
    );
    let status = json(status);
    assert!(
        status["mismatch"] == false && status["devices"][0]["device"] == "dax0.0",
        "{status}"
    );
    assert_eq!(array(&status["devices"]).len(), 2, "{status}");
    for part in ["MISMATCH", "exit 1"] {
        assert_eq!(mismatch.matches(part).count(), 2, "{mismatch}");
    }
    assert_mentions(mismatch, "kernel's log");
    assert_mentions(namespace, "size=67108864");
    assert_mentions(namespace, "guard=yes");
}

fn here_leaves_other_devices_lazy() {
    let script = "cd /sys/kernel/debug/pageinit; echo method=lazy background=no > hook
        for region in 0 1; do ndctl create-namespace --region=region$region >&2; done
        state() { cat hook; grep -o 'written=[0-9]*' <(grep device=pfn1 lazy); echo @; }
        state; pageinit rebind --here --device pmem0 --method kernel,stream,lazy --rounds 1 --json
        echo @; state";
    let mut command = pageinit("vm --accel tcg --pmem 1G --pmem 1G -- bash -ec");
    let output = Process::start(command.arg(script))
        .finish(DEADLINE)
        .output();
    let [before, rebind, after, _] = output.split("@\n").collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    assert_eq!(before, after);
    let document = printed(rebind);
    assert_eq!(document.row("method", "stream")["verify"], "pass");
    assert_samples(document.row("ran", "lazy"), "touch_samples", 1);
}

fn the_tracer_agrees_with_the_hook() {
    let script = "ndctl create-namespace >&2
        bind() { pageinit rebind --here --device pmem0 --method kernel --rounds 2 --json; echo @; }
        bind; rmmod pageinit; bind; ls /sys/kernel/tracing/instances";
    let mut command = pageinit("vm --accel icount --pmem 2G");
    let output = Process::start(command.args(["--", "bash", "-c", script]))
        .finish(DEADLINE)
        .output();
    let [hook, tracer, instances] = output.split('@').collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    assert_mentions(tracer, "function_graph");
    assert!(!instances.contains("pageinit"), "{instances}");
    let [hook, tracer] = [hook, tracer].map(|text| printed(text).rows()[0].clone());
    let ratio = tracer["samples"][1].as_f64().unwrap() / hook["samples"][1].as_f64().unwrap();
    assert!(
        (ratio - 1.0).abs() < 0.01 && hook["pages"] == tracer["pages"],
        "{hook} {tracer}"
    );
}

fn phases_account_for_a_bind_and_an_unbind() {
    let words = "rebind --phases --mode devdax --map mem --size 16G --rounds 2 --method kernel";
    let document = measure(words, "icount");
    let row = document.row("method", "kernel");
    assert_samples(row, "bind_samples", 2);
    let sum = |matches: &dyn Fn(&str) -> bool| {
        let phases = row["phases"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| matches(name));
        phases
            .map(|(_, samples)| samples[1].as_f64().unwrap())
            .sum::<f64>()
    };
    for action in ["bind ", "unbind "] {
        let (whole, other) = (
            sum(&|name| name.starts_with(action)),
            sum(&|name| name.starts_with(&format!("{action}other"))),
        );
        assert!(
            whole > 0.0 && other < 0.05 * whole,
            "{action}: {}",
            row["phases"]
        );
    }
    let init =
        sum(&|name| name == "bind memmap_init_zone_device") / row["samples"][1].as_f64().unwrap();
    assert!((init - 1.0).abs() < 0.02, "{row}");
    assert!(
        sum(&|name| name.starts_with("unbind ") && name.ends_with(" asleep")) > 0.0,
        "{row}"
    );
}

fn a_custom_method_is_timed_and_verified() {
    let words = "bench --size 64M --rounds 2 --method kernel --custom";
    let document = measure(&format!("{words} examples/prefetch.c"), "tcg");
    let row = document.row("method", "custom");
    assert!(row["ran"] == "custom" && row["verify"] == "pass", "{row}");
    assert_samples(row, "samples", 2);

    let (file, example) = (
        scratch("custom") + "/own.c",
        fs::read_to_string("examples/prefetch.c").unwrap(),
    );
    for (old, new, status, cause) in [
        ("i < count", "i + 1 < count", 1, "after custom, the byte at"),
        ("to[i] = value", "to[i] = valve", 2, "own.c:19"),
        (
            "void pageinit_copy",
            "static void __used copy",
            2,
            "pageinit_copy",
        ),
    ] {
        fs::write(&file, example.replace(old, new)).unwrap();
        assert_mentions(
            &run(&format!("{words} {file} --accel tcg"))
                .exits(status)
                .stderr,
            cause,
        );
    }
}

fn the_manuals_rebind_loop_runs() {
    let manual = fs::read_to_string("docs/debugfs.md").unwrap();
    let (_, after) = manual.split_once("<!-- rebind example -->\n```sh").unwrap();
    let script = format!(
        "ndctl create-namespace >&2 {} pageinit status",
        after.split_once("```").unwrap().0
    );
    let mut command = pageinit("vm --accel tcg --pmem 1G -- sh -ec");
    let output = Process::start(command.arg(script))
        .finish(DEADLINE)
        .output();
    for words in ["ran=kernel", "ran=stream"] {
        assert_eq!(output.matches(words).count(), 3, "{output}");
    }
    assert_mentions(&output, "an estimate, from its pace");
}

fn footprint() {
    let document = measure("footprint --size 4G --layout kernel,shared", "tcg");
    let bytes = |layout: &str, align: u64| {
        let rows = document.rows();
        let row = rows
            .iter()
            .find(|row| row["layout"] == layout && row["align"] == align);
        let row = row.unwrap_or_else(|| panic!("no {layout} at {align} in {}", document.0));
        assert_eq!(row["size"], 4 * GIB);
        row["descriptor_bytes"].as_u64().unwrap() + row["table_bytes"].as_u64().unwrap()
    };
    assert!(bytes("kernel", 4096) >= 64 * MIB);
    for align in [2 * MIB, GIB] {
        assert!(bytes("shared", align) < bytes("kernel", align));
    }
}

fn pin() {
    let document = measure("pin --size 16M --align 2M --rounds 2", "tcg");
    for target in ["devdax", "hugetlbfs"] {
        assert_eq!(document.row("target", target)["pages"], 4096);
    }
    for method in ["page", "batched"] {
        for key in ["pin_samples", "unpin_samples"] {
            assert_samples(document.row("method", method), key, 2);
        }
    }
}

fn pin_rdma() {
    let document = measure("pin --rdma --size 16M --align 2M --rounds 2", "tcg");
    for target in ["devdax", "hugetlbfs"] {
        assert_samples(document.row("target", target), "samples", 2);
    }
}

fn native() {
    for mode in [
        "fsdax",
        "devdax --align 2M",
        "private",
        "hugetlb",
        "ordinary",
    ] {
        let words =
            format!("native --mode {mode} --size 1G --rounds 2 --method slow,stream,auto,floor");
        let document = measure(&words, "native");
        for method in ["stream", "auto"] {
            assert_eq!(document.row("method", method)["verify"], "pass");
            assert_samples(document.row("method", method), "samples", 2);
        }
        assert_eq!(document.row("method", "floor")["verify"], "skipped");
    }
}
