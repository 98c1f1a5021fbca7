// SPDX-License-Identifier: GPL-2.0

//! Lazy binds that need a guest of their own: seen from outside, or with an oops or a kill.

use std::fs::{self, File};
use std::process::Command;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::process::Process;
use pageinit_tests::record::Record;
use pageinit_tests::{suite, GIB, MIB};

use crate::project::{built, finish, need_full, pageinit, run, scratch, SET_UP};
use crate::watched::{difference, Vmemmap, Watched};

suite![
    the_module_without_the_benchmark,
    only_the_build_for_tests_plants_faults,
    overcommitted_bytes_equal_the_kernels,
    overcommitted_bytes_equal_those_of_6_12,
    overcommitted_bytes_equal_those_of_6_18,
    a_sandbox_pays_only_for_what_it_maps,
    the_host_pays_only_for_what_is_written,
    small_devices_without_an_info_block,
    a_mapping_that_cannot_fit_meets_the_oom_killer,
    a_fault_that_is_not_ours_still_oopses,
];

/// The option for a virtio-pmem device on an empty file in `directory`.
fn virtio_pmem(directory: &str, size: u64) -> String {
    let path = format!("{directory}/image");
    File::create(&path).unwrap().set_len(size).unwrap();
    format!("--virtio-pmem {path}")
}

fn a_sandbox_pays_only_for_what_it_maps() {
    let device = virtio_pmem(&scratch("sandbox"), 2 * GIB);
    let output = run(&format!(
        "vm --accel tcg --no-load {device} --copy benchmarks -- bash /benchmarks/sandbox-cost.sh 200"
    ))
    .output();
    // After reading every file, and after mapping them.
    let mib = |title: &str| {
        let row = output.lines().find(|line| line.starts_with(title)).unwrap();
        let words = Vec::from_iter(row.split_whitespace().rev());
        [words[3], words[1]].map(|kib| kib.parse::<f64>().unwrap() / 1024.0)
    };
    let (kernels, [read, mapped]) = (mib("kernel alone"), mib("overcommit"));
    assert!(kernels[0] > 30.0 && read < 4.0, "{output}");
    assert!((2.0..6.0).contains(&(mapped - read)), "{output}");
    assert_mentions(&output, " faults=0 ");
}

fn small_devices_without_an_info_block() {
    let script = "
        mkdir /tree; cp /bin/busybox /tree/cmp; mkfs.erofs --quiet /image /tree
        for disk in /dev/pmem0 /dev/pmem1; do
            dd if=/image of=$disk bs=1M conv=fsync status=none
            mount -o dax=always $disk /mnt; /mnt/cmp /mnt/cmp /bin/busybox; umount /mnt
        done
        cd /sys/kernel/debug/pageinit; cat binds lazy; echo finish > lazy; rmmod pageinit";
    let mut command = pageinit(&format!(
        "vm --accel tcg --module-args hook=5 --append memmap=256M!1G {} -- sh -ec",
        virtio_pmem(&scratch("small-devices"), 130 * MIB)
    ));
    let records = Record::lines(&finish(command.arg(script)).output());
    assert_eq!(records.len(), 4, "{records:?}");
    let (binds, ranges) = records.split_at(2);
    binds.iter().for_each(|bind| bind.assert("ran=lazy"));
    ranges.iter().for_each(|range| range.assert("faults=0"));
    let mut sizes = Vec::from_iter(ranges.iter().map(|range| range.number("pages") * 4096));
    sizes.sort();
    assert_eq!(sizes, [130 * MIB, 256 * MIB]);
}

fn a_fault_that_is_not_ours_still_oopses() {
    let directory = scratch("stray-fault");
    let stray =
        "void pageinit_copy(struct page *to, const struct page *template, unsigned long count)
        { *pfn_to_page(1UL << 30) = *template; }";
    fs::write(format!("{directory}/stray.c"), stray).unwrap();
    let device = virtio_pmem(&directory, GIB);
    let oops = |hook: u32| {
        let console = format!("{directory}/console-{hook}");
        run(&format!(
            "bench --accel tcg --size 64M --method kernel --custom {directory}/stray.c {device} \
             --module-args hook={hook} --append loglevel=8 --append nokaslr --console {console}"
        ))
        .exits(1);
        fs::read_to_string(console).unwrap()
    };
    let (alone, hooked) = (oops(0), oops(5));
    assert_mentions(&hooked, "ran=lazy");
    assert_mentions(&alone, "RIP: 0010:pageinit_copy+");
    for start in [
        "BUG: unable to handle page fault",
        "#PF: error_code",
        "RIP: ",
    ] {
        let line = |log: &str| Some(log.split_once(start)?.1.lines().next()?.to_owned());
        assert!(line(&alone).is_some(), "{alone}");
        assert_eq!(line(&hooked), line(&alone), "{start}");
    }
}

/// Compares a device's vmemmap with the kernel's: after `work`, after a refault, and finished.
fn compare(guest: &mut Watched, device: &str, driver: &str, work: &str) {
    let name = guest.sh(&format!("basename $(readlink -f {device})"));
    let name = name.trim();
    let rebind = |guest: &mut Watched, hook: &str| {
        guest.sh(&format!(
            "umount /mnt 2>/dev/null || true; echo {name} > {driver}/unbind
            echo {hook} > hook; echo {name} > {driver}/bind"
        ));
    };
    let read = |guest: &mut Watched, script: &str| {
        guest.sh(script);
        guest.vmemmap(device)
    };
    rebind(guest, "off");
    let (fresh, used) = (read(guest, ":"), read(guest, work));
    let changed = Vec::from_iter((0..used.len()).filter(|&page| used[page] != fresh[page]));
    let mapped = |vmemmap: &Vmemmap| changed.iter().filter(|&&it| vmemmap[it].is_some()).count();
    assert!(changed.len() >= 64, "{name}: only {changed:?} were used");

    rebind(guest, "method=lazy overcommit=yes");
    for stage in ["the first fault", "a refault"] {
        let ours = read(guest, work);
        assert_eq!(mapped(&ours), changed.len(), "{name} after {stage}");
        assert_eq!(difference(&ours, &used), None, "{name} after {stage}");
        let left = mapped(&read(guest, "echo reclaim > lazy"));
        assert!(left <= changed.len() / 2, "{name} keeps {left} pages");
    }
    for (fault, differs) in [(0, false), (5, true)] {
        let plant = |fault| format!("echo {fault} > /sys/module/pageinit/parameters/fault");
        rebind(guest, "method=lazy overcommit=yes");
        let ours = read(
            guest,
            &format!("{}; echo finish > lazy; {}", plant(fault), plant(0)),
        );
        let found = difference(&ours, &fresh);
        assert!(ours.iter().all(Option::is_some), "{name} is not finished");
        assert_eq!(found.is_some(), differs, "{name}, fault={fault}: {found:?}");
    }
    guest.sh(&format!("echo {name} > {driver}/unbind"));
}

fn overcommitted_bytes_equal_the_kernels() {
    compare_both_drivers("stock");
}

fn overcommitted_bytes_equal_those_of_6_12() {
    need_full("it repeats a test on another kernel");
    compare_both_drivers("stock:6.12");
}

fn overcommitted_bytes_equal_those_of_6_18() {
    need_full("it repeats a test on another kernel");
    compare_both_drivers("stock:6.18");
}

fn compare_both_drivers(kernel: &str) {
    built(&["files-with-faults", "x86_64", kernel]);
    let options = format!(
        "--kernel {kernel} --pmem 1G --module-args fault=0 --append nokaslr --append no5lvl \
         --append pti=off"
    );
    let mut guest = Watched::boot(
        scratch(&format!("bytes-{kernel}").replace(':', "-")),
        &options,
    );
    let names = guest.sh(
        "ndctl create-namespace -m fsdax -M mem -s 384M | jq -r .dev
        ndctl create-namespace -m devdax -M mem -a 2M -s 384M | jq -r .daxregion.devices[0].chardev
        mkfs.ext4 -q -b 4096 -O ^has_journal -E nodiscard,stride=512 /dev/pmem0
        mount -o dax=always /dev/pmem0 /mnt; fallocate -l 200M /mnt/before
        fallocate -l 20544K /mnt/file; dd if=/dev/zero of=/mnt/file bs=64K count=321 conv=notrunc status=none
        umount /mnt; basename $(readlink /sys/block/pmem0/device)",
    );
    let [_, dax, disk] = Vec::from_iter(names.lines())[..] else {
        panic!("{names}")
    };
    compare(
        &mut guest,
        &format!("/sys/bus/nd/devices/{disk}"),
        "/sys/bus/nd/drivers/nd_pmem",
        "mountpoint -q /mnt || mount -o ro,dax=always /dev/pmem0 /mnt; vmtouch -qt /mnt/file",
    );
    compare(
        &mut guest,
        &format!("/sys/bus/dax/devices/{dax}"),
        "/sys/bus/dax/drivers/device_dax",
        &format!("pageinit pin --here --device {dax} --size 352M --method batched --rounds 1"),
    );
    guest.end();
}

fn the_host_pays_only_for_what_is_written() {
    const RAM: u64 = 1536 * MIB;
    let directory = scratch("reserved");
    let options = format!(
        "--memory {RAM} --module-args hook=5 --append init_on_alloc=0 {}",
        virtio_pmem(&directory, 64 * GIB)
    );
    let mut guest = Watched::boot(directory, &options);
    let driver = "/sys/bus/nd/drivers/nd_pmem";
    guest.sh(&format!(
        "echo namespace0.0 > {driver}/unbind; echo method=lazy background=no > hook"
    ));
    let before = guest.resident(RAM);
    let range = guest.sh(&format!("echo namespace0.0 > {driver}/bind; cat lazy"));
    let bound = guest.resident(RAM) - before;
    assert!(
        Record::lines(&range)[0].number("ram_bytes") > 1000 * MIB,
        "{range}"
    );
    println!("the host gave {} KiB", bound / 1024);
    assert!(bound <= 8 * MIB, "the bind took {bound} bytes");
    guest.sh("for _ in $(seq 64); do echo touch > lazy; done");
    assert!(
        guest.resident(RAM) - before > 64 * MIB,
        "writing took nothing"
    );
    guest.end();
}

fn a_mapping_that_cannot_fit_meets_the_oom_killer() {
    let script = "
        ndctl create-namespace -m devdax -M mem -a 4K > /dev/null
        left=$(awk '/MemAvailable/ { print $2 - 73728 }' /proc/meminfo)
        fallocate -l ${left}KiB /dev/shm/hog
        pin='pageinit pin --here --device dax0.0 --method batched --rounds 1 --size'
        (echo 1000 > /proc/self/oom_score_adj; exec $pin 8G) || echo status=$?
        dmesg | grep 'Killed process'
        $pin 64M > /dev/null";
    let mut command =
        pageinit("vm --accel tcg --memory 384M --pmem 9G --module-args hook=5 -- sh -ec");
    let output = finish(command.arg(script)).output();
    assert_mentions(&output, "status=137");
    assert_eq!(output.matches("Killed process").count(), 1, "{output}");
}

fn the_module_without_the_benchmark() {
    let module = built(&["variant", "x86_64", "stock", "hook-only", "HOOK_ONLY=1"]);
    let script = "
        insmod /hook-only.ko hook=5; cd /sys/kernel/pageinit
        echo $(ls /sys/kernel/debug/pageinit)
        ndctl create-namespace -m fsdax -M mem > /dev/null
        mkfs.ext4 -q -b 4096 -O ^has_journal /dev/pmem0; mount -o dax=always /dev/pmem0 /mnt
        fallocate -l 256M /mnt/before; cp /bin/busybox /mnt/cmp; sync
        /mnt/cmp /mnt/cmp /bin/busybox; echo reclaim > lazy; /mnt/cmp /mnt/cmp /bin/busybox
        tail -n 1 binds; cat lazy; echo off > hook; cd /; rmmod pageinit; /mnt/cmp /mnt/cmp /bin/busybox";
    let mut command = pageinit("vm --accel tcg --no-load --pmem 1G --copy");
    command.arg(module + ":/hook-only.ko");
    let output = finish(command.args(["--", "sh", "-ec", script])).output();
    let lines = Record::lines(&output);
    assert!(
        output.starts_with("binds error hook info lazy\n"),
        "{output}"
    );
    lines[1].assert("ran=lazy");
    assert!(lines[2].number("reclaimed_bytes") > 0, "{output}");
}

fn only_the_build_for_tests_plants_faults() {
    let has_faults = |path: &str| {
        let module = fs::read(path).unwrap();
        module.windows(11).any(|bytes| bytes == b"parm=fault:")
    };
    assert!(!has_faults("build/pageinit.ko"));
    let mut build = Command::new("scripts/guest");
    let answer = Process::start(build.args(["files-with-faults", "any", "stock"])).finish(SET_UP);
    let output = answer.output();
    let archive = output.lines().find_map(|it| it.strip_prefix("modules="));
    assert!(has_faults(archive.unwrap()));
}
