// SPDX-License-Identifier: GPL-2.0

//! Undoes reclaim for a page that has gone bad.
//!
//! The kernel finds the users of such a page through its DAX entry and their page tables.

#![forbid(unsafe_code)]

use crate::{
    fill::Pfn,
    lazy::vmemmap::Vmemmap,
    sys::{context::MaySleep, machine, mm::address_spaces},
};

/// Maps the page of `pfn` into every address space from which reclaim may have unmapped it.
pub(crate) fn map_again(context: MaySleep<'_>, range: &Vmemmap, pfn: Pfn) {
    let device_file = range.device_file();
    address_spaces::each_dax_vma(context, &|vma| {
        if let Some(link) = device_file {
            if link.file == vma.file().id() {
                vma.fault_in(link.index(pfn));
            }
            return;
        }
        for (index, entry) in vma.file().entries(vma.indices()) {
            if entry.may_have_had(pfn) {
                vma.fault_in(index + pfn % entry.pages());
            }
            machine::cond_resched();
        }
    });
}
