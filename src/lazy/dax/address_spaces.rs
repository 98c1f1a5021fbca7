// SPDX-License-Identifier: GPL-2.0

//! Waits for DAX faults that began before they were hooked.

use crate::sys::{query, shim};
use core::ptr::{null_mut, NonNull};
use kernel::bindings;

/// An address space.
///
/// # Invariants
///
/// We are one of its users.
struct AddressSpace(NonNull<bindings::mm_struct>);

impl Drop for AddressSpace {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::mmput(self.0.as_ptr()) };
    }
}

impl AddressSpace {
    /// Those of all tasks, some more than once.
    fn all() -> impl Iterator<Item = Self> {
        let mut pid = 1;
        let next = move || (pid != 0).then(|| query::next_mm(&mut pid));
        core::iter::from_fn(next).filter_map(NonNull::new).map(Self)
    }

    /// A fault holds its VMA or the whole address space for reading.
    fn wait_for_faults(&self) -> bool {
        let mm = self.0.as_ptr();
        // SAFETY: Our reference keeps the address space, and its lock keeps each VMA.
        unsafe {
            if shim::pageinit_mmap_write_lock_killable(mm) != 0 {
                return false;
            }
            let mut vma = shim::pageinit_vma_after(mm, null_mut());
            while !vma.is_null() {
                shim::pageinit_lock_vma_if_dax(vma);
                vma = shim::pageinit_vma_after(mm, vma);
            }
            shim::pageinit_mmap_write_unlock(mm);
        }
        true
    }
}

/// Waits for every DAX fault that is in progress. Returns `false` if the caller is killed.
pub(crate) fn wait_for_faults() -> bool {
    AddressSpace::all().all(|it| it.wait_for_faults())
}
