// SPDX-License-Identifier: GPL-2.0

//! Learns recipes from `struct page`s that the kernel wrote at boot.
//!
//! Nothing holds these pages, which can be freed or unplugged at any moment. So they
//! are only ever copied, with a read that may fail, and a garbled copy is not accepted.

use super::claim;
use crate::{
    fill::{
        span::{Shape, LEAD},
        Pfn,
    },
    sys::{
        machine,
        mm::layout::{pfn_to_page, RawPage, Recipe, PAGE_SIZE},
        query, shim,
    },
};
use kernel::{bindings, prelude::*};

fn copy(pfn: u64) -> Option<RawPage> {
    let mut page = RawPage::default();
    let (to, from) = (page.as_mut_ptr().cast(), pfn_to_page(Pfn::new(pfn)).cast());
    // SAFETY: `page` has room, and the source may be any kernel address.
    let status = unsafe { bindings::copy_from_kernel_nofault(to, from, size_of::<RawPage>()) };
    (status == 0).then_some(page)
}

/// The recipe of `count` `struct page`s from `first` on, if all that `shape` selects follow it.
fn learn(first: u64, count: u64, shape: Shape) -> Option<Recipe> {
    let read = |pfn| copy(pfn).unwrap_or_default();
    let recipe = Recipe::learn_from(read, pfn_to_page(Pfn::new(first)) as u64, first, shape);
    let mut pfns = (first + shape.first..first + count).inspect(|_| machine::cond_resched());
    pfns.all(|pfn| copy(pfn) == Some(recipe.at(pfn)))
        .then_some(recipe)
}

/// Whether `pfn` is the head of a HugeTLB page of `order` that has all of its `struct page`s.
fn is_whole_hugetlb(pfn: u64, order: u32) -> bool {
    if !query::pageinit_pfn_is_online(pfn as c_ulong) {
        return false;
    }
    let mut pages: [RawPage; LEAD as usize] =
        core::array::from_fn(|index| copy(pfn + index as u64).unwrap_or_default());
    let folio = pages.as_mut_ptr().cast();
    // SAFETY: These only read the copy, which `layout` asserts to be as large as a folio.
    unsafe {
        shim::pageinit_is_hugetlb_of_order(folio, order) && !shim::pageinit_folio_has_hvo(folio)
    }
}

/// The plain tails of a boot-time HugeTLB page of `order`, if there is one without HVO.
pub(crate) fn hugetlb(order: u32) -> Option<Recipe> {
    let shape = Shape {
        first: LEAD,
        ..Shape::whole(order)
    };
    let pfns = (0..claim::pluggable().end / PAGE_SIZE).step_by(1 << order);
    pfns.inspect(|_| machine::cond_resched())
        .filter(|&pfn| is_whole_hugetlb(pfn, order))
        .filter_map(|pfn| learn(pfn, 1 << order, shape))
        // A page that came from the allocator has used list heads, which no longer follow the PFN.
        .find(|recipe| recipe.step().iter().any(|&by| by != 0))
}

/// Pages of the kernel's own data, which nothing has touched since they were
/// initialized and marked as reserved.
pub(crate) fn kernel_image() -> Option<Recipe> {
    learn(query::pageinit_init_task_pfn() as u64, 4, Shape::whole(0))
}
