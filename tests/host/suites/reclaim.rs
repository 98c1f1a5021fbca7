// SPDX-License-Identifier: GPL-2.0

//! Reclaim, seen from outside its guest.

use std::time::Duration;
use std::{env, fs};

use pageinit_tests::process::within;
use pageinit_tests::record::number;
use pageinit_tests::{suite, MIB};
use serde_json::json;

use crate::project::{finish, need_full, pageinit, scratch};
use crate::watched::Watched;

suite![
    the_host_gets_a_burst_back,
    virtio_mem_unplugs_idle_struct_pages,
    without_holds_the_race_fails,
    without_the_flush_of_tlbs_the_race_fails,
];

const RAM: u64 = 640 * MIB;
/// The `struct page`s of the image.
const BURST: u64 = 64 * MIB;
const PATIENCE: Duration = Duration::from_secs(120);

/// A guest with an image on `/mnt`.
fn boot(name: &str, options: &str) -> Watched {
    let options =
        format!("--memory {RAM} --pmem 5G --module-args hook=5 --copy benchmarks {options}");
    let mut guest = Watched::boot(scratch(name), &options);
    guest.sh(&format!(
        "bash -ec '. /benchmarks/guest-lib.sh; mount_image {} /mnt'",
        BURST * 64 / MIB
    ));
    guest
}

fn the_host_gets_a_burst_back() {
    let mut guest = boot(
        "balloon",
        "--qemu-arg=-device --qemu-arg=virtio-balloon-pci,free-page-reporting=on",
    );
    guest.sh("modprobe virtio_balloon; sleep 10; vmtouch -qt /mnt/file");
    let burst = guest.resident(RAM);
    guest.sh("echo reclaim > lazy");
    let returned = || burst.saturating_sub(guest.resident(RAM));
    assert!(
        within(PATIENCE, || returned() >= BURST / 4 * 3),
        "{} bytes",
        returned()
    );
    guest.end();
}

fn virtio_mem_unplugs_idle_struct_pages() {
    const PLUGGED: u64 = 128 * MIB;
    let device = format!(
        "-m maxmem=64G -object memory-backend-ram,id=plugged,size={PLUGGED} \
         -device virtio-mem-pci,id=plug,memdev=plugged,requested-size=0"
    );
    let arguments = String::from_iter(device.split(' ').map(|it| format!("--qemu-arg={it} ")));
    let mut guest = boot(
        "virtio-mem",
        &format!("{arguments} --append memhp_default_state=online_kernel"),
    );
    let resize = |guest: &mut Watched, size: u64, near: u64| {
        let request = json!({"path": "plug", "property": "requested-size", "value": size});
        assert!(guest.ask("qom-set", request));
        let mut plugged = 0;
        let has_followed = within(PATIENCE, || {
            let zone = "awk '/^Node/ { zone = $4 } zone == \"Normal\" && $1 == \"managed\" { print $2 }' /proc/zoneinfo";
            plugged = number(&guest.sh(zone)) * 4096;
            plugged.abs_diff(size) <= near
        });
        assert!(has_followed, "{plugged} bytes are plugged, for {size}");
    };
    guest.sh("modprobe virtio_mem");
    resize(&mut guest, PLUGGED, 0);
    // The allocator takes from the highest zone first.
    guest.sh("vmtouch -qt /mnt/file");
    resize(&mut guest, 0, BURST / 4);
    guest.sh("vmtouch -qt /mnt/file");
    guest.end();
}

/// Runs the race with a planted `fault`, and returns the functions in the stacks that the kernel prints.
fn stacks_of_the_race(fault: u32) -> Vec<String> {
    need_full("it ends in an oops or a hang, which can take minutes");
    let console = scratch(&format!("race-control-{fault}")) + "/console";
    let mut command = pageinit(&format!(
        "vm --accel tcg --cpus 2 --memory 512M --pmem 4G --module-args fault={fault} \
         --console {console} --append"
    ));
    // It can also end in a deadlock on a DAX entry, whose stacks have a low priority in the log.
    let arguments = "rcupdate.rcu_expedited=1 loglevel=7 sysctl.kernel.hung_task_timeout_secs=30";
    command.args([arguments, "--copy"]);
    command.arg(env::current_exe().unwrap().with_file_name("guest-tests"));
    command.args(["--", "/guest-tests", "--full", "everything_against_reclaim"]);
    let log = finish(&mut command).exits(1).stdout + &fs::read_to_string(console).unwrap();
    let functions = log
        .split_whitespace()
        .filter_map(|word| word.split_once("+0x"));
    functions.map(|(name, _)| name.to_owned()).collect()
}

/// It has to be the kernel that trips, and over a DAX page.
fn assert_trips_over_dax(functions: &[String]) {
    assert!(
        functions.iter().any(|name| name.contains("dax")),
        "{functions:?}"
    );
}

fn without_holds_the_race_fails() {
    assert_trips_over_dax(&stacks_of_the_race(1));
}

fn without_the_flush_of_tlbs_the_race_fails() {
    assert_trips_over_dax(&stacks_of_the_race(9));
}
