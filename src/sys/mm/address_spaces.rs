// SPDX-License-Identifier: GPL-2.0

//! Finds the DAX mappings of all processes.

use super::dax_file::DaxFile;
use crate::sys::{context::MaySleep, machine, shim};
use core::{
    ops::Range,
    ptr::{null_mut, NonNull},
};
use kernel::{bindings, prelude::*};

/// A VMA that maps DAX.
///
/// # Invariants
///
/// We hold its address space for reading.
pub(crate) struct DaxVma<'a> {
    raw: NonNull<bindings::vm_area_struct>,
    file: DaxFile<'a>,
    indices: Range<u64>,
}

impl DaxVma<'_> {
    /// Its file.
    pub(crate) fn file(&self) -> DaxFile<'_> {
        self.file
    }

    /// Its pages of that.
    pub(crate) fn indices(&self) -> Range<u64> {
        self.indices.clone()
    }

    /// Maps the page at `index` as a read would, if it has that page and it can be mapped.
    pub(crate) fn fault_in(&self, index: u64) {
        if self.indices.contains(&index) {
            let page = (index - self.indices.start) as c_ulong;
            // SAFETY: By the invariant. The fault keeps the lock.
            unsafe { shim::pageinit_fault_in(self.raw.as_ptr(), page) };
        }
    }
}

/// # Safety
///
/// The caller is a user of `mm`, and may sleep.
unsafe fn each_in(mm: *mut bindings::mm_struct, visit: &dyn Fn(&DaxVma<'_>)) {
    let mut vma = null_mut();
    // SAFETY: The lock keeps each VMA, and that its file.
    unsafe {
        shim::pageinit_mmap_read_lock(mm);
        while let Some(raw) = NonNull::new(shim::pageinit_vma_after(mm, vma)) {
            vma = raw.as_ptr();
            let (mut first, mut end) = (0, 0);
            let mapping = shim::pageinit_vma_dax_mapping(vma, &mut first, &mut end);
            if !mapping.is_null() {
                let file = DaxFile::from_id(mapping as usize);
                let indices = first as u64..end as u64;
                visit(&DaxVma { raw, file, indices });
            }
        }
        shim::pageinit_mmap_read_unlock(mm);
    }
}

/// Calls `visit` for each of them, and for some more than once.
pub(crate) fn each_dax_vma(_: MaySleep<'_>, visit: &dyn Fn(&DaxVma<'_>)) {
    let mut pid = 1;
    let mut latest = null_mut();
    while pid != 0 {
        // SAFETY: It gives null, or makes us a user of the address space.
        unsafe {
            let mm = shim::pageinit_next_mm(&mut pid);
            if mm.is_null() {
                continue;
            }
            // Threads mostly follow one another.
            if mm != latest {
                each_in(mm, visit);
            }
            latest = mm;
            bindings::mmput(mm);
        }
        machine::cond_resched();
    }
}
