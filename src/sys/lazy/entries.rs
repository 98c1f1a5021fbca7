// SPDX-License-Identifier: GPL-2.0

//! Hooks for those who need a `struct page` of a lazy range: the fault, and callers that can fail.

use super::{
    range::{LazyRange, Shortage},
    registry::Registry,
};
use crate::sys::{
    ftrace::{redirects, Arguments, Filter, Original, Target},
    layout::{page_to_pfn, PAGE_SIZE},
    shim,
};
use core::ops::Range;
use kernel::{bindings, prelude::*, sync::atomic::Relaxed};

/// Serves a kernel fault that would have been an oops.
///
/// The work is done in [`Target::WANTS`], so that a fault which is not served goes on with
/// nothing of ours on its stack.
pub(super) struct Fault;

// SAFETY: The function returns for a fault that has been dealt with, and the access is retried.
unsafe impl Target for Fault {
    // On arm64 this comes before the warning that the loser of a race would get.
    redirects!(
        Registry,
        if cfg!(CONFIG_X86_64) {
            c"page_fault_oops"
        } else {
            c"__do_kernel_fault"
        }
    );

    const WANTS: Option<Filter<Registry>> = Some(|registry, arguments| {
        #[cfg(CONFIG_X86_64)]
        let ([regs, _, address, ..], is_miss) = (
            arguments,
            arguments[1] as u64 & crate::sys::constants::NOT_A_PLAIN_MISS == 0,
        );
        #[cfg(CONFIG_ARM64)]
        // SAFETY: It only decodes the syndrome.
        let ([address, _, regs, ..], is_miss) = (arguments, unsafe {
            shim::pageinit_esr_is_translation_fault(arguments[1])
        });
        let serve = |range: &LazyRange| {
            let regs = regs as *mut bindings::pt_regs;
            // SAFETY: These are the registers of the fault.
            let caller = unsafe { shim::pageinit_instruction_pointer(regs) };
            range.fault(page_to_pfn(address), caller as u64, &registry.reserve)
        };
        is_miss && registry.with(page_to_pfn(address), serve) == Some(Ok(()))
    });

    unsafe fn replace(_: &Registry, _: Original, _: Arguments) -> usize {
        0
    }
}

/// Gets the `struct page`s of `pfns` and their compound pages, for a caller that may sleep and fail.
fn enter(registry: &Registry, pfns: Range<u64>) -> Result<(), Shortage> {
    let Some(range) = registry
        .find(pfns.start)
        .filter(|it| it.place.needs_entries() && it.is_unfinished())
    else {
        return Ok(());
    };
    if !range.place.has_altmap {
        registry.reserve.refill(range.place.node);
    }
    let unit = 1 << range.place.order;
    range.populate(
        pfns.start - pfns.start % unit..pfns.end.next_multiple_of(unit),
        &|| false,
    )
}

/// A DAX file system, or device-mapper, asks for PFNs.
pub(super) struct DirectAccess;

// SAFETY: The function runs as it is, and may fail for its callers.
unsafe impl Target for DirectAccess {
    redirects!(Registry, c"dax_direct_access");

    const WANTS: Option<Filter<Registry>> =
        Some(|registry, [.., pfn]| pfn != 0 && registry.need_entries.load(Relaxed) > 0);

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        // SAFETY: It is the same call.
        let pages = unsafe { original.call(&arguments) };
        if pages as isize <= 0 {
            return pages;
        }
        // SAFETY: The function has stored the first PFN there.
        let pfn = unsafe { *(arguments[5] as *const u64) };
        // This makes a fault end in SIGBUS. After `ENOMEM` it would be retried for ever.
        enter(registry, pfn..pfn + pages as u64).map_or(EIO.to_errno() as usize, |()| pages)
    }
}

/// Device-dax serves a fault.
pub(super) struct PgoffToPhys;

// SAFETY: The function runs as it is, and its callers answer -1 with SIGBUS.
unsafe impl Target for PgoffToPhys {
    redirects!(Registry, c"dax_pgoff_to_phys");

    const WANTS: Option<Filter<Registry>> =
        Some(|registry, _| registry.need_entries.load(Relaxed) > 0);

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        // SAFETY: It is the same call.
        let address = unsafe { original.call(&arguments) };
        let (pfn, pages) = (address as u64 / PAGE_SIZE, arguments[2] as u64 / PAGE_SIZE);
        enter(registry, pfn..pfn + pages).map_or(usize::MAX, |()| address)
    }
}

/// A memory error is reported for any PFN.
#[cfg(CONFIG_MEMORY_FAILURE)]
pub(super) struct MemoryFailure;

#[cfg(CONFIG_MEMORY_FAILURE)]
// SAFETY: The function runs as it is, but for a page that cannot get a `struct page`. Nothing
// can have mapped that, and `EBUSY` is the function's own answer for such a page.
unsafe impl Target for MemoryFailure {
    redirects!(Registry, c"memory_failure");

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        let pfn = arguments[0] as u64;
        if enter(registry, pfn..pfn.saturating_add(1)) == Err(Shortage::NoMemory) {
            return EBUSY.to_errno() as usize;
        }
        // SAFETY: It is the same call.
        unsafe { original.call(&arguments) }
    }
}
