// SPDX-License-Identifier: GPL-2.0

//! Binds that leave their `struct page`s to be written when they are first used.

use std::thread;

use pageinit_tests::case::skip;
use pageinit_tests::kernel_log::KernelLog;
use pageinit_tests::record::Record;
use pageinit_tests::sys::{page_size, pin_to_cpu};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::bench::{force, map};
use crate::fixtures::debugfs::{read, record, records, refused, request, SYSFS};
use crate::fixtures::hook::{all_ours, assert_ours, rebind};
use crate::fixtures::image::Image;
use crate::fixtures::lazy::{arm, create, finish, line_of, range, some_of, WAYS};
use crate::fixtures::memory::{self, memmap_pages, noise, pins, Baseline};
use crate::fixtures::module;
use crate::fixtures::nvdimm::{ragged, Device, Region};
use crate::fixtures::system::{self, wait_until};
use crate::OPTIONS;

suite![
    other_page_sizes_are_written_at_once,
    without_overcommit_the_bind_takes_all_the_ram,
    only_what_is_touched_is_written,
    a_worker_writes_the_rest,
    rmmod_works_once_a_range_is_seen_finished,
    every_layout_verifies,
    a_difference_undoes_the_bind,
    verifying_covers_what_is_written_before_it_is_mapped,
    the_check_of_data_uses_struct_pages,
    says_why_a_bind_is_not_lazy,
    file_systems,
    device_dax_and_pins,
    rdma_registration,
    a_memory_failure_on_an_untouched_page,
    cpus_race_for_a_section,
    hibernation_finishes_first,
    a_neighbour_comes_and_goes,
    rebinds_leave_nothing_behind,
    a_leak_would_show,
    switching_during_binds,
];

const SECTION_PAGES: u64 = 32768;

/// It needs 32 free huge pages, so it runs before RAM is fragmented.
fn without_overcommit_the_bind_takes_all_the_ram() {
    let region = Region::nvdimm();
    arm("background=no");
    let baseline = Baseline::take();
    let image = Image::new(&region, 4 * GIB);
    let (needed, bound) = (4 * GIB / 64, range());
    let taken = baseline.fall();
    assert!(taken > needed - noise(), "the bind took {taken} bytes");
    assert!(
        bound.number("written") < bound.number("pages") / 8,
        "{bound:?}"
    );
    // So nothing needs memory later, and nothing is given back.
    module::plant(7);
    request("lazy", "race");
    image.read(&image.map(), GIB..2 * GIB);
    request("lazy", "reclaim");
    let used = range();
    used.assert(&format!("ram_bytes={} refused=0", &bound["ram_bytes"]));
    assert!(used.number("written") >= GIB / page_size(), "{used:?}");
    finish();
    image.scan();
}

fn only_what_is_touched_is_written() {
    arm("background=no");
    let device = create(&Region::nvdimm(), "-m fsdax -M dev -s 2G");
    rebind(&device).assert(&format!("ran=lazy proof=earlier device={}", device.name));
    let before = range();
    before.assert("faults=0");
    assert!(before.number("written") <= 3 * SECTION_PAGES, "{before:?}");
    request("lazy", "touch");
    let written = before.number("written") + SECTION_PAGES;
    range().assert(&format!("faults=1 written={written}"));

    assert_eq!(
        module::try_unload().unwrap_err().raw_os_error(),
        Some(libc::EWOULDBLOCK)
    );
    request("hook", "off");
    assert_eq!(read("lazy"), "");
    module::unload();
    super::filesystems::check(&device, "ext4");
}

fn a_worker_writes_the_rest() {
    module::reload("hook=4");
    assert_eq!(read("hook"), "method=lazy");
    let device = create(&Region::nvdimm(), "-m devdax -M dev -s 2G");
    record("binds").assert("proof=this");
    wait_until("the worker ends", || read("lazy").is_empty());
    module::unload();
    device.assert_keeps_data();
}

/// One CPU finishes the range and stalls, and the other learns of it in each way.
fn rmmod_works_once_a_range_is_seen_finished() {
    // Unlike that in debugfs, this file does not hold the module.
    let finish = || system::write(&format!("{SYSFS}/lazy"), "finish");
    let watch = || wait_until("it is not listed", || read("lazy").is_empty());
    let join_in = || {
        let is_written = |line: &Record| line["written"] == line["pages"];
        wait_until("it is written", || records("lazy").iter().all(is_written));
        finish();
    };
    for learn in [&watch as &(dyn Fn() + Sync), &join_in] {
        arm("background=no");
        let device = create(&Region::nvdimm(), "-m devdax -M dev -s 2G");
        module::plant(8);
        thread::scope(|scope| {
            scope.spawn(|| {
                pin_to_cpu(0);
                finish();
            });
            scope.spawn(|| {
                pin_to_cpu(1);
                learn();
                module::unload();
            });
        });
        device.destroy();
        module::load("");
    }
}

/// Linux 6.18 sets the type of only one pageblock in a gigantic page whose tails are shared. The
/// module leaves such a bind to it.
fn is_served(map: &str, align: u64) -> bool {
    (map, align) != ("mem", GIB) || !system::is_6_18()
}

fn every_layout_verifies() {
    let region = Region::nvdimm();
    let check = |options: &str| {
        let device = create(&region, options);
        record("binds").assert("verify=pass");
        // Only an overcommitted range stays listed once it is written.
        assert!(options.contains("-M mem") || read("lazy").is_empty());
        device.destroy();
    };
    arm("verify=yes overcommit=yes");
    for map in ["dev", "mem"]
        .into_iter()
        .filter(|map| cfg!(target_arch = "x86_64") && is_served(map, GIB))
    {
        check(&format!("-m devdax -M {map} -a 1G -s 3G"));
    }
    // From here on, ranges start and end inside sections.
    region.create(&format!("-m raw -s {}", ragged(144)));
    for map in ["dev", "mem"] {
        for kind in ["fsdax", "devdax -a 4K", "devdax -a 2M"] {
            check(&format!("-m {kind} -M {map} -s {}", ragged(672)));
        }
    }
}

fn a_difference_undoes_the_bind() {
    let region = Region::nvdimm();
    for (map, options) in [WAYS[0], WAYS[2]] {
        let device = region.create(&format!("-m devdax -M {map} -s 1G"));
        arm(&format!("{options} corrupt=4099"));
        let mut log = KernelLog::from_now();
        rebind(&device).assert("method=lazy ran=kernel verify=fail reason=mismatch");
        assert!(log.take().join("\n").contains("our result differs"));
        assert_eq!([read("hook"), read("lazy")], ["off reason=mismatch", ""]);
        device.assert_keeps_data();
    }
    module::unload();
}

fn verifying_covers_what_is_written_before_it_is_mapped() {
    let region = Region::nvdimm();
    for (map, options) in [WAYS[0], WAYS[2]] {
        arm(&format!("{options} verify=yes"));
        let device = create(&region, &format!("-m devdax -M {map} -s 1G"));
        record("binds").assert("verify=pass");
        module::plant(5);
        rebind(&device).assert("ran=kernel verify=fail reason=mismatch");
        module::plant(0);
        device.destroy();
    }
}

fn the_check_of_data_uses_struct_pages() {
    arm("background=no");
    let device = create(&Region::nvdimm(), "-m fsdax -M dev -s 2G");
    range().assert("faults=0");
    device.assert_keeps_data();
    assert!(range().number("faults") >= 2, "{:?}", range());
}

fn says_why_a_bind_is_not_lazy() {
    let region = Region::nvdimm();
    let is_written_at_once = |reason: &str| {
        let bind = records("binds").pop().unwrap();
        bind.assert(&format!("method=lazy reason={reason}"));
        assert!(!bind.has("ran=lazy") && read("lazy").is_empty(), "{bind:?}");
    };
    arm("");
    region.create("-m fsdax -M dev -s 256M");
    is_written_at_once("small");
    map("size=1G");
    is_written_at_once("driver");
    refused("run", "method=lazy", libc::EINVAL, "hook");
    refused("hook", "method=stream background=no", libc::EINVAL, "lazy");
    refused("lazy", "all", libc::EINVAL, "finish");

    let device = create(&region, "-m fsdax -M dev -s 1G");
    let tracepoint = "/sys/kernel/tracing/events/page_ref/page_ref_set";
    if system::exists(tracepoint) {
        system::write(&format!("{tracepoint}/filter"), "pfn == 0");
        system::set(&format!("{tracepoint}/enable"), "1");
        device.rebind();
        is_written_at_once("tracepoint");
    }
    finish();
    module::reload("untried=1");
    request("hook", "method=lazy");
    device.rebind();
    is_written_at_once("untried-kernel");
}

fn file_systems() {
    let region = Region::nvdimm();
    let kinds = [
        some_of(&["ext4", "xfs"], 2),
        some_of(&["ext4", "xfs"], 1),
        some_of(&["xfs", "ext4"], 1),
    ];
    for ((map, options), kinds) in WAYS.into_iter().zip(kinds) {
        arm(options);
        let device = create(&region, &format!("-m fsdax -M {map} -s 1G"));
        for kind in kinds {
            // Past the seed and the proof, so that every page is one that was left unwritten.
            super::filesystems::check_on_linear(&device, kind, 640 * MIB);
        }
        all_ours();
        match options {
            "background=no" => assert!(range().number("faults") > 0),
            "overcommit=yes" => range().assert("faults=0"),
            _ => {}
        }
        device.destroy();
    }
}

fn device_dax_and_pins() {
    let region = Region::nvdimm();
    let [gigantic, huge, base] = [
        (GIB, 4 * GIB),
        (2 * MIB, 640 * MIB),
        (page_size(), 640 * MIB),
    ];
    let layouts = [
        some_of(&[huge, gigantic, base], 2),
        some_of(&[base, huge, gigantic], 1),
        some_of(&[gigantic, huge, base], 1),
    ];
    for ((map, options), layouts) in WAYS.into_iter().zip(layouts) {
        arm(options);
        for (align, size) in layouts.into_iter().filter(|it| is_served(map, it.0)) {
            let device = create(&region, &format!("-m devdax -M {map} -a {align} -s {size}"));
            device.assert_keeps_data();
            device.rebind();
            let mapping = device.map();
            let last = mapping.address() as u64 + device.attribute("size") - 4 * MIB;
            request("pin", &format!("address={last} size=4M rounds=1"));
            if map == "mem" {
                range().assert("faults=0");
            }
            all_ours();
            drop(mapping);
            device.destroy();
        }
    }
}

fn rdma_registration() {
    system::afterwards("rdma link del rxe0; ip link del roce0");
    system::sh(
        "modprobe dummy numdummies=0; modprobe -a ib_uverbs rdma_rxe; ip link add roce0 type dummy
        ip link set roce0 up; rdma link add rxe0 type rxe netdev roce0",
    );
    let region = Region::nvdimm();
    for (map, options) in some_of(&[WAYS[0], WAYS[2], WAYS[1]], 2) {
        arm(options);
        let size = if map == "dev" { "640M" } else { "256M" };
        let device = create(&region, &format!("-m devdax -M {map} -s {size}"));
        let (size, pinned) = (device.attribute("size"), pins().0);
        system::sh(&format!("pageinit-rdma {size} 1 <> {}", device.node));
        assert!(pins().0 >= pinned + size / page_size());
        // With `map=mem`, the info block is no part of the device.
        assert!(
            map == "mem" || read("lazy").is_empty(),
            "all was pinned, so all is written"
        );
        device.destroy();
    }
}

fn a_memory_failure_on_an_untouched_page() {
    let region = Region::nvdimm();
    for (map, options) in [WAYS[0], WAYS[2]] {
        arm(options);
        let device = create(&region, &format!("-m devdax -M {map} -s 1G"));
        let before = range().number("written");
        system::report_memory_failure(device.attribute("resource") + 701 * MIB);
        assert!(range().number("written") > before);
        device.assert_keeps_data();
        device.destroy();
    }
}

fn cpus_race_for_a_section() {
    const RACES: u64 = 100;
    let region = Region::nvdimm();
    let mut losers = 0;
    for (map, options) in [WAYS[0], WAYS[2]] {
        arm(options);
        let device = create(&region, &format!("-m devdax -M {map} -s 4G"));
        let (races, each) = if map == "dev" {
            (RACES / 4, SECTION_PAGES)
        } else {
            (RACES, 64)
        };
        for _ in 0..RACES / races {
            device.rebind();
            let before = range().number("written");
            (0..races).for_each(|_| request("lazy", "race"));
            assert_eq!(range().number("written"), before + races * each);
            losers += range().number("faults") - races;
        }
        system::alongside(&[&|| request("lazy", "race")], finish);
        device.assert_keeps_data();
        device.destroy();
    }
    if losers == 0 {
        skip("no CPU lost a race, since the host never ran two at once");
    }
}

fn hibernation_finishes_first() {
    system::need("/sys/power/disk", "the kernel cannot hibernate");
    let region = Region::nvdimm();
    arm("background=no overcommit=yes");
    let devices = ["dev", "mem"].map(|map| create(&region, &format!("-m devdax -M {map} -s 1G")));
    assert_eq!(records("lazy").len(), 2);
    system::rehearse_sleep("devices", "disk").expect("hibernate");
    assert_eq!(read("lazy"), "");
    devices.iter().for_each(Device::assert_keeps_data);
    assert_eq!(records("lazy").len(), 2);
}

/// Below 64 GiB, the entries for RAM would keep the shared PMD table alive.
fn a_neighbour_comes_and_goes() {
    let region = Region::large_nvdimm(70 * GIB);
    arm("background=no");
    region.create_large("dev", 2 * MIB, 65 * GIB).unbind();
    for (map, options) in [WAYS[0], WAYS[2]] {
        arm(options);
        let [lower, upper] =
            [(); 2].map(|()| create(&region, &format!("-m devdax -M {map} -s 1G")));
        for (stays, goes) in [(&lower, &upper), (&upper, &lower)] {
            goes.unbind();
            request("lazy", "touch");
            goes.bind();
            stays.assert_keeps_data();
        }
        all_ours();
        [lower, upper].map(Device::destroy);
    }
}

/// Binds, uses and unbinds a device. Returns the RAM that its `struct page`s had taken.
fn cycle(device: &Device) -> u64 {
    device.bind();
    let (view, size) = (device.view(), device.attribute("size"));
    // Each 256K has a page of the vmemmap to itself.
    let first = memory::random() % (size / 2) / MIB * MIB;
    for offset in (first..first + size / 2).step_by(256 << 10) {
        view.load(offset);
    }
    let taken = line_of(device).map_or(0, |line| line.number("ram_bytes"));
    drop(view);
    device.unbind();
    taken
}

fn rebinds_leave_nothing_behind() {
    let region = Region::nvdimm();
    for (map, options) in WAYS {
        arm(options);
        let align = if map == "mem" { "4K" } else { "2M" };
        let layout = format!("-m devdax -M {map} -a {align} -s {}", ragged(1056));
        let device = create(&region, &layout);
        device.unbind();
        let (baseline, memmap) = (Baseline::take(), memmap_pages());
        let cycles = 0..if OPTIONS.full { 500 } else { 4 };
        let taken: u64 = cycles.map(|_| cycle(&device)).sum();
        assert!(map == "dev" || taken > 2 * noise(), "only {taken} bytes");
        all_ours();
        assert_eq!((read("lazy"), memmap_pages()), (String::new(), memmap));
        baseline.assert_restored();
        device.destroy();
    }
    module::unload();
}

fn a_leak_would_show() {
    arm("overcommit=yes");
    let device = Region::nvdimm().create_large("mem", page_size(), GIB);
    device.unbind();
    let baseline = Baseline::take();
    module::plant(6);
    for _ in 0..4 {
        cycle(&device);
    }
    assert!(baseline.fall() > noise());
}

fn switching_during_binds() {
    let region = Region::nvdimm();
    let devices =
        ["dev", "dev", "mem"].map(|map| region.create(&format!("-m fsdax -M {map} -s 640M")));
    let chores = devices.each_ref().map(|device| || device.rebind());
    system::alongside(&[&chores[0], &chores[1], &chores[2]], || {
        for _ in 0..if OPTIONS.full { 30 } else { 1 } {
            for after in ["off", "method=slow"] {
                request("binds", "clear");
                request("hook", &format!("method=lazy overcommit=yes {}", force()));
                wait_until("a bind is lazy", || {
                    records("binds").iter().any(|it| it.has("ran=lazy"))
                });
                request("lazy", "touch");
                request("hook", after);
                assert_eq!(read("lazy"), "");
            }
            wait_until("rmmod succeeds", || module::try_unload().is_ok());
            module::load("");
        }
    });
    arm("");
    assert_ours(&rebind(&devices[0]));
}

fn other_page_sizes_are_written_at_once() {
    if pageinit_tests::sys::page_size() == 4096 {
        pageinit_tests::case::skip("this kernel's pages are 4K");
    }
    arm("verify=yes");
    let device = Region::nvdimm().create("-m fsdax -M dev -s 2G");
    crate::fixtures::hook::rebind(&device).assert("method=lazy verify=pass reason=unsupported");
    device.assert_keeps_data();
}
