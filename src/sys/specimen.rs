// SPDX-License-Identifier: GPL-2.0

//! Descriptors that the kernel wrote at boot, lent for reading only.

use super::{
    claim,
    layout::{descriptor, Span, PAGE_SIZE},
    machine, shim, tables,
};
use crate::memmap::{recipe::LEAD, span::Shape};
use kernel::{bindings, prelude::*};

/// Offers `read` the plain tails of each HugeTLB page of `order` that has all of
/// its descriptors, until it accepts one.
pub(crate) fn hugetlb<T>(order: u32, mut read: impl FnMut(&Span<'_>) -> Option<T>) -> Option<T> {
    let end = claim::pluggable().end / PAGE_SIZE;
    (0..end).step_by(1 << order).find_map(|pfn| {
        machine::relax();
        // SAFETY: An online page has a descriptor, and a HugeTLB page has them for
        // all of its tails. Like any PFN walker we only read, and what a race with
        // its owner garbles is not accepted. `read` gets a shared reference.
        let span = unsafe {
            let head = bindings::pfn_to_online_page(pfn as c_ulong);
            let whole = !head.is_null()
                && shim::pageinit_hugetlb_order(head.cast()) == order
                && tables::shape(pfn, order) == Some(Shape::whole(order));
            let shape = Shape {
                first: LEAD,
                ..Shape::whole(order)
            };
            whole.then(|| Span::new(descriptor(pfn), pfn..pfn + (1 << order), shape))??
        };
        read(&span)
    })
}

/// Offers `read` a few descriptors of the kernel's own data, which nothing has
/// touched since they were initialized and marked as reserved.
pub(crate) fn kernel_image<T>(read: impl FnOnce(&Span<'_>) -> Option<T>) -> Option<T> {
    const PAGES: u64 = 4;
    // SAFETY: The pages from `init_task` on are in the kernel's image, which has
    // descriptors for ever. `read` gets a shared reference.
    let span = unsafe {
        let pfn = shim::pageinit_kernel_data_pfn() as u64;
        Span::new(descriptor(pfn), pfn..pfn + PAGES, Shape::whole(0))?
    };
    read(&span)
}
