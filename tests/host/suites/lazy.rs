// SPDX-License-Identifier: GPL-2.0

//! Lazy binds that need a guest of their own: on a sandbox's devices, and beside an oops.

use std::fs::{self, File};

use pageinit_tests::case::assert_mentions;
use pageinit_tests::record::Record;
use pageinit_tests::{suite, GIB, MIB};

use crate::project::{finish, pageinit, run, scratch};

suite![
    a_sandbox_pays_only_for_what_it_maps,
    small_devices_without_an_info_block,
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
        "vm --accel tcg --no-load {device} --copy packaging -- bash /packaging/sandbox-cost.sh 200"
    ))
    .output();
    // After reading every file, and after mapping them.
    let mib = |title: &str| {
        let row = output.lines().find(|line| line.starts_with(title)).unwrap();
        let words = Vec::from_iter(row.split_whitespace().rev());
        [words[3], words[1]].map(|kib| kib.parse::<f64>().unwrap() / 1024.0)
    };
    let (kernels, [read, mapped]) = (mib("kernel alone"), mib("with hook=5"));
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
