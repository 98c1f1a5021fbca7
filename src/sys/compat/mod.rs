// SPDX-License-Identifier: GPL-2.0

//! Every difference between versions of Linux that the Rust code has to know.
//!
//! `probe.sh` finds them at build time, from `features.c` and `functions.h`. `backports.h` has the
//! differences that only C sees, and `backports/` those of the kernel crate. Two more are found
//! elsewhere: whether `constants.c` compiles with the fields of `struct page`, and in `tables` who owns
//! a page of shared tails.

pub(crate) mod dax_entry;
pub(crate) mod dax_page;
pub(crate) mod function;

use super::{
    constants::{NOT_SUPPORTED, VERSION_MAJOR, VERSION_PATCHLEVEL},
    shim,
};
use function::{Address, Arguments, Function, HasSubject, Known};
use kernel::{bindings, prelude::*};

/// The series on which the module's tests have passed.
const TRIED: [(u64, u64); 4] = [(6, 12), (6, 18), (7, 2), (7, 3)];

/// Whether this kernel is of one of them, or the build has been told to trust it.
pub(crate) fn is_tried() -> bool {
    cfg!(pageinit_trusts_kernel) || TRIED.contains(&(VERSION_MAJOR, VERSION_PATCHLEVEL))
}

/// Whether the helpers that redirect through ftrace fit this kernel. `parts.sh` finds that out.
#[cfg(MODULE)]
pub(crate) const CAN_REDIRECT: bool = !cfg!(lacks_ftrace);

/// The same for those that write page tables.
pub(crate) const CAN_WRITE_TABLES: bool = !cfg!(lacks_entries);

/// The same for those of reclaim.
pub(crate) const CAN_RECLAIM: bool =
    CAN_WRITE_TABLES && !cfg!(any(lacks_reclaim, lacks_cgroups, lacks_dax));

/// `EOPNOTSUPP`, for which Linux 7.2's kernel crate has no name.
pub(crate) fn not_supported() -> Error {
    Error::from_errno(-(NOT_SUPPORTED as c_int))
}

/// The release function of a pagemap that belongs to a device. Only its address is used.
pub(crate) const DEVM_RELEASE: &CStr = c"devm_memremap_pages_release";

/// The release function of every such action, where an action can be found only by that.
pub(crate) const DEVM_ACTION_RELEASE: Option<&CStr> = match cfg!(has_devm_is_action_added) {
    true => None,
    false => Some(c"devm_action_release"),
};

/// Whether an IOMMU that shares an address space must be told when a page table of the kernel goes.
/// A kernel that cannot tell it frees its own tables without that, or allows no such sharing.
pub(crate) const INVALIDATES_SVA: bool = cfg!(all(CONFIG_IOMMU_SVA, has_sva_invalidation));

/// Whether the faults of device-dax run wholly in its driver, which comes and goes.
pub(crate) const DEVICE_DAX_IS_LOADABLE: bool = cfg!(has_loadable_device_dax);

/// Whether the kernel's teardown takes a huge PMD entry for a table unless it is valid.
pub(crate) const TEARS_DOWN_BY_TYPE: bool = cfg!(has_pmd_sect);

/// Whether the head of a compound page is prepared after its first tail, and not after its last.
pub(crate) const PREPARES_HEAD_EARLY: bool = cfg!(has_early_head);

/// Whether a large folio counts its pages that are mapped.
pub(crate) const COUNTS_MAPPED_PAGES: bool = cfg!(any(CONFIG_PAGE_MAPCOUNT, not(has_folio_mm_ids)));

/// What sysfs passes to the functions of a binary attribute.
#[cfg(has_constant_attributes)]
pub(crate) type AttributePointer = *const bindings::bin_attribute;
#[cfg(not(has_constant_attributes))]
pub(crate) type AttributePointer = *mut bindings::bin_attribute;

/// An address in user space, as `UserSlice` takes it.
#[cfg(all(has_user_pointer, CONFIG_DEBUG_FS))]
pub(crate) fn user_pointer(address: usize) -> UserPtr {
    UserPtr::from_addr(address)
}
#[cfg(all(not(has_user_pointer), CONFIG_DEBUG_FS))]
pub(crate) fn user_pointer(address: usize) -> usize {
    address
}

/// Operations of a pagemap that do nothing when a page is freed.
#[cfg(pageinit_bench)]
pub(crate) const FREES_NOTHING: bindings::dev_pagemap_ops = {
    extern "C" fn nothing<T>(_: *mut T) {}
    bindings::dev_pagemap_ops {
        #[cfg(has_folio_free)]
        folio_free: Some(nothing),
        #[cfg(not(has_folio_free))]
        page_free: Some(nothing),
        ..pin_init::zeroed()
    }
};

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
    "/functions_generated.rs"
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
    TruncateFinal: 0 is address_space,
    #[cfg(CONFIG_X86_64)]
    KernelFault: 0 is pt_regs,
    #[cfg(CONFIG_ARM64)]
    KernelFault: 2 is pt_regs,
}
