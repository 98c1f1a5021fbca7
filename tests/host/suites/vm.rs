// SPDX-License-Identifier: GPL-2.0

//! `pageinit vm`, and the ways in which a guest can end.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::process::{within, Finished, Process};
use pageinit_tests::{suite, sys, MIB};

use crate::project::{finish, pageinit, scratch, DEADLINE};

suite![
    arguments_output_and_status_pass_verbatim,
    a_copy_is_seen_or_refused,
    a_file_changes_only_with_overwrite,
    streams_outlast_suspend_and_hibernation,
    ordinary_commands_work_on_each_kind_of_pmem,
    a_small_guest_boots_or_is_refused,
    a_panic_ends_the_guest,
    a_warning_fails_the_command,
    a_failure_before_the_command_gets_another_boot,
    stale_code_in_the_emulator_is_no_fault_of_the_kernel,
    a_timeout_ends_the_guest,
    ctrl_c_ends_the_guest_and_frees_its_file,
];

fn vm(options: &str) -> Command {
    let mut command = pageinit(&format!("vm --accel tcg {options}"));
    command.arg("--");
    command
}

fn arguments_output_and_status_pass_verbatim() {
    let arguments = [
        "two  words",
        "",
        "$HOME `id` *",
        "'\"\\",
        "a\nb",
        "--json",
        "größe",
    ];
    let script =
        r#"printf '<%s>' "$@"; cat /sys/kernel/debug/pageinit/hook; echo aside >&2; exit 37"#;
    let end = finish(vm("").args(["sh", "-c", script, "sh"]).args(arguments)).exits(37);
    assert_eq!(end.stdout, format!("<{}>off\n", arguments.join("><")));
    assert_mentions(&end.stderr, "aside");
}

fn a_copy_is_seen_or_refused() {
    let directory = scratch("copy");
    for name in ["job", "init", "dev", "etc"] {
        fs::write(format!("{directory}/{name}"), name).unwrap();
    }
    let copy = |what: &str| {
        let options = format!("--no-module --cpus 1 --copy {directory}{what}");
        finish(vm(&options).args(["cat", "/job"]))
    };
    assert_eq!(copy("/job").output(), "job");
    for (what, cause) in [
        ("/init", "needs /init"),
        ("/dev", "needs /dev"),
        ("/job:/sys/job", "needs /sys"),
        ("/job:/.pageinit/", "needs /.pageinit"),
        (":/.", "needs /init"),
        ("/etc", "is a directory"),
    ] {
        assert_mentions(&copy(what).exits(2).stderr, cause);
    }
}

fn a_file_changes_only_with_overwrite() {
    let path = scratch("pmem-file") + "/image";
    let file = File::create(&path).unwrap();
    file.set_len(130 * MIB).unwrap();
    file.write_all_at(b"original", MIB).unwrap();
    let original = fs::read(&path).unwrap();

    let script = "ndctl create-namespace -m raw >&2; dd if=/dev/pmem0 bs=8 skip=128k count=1; \
                  printf modified | dd of=/dev/pmem0 bs=8 seek=128k conv=fsync";
    let write =
        |options| finish(vm(&format!("--pmem-file {path} {options}")).args(["sh", "-ec", script]));
    assert_eq!(write("").output(), "original");
    assert!(fs::read(&path).unwrap() == original, "the file changed");
    assert_eq!(write("--overwrite").output(), "original");
    assert_eq!(&fs::read(&path).unwrap()[MIB as usize..][..8], b"modified");
}

fn ordinary_commands_work_on_each_kind_of_pmem() {
    let path = scratch("virtio-pmem") + "/image";
    let file = File::create(&path).unwrap();
    file.set_len(6 * MIB).unwrap();
    file.write_all_at(b"original", 0).unwrap();
    let script = r#"
        virtio=/dev/pmem0 memmap=/dev/pmem1
        head -c 8 $virtio; echo; cat /sys/class/dmi/id/product_serial
        mkdir /tree; cp /bin/busybox /tree/echo; mkfs.erofs --quiet /image /tree
        dd if=/image of=$virtio bs=1M conv=fsync
        mount -o dax $virtio /mnt; /mnt/echo $(findmnt -no FSTYPE /mnt); grep -o dax=always /proc/mounts
        umount /mnt; mkfs.ext4 -q -b 4096 $memmap; mount -o dax $memmap /mnt; umount /mnt
        echo 0 2048 linear $memmap 0 | dmsetup create x; lsblk -no TYPE /dev/mapper/x
        modprobe fsdev_dax; mountpoint -q /; getconf PAGESIZE
        setpriv --reuid 65534 sh -c 'echo nobody > /dev/stdout'"#;
    let options = format!(
        "--no-module --virtio-pmem {path} --append memmap=128M!1G \
         --qemu-arg -smbios --qemu-arg type=1,serial=extra"
    );
    let output = finish(vm(&options).args(["sh", "-ec", script])).output();
    assert_eq!(
        output,
        "original\nextra\nerofs\ndax=always\ndm\n4096\nnobody\n"
    );
    assert!(fs::read(&path).unwrap().starts_with(b"original"));
}

fn a_small_guest_boots_or_is_refused() {
    let directory = scratch("small");
    let sparse = |name: &str, size: u64| {
        let path = format!("{directory}/{name}");
        File::create(&path).unwrap().set_len(size).unwrap();
        path
    };
    let small = format!(
        "--cpus 1 --memory 256M --virtio-pmem {}",
        sparse("image", 2048 * MIB)
    );
    let script = "modprobe -a ext4 xfs erofs virtio_balloon virtio_mem; cat /sys/block/pmem0/size";
    let sectors = finish(vm(&small).args(["sh", "-ec", script])).output();
    assert_eq!(sectors, "4194304\n");

    // The host can tell that the first does not fit. Only the kernel can tell of the second.
    for (size, cause) in [(200, "its files take"), (55, "ran out of RAM")] {
        let options = format!("{small} --copy {}", sparse("ballast", size * MIB));
        let said = finish(vm(&options).arg("true")).exits(2).stderr;
        assert_mentions(&said, "a guest of 256M is too small");
        assert_mentions(&said, cause);
        assert!(!said.contains("panic"), "{said}");
    }
}

/// Each sleep comes while input and output are both backed up.
fn streams_outlast_suspend_and_hibernation() {
    let script = "
        cd /sys/power; echo 0 > /sys/module/suspend/parameters/pm_test_delay
        echo 0 > /sys/module/hibernate/parameters/pm_test_delay
        head -c 5000000 /dev/zero | tr '\\0' '\\n' & sleep 2
        echo devices > pm_test; echo freeze > state; echo disk > state
        echo '<4>awake' > /dev/kmsg; wait; cat; exit 37";
    let directory = scratch("suspend");
    let pipeline = format!(
        r#"set -o pipefail; seq 30000 |
        build/pageinit vm --accel tcg --timeout 5m --cpus 1 --memory 512M --no-module \
            --console {directory}/console -- sh -ec "$0" |
        {{ until grep -qs awake {directory}/console || ((SECONDS > 300)); do sleep 0.2; done; cat; }}"#
    );
    let end = finish(Command::new("bash").args(["-c", &pipeline, script])).exits(37);
    let numbers: String = (1..=30000).map(|n| n.to_string() + "\n").collect();
    assert!(
        end.stdout == "\n".repeat(5_000_000) + &numbers,
        "{}",
        end.summary()
    );
}

/// The processes below `parent`, at any depth.
fn descendants(parent: &str) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = tasks
        .filter_map(|task| fs::read_to_string(task.path().join("children")).ok())
        .collect();
    let with_theirs = |child: &str| descendants(child).into_iter().chain([child.to_owned()]);
    lists.split_whitespace().flat_map(with_theirs).collect()
}

fn is_live_qemu(id: &str) -> bool {
    // A process that has exited has an empty command line.
    let line = fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).contains("qemu-system")
}

/// Runs a script in a guest, calls `meddle` once QEMU is up, and asserts that no QEMU is left.
#[track_caller]
fn watched(options: &str, script: &str, meddle: impl FnOnce(&mut Process)) -> Finished {
    let mut process = Process::start(vm(options).args(["sh", "-c", script]).process_group(0));
    let mut qemus = Vec::new();
    within(DEADLINE, || {
        qemus = descendants(&process.id().to_string());
        qemus.retain(|id| is_live_qemu(id));
        !qemus.is_empty() || process.has_ended()
    });
    assert!(!qemus.is_empty(), "QEMU never ran: {}", process.stderr());
    qemus.extend(descendants(&process.id().to_string()));
    meddle(&mut process);
    let end = process.finish(DEADLINE);
    let gone = within(Duration::from_secs(5), || {
        !qemus.iter().any(|id| is_live_qemu(id))
    });
    assert!(gone, "QEMU was left behind: {}", end.summary());
    end
}

fn a_panic_ends_the_guest() {
    let end = watched("", "echo c > /proc/sysrq-trigger; sleep 9999", |_| ()).exits(1);
    assert_mentions(&end.stderr, "Kernel panic");
}

fn a_warning_fails_the_command() {
    let line = "WARNING: mm/example.c:1 at example+0x0/0x10, CPU#0: sh/1";
    let end = watched(
        "",
        &format!("echo '<4>{line}' > /dev/kmsg; sleep 1"),
        |_| (),
    )
    .exits(1);
    assert_mentions(&end.stderr, line);
}

/// Boots a guest that echoes `once`. Before init it runs `fault`, unless an earlier boot has left
/// `mark` on the console.
fn with_early_fault(name: &str, options: &str, mark: &str, fault: &str) -> Finished {
    // QEMU hands the console so far to the guest, which so knows whether it has died before.
    let directory = scratch(name);
    let init = format!(
        "busybox mkdir /early; busybox mount -t sysfs sysfs /early
         busybox grep -q {mark} /early/firmware/dmi/tables/DMI && exec /init
         busybox mknod /dev/kmsg c 1 11; {fault}"
    );
    fs::write(format!("{directory}/first"), init).unwrap();
    fs::write(format!("{directory}/console"), "before the first boot\n").unwrap();
    let mut command = pageinit(&format!(
        "vm --accel tcg --no-module --copy {directory}/first --console {directory}/console \
         --qemu-arg=-smbios --qemu-arg=type=11,path={directory}/console {options}"
    ));
    command.args(["--append", "rdinit=/usr/bin/sh -- /first"]);
    finish(command.args(["--", "echo", "once"]))
}

fn a_failure_before_the_command_gets_another_boot() {
    let boots = |end: &Finished| 1 + end.stderr.matches("starting it again").count();
    let boot = |mark, fault| with_early_fault("early-fault", "--cpus 1", mark, fault);
    // After a warning the boot goes on, and would reach the command.
    let warns = "echo '<4>WARNING: kernel/time/example.c:1' >/dev/kmsg; exec /init";
    let stops = "echo unheard-of; busybox poweroff -f";
    for (mark, fault) in [("WARNING", warns), ("unheard-of", stops)] {
        let end = boot(mark, fault).exits(0);
        assert_eq!((boots(&end), &*end.stdout), (2, "once\n"), "{mark}");
    }

    let end = boot("never-printed", warns).exits(1);
    assert_mentions(&end.stderr, "complained: WARNING: kernel/time/example.c");
    assert_eq!((boots(&end), &*end.stdout), (2, ""));
    let end = finish(vm("--no-module --qemu-arg=-no-such-option").arg("true")).exits(125);
    assert_mentions(&end.stderr, "no-such-option");
    assert_eq!(boots(&end), 2);
}

/// The race cannot be had on demand, so the guest only prints the oops that it causes.
fn stale_code_in_the_emulator_is_no_fault_of_the_kernel() {
    let oops = |byte: &str| {
        format!(
            "echo '<0>Oops: int3: 0000 [#1] SMP NOPTI' >/dev/kmsg
             echo '<0>Code: 48 89 df {byte} <1f> 44 00 00' >/dev/kmsg; exec busybox sleep 9999"
        )
    };
    let end = with_early_fault("stale-code", "", "Oops", &oops("0f")).exits(0);
    assert_mentions(&end.stderr, "Oops: int3");
    assert_mentions(&end.stderr, "starting it again");
    assert_eq!(end.stdout, "once\n");

    // A command that has started must not run twice.
    let dies = |options: &str, byte| finish(vm(options).args(["sh", "-c", &oops(byte)]));
    let end = dies("--no-module", "0f").exits(125);
    assert_mentions(&end.stderr, "stale code");
    assert!(!end.stderr.contains("starting it again"), "{}", end.stderr);
    dies("--no-module", "cc").exits(1);
}

fn a_timeout_ends_the_guest() {
    let end = watched("--timeout 5", "sleep 9999", |_| ()).exits(125);
    assert_mentions(&end.stderr, "time");
}

fn ctrl_c_ends_the_guest_and_frees_its_file() {
    let path = scratch("ctrl-c") + "/image";
    File::create(&path).unwrap().set_len(18 * MIB).unwrap();
    let reader = || finish(&mut vm(&format!("--pmem-file {path} --dry-run")));
    let options = format!("--pmem-file {path} --overwrite");
    let end = watched(&options, "echo ready; sleep 9999", |process| {
        within(DEADLINE, || {
            process.has_ended() || process.stdout().contains("ready")
        });
        assert_mentions(&reader().exits(2).stderr, "another guest writes it");
        sys::kill(-process.id(), libc::SIGINT);
    });
    assert_eq!(end.exits(128 + libc::SIGINT).stdout, "ready\n");
    reader().exits(0);
}
