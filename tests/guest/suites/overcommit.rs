// SPDX-License-Identifier: GPL-2.0

//! Lazy binds whose `struct page`s take RAM only as they are used.

use std::fs::File;
use std::os::unix::fs::FileExt;

use pageinit_tests::sys::{page_size, Mapping};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{read, refused, request, try_request};
use crate::fixtures::lazy::{arm, create, finish, range};
use crate::fixtures::memory::{self, noise, Baseline};
use crate::fixtures::module;
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::{self, sh};

suite![
    ram_follows_what_is_mapped,
    tails_are_shared_as_the_kernel_shares_them,
    mapping_more_than_fits_is_an_error,
    a_file_is_not_mapped_while_memory_is_short,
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

fn mapping_more_than_fits_is_an_error() {
    let region = Region::large_nvdimm(64 * GIB);
    arm("overcommit=yes");
    let device = region.create_large("mem", 2 * MIB, 64 * GIB);
    let sink = File::create("/tmp/sink").unwrap();
    for in_cgroup in [false, true] {
        if in_cgroup {
            system::mount_pseudo("cgroup2", "/sys/fs/cgroup", "cgroup.procs");
            let id = std::process::id();
            system::afterwards(&format!(
                "cd /sys/fs/cgroup; echo $$ > cgroup.procs; echo {id} > cgroup.procs; rmdir small"
            ));
            sh("cd /sys/fs/cgroup; echo +memory > cgroup.subtree_control; mkdir small; echo 200M > small/memory.max");
        }
        let hog = memory::take_all_but(48 * MIB);
        if in_cgroup {
            system::write(
                "/sys/fs/cgroup/small/cgroup.procs",
                &std::process::id().to_string(),
            );
        }
        let mut mapping = device.map();
        // Where a load would get SIGBUS, a system call gets EFAULT.
        let mut pages = mapping.bytes().chunks(2 * MIB as usize);
        let error = pages.find_map(|page| sink.write_at(&page[..1], 0).err());
        assert_eq!(error.and_then(|it| it.raw_os_error()), Some(libc::EFAULT));
        range().assert("faults=0");
        drop(mapping);

        let before = range();
        assert_eq!(try_request("lazy", "finish"), Err(libc::ENOMEM));
        refused("hook", "off", libc::ENOMEM, "free memory");
        if !in_cgroup && system::exists("/sys/power/disk") {
            system::rehearse_sleep("freezer", "disk").expect_err("hibernation went on");
        }
        assert_eq!(range(), before);
        drop(hog);
        device.assert_keeps_data();
    }
    device.unbind();
    request("hook", "off");
}

fn a_file_is_not_mapped_while_memory_is_short() {
    arm("overcommit=yes");
    let device = create(&Region::nvdimm(), "-m fsdax -M mem -s 1G");
    sh(&format!(
        "mkfs.ext4 -q -b 4096 -O ^has_journal {}",
        device.node
    ));
    device.mount("ext4");
    // The data lies beyond the first section, which the bind has written.
    const OFFSET: u64 = 400 * MIB;
    sh("fallocate -l 512M /mnt/file");
    let file = File::options().read(true).write(true).open("/mnt/file");
    let (file, sink) = (file.unwrap(), File::create("/tmp/sink").unwrap());
    let data = memory::pattern(32 * MIB);
    file.write_all_at(&data, OFFSET).unwrap();
    let mut mapping = Mapping::of(&file, OFFSET + 32 * MIB);
    let mapped = &mapping.bytes()[OFFSET as usize..];
    let hog = memory::take_all_but(16 * MIB);
    let mut pages = mapped.chunks(page_size() as usize);
    let error = pages.find_map(|page| sink.write_at(&page[..1], 0).err());
    assert_eq!(error.and_then(|it| it.raw_os_error()), Some(libc::EFAULT));
    file.read_exact_at(&mut [0], OFFSET + 31 * MIB).unwrap();
    drop(hog);
    assert!(mapped == data);
    range().assert("faults=0");
}
