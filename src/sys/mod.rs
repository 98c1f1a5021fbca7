// SPDX-License-Identifier: GPL-2.0

//! Safe types over the kernel's raw interfaces. All of the module's bindings are
//! used here, and with the stores in `memmap`, so is all of its `unsafe` code.

pub(crate) mod bind;
pub(crate) mod claim;
pub(crate) mod debugfs;
pub(crate) mod ftrace;
pub(crate) mod host;
pub(crate) mod layout;
pub(crate) mod machine;
pub(crate) mod pageblock;
pub(crate) mod pagemap;
pub(crate) mod pin;
#[cfg(CONFIG_X86_64)]
mod share;
pub(crate) mod specimen;
pub(crate) mod tables;
pub(crate) mod workers;

/// The declarations of `shim.h`. Some exist on one architecture only.
#[allow(
    dead_code,
    non_camel_case_types,
    unreachable_pub,
    clippy::undocumented_unsafe_blocks
)]
mod shim {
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
