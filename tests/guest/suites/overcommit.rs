// SPDX-License-Identifier: GPL-2.0

//! Lazy binds whose `struct page`s take RAM only as they are used.

use pageinit_tests::sys::page_size;
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{read, request};
use crate::fixtures::lazy::{arm, create, finish, range};
use crate::fixtures::memory::{self, noise, Baseline};
use crate::fixtures::module;
use crate::fixtures::nvdimm::Region;

suite![
    ram_follows_what_is_mapped,
    tails_are_shared_as_the_kernel_shares_them,
    readers_need_no_memory,
];

fn ram_follows_what_is_mapped() {
    module::reload("hook=5");
    assert_eq!(read("hook"), "method=lazy overcommit=yes");
    let region = Region::large_nvdimm(64 * GIB);
    let baseline = Baseline::take();
    let device = region.create_large("mem", page_size(), 64 * GIB);
    assert!(
        baseline.fall() < 2 * MIB + noise() + linear_tables(64 * GIB),
        "{}",
        baseline.fall()
    );
    let before = range().number("ram_bytes");
    let mut mapping = device.map();
    // Each is in a page of the vmemmap of its own, and all are in one section.
    (0..100).for_each(|index| mapping.bytes()[(GIB + index * MIB) as usize] = 1);
    range().assert(&format!(
        "faults=0 ram_bytes={}",
        before + 101 * page_size()
    ));
    // A size that is not whole sections.
    create(&region, "-m devdax -M mem -a 4K -s 144M").assert_keeps_data();
}

/// The page tables of the linear mapping, and of KASAN's shadow of it.
fn linear_tables(size: u64) -> u64 {
    if cfg!(target_arch = "aarch64") {
        size / 500
    } else {
        size / 100_000
    }
}

fn tails_are_shared_as_the_kernel_shares_them() {
    let device = Region::nvdimm().create("-m devdax -M mem -a 2M -s 4G");
    let taken = |while_bound: &dyn Fn()| {
        device.unbind();
        let baseline = Baseline::take();
        device.bind();
        while_bound();
        baseline.fall()
    };
    let kernels = taken(&|| ());
    arm("overcommit=yes");
    let ours = taken(&finish);
    assert!(
        ours.abs_diff(kernels) < noise(),
        "{ours} bytes against {kernels}"
    );
    device.assert_keeps_data();
}

fn readers_need_no_memory() {
    const RACES: u64 = 140;
    let region = Region::nvdimm();
    arm("overcommit=yes");
    for align in [page_size(), 2 * MIB] {
        let device = region.create_large("mem", align, 2 * GIB);
        let before = range();
        module::plant(7);
        // Each reads with interrupts off, and they outnumber any reserve.
        (0..RACES).for_each(|_| request("lazy", "race"));
        let after = range();
        let taken = after.number("ram_bytes") - before.number("ram_bytes");
        assert!(after.number("faults") > 0, "{after:?}");
        assert!(taken < RACES / 2 * page_size(), "{after:?}");
        // Whatever served those readers must not serve a writer.
        let (view, salt) = (device.view(), memory::random());
        let places = (0..device.attribute("size")).step_by(MIB as usize);
        places.clone().for_each(|at| view.store(at, salt ^ at));
        finish();
        places.for_each(|at| assert_eq!(view.load(at), salt ^ at));
        module::plant(0);
    }
}
