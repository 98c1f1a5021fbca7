// SPDX-License-Identifier: GPL-2.0

//! Safe types over the kernel's raw interfaces. All of the module's bindings are
//! used here, and with the stores in `memmap`, so is all of its `unsafe` code.

pub(crate) mod bind;
pub(crate) mod boot_pages;
pub(crate) mod claim;
pub(crate) mod compat;
pub(crate) mod debugfs;
#[cfg_attr(not(CONFIG_DYNAMIC_FTRACE_WITH_ARGS), allow(dead_code))]
pub(crate) mod ftrace;
pub(crate) mod gup;
pub(crate) mod kthread;
pub(crate) mod layout;
pub(crate) mod lazy;
pub(crate) mod machine;
pub(crate) mod memory_type;
pub(crate) mod memremap;
pub(crate) mod pageblock;
pub(crate) mod pagemap;
pub(crate) mod runtime;
#[cfg(CONFIG_X86_64)]
mod share;
pub(crate) mod tables;
pub(crate) mod takeover;
pub(crate) mod topology;
pub(crate) mod workers;

/// The helpers of `shim.h`. Some are used in one configuration only.
#[allow(dead_code, improper_ctypes, unreachable_pub)]
mod shim {
    use kernel::bindings::*;

    include!(concat!(env!("PAGEINIT_GENERATED"), "/shim_generated.rs"));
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
