// SPDX-License-Identifier: GPL-2.0

//! Parameters, the files in sysfs, and kernels that the module must leave alone.

use std::fs;
use std::os::unix::fs::MetadataExt;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::kernel_log::KernelLog;
use pageinit_tests::record::Record;
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{self, read, record, records, refused, total, try_request, SYSFS};
use crate::fixtures::hook::rebind;
use crate::fixtures::lazy::arm;
use crate::fixtures::module::{self, parameter};
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, sh, write};

suite![
    the_last_value_of_a_parameter_wins,
    the_hook_parameter_can_be_written,
    the_same_words_work_everywhere,
    a_parameter_without_effect_is_named,
    sysfs_has_the_files_of_the_hook,
    bad_settings_are_refused,
    a_bind_before_the_load_is_reported,
    lto_and_xen_pv_are_not_lazy,
    another_signature_is_never_redirected,
];

fn the_last_value_of_a_parameter_wins() {
    module::reload("hook=1 max_ram=1G device=a,b adopt=1 hook=5 max_ram=16M device=c adopt=no");
    let hook = record("hook");
    hook.assert("method=lazy overcommit=yes max_ram=16777216 device=c");
    assert!(!hook.has("adopt=yes"), "{hook:?}");
    let shown = ["hook", "device"].map(|name| system::read(&parameter(name)));
    assert_eq!(shown, ["5", "c"]);

    module::unload();
    for bad in ["hook=1 hook=6", "hook=5 max_ram=much", "hook=5 adopt=maybe"] {
        module::try_load(bad).expect_err(bad);
    }
    // The package ships this line.
    system::afterwards("rm -r /etc/modprobe.d");
    sh("mkdir -p /etc/modprobe.d; echo options pageinit hook=1 > /etc/modprobe.d/pageinit.conf");
    sh("modprobe pageinit hook=5");
    assert_eq!(read("hook"), "method=lazy overcommit=yes");
}

fn the_hook_parameter_can_be_written() {
    module::reload("hook=0");
    write(&parameter("hook"), "5");
    assert_eq!(read("hook"), "method=lazy overcommit=yes");
    Region::nvdimm().create_fsdax(GIB);
    fs::write(parameter("hook"), "6").expect_err("hook=6");
    assert_eq!(records("lazy").len(), 1);
    write(&parameter("hook"), "0\n");
    assert_eq!([read("hook"), read("lazy")], ["off", ""]);
}

fn the_same_words_work_everywhere() {
    let in_sysfs = format!("{SYSFS}/hook");
    for (word, number, setting) in [
        ("off", "0", "off"),
        ("auto", "1", "method=auto"),
        ("observe", "2", "observe"),
        ("stream", "3", "method=stream"),
        ("lazy", "4", "method=lazy"),
        ("overcommit", "5", "method=lazy overcommit=yes"),
    ] {
        let check = |place: &str| {
            let shown = [read("hook"), system::read(&parameter("hook"))];
            assert_eq!(shown, [setting, number], "{word} by {place}");
            debugfs::request("hook", "method=slow threads=2");
        };
        module::reload(&format!("hook={word}"));
        check("the load");
        for value in [word, number] {
            write(&parameter("hook"), value);
            check("the parameter");
            write(&in_sysfs, value);
            check("sysfs");
            debugfs::request("hook", value);
            check("debugfs");
        }
    }

    debugfs::request("hook", "overcommit max_ram=32M device=pfn0.0");
    let setting = "method=lazy overcommit=yes max_ram=33554432 device=pfn0.0";
    assert_eq!(read("hook"), setting);
    refused("hook", "6", libc::EINVAL, "overcommit");
    fs::write(parameter("hook"), "lazzy").expect_err("hook=lazzy");
    assert!(read("error").contains("hook=lazzy is not off, observe"));
    assert_eq!(read("hook"), setting);
}

fn a_parameter_without_effect_is_named() {
    const ALL: &str = "hook_threads=2 adopt=yes max_ram=8M device=a driver=b";
    for (hook, expected) in [
        (0, "hook_threads adopt max_ram device driver"),
        (1, "adopt max_ram driver"),
        (2, "hook_threads adopt max_ram driver"),
        (4, "adopt max_ram"),
        (5, ""),
    ] {
        let mut log = KernelLog::from_now();
        module::reload(&format!("hook={hook} {ALL}"));
        let lines = log.take();
        let unused = lines.iter().filter_map(|line| {
            let (name, _) = line
                .strip_prefix("pageinit: ")?
                .split_once(" has no effect")?;
            Some(name)
        });
        assert_eq!(Vec::from_iter(unused).join(" "), expected, "hook={hook}");
    }
}

fn sysfs_has_the_files_of_the_hook() {
    let path = |file| format!("{SYSFS}/{file}");
    write(&path("hook"), "method=lazy overcommit=yes\n");
    let device = Region::nvdimm().create_fsdax(GIB);
    record("lazy").assert(&format!("device={}", device.name));
    let error = fs::write(path("lazy"), "everything").unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::EINVAL));
    // More than the one page that an ordinary attribute has.
    (0..30).for_each(|_| device.rebind());
    assert!(read("binds").len() > 4096);
    for file in ["hook", "lazy", "binds", "info", "error"] {
        assert_eq!(system::read(&path(file)), read(file), "{file}");
        assert_eq!(fs::metadata(path(file)).unwrap().mode() & 0o77, 0, "{file}");
    }
    write(&path("binds"), "clear");
    write(&path("lazy"), "finish");
    assert_eq!([read("binds"), read("lazy")], ["", ""]);
    module::unload();
    assert!(!system::exists(SYSFS));
}

fn bad_settings_are_refused() {
    for (setting, cause) in [
        ("method=lazy max_ram=16M", "overcommit"),
        ("method=lazy adopt=yes", "overcommit"),
        ("method=lazy overcommit=yes max_ram=much", "max_ram"),
        ("method=lazy overcommit=yes max_ram=32", "max_ram=32M"),
        ("method=lazy device=", "device"),
    ] {
        refused("hook", setting, libc::EINVAL, cause);
    }
    let hyper_v = "method=lazy overcommit=yes driver=mshv_vtl";
    refused("hook", hyper_v, libc::EOPNOTSUPP, "page-table lock");
    arm("driver=mshv_vtl");
    arm("overcommit=yes");
    for action in ["finish", "reclaim"] {
        refused("lazy", format!("{action} device=nil"), libc::ENODEV, "nil");
    }
}

fn a_bind_before_the_load_is_reported() {
    let device = Region::nvdimm().create_fsdax(GIB);
    let mut log = KernelLog::from_now();
    module::reload("hook=5");
    let line = format!("pageinit: early: device={} ", device.name);
    assert_mentions(&log.take().join("\n"), &line);
    assert_eq!((read("binds"), total("missed")), (String::new(), 1));
    rebind(&device).assert("ran=lazy");
    assert_eq!(total("missed"), 0);

    debugfs::request("hook", "off");
    module::reload("hook=0");
    arm("overcommit=yes");
    assert_eq!(total("missed"), 1, "the hook came after the load");
    device.unbind();
    assert_eq!(total("missed"), 0, "an unbound device is not missed");
}

fn lto_and_xen_pv_are_not_lazy() {
    let device = Region::nvdimm().create_large("mem", 2 * MIB, GIB);
    for (fault, reason) in [(2, "lto"), (3, "xen-pv")] {
        module::reload(&format!("hook=5 fault={fault}"));
        let bind = rebind(&device);
        bind.assert(&format!("reason={reason}"));
        assert!(!bind.has("ran=lazy") && read("lazy").is_empty(), "{bind:?}");
        assert_eq!(total("missed"), 1);
        device.assert_keeps_data();
    }
}

fn another_signature_is_never_redirected() {
    let functions = || -> Vec<Record> {
        let lines = records("info").into_iter();
        lines.filter(|it| it.get("function").is_some()).collect()
    };
    // ftrace marks with "I" each function whose callback may change where it goes.
    let redirected = || {
        let hooked = system::read("/sys/kernel/tracing/enabled_functions");
        hooked.lines().filter(|line| line.contains(" I ")).count()
    };
    let device = Region::nvdimm().create_large("mem", 2 * MIB, GIB);
    module::reload("hook=5");
    assert!(redirected() > 0 && !functions().is_empty());
    for hook in [1, 2, 5] {
        module::reload(&format!("hook={hook} fault=4"));
        for function in functions() {
            function.assert("available=no reason=signature");
        }
        assert!(!debugfs::has_feature("lazy"));
        assert_eq!(redirected(), 0, "hook={hook}");
    }
    for setting in ["observe", "method=stream", "method=lazy"] {
        try_request("hook", setting).ok();
        assert_eq!(redirected(), 0, "{setting}");
    }
    device.assert_keeps_data();
}
