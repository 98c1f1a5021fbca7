// SPDX-License-Identifier: GPL-2.0

//! Those who walk the kernel's page tables and must be waited for before one is freed.

use super::{layout::pfn_to_page, tables};
use crate::{
    fill::Pfn,
    report::reason::Reason,
    sys::{
        compat::{function::Original, InvalidateSva, INVALIDATES_SVA},
        context::MaySleep,
        query,
        redirect::attach,
        shim,
    },
};
use kernel::{bindings, prelude::*};

/// What it takes to wait for them, before a table is freed.
///
/// # Invariants
///
/// `init_mm` is the kernel's own address space, if it is there.
#[derive(Clone, Copy)]
pub(crate) struct Walkers {
    /// ptdump holds its lock for writing.
    init_mm: Option<usize>,
    /// An IOMMU that shares an address space caches the kernel's tables too.
    invalidate_sva: Option<Original<InvalidateSva>>,
}

impl Walkers {
    /// Finds all that this kernel's configuration calls for.
    pub(crate) fn find() -> Result<Self, Reason> {
        let mut walkers = Self {
            init_mm: None,
            invalidate_sva: None,
        };
        // Without the file in debugfs, ptdump runs only before a module can be loaded.
        if cfg!(any(CONFIG_PTDUMP_DEBUGFS, not(MODULE))) {
            walkers.init_mm = Some(attach::address(c"init_mm")?);
        }
        if INVALIDATES_SVA {
            walkers.invalidate_sva = Some(attach::original()?);
        }
        Ok(walkers)
    }

    /// Waits until none of them knows a table of the vmemmap that was unlinked before the call.
    /// The locks that it takes are held across allocations, so direct reclaim must not call it.
    pub(crate) fn wait(&self, _: MaySleep<'_>) {
        tables::flush_tlbs();
        query::pageinit_synchronize_rcu_expedited();
        if let Some(init_mm) = self.init_mm {
            let init_mm = init_mm as *mut bindings::mm_struct;
            // SAFETY: By the invariant, and it lasts for ever.
            unsafe {
                shim::pageinit_mmap_read_lock(init_mm);
                shim::pageinit_mmap_read_unlock(init_mm);
            }
        }
        if let Some(invalidate) = self.invalidate_sva {
            // SAFETY: It takes any range. One without an end drops all that is cached.
            unsafe { invalidate.call((pfn_to_page(Pfn::new(0)) as c_ulong, c_ulong::MAX)) };
        }
    }
}
