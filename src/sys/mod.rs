// SPDX-License-Identifier: GPL-2.0

//! Safe types over the kernel's raw interfaces. Nothing here knows of the module's features.

pub(crate) mod compat;
pub(crate) mod context;
pub(crate) mod fs;
pub(crate) mod hibernation;
pub(crate) mod kthread;
pub(crate) mod live;
pub(crate) mod machine;
pub(crate) mod mm;
pub(crate) mod per_cpu;
pub(crate) mod query;
#[cfg_attr(not(CONFIG_DYNAMIC_FTRACE_WITH_ARGS), allow(dead_code))]
pub(crate) mod redirect;
pub(crate) mod symbols;
pub(crate) mod time;
pub(crate) mod topology;

/// The helpers in `c/`, and the signatures of `functions.h`. Some are used in one configuration only.
#[allow(dead_code, improper_ctypes, non_camel_case_types, unreachable_pub)]
pub(crate) mod shim {
    use kernel::bindings::*;

    // The kernel crate lacks these, and only pointers to them are passed on.
    pub enum dax_device {}
    pub enum dev_dax {}
    pub enum iomap_ops {}
    pub enum oom_control {}

    // Some kernel crates lack these. Only C looks into them.
    #[repr(C)]
    pub struct ftrace_ops([u64; super::constants::FTRACE_OPS_SIZE.div_ceil(8) as usize]);
    #[repr(C)]
    pub struct ftrace_regs([u64; 0]);
    #[repr(C)]
    pub struct page_vma_mapped_walk([u64; super::constants::VMA_WALK_SIZE.div_ceil(8) as usize]);
    #[repr(C)]
    pub struct irq_work([u64; super::constants::IRQ_WORK_SIZE.div_ceil(8) as usize]);

    include!(concat!(env!("PAGEINIT_GENERATED"), "/shim_generated.rs"));
}

/// The values of `constants.c`. Some are used in one configuration only.
#[allow(dead_code)]
pub(crate) mod constants {
    /// Compilers print every value as signed.
    const fn bits(value: i64) -> u64 {
        value as u64
    }

    include!(concat!(
        env!("PAGEINIT_GENERATED"),
        "/constants_generated.rs"
    ));
}
