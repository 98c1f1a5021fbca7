// SPDX-License-Identifier: GPL-2.0

//! Looks at the vmemmap of sections that cannot be removed meanwhile.

use super::{
    layout::{pfn_to_page, RawPage, OFFSETS, PAGE_SIZE, STRUCT_PAGE_SIZE},
    tables::{self, references, vmemmap_address},
};
use crate::{
    fill::{offsets::Bits, span::Shape, Pfn},
    sys::{live::types::LiveZone, query},
};
use core::{marker::PhantomData, ops::Range};
use kernel::sync::rcu;

/// Some PFNs that have `struct page`s.
///
/// # Invariants
///
/// Their sections stay for `'a`. Each `struct page` is mapped, or a fault maps it.
#[derive(Clone)]
pub(crate) struct Present<'a>(Range<Pfn>, PhantomData<&'a ()>);

/// How one page of the vmemmap was mapped a moment ago.
pub(crate) struct Found {
    pub(crate) pfn: Pfn,
    pub(crate) writable: bool,
    /// Whether a PMD entry maps it.
    pub(crate) is_huge: bool,
    #[cfg(pageinit_bench)]
    pub(crate) pmd_table: Pfn,
    #[cfg(pageinit_bench)]
    pub(crate) pte_table: Option<Pfn>,
}

impl Present<'_> {
    /// # Safety
    ///
    /// The invariants hold for `pfns`.
    pub(crate) unsafe fn new(pfns: Range<Pfn>) -> Self {
        Self(pfns, PhantomData)
    }

    #[cfg(pageinit_bench)]
    pub(crate) fn pfns(&self) -> Range<Pfn> {
        self.0.clone()
    }

    /// The `struct page` of `pfn`, if that is one of them. It may be changing.
    pub(crate) fn read(&self, pfn: Pfn) -> Option<RawPage> {
        if !self.0.contains(&pfn) {
            return None;
        }
        // SAFETY: By the invariants.
        Some(unsafe { pfn_to_page(pfn).read_volatile() })
    }

    /// The zone that the `struct page` of `pfn` names.
    pub(crate) fn zone(&self, pfn: Pfn) -> Option<LiveZone<'static>> {
        let flags = self.read(pfn)?[OFFSETS.flags / 8];
        let field = |bits: Bits| bits.get(flags) as u32;
        query::node_zone(field(OFFSETS.node), field(OFFSETS.zone))
    }

    /// How the page of the vmemmap at `address` is mapped, if it has `struct page`s of ours.
    pub(crate) fn walk(&self, address: u64) -> Option<Found> {
        let first = vmemmap_address(self.0.start);
        let ours = first - first % PAGE_SIZE..vmemmap_address(self.0.end);
        if !ours.contains(&address) {
            return None;
        }
        let _rcu = rcu::read_lock();
        // SAFETY: The section stays, and reclaim frees a table only after a grace period.
        let path = unsafe { tables::walk(address) }?;
        Some(Found {
            pfn: path.pfn,
            writable: path.writable,
            is_huge: path.pte.is_none(),
            #[cfg(pageinit_bench)]
            pmd_table: path.pmd.table(),
            #[cfg(pageinit_bench)]
            pte_table: path.pte.map(|pte| pte.table()),
        })
    }

    /// Which `struct page`s of the compound page at `pfn` have memory of their own.
    ///
    /// The tables are asked rather than the kernel's rules repeated, so that another
    /// way of sharing gives `None` instead of wrong writes.
    pub(crate) fn shape(&self, pfn: Pfn, order: u32) -> Option<Shape> {
        let pages = (STRUCT_PAGE_SIZE << order) / PAGE_SIZE;
        if pages < 2 || !STRUCT_PAGE_SIZE.is_power_of_two() {
            return Some(Shape::whole(order));
        }
        let page = |index: u64| self.walk(vmemmap_address(pfn) + index * PAGE_SIZE);
        let head = page(0)?;
        let tails = page(1)?;
        if !head.writable || head.pfn == tails.pfn {
            return None;
        }
        if tails.is_huge {
            return tails.writable.then_some(Shape::whole(order));
        }
        let next = page(2.min(pages - 1))?;
        let last = page(pages - 1)?;
        if pages < 4 || (next.pfn == tails.pfn) != (last.pfn == tails.pfn) {
            return None;
        }
        if next.pfn != tails.pfn {
            return (tails.writable && next.pfn != last.pfn).then_some(Shape::whole(order));
        }
        // Each PTE holds a reference, so any other count means other users. Linux 7.4
        // has one page of tails for all the devices of a node.
        let is_ours = tails.writable && references(tails.pfn) == pages - 1;
        let owned = 1 + u64::from(is_ours);
        Some(Shape::shared(order, owned * PAGE_SIZE / STRUCT_PAGE_SIZE))
    }
}
