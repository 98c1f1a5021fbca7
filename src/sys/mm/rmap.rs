// SPDX-License-Identifier: GPL-2.0

//! Who maps the pages of a DAX file, for kernels whose `struct page`s do not tell.
//!
//! The answers are only hints. If a function of the kernel is missing, all of a mapped file is mapped.

use super::dax_file::{DaxFile, Link};
use crate::{
    fill::{Pfn, Pfns},
    sys::{
        compat::{FirstVma, NextVma, WalkVma},
        context::MaySleep,
        redirect::attach,
        shim,
    },
};
use core::{mem::MaybeUninit, ops::Range};
use kernel::{bindings, prelude::*};

/// Whether `test` holds for a VMA that covers any of `indices`. It is lent each under the file's lock.
fn any_vma(
    _: MaySleep<'_>,
    file: DaxFile<'_>,
    indices: Range<u64>,
    test: impl Fn(*mut bindings::vm_area_struct) -> bool,
) -> bool {
    let mapping = file.id() as *mut bindings::address_space;
    let (first, last) = (indices.start as c_ulong, indices.end as c_ulong - 1);
    let search = (
        attach::original::<FirstVma>(),
        attach::original::<NextVma>(),
    );
    // SAFETY: The mapping is live, and its tree is searched under its lock.
    unsafe {
        let mut is_found = shim::pageinit_lock_vmas(mapping);
        if let (true, (Ok(first_vma), Ok(next_vma))) = (is_found, search) {
            let mut vma = first_vma.call((&raw mut (*mapping).i_mmap, first, last));
            while !vma.is_null() && !test(vma) {
                vma = next_vma.call((vma, first, last));
            }
            is_found = !vma.is_null();
        }
        shim::pageinit_unlock_vmas(mapping);
        is_found
    }
}

/// Whether a VMA covers any of `pfns`, which `file` has at `link`.
pub(crate) fn has_vma(
    context: MaySleep<'_>,
    file: DaxFile<'_>,
    link: Link,
    pfns: Range<Pfn>,
) -> bool {
    any_vma(context, file, link.indices(&pfns), |_| true)
}

/// Whether a page table has any of them.
///
/// # Safety
///
/// `file` is no device-dax, whose gigantic pages the kernel's walk does not know.
pub(crate) unsafe fn is_mapped(
    context: MaySleep<'_>,
    file: DaxFile<'_>,
    link: Link,
    pfns: Range<Pfn>,
) -> bool {
    let (index, pages) = (link.index(pfns.start) as c_ulong, pfns.pages() as c_ulong);
    any_vma(context, file, link.indices(&pfns), |vma| {
        let Ok(find) = attach::original::<WalkVma>() else {
            return true;
        };
        let mut walk = MaybeUninit::uninit();
        // SAFETY: The file's lock keeps the VMA and its tables. A walk that finds a page holds a lock.
        unsafe {
            shim::pageinit_begin_walk(walk.as_mut_ptr(), vma, index, pfns.start.raw(), pages);
            let is_found = find.call((walk.as_mut_ptr(),));
            if is_found {
                shim::pageinit_end_walk(walk.as_mut_ptr());
            }
            is_found
        }
    })
}
