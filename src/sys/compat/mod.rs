// SPDX-License-Identifier: GPL-2.0

//! Every difference between versions of Linux that the Rust code has to know.
//!
//! `functions.h` has the names and signatures of functions. Two more differences are found out
//! rather than known: whether `constants.c` compiles with the fields of `struct page`, and in
//! `tables` who owns a page of shared tails.

pub(crate) mod dax_entry;
pub(crate) mod function;

use super::{
    constants::{NOT_SUPPORTED, VERSION_MAJOR, VERSION_PATCHLEVEL},
    shim,
};
use function::{Address, Arguments, Function, HasSubject, Known};
use kernel::{bindings, prelude::*};

/// The series on which the module's tests have passed.
const TRIED: [(u64, u64); 2] = [(7, 2), (7, 3)];

/// Whether this kernel is of one of them.
pub(crate) fn is_tried() -> bool {
    TRIED.contains(&(VERSION_MAJOR, VERSION_PATCHLEVEL))
}

/// `EOPNOTSUPP`, for which Linux 7.2's kernel crate has no name.
pub(crate) fn not_supported() -> Error {
    Error::from_errno(-(NOT_SUPPORTED as c_int))
}

/// The release function of a pagemap that belongs to a device. Only its address is used.
pub(crate) const DEVM_RELEASE: &CStr = c"devm_memremap_pages_release";

/// Makes a type of one row of `functions.h`.
macro_rules! function {
    ($ours:ident, $signature:ident, $name:literal, $is_checked:literal, $number:literal) => {
        #[allow(dead_code)] // Some functions exist in one configuration only.
        pub(crate) enum $ours {}

        impl Known for $ours {
            type Signature = shim::$signature;

            #[inline]
            fn function() -> &'static Function {
                static FUNCTION: Function = Function {
                    name: $name,
                    is_checked: $is_checked,
                    entry: Address::unknown(),
                    site: Address::unknown(),
                    number: $number,
                };
                &FUNCTION
            }
        }
    };
}

include!(concat!(
    env!("PAGEINIT_GENERATED"),
    "/signatures_generated.rs"
));

/// Names, by its position, the argument that each of these functions is about.
macro_rules! subjects {
    ($($(#[$condition:meta])? $function:ident: $position:tt is $type:ident,)+) => {$(
        $(#[$condition])?
        // SAFETY: The function itself uses the object up to its end, without a test for null.
        unsafe impl HasSubject for $function {
            type Subject = bindings::$type;

            #[inline]
            fn subject(arguments: Arguments<Self>) -> *mut Self::Subject {
                arguments.$position
            }
        }
    )+};
}

subjects! {
    InitZoneDevice: 3 is dev_pagemap,
    MemremapPages: 0 is dev_pagemap,
    FileFault: 0 is vm_fault,
    EvictInodes: 0 is super_block,
    BreakLayoutFinal: 0 is inode,
    #[cfg(CONFIG_X86_64)]
    KernelFault: 0 is pt_regs,
    #[cfg(CONFIG_ARM64)]
    KernelFault: 2 is pt_regs,
}
