// SPDX-License-Identifier: GPL-2.0

//! The module as it is built for a kernel that does not fit it.

use std::{fs, path};

use pageinit_tests::case::assert_mentions;
use pageinit_tests::record::Record;
use pageinit_tests::{suite, MIB};

use crate::project::{built, finish, need_full, pageinit, scratch};

suite![
    without_the_helpers_of_reclaim_and_the_benchmark,
    without_the_helpers_of_page_tables,
    without_the_helpers_of_ftrace,
    with_a_renamed_field,
    a_private_crate_on_arm64,
];

const WHY: &str = "it builds one more module";

/// `rebind SETTING` binds a device with each driver, uses both, and prints their lines of `binds`.
const DEVICES: &str = "
    insmod /variant.ko; cd /sys/kernel/pageinit
    ndctl create-namespace -m fsdax -M mem -s 1G > /dev/null
    dax=$(ndctl create-namespace -m devdax -M mem -s 1G | jq -r .daxregion.devices[0].chardev)
    disk=$(basename $(readlink /sys/block/pmem0/device))
    mkfs.ext4 -q -b 4096 -O ^has_journal -E nodiscard /dev/pmem0
    use() { mount -o dax=always /dev/pmem0 /mnt; fallocate -l 256M /mnt/before
        cp /bin/busybox /mnt/cmp; /mnt/cmp /mnt/cmp /bin/busybox; umount /mnt; }
    both() { echo $disk > /sys/bus/nd/drivers/nd_pmem/$1; echo $dax > /sys/bus/dax/drivers/device_dax/$1; }
    rebind() { both unbind; echo $1 > hook; both bind; use; tail -n 2 binds; }";

/// Runs `script` beside `module`, and unloads that.
fn run_with(module: &str, arch: &str, script: &str) -> String {
    let mut command = pageinit(&format!(
        "vm --accel tcg --arch {arch} --no-load --pmem 3G --copy {module}:/variant.ko -- sh -ec"
    ));
    let script = format!("{DEVICES}\n{script}\necho off > hook; cd /; rmmod pageinit");
    finish(command.arg(script)).output()
}

/// The same, with the module for a kernel that has changed as `header` says.
fn run_after_change(name: &str, header: &str, script: &str) -> String {
    let file = path::absolute(scratch(&format!("changed-{name}")) + "/change.h").unwrap();
    fs::write(&file, header).unwrap();
    let flags = format!("KCFLAGS=-include {}", file.display());
    let module = built(&["variant", "x86_64", "stock", name, &flags]);
    run_with(&module, "x86_64", script)
}

/// Asserts that the lines of `binds` in `output` have these words.
#[track_caller]
fn assert_binds(output: &str, expected: &[&str]) {
    let lines = output.lines().filter(|line| line.starts_with("mode="));
    let binds = Vec::from_iter(lines.flat_map(Record::lines));
    assert_eq!(binds.len(), expected.len(), "{output}");
    for (bind, words) in binds.iter().zip(expected) {
        bind.assert(words);
    }
}

fn without_the_helpers_of_reclaim_and_the_benchmark() {
    // The first two are no longer exported, and the others no longer declared.
    let header = "#define dax_writeback_mapping_range gone\n#define shrinker_alloc gone_too\n\
        #include <linux/memcontrol.h>\n#define parent_mem_cgroup lost\n#define zone_cma_pages lost\n";
    let script = "cat info; rebind method=lazy; rebind overcommit; echo overcommit adopt=yes max_ram=8M > hook
        tail -n 1 binds; echo reclaim > lazy; echo files $(ls /sys/kernel/debug/pageinit)";
    let output = run_after_change("no-reclaim", header, script);
    assert_mentions(&output, "feature=lazy available=yes\n");
    assert_mentions(&output, "feature=overcommit available=no reason=helper\n");
    assert_mentions(&output, "files binds error hook info lazy\n");
    let refused = "reason=helper";
    assert_binds(
        &output,
        &["ran=lazy", "ran=lazy", refused, refused, refused],
    );
}

fn without_the_helpers_of_page_tables() {
    need_full(WHY);
    let header = "#include <linux/pgtable.h>\n#define pmd_mkinvalid lost\n";
    let script = "cat info; rebind 'stream verify=yes'; rebind overcommit
        both unbind; pageinit bench --here --size 256M --mode devdax --rounds 1 > /dev/null";
    let output = run_after_change("no-entries", header, script);
    assert_mentions(&output, "feature=lazy available=no reason=helper\n");
    let (ours, refused) = ("method=stream verify=pass", "reason=helper");
    assert_binds(&output, &[ours, ours, refused, refused]);
}

fn without_the_helpers_of_ftrace() {
    need_full(WHY);
    let script = "cat info; echo auto > hook || cat error
        pageinit bench --here --size 256M --method slow,stream --rounds 1 > /dev/null";
    let output = run_after_change("no-ftrace", "#define ftrace_free_filter gone\n", script);
    assert_mentions(&output, "feature=hook available=no reason=helper\n");
    assert_mentions(&output, "method=stream available=yes\n");
}

fn with_a_renamed_field() {
    need_full(WHY);
    let header = "#include <linux/mm.h>\n#define _deferred_list renamed\n";
    let script = "cat info; rebind 'stream verify=yes'; rebind 'lazy verify=yes'; rebind overcommit
        echo overcommit adopt=yes max_ram=8M > hook; tail -n 1 binds; echo reclaim > lazy
        ndctl create-namespace -m fsdax -M dev > /dev/null; tail -n 1 binds";
    let output = run_after_change("renamed-field", header, script);
    let refused = "reason=unknown-fields";
    assert_mentions(&output, &format!("method=slow available=no {refused}\n"));
    assert_mentions(&output, &format!("=overcommit available=no {refused}\n"));
    let (ours, lazy) = ("method=stream verify=pass", "ran=lazy verify=pass");
    // The last has its struct pages on the device, and so needs no overcommit.
    let expected = [
        ours, ours, lazy, lazy, refused, refused, refused, "ran=lazy",
    ];
    assert_binds(&output, &expected);
}

fn a_private_crate_on_arm64() {
    need_full(WHY);
    let module = built(&["variant", "arm64", "stock", "private", "PRIVATE_CRATE=1"]);
    assert_eq!(imports_from_rust(&module), 0);
    let ordinary = built(&["variant", "arm64", "stock", "faults", "PLANT_FAULTS=1"]);
    assert!(imports_from_rust(&ordinary) > 0);
    let script = "rebind 'method=stream verify=yes'; rebind 'overcommit verify=yes'
        echo off > hook; echo overcommit adopt=yes > hook; tail -n 2 binds
        echo reclaim > lazy; use; head -n 1 lazy";
    let output = run_with(&module, "arm64", script);
    let ran = ["ran=stream-neon", "ran=lazy", "ran=adopted"].map(|it| [it; 2]);
    assert_binds(&output, ran.as_flattened());
    let range = Record::lines(output.lines().last().unwrap()).remove(0);
    assert!(range.number("reclaimed_bytes") > MIB, "{output}");
}

/// How many of the symbols that `module` needs are Rust's.
fn imports_from_rust(module: &str) -> usize {
    let mut command = std::process::Command::new("scripts/in-tree");
    let symbols = finish(command.args(["aarch64-linux-gnu-nm", "-u", module])).output();
    symbols.matches(" U _R").count()
}
