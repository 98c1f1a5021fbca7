// SPDX-License-Identifier: GPL-2.0

//! The guests that the module's tests run in, and which tests run in which.

/// One boot.
pub struct Guest {
    pub name: &'static str,
    pub arch: &'static str,
    /// Its kernel, if that is not the one under test.
    pub kernel: Option<&'static str>,
    /// Whether it runs only with `--full`.
    pub needs_full: bool,
    /// Options of `pageinit vm`.
    pub machine: &'static str,
    /// Kernel arguments.
    pub append: &'static str,
    /// Suites and single tests.
    pub tests: &'static str,
    /// Further ones for the sanitizer kernel.
    pub debug_tests: &'static str,
    /// Whether it takes so much memory that it runs only with `--full`, and by itself.
    pub runs_alone: bool,
}

pub const X86: Guest = Guest {
    name: "",
    arch: "x86_64",
    kernel: None,
    needs_full: false,
    machine: "--cpus 2 --memory 2G --pmem 4G",
    append: "",
    tests: "",
    debug_tests: "",
    runs_alone: false,
};

const LAZY: Guest = Guest {
    name: "lazy",
    machine: "--cpus 2 --memory 1G --pmem 70G",
    tests: "lazy overcommit operating tracers devices",
    ..X86
};

const RECLAIM: Guest = Guest {
    name: "reclaim",
    machine: "--cpus 2 --memory 512M --pmem 130G",
    // Its tests fill RAM many times, and an emulator is slow to clear it.
    append: "init_on_alloc=0",
    tests: "adoption shortage reclaim cache kept race memory_errors",
    ..X86
};

const OLDER_LAZY: Guest = Guest {
    tests: "lazy overcommit",
    ..LAZY
};

const OLDER_HOOK: Guest = Guest {
    tests: "interface::info_describes_the_machine methods hook",
    ..X86
};

const ARM64: Guest = Guest {
    name: "arm64",
    arch: "arm64",
    machine: "--cpus 2 --memory 4G --pmem 4G",
    append: "hugepagesz=1G hugepages=1 hugetlb_free_vmemmap=off",
    tests: "interface::info_describes_the_machine refusals::bad_runs \
                refusals::base_without_memory methods hugetlb::with_a_reference \
                footprint::counts_shared_pages_once footprint::shared_layout_is_refused_elsewhere \
                altmap::every_method_verifies pin::hugetlb_memory hook::every_method_verifies \
                hook::observe_agrees_with_the_kernel hook::pageblock_types_equal_the_kernels \
                hook::rmmod_during_binds filesystems::ext4 dax::huge_pages \
                lazy::only_what_is_touched_is_written lazy::every_layout_verifies \
                lazy::cpus_race_for_a_section reclaim::each_trigger_gives_back \
                reclaim::device_dax_once_it_is_unmapped reclaim::a_fault_thaws_what_is_frozen \
                adoption::mapped_device_dax adoption::beside_a_frozen_file_system race \
                tracers::bpf_before_and_after_each_change threads::a_sweep_verifies \
                cache::empty_entries_name_no_cgroup memory_errors::on_ext4",
    ..X86
};

pub const GUESTS: &[Guest] = &[
    ARM64,
    Guest {
        name: "arm64-16k",
        arch: "arm64",
        kernel: Some("stock:16k"),
        needs_full: true,
        machine: "--cpus 2 --memory 4G --pmem 4G",
        append: "hugepagesz=1G hugepages=1 hugetlb_free_vmemmap=off",
        tests: "interface::info_describes_the_machine refusals::bad_runs methods \
                hugetlb::with_a_reference footprint::counts_shared_pages_once \
                altmap::every_method_verifies pin::hugetlb_memory hook filesystems::ext4 dax \
                lazy::other_page_sizes_are_written_at_once threads::a_sweep_verifies",
        ..X86
    },
    LAZY,
    RECLAIM,
    Guest {
        name: "6.12-lazy",
        kernel: Some("stock:6.12"),
        ..OLDER_LAZY
    },
    Guest {
        name: "6.12-reclaim",
        kernel: Some("stock:6.12"),
        ..RECLAIM
    },
    Guest {
        name: "6.12-hook",
        kernel: Some("stock:6.12"),
        ..OLDER_HOOK
    },
    Guest {
        name: "6.18-lazy",
        kernel: Some("stock:6.18"),
        needs_full: true,
        ..OLDER_LAZY
    },
    Guest {
        name: "6.18-reclaim",
        kernel: Some("stock:6.18"),
        needs_full: true,
        ..RECLAIM
    },
    Guest {
        name: "6.18-hook",
        kernel: Some("stock:6.18"),
        needs_full: true,
        ..OLDER_HOOK
    },
    Guest {
        name: "6.12-arm64",
        kernel: Some("stock:6.12"),
        needs_full: true,
        tests: "interface::info_describes_the_machine methods hook::every_method_verifies \
                hook::pageblock_types_equal_the_kernels filesystems::ext4 dax::huge_pages \
                lazy::only_what_is_touched_is_written lazy::every_layout_verifies \
                reclaim::each_trigger_gives_back reclaim::device_dax_once_it_is_unmapped \
                reclaim::a_fault_thaws_what_is_frozen adoption::mapped_device_dax \
                adoption::beside_a_frozen_file_system",
        ..ARM64
    },
    Guest {
        name: "6.18-arm64",
        kernel: Some("stock:6.18"),
        needs_full: true,
        // This kernel oopses by itself at the first fault on a DAX file.
        tests: "interface::info_describes_the_machine methods hook::every_method_verifies \
                hook::pageblock_types_equal_the_kernels lazy::every_layout_verifies \
                reclaim::device_dax_once_it_is_unmapped adoption::mapped_device_dax",
        ..ARM64
    },
    Guest {
        name: "next",
        kernel: Some("next"),
        needs_full: true,
        machine: "--cpus 2 --memory 1G --pmem 8G",
        // Other tests count on the two pages of vmemmap that a compound page owns up to 7.3.
        tests: "interface::info_describes_the_machine methods::fsdax methods::private \
                methods::devdax_base_pages methods::ordinary hook::every_method_verifies \
                harm::tails_shared_by_a_node_are_never_written \
                harm::a_lazy_bind_leaves_such_tails_to_the_kernel filesystems::ext4 \
                lazy::only_what_is_touched_is_written reclaim::each_trigger_gives_back \
                reclaim::a_fault_thaws_what_is_frozen adoption::beside_a_frozen_file_system",
        ..X86
    },
    Guest {
        name: "hook",
        tests: "hook filesystems dax",
        debug_tests: "sanitizer",
        ..X86
    },
    Guest {
        name: "module",
        machine: "--cpus 2 --memory 5G --pmem 16G",
        append: "hugepagesz=1G hugepages=1 hugetlb_free_vmemmap=on",
        tests:
            "interface refusals pieces methods hugetlb::without_a_reference footprint altmap pin \
                scale::a_hundred_gibibytes last::lockdown_is_respected",
        ..X86
    },
    Guest {
        name: "stress",
        tests: "hugetlb::without_a_reference here stress",
        debug_tests: "faults",
        ..X86
    },
    Guest {
        name: "topology",
        machine: "--cpus 4 --numa 2 --memory 6G --pmem 2G",
        append: "hugepagesz=1G hugepages=1 hugetlb_free_vmemmap=off \
                 memmap=64M!544M memmap=32M$672M memmap=256M%768M-1+0xefffffff isolcpus=3",
        tests: "hugetlb::with_a_reference hugetlb::the_reference_is_left_alone \
                hugetlb::a_reference_in_use sections threads",
        ..X86
    },
    Guest {
        name: "caches",
        // Two sockets of two cores, with two threads each. QEMU gives AMD's CPUs no threads.
        machine: "--accel tcg --cpus 8 --memory 2G --pmem 4G --qemu-arg=-smp --qemu-arg=8,sockets=2,threads=2 \
                  --qemu-arg=-global --qemu-arg=x86_64-cpu.vendor=GenuineIntel",
        tests: "placement",
        ..X86
    },
    Guest {
        name: "harm",
        machine: "--cpus 2 --memory 2G --pmem 4G",
        append: "memmap=128M$1G dax_node_tails=1 vm_debug=- no5lvl",
        tests: "harm lazy_bytes",
        ..X86
    },
    Guest {
        name: "drivers",
        machine: "--cpus 2 --memory 2G --qemu-arg=-drive \
                  --qemu-arg=if=none,id=disk,driver=null-co,read-zeroes=on,snapshot=on \
                  --qemu-arg=-device --qemu-arg=nvme,serial=1,drive=disk,cmb_size_mb=2048",
        tests: "drivers",
        ..X86
    },
    Guest {
        name: "small",
        // Linux makes no CXL region on a CPU that says it is virtual.
        machine: "--accel tcg --cpus 2 --memory 1G --qemu-arg=-cpu --qemu-arg=max,phys-bits=44,hypervisor=off \
                  --qemu-arg=-machine --qemu-arg=q35,cxl=on,cxl-fmw.0.targets.0=cxl,cxl-fmw.0.size=64G \
                  --qemu-arg=-object --qemu-arg=memory-backend-ram,id=card,size=64G,reserve=off \
                  --qemu-arg=-device --qemu-arg=pxb-cxl,id=cxl,bus=pcie.0,bus_nr=12 \
                  --qemu-arg=-device --qemu-arg=cxl-rp,id=slot0,bus=cxl \
                  --qemu-arg=-device --qemu-arg=cxl-type3,bus=slot0,volatile-memdev=card",
        tests: "drivers::a_large_gpu_takes_little_ram drivers::cxl_memory_takes_little_ram",
        ..X86
    },
    Guest {
        name: "kunit",
        append: "kunit.enable=1 kunit.autorun=1",
        machine: "--cpus 2 --memory 2G",
        debug_tests: "kunit",
        ..X86
    },
    Guest {
        name: "tebibyte",
        machine: "--cpus 2 --memory 18G",
        tests: "scale::a_tebibyte",
        runs_alone: true,
        ..X86
    },
];
