// SPDX-License-Identifier: GPL-2.0

//! KVM, which runs inside an emulated guest on any machine. That shows function, and not speed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use pageinit_tests::case::{assert_mentions, skip};
use pageinit_tests::document::Document;
use pageinit_tests::process::{Finished, Process};
use pageinit_tests::record::Record;
use pageinit_tests::{suite, MIB};

use crate::project::{finish, pageinit, scratch, SET_UP};
use crate::OPTIONS;

suite![a_rebind_under_kvm, a_guest_whose_memory_is_lazy_device_dax];

/// What an emulated guest needs to see this machine's files, and to have guests of its own.
const DRIVERS: [&str; 8] = [
    "fs/netfs/netfs",
    "net/9p/9pnet",
    "net/9p/9pnet_virtio",
    "fs/9p/9p",
    "virt/lib/irqbypass",
    "arch/x86/kvm/kvm",
    "drivers/crypto/ccp/ccp",
    "arch/x86/kvm/kvm-amd",
];

/// Makes a directory for `PAGEINIT_ROOT` whose set-up only repeats this machine's answers.
/// Returns the answers.
fn record_set_up(root: &str) -> String {
    fs::create_dir_all(format!("{root}/scripts")).unwrap();
    let script = format!("{root}/scripts/guest");
    fs::write(&script, "#!/bin/sh\nexec cat \"${0%/*}/$1\"\n").unwrap();
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    let answers = ["kernel", "files", "files-with-module"].map(|verb| {
        let mut set_up = Command::new("scripts/guest");
        let answer = Process::start(set_up.args([verb, "x86_64", "stock"])).finish(SET_UP);
        let answer = answer.output();
        fs::write(format!("{root}/scripts/{verb}"), &answer).unwrap();
        answer
    });
    answers.concat()
}

/// Runs `script` in an emulated guest that has `/dev/kvm`, and a `pageinit` that can boot guests.
fn with_kvm(name: &str, options: &str, script: &str) -> Finished {
    if !OPTIONS.full || !cfg!(target_arch = "x86_64") {
        skip("it nests guests, which takes minutes, so it needs --full on x86-64");
    }
    let root = scratch(name) + "/root";
    let answers = record_set_up(&root);
    let path = |key: &str| {
        let found = answers.lines().find_map(|line| line.strip_prefix(key));
        Path::new(found.unwrap()).parent().unwrap()
    };
    let mut command = pageinit(&format!(
        "vm --accel tcg --cpus 2 --memory 3G {options} --copy {root}:/root/set-up"
    ));
    let mut preamble = String::new();
    for (index, driver) in DRIVERS.iter().enumerate() {
        let file = path("image=").join(format!("kernel/{driver}.ko.xz"));
        command.arg("--copy");
        command.arg(format!("{}:/{index}.ko.xz", file.display()));
        preamble += &format!("insmod /{index}.ko.xz\n");
    }
    let checkout = path("init=").parent().unwrap();
    for (tag, directory) in [("cache", path("tree=")), ("checkout", checkout)] {
        let directory = directory.display();
        command.args(["--qemu-arg=-virtfs", "--qemu-arg"]);
        command.arg(format!(
            "local,path={directory},mount_tag={tag},security_model=none,readonly=on"
        ));
        preamble += &format!(
            "mkdir -p '{directory}'; mount -t 9p -o ro,cache=loose,msize=512000 {tag} '{directory}'\n"
        );
    }
    preamble += "mkdir /tmp/locks; export PAGEINIT_ROOT=/root/set-up PAGEINIT_CACHE=/tmp\n";
    finish(command.args(["--", "bash", "-ec", &(preamble + script)])).exits(0)
}

fn a_rebind_under_kvm() {
    let script = "
        pageinit rebind --accel kvm --cpus 1 --memory 512M --size 2G --method kernel,lazy \
            --rounds 1 --json
        tail -n 1 /tmp/kvm | grep -qx works";
    let end = with_kvm("kvm-rebind", "--no-load", script);
    assert_mentions(&end.stderr, "trying whether a guest boots under KVM");
    let document = Document::parse(&end.stdout);
    let (run, lazy) = (&document.runs()[0], document.row("method", "lazy"));
    // Its time is still the emulator's.
    assert_eq!(run["clock"], "tcg");
    assert_eq!(run["environment"]["details"]["host_cpus"], "1");
    assert!(lazy["ran"] == "lazy" && lazy["verify"] == "pass", "{lazy}");
}

fn a_guest_whose_memory_is_lazy_device_dax() {
    // The inner guest writes, waits while all of its memory is unmapped, and reads.
    let script = r#"
        ndctl create-namespace -m devdax -M mem -a 2M > /dev/null
        cd /sys/kernel/pageinit; cat lazy; mkfifo /tmp/in /tmp/out
        pageinit vm --accel kvm --no-module --cpus 1 --memory 512M --qemu-arg=-object \
            --qemu-arg=memory-backend-file,id=dax,mem-path=/dev/dax0.0,size=512M,align=2M,share=on \
            --qemu-arg=-machine --qemu-arg=memory-backend=dax -- sh -ec '
                dd if=/dev/urandom of=/dev/shm/data bs=1M count=32 status=none
                sum() { echo sum=$(md5sum < /dev/shm/data | cut -c1-32); }
                sum; read -r _; sum' < /tmp/in > /tmp/out &
        inner=$!; exec 3> /tmp/in 4< /tmp/out
        read -r sum <&4; echo $sum; cat lazy
        vcpu=$(grep -lx 'CPU 0/KVM' /proc/[0-9]*/task/*/comm)
        echo cpus=$(awk '/Cpus_allowed_list/ { print $2 }' ${vcpu%/*}/status)
        echo reclaim > lazy; cat lazy
        while sleep 1; do echo reclaim > lazy; done &
        echo >&3; read -r sum <&4; echo $sum; wait $inner; kill $!
        echo complaints=$(dmesg | grep -c 'Call Trace')"#;
    let end = with_kvm("kvm-dax", "--pmem 2G --module-args hook=5", script);
    let [bound, written, used, vcpu, reclaimed, read, log] = &Record::lines(&end.stdout)[..] else {
        panic!("{}", end.summary())
    };
    assert_eq!(written.get("sum").map(str::len), Some(32));
    assert_eq!(written.get("sum"), read.get("sum"));
    assert!(matches!(vcpu.get("cpus"), Some("0" | "1")), "{vcpu:?}");
    let taken = used.number("ram_bytes") - bound.number("ram_bytes");
    assert!(taken > MIB / 2, "{used:?}");
    assert!(reclaimed.number("reclaimed_bytes") > taken / 2);
    log.assert("complaints=0");
}
