// SPDX-License-Identifier: GPL-2.0

//! Safe types over the kernel's raw interfaces. All of the module's bindings are
//! used here, and with the stores in `memmap`, so is all of its `unsafe` code.

mod address_spaces;
pub(crate) mod atomic_word;
#[cfg(pageinit_bench)]
pub(crate) mod bench;
pub(crate) mod bind;
pub(crate) mod compat;
pub(crate) mod dax;
#[cfg(CONFIG_DEBUG_FS)]
pub(crate) mod debugfs;
#[cfg(not(MODULE))]
mod direct;
pub(crate) mod drivers;
pub(crate) mod files;
pub(crate) mod frames;
#[cfg(MODULE)]
mod ftrace;
#[cfg_attr(not(CONFIG_DYNAMIC_FTRACE_WITH_ARGS), allow(dead_code))]
mod function;
pub(crate) mod hooks;
mod inodes;
#[cfg(MODULE)]
mod kallsyms;
pub(crate) mod kthread;
pub(crate) mod layout;
mod live;
pub(crate) mod machine;
pub(crate) mod memory_type;
pub(crate) mod memremap;
pub(crate) mod notifiers;
pub(crate) mod pageblock;
pub(crate) mod pagemaps;
pub(crate) mod parameters;
pub(crate) mod planted;
mod present;
pub(crate) mod ranges;
#[cfg_attr(not(CONFIG_DYNAMIC_FTRACE_WITH_ARGS), allow(dead_code))]
mod redirect;
pub(crate) mod runtime;
pub(crate) mod symbols;
pub(crate) mod sysfs;
pub(crate) mod tables;
pub(crate) mod takeover;
pub(crate) mod topology;
pub(crate) mod vmemmap;
mod walkers;
pub(crate) mod workers;

// The two ways in which a call reaches its replacement.
#[cfg(not(MODULE))]
use direct as attach;
#[cfg(MODULE)]
use ftrace as attach;

/// The helpers of `shim.h`, and the signatures of `compat.h`. Some are used in one configuration only.
#[allow(dead_code, improper_ctypes, non_camel_case_types, unreachable_pub)]
mod shim {
    use kernel::bindings::*;

    // The kernel crate lacks these, and only pointers to them are passed on.
    pub enum dax_device {}
    pub enum dev_dax {}
    pub enum iomap_ops {}

    include!(concat!(env!("PAGEINIT_GENERATED"), "/shim_generated.rs"));
}

/// The helpers of `queries.h`, which are safe to call. Some are used in one configuration only.
#[allow(dead_code, elided_lifetimes_in_paths, improper_ctypes, unreachable_pub)]
mod query {
    use super::live::types::*;
    use kernel::bindings::{mem_cgroup, mm_struct, page, shrinker, workqueue_struct};

    include!(concat!(env!("PAGEINIT_GENERATED"), "/queries_generated.rs"));
}

/// The values of `constants.c`. Some are used in one configuration only.
#[allow(dead_code)]
mod constants {
    /// Compilers print every value as signed.
    const fn bits(value: i64) -> u64 {
        value as u64
    }

    include!(concat!(
        env!("PAGEINIT_GENERATED"),
        "/constants_generated.rs"
    ));
}
