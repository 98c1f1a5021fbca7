// SPDX-License-Identifier: GPL-2.0

//! Learns recipes from `struct page`s that the kernel wrote at boot.
//!
//! Nothing holds these pages, which can be freed or unplugged at any moment. So they
//! are only ever copied, with a read that may fail, and a garbled copy is not accepted.

use super::claim;
use crate::{
    fill::{
        span::{Shape, LEAD},
        Pfn, Pfns,
    },
    sys::{
        machine,
        mm::layout::{pfn_to_page, RawPage, Recipe, PAGE_SIZE},
        query, shim,
    },
};
use kernel::bindings;

fn copy(pfn: Pfn) -> Option<RawPage> {
    let mut page = RawPage::default();
    let to = page.as_mut_ptr().cast();
    let from = pfn_to_page(pfn).cast();
    // SAFETY: `page` has room, and the source may be any kernel address.
    let status = unsafe { bindings::copy_from_kernel_nofault(to, from, size_of::<RawPage>()) };
    if status != 0 {
        return None;
    }
    Some(page)
}

/// The recipe of `count` `struct page`s from `first` on, if all that `shape` selects follow it.
fn learn(first: Pfn, count: u64, shape: Shape) -> Option<Recipe> {
    let read = |number| copy(Pfn::new(number)).unwrap_or_default();
    let recipe = Recipe::learn_from(read, pfn_to_page(first) as u64, first.number(), shape);
    for pfn in (first + shape.first..first + count).every(1) {
        machine::cond_resched();
        if copy(pfn)? != recipe.at(pfn.number()) {
            return None;
        }
    }
    Some(recipe)
}

/// Whether `pfn` is the head of a HugeTLB page of `order` that has all of its `struct page`s.
fn is_whole_hugetlb(pfn: Pfn, order: u32) -> bool {
    if !query::pageinit_pfn_is_online(pfn.raw()) {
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
    let pfns = Pfn::new(0)..Pfn::new(claim::pluggable().end / PAGE_SIZE);
    for pfn in pfns.every(1 << order) {
        machine::cond_resched();
        if !is_whole_hugetlb(pfn, order) {
            continue;
        }
        let Some(recipe) = learn(pfn, 1 << order, shape) else {
            continue;
        };
        // A page that came from the allocator has used list heads, which no longer follow the PFN.
        if recipe.step().iter().any(|&by| by != 0) {
            return Some(recipe);
        }
    }
    None
}

/// Pages of the kernel's own data, which nothing has touched since they were
/// initialized and marked as reserved.
pub(crate) fn kernel_image() -> Option<Recipe> {
    learn(
        Pfn::from_raw(query::pageinit_init_task_pfn()),
        4,
        Shape::whole(0),
    )
}
