// SPDX-License-Identifier: GPL-2.0

//! What an operator runs: `status` and `doctor`.

use std::fs::{self, File};

use pageinit_tests::case::assert_mentions;
use pageinit_tests::document::{array, json};
use pageinit_tests::{suite, GIB};

use crate::project::{finish, pageinit, scratch};

suite![
    a_locked_down_machine_can_be_watched_and_backed_out,
    status_remembers_what_went_wrong,
    the_advice_works_whether_or_not_the_module_is_loaded,
    a_refused_off_leaves_the_machine_healthy,
];

/// Runs `script` in a guest whose 1G of virtio-pmem is bound before the module is loaded.
/// Returns its output, split where it ran `next`.
fn operate<const PARTS: usize>(name: &str, script: &str) -> [String; PARTS] {
    let image = format!("{}/image", scratch(name));
    File::create(&image).unwrap().set_len(GIB).unwrap();
    let helpers = "
        next() { echo @; }
        tell() { echo namespace0.0 > /sys/bus/nd/drivers/nd_pmem/$1; }
        try() { \"$@\" 2>&1 && echo exit 0 || echo exit $?; }";
    let mut command = pageinit(&format!(
        "vm --accel tcg --cpus 1 --no-load --virtio-pmem {image} -- bash -ec"
    ));
    let output = finish(command.arg(format!("{helpers}\n{script}"))).output();
    let parts = Vec::from_iter(output.split("@\n").map(str::to_owned));
    parts.try_into().unwrap_or_else(|_| panic!("{output}"))
}

fn a_locked_down_machine_can_be_watched_and_backed_out() {
    let [absent, early, advised, json_text, metrics, unbound, removed] = operate(
        "operator-lockdown",
        "try pageinit status --check; next
        insmod /pageinit.ko hook=5
        echo confidentiality > /sys/kernel/security/lockdown
        pageinit doctor; try pageinit status --check; next
        eval \"$(pageinit doctor | sed -n 's/.*RAM: //p')\"
        pageinit doctor; pageinit status; next
        tell unbind; tell bind; echo touch > /sys/kernel/pageinit/lazy
        pageinit status --json; next
        pageinit status --format prometheus; next
        tell unbind; pageinit status; next
        tell bind; echo off > /sys/kernel/pageinit/hook; rmmod pageinit; try pageinit status",
    );
    assert_mentions(&absent, "the module is not loaded\nexit 1");
    for part in [
        "bound before the hook was on",
        "Bound before the hook: namespace0.0",
        "16 MiB",
        "missed binds: 1\nexit 1",
    ] {
        assert_mentions(&early, part);
    }
    assert!(!early.contains("the hook applies"), "{early}");
    assert_mentions(&advised, "written by  adopted");
    assert!(!advised.contains("to get back"), "{advised}");

    let status = json(&json_text);
    let mut devices = array(&status["devices"]).iter();
    let device = devices.find(|it| it["bound"] == true).unwrap();
    assert!(
        status["source"] == "sysfs" && device["refused"] == 0,
        "{status}"
    );
    assert!(device["faults"].as_u64() > Some(0), "{status}");
    assert!(device["ram_bytes"].as_u64() > Some(0), "{status}");
    assert!(device["reclaimed_bytes"].is_u64(), "{status}");
    assert_eq!(device["refaults"], 0, "{status}");
    assert_mentions(&metrics, "refaults_total{device=\"namespace0.0\"} 0\n");
    let faults = &device["faults"];
    let line = format!("pageinit_device_faults_total{{device=\"namespace0.0\"}} {faults}\n");
    assert_mentions(&metrics, &line);
    assert!(
        unbound.contains("now unbound") && !unbound.contains("ago"),
        "{unbound}"
    );
    assert_mentions(&removed, "not loaded.\nexit 0");
}

fn status_remembers_what_went_wrong() {
    let [well, removed, doctor, reloaded] = operate(
        "operator-mismatch",
        "tell unbind; insmod /pageinit.ko hook=3; tell bind
        try pageinit status --check; next
        echo method=slow verify=yes corrupt=0 > /sys/kernel/debug/pageinit/hook
        tell unbind; tell bind; rmmod pageinit
        try pageinit status; next
        try pageinit doctor; next
        insmod /pageinit.ko; try pageinit status --check",
    );
    assert!(
        well.contains(" s ago") && well.ends_with("exit 0\n"),
        "{well}"
    );
    assert_mentions(&removed, "Mismatches in this boot: 1");
    assert_mentions(&doctor, "FAILED  module");
    assert_mentions(&reloaded, "mismatches: 1");
    for output in [removed, doctor, reloaded] {
        assert!(output.ends_with("exit 1\n"), "{output}");
    }
}

fn the_advice_works_whether_or_not_the_module_is_loaded() {
    let readme = fs::read_to_string("README.md").unwrap();
    let (_, after) = readme.split_once("<!-- saving RAM -->\n```sh").unwrap();
    let of_readme = after.split_once("```").unwrap().0;
    let of_doctor = "eval \"$(pageinit doctor | sed -n 's/.*RAM: //p')\"; pageinit status\n";
    let packaged = fs::read_to_string("packaging/modprobe.conf").unwrap();
    let mut script = format!(
        "mkdir /etc/modprobe.d; cat > /etc/modprobe.d/pageinit.conf <<'END'\n{packaged}END\n"
    );
    for advice in [of_readme, of_doctor] {
        for before in ["", "modprobe pageinit"] {
            script += &format!("{before}\n{advice} next; tell unbind; rmmod pageinit; tell bind\n");
        }
    }
    let [outputs @ .., _] = operate::<5>("operator-advice", &script);
    for output in outputs {
        assert_mentions(&output, "overcommit=yes");
        assert_mentions(&output, "written by  adopted");
    }
}

fn a_refused_off_leaves_the_machine_healthy() {
    let image = format!("{}/image", scratch("operator-refused-off"));
    // Its struct pages are more than all of the guest's RAM, or more than is left of it.
    for size in [32 * GIB, 4 * GIB] {
        File::create(&image).unwrap().set_len(size).unwrap();
        let script = "
            mkdir /fill; mount -t tmpfs -o size=1G fill /fill
            fallocate -l $(awk '/MemAvailable/ { print int($2 / 1024) - 20 }' /proc/meminfo)M /fill/x
            echo off > /sys/kernel/pageinit/hook || echo off is refused
            echo finish > /sys/kernel/pageinit/lazy || echo finish is refused
            rm /fill/x
            pageinit status --check --format prometheus";
        let mut command = pageinit(&format!(
            "vm --accel icount --memory 384M --module-args hook=overcommit --virtio-pmem {image} -- bash -ec"
        ));
        let output = finish(command.arg(script)).output();
        for part in ["off is refused", "finish is refused", "pageinit_healthy 1"] {
            assert_mentions(&output, part);
        }
    }
}
