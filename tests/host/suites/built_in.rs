// SPDX-License-Identifier: GPL-2.0

//! Kernels that have pageinit built in.

use std::env;
use std::fs::File;
use std::process::Command;

use pageinit_tests::case::{assert_mentions, skip};
use pageinit_tests::process::Process;
use pageinit_tests::record::Record;
use pageinit_tests::{suite, GIB, MIB};

use crate::project::{built, finish, need_full, pageinit, run, scratch, SET_UP};
use crate::watched::{difference, Watched};

suite![
    the_root_of_the_stock_series,
    the_root_of_6_12,
    the_root_of_6_18,
    an_ext4_root_of_6_18_with_a_given_configuration,
    the_command_on_6_12,
    each_setting_on_arm64_6_12,
    each_setting_on_arm64_6_18,
];

const WHY: &str = "it compiles a kernel";

fn the_root_of_the_stock_series() {
    serves_the_root("stock", &[]);
}

fn the_root_of_6_12() {
    serves_the_root("6.12", &[("SOURCE", "stock:6.12")]);
}

fn the_root_of_6_18() {
    serves_the_root("6.18", &[("SOURCE", "stock:6.18")]);
}

/// Such as Firecracker's, which is not ours to keep.
fn an_ext4_root_of_6_18_with_a_given_configuration() {
    need_full(WHY);
    let Ok(config) = env::var("SANDBOX_CONFIG") else {
        skip("SANDBOX_CONFIG names no configuration");
    };
    let choices = [
        ("SOURCE", "stock:6.18"),
        ("KERNEL", &config),
        ("ROOT", "ext4"),
        ("MEMORY", "192M"),
    ];
    serves_the_root("given", &choices);
}

fn each_setting_on_arm64_6_12() {
    each_setting_on_arm64("stock:6.12");
}

fn each_setting_on_arm64_6_18() {
    each_setting_on_arm64("stock:6.18");
}

fn each_setting_on_arm64(source: &str) {
    need_full(WHY);
    let kernel = built(&["microvm", "arm64", source, "small"]);
    let script = "
        cd /sys/kernel/pageinit; driver=/sys/bus/nd/drivers/nd_pmem
        ndctl create-namespace -m fsdax -M mem > /dev/null
        device=$(basename $(readlink /sys/block/pmem0/device))
        mkdir /tree; seq 10000000 > /tree/data; mkfs.erofs --quiet /image /tree
        dd if=/image of=/dev/pmem0 bs=1M conv=fsync status=none
        use() { mount -o dax=always /dev/pmem0 /mnt; vmtouch -qt /mnt/data; }
        check() { vmtouch -qt /mnt/data; cmp /mnt/data /tree/data; umount /mnt; tail -n 1 binds; }
        for setting in stream lazy overcommit; do
            echo $device > $driver/unbind; echo $setting verify=yes > hook
            echo $device > $driver/bind; use; check
        done
        echo off > hook; use; echo overcommit adopt=yes > hook; echo reclaim > lazy; check; cat lazy";
    let mut command = pageinit(&format!("vm --pmem 1G --kernel {kernel} -- sh -ec"));
    let lines = Record::lines(&finish(command.arg(script)).output());
    for (line, ran) in lines.iter().zip(["stream-neon", "lazy", "lazy", "adopted"]) {
        line.assert(&format!("ran={ran}"));
    }
    assert!(lines[4].number("reclaimed_bytes") > 8 * MIB, "{lines:?}");
    assert_rebinds(&format!("rebind --kernel {kernel} --size 1G"));
}

/// Asserts that this use of `rebind` times and verifies our methods.
fn assert_rebinds(words: &str) {
    let output = run(&format!(
        "{words} --method kernel,stream,lazy --rounds 1 --format csv"
    ))
    .output();
    for method in [",stream,", ",lazy,"] {
        let is_verified = |row: &str| row.contains(method) && row.contains(",pass");
        assert!(output.lines().any(is_verified), "{method}\n{output}");
    }
}

fn the_command_on_6_12() {
    need_full(WHY);
    let kernel = built(&["microvm", "x86_64", "stock:6.12", "small"]);
    let image = scratch("built-in-command") + "/image";
    File::create(&image).unwrap().set_len(2 * GIB).unwrap();
    let guest = format!("vm --accel tcg --kernel {kernel} --virtio-pmem {image}");
    assert_rebinds(&format!(
        "{guest} -- pageinit rebind --here --device namespace0.0"
    ));
    let binds = run(&format!(
        "{guest} --module-args hook=overcommit -- cat /sys/kernel/pageinit/binds"
    ));
    Record::lines(&binds.output())[0].assert("ran=lazy");
    let refusal = run(&format!("bench --accel tcg --kernel {kernel} --size 64M")).exits(125);
    assert_mentions(&refusal.stderr, "has no benchmark");
}

/// Compares the root's `struct page`s with the kernel's own, from outside. `choices` are those of
/// `benchmarks/microvm.sh`.
fn serves_the_root(name: &str, choices: &[(&str, &str)]) {
    const ROOT: &str = "/sys/bus/nd/devices/namespace0.0";
    const LAZY: &str = "/sys/kernel/pageinit/lazy";
    need_full(WHY);
    let mut build = Command::new("benchmarks/microvm.sh");
    Process::start(build.args(["", "true"]).envs(choices.iter().copied()))
        .finish(SET_UP)
        .exits(0);
    let boot = |state: &str, arguments: &str| {
        Watched::boot_microvm(
            scratch(&format!("built-in-{name}-{state}")),
            arguments,
            choices,
        )
    };
    let map_data = |guest: &mut Watched| {
        guest.sh("vmtouch -qt /data");
        guest.vmemmap(ROOT)
    };

    let mut kernel = boot("off", "pageinit.hook=0");
    kernel.sh("vmtouch -qt /usr; cat /dev/null");
    let (fresh, used) = (kernel.vmemmap(ROOT), map_data(&mut kernel));
    // Programs lie beside the data, and reclaim unmaps them too.
    let changed = Vec::from_iter((0..used.len()).filter(|&page| used[page] != fresh[page]));
    let data = changed[changed.len() / 8]..changed[changed.len() * 7 / 8];
    assert!(data.len() >= 512, "only {changed:?} were used");

    let mut guest = boot("on", "pageinit.hook=5");
    let mut reclaimed = 0;
    for stage in ["the first fault", "a refault"] {
        let ours = map_data(&mut guest);
        // The range has other pages too: ext4 puts copies of its superblock between a file's extents.
        let is_missing = |page: &&usize| data.contains(page) && ours[**page].is_none();
        assert_eq!(changed.iter().find(is_missing), None, "after {stage}");
        let (ours, kernels) = (&ours[data.clone()], &used[data.clone()]);
        assert_eq!(difference(ours, kernels), None, "after {stage}");
        guest.sh("free=$(awk '/MemFree/ { print $2 }' /proc/meminfo)
            dd if=/dev/zero of=/dev/null bs=${free}K count=1 status=none");
        let now = Record::lines(&guest.sh(&format!("cat {LAZY}")))[0].number("reclaimed_bytes");
        assert!(
            now > reclaimed + MIB,
            "pressure gave back too little: {now}"
        );
        // A second access would clear PG_referenced in the pages that stayed.
        let all = guest.sh(&format!("echo reclaim > {LAZY}; cat {LAZY}"));
        reclaimed = Record::lines(&all)[0].number("reclaimed_bytes");
    }

    kernel.sh("echo overcommit adopt=yes > /sys/kernel/pageinit/hook");
    let adopted = kernel.sh(&format!("echo reclaim > {LAZY}; cat {LAZY}"));
    assert!(
        Record::lines(&adopted)[0].number("reclaimed_bytes") > 8 * MIB,
        "{adopted}"
    );
    let ours = map_data(&mut kernel);
    assert_eq!(
        difference(&ours[data.clone()], &used[data]),
        None,
        "after adoption"
    );
    for mut it in [kernel, guest] {
        assert_eq!(it.sh("dmesg | grep -c 'Call Trace' || true"), "0\n");
    }
}
