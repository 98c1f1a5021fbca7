// SPDX-License-Identifier: GPL-2.0

//! One intercepted call of `memmap_init_zone_device()`.

use super::{
    ftrace::Original,
    host::Node,
    layout::{descriptor, Span, SECTION_PAGES, ZONE_DEVICE},
    pageblock::Pageblocks,
    pagemap::MemoryType,
    shim, tables,
};
use crate::memmap::{Identity, Kind};
use core::{marker::PhantomData, ops::Range};
use kernel::{bindings, prelude::*};

/// What a call asks for.
#[derive(Clone)]
pub(crate) struct Order {
    /// The pagemap's type, if the module knows it.
    pub(crate) memory: Option<MemoryType>,
    /// The PFNs to initialize: those after the altmap. It may be empty.
    pub(crate) pfns: Range<u64>,
    /// The order of their pages.
    pub(crate) order: u32,
    /// Whether the range holds its own descriptors.
    pub(crate) altmap: bool,
    /// Their node.
    pub(crate) node: Node,
}

/// A call in progress.
///
/// # Invariants
///
/// The fields are its arguments. Until it returns, the descriptors of `asked.pfns`
/// are mapped and are its alone to write.
pub(crate) struct Bind<'a> {
    original: Original,
    zone: *mut c_void,
    pfn: u64,
    pages: u64,
    pgmap: *mut bindings::dev_pagemap,
    asked: Order,
    call: PhantomData<&'a mut ()>,
}

impl Bind<'_> {
    /// # Safety
    ///
    /// These are the arguments of a call that lasts as long as the result.
    pub(super) unsafe fn new(
        original: Original,
        zone: *mut c_void,
        pfn: u64,
        pages: u64,
        pgmap: *mut bindings::dev_pagemap,
    ) -> Self {
        // SAFETY: The routine's caller passes a zone.
        let (index, node) = unsafe {
            (
                shim::pageinit_zone_index(zone),
                shim::pageinit_zone_node(zone),
            )
        };
        let mut asked = Order {
            memory: None,
            pfns: pfn..pfn + pages,
            order: 0,
            altmap: false,
            node: Node(node),
        };
        if u64::from(index) == ZONE_DEVICE && !pgmap.is_null() {
            // SAFETY: It passes a pagemap too, whose geometry is settled by now.
            unsafe {
                asked.memory = MemoryType::from_raw((*pgmap).type_);
                asked.order = (*pgmap).vmemmap_shift as u32;
                asked.altmap = (*pgmap).flags & bindings::PGMAP_ALTMAP_VALID != 0;
                if asked.altmap {
                    let altmap = &raw mut (*pgmap).altmap;
                    let data = (*altmap).base_pfn + shim::pageinit_altmap_offset(altmap.cast());
                    asked.pfns.start = (data as u64).clamp(pfn, pfn + pages);
                }
            }
        }
        // INVARIANT: As the caller promises; `pfns` lies within its range.
        Self {
            original,
            zone,
            pfn,
            pages,
            pgmap,
            asked,
            call: PhantomData,
        }
    }

    /// What it asks for.
    pub(crate) fn asked(&self) -> &Order {
        &self.asked
    }

    /// What `slow` needs to know.
    pub(crate) fn identity(&self) -> Identity {
        Identity {
            zone: ZONE_DEVICE,
            node: self.asked.node.id(),
            kind: Kind::Device {
                pgmap: self.pgmap as u64,
                held: self.asked.memory == Some(MemoryType::Devdax),
            },
        }
    }

    /// Lets the kernel do all of it.
    pub(crate) fn run_kernel(&mut self) {
        // SAFETY: This is the very call that was intercepted.
        unsafe {
            self.original
                .call(self.zone, self.pfn, self.pages, self.pgmap)
        }
    }

    /// Lets the kernel do the PFNs below `end`. With an altmap the routine always
    /// starts at the first data page, so a prefix is all that it can be given.
    pub(crate) fn run_kernel_to(&mut self, end: u64) {
        let end = end.clamp(self.asked.pfns.start, self.asked.pfns.end);
        // SAFETY: It is the intercepted call, with an earlier end after its start.
        unsafe {
            self.original
                .call(self.zone, self.pfn, end - self.pfn, self.pgmap)
        }
    }

    fn within(&self, pfns: Range<u64>) -> Range<u64> {
        pfns.start.max(self.asked.pfns.start)..pfns.end.min(self.asked.pfns.end)
    }

    /// The longest prefix of `pfns` in which tails are shared in one way. That can
    /// change with the section: one from boot keeps its unshared descriptors.
    pub(crate) fn span(&mut self, pfns: Range<u64>) -> Option<Span<'_>> {
        let (pfns, order) = (self.within(pfns), self.asked.order);
        let stride = SECTION_PAGES.max(1u64.checked_shl(order)?);
        // SAFETY: By the invariant, the descriptors of these PFNs are mapped.
        let shape_at = |pfn| unsafe { tables::shape(pfn, order) };
        let shape = (!pfns.is_empty()).then(|| shape_at(pfns.start))??;
        let mut sections =
            ((pfns.start + 1).next_multiple_of(stride)..pfns.end).step_by(stride as usize);
        let end = match order {
            0 => None,
            _ => sections.find(|&pfn| shape_at(pfn) != Some(shape)),
        };
        // SAFETY: They are ours by the invariant, and stay borrowed with `self`.
        // The page tables show that those of `shape` are distinct and writable.
        unsafe {
            Span::new(
                descriptor(pfns.start),
                pfns.start..end.unwrap_or(pfns.end),
                shape,
            )
        }
    }

    /// The pageblocks that start within `pfns`.
    pub(crate) fn pageblocks(&self, pfns: Range<u64>) -> Pageblocks<'_> {
        // SAFETY: The range has been added, and cannot be removed during the call.
        unsafe { Pageblocks::new(self.within(pfns)) }
    }
}
