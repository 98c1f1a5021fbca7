// SPDX-License-Identifier: GPL-2.0

//! The baseline: each `struct page` built field by field, as Linux 7.3 does.
//!
//! The shape is the kernel's too: one out-of-line call for each page, which clears
//! the `struct page`, makes it an ordinary page, and then amends it.

use super::{
    offsets::{Identity, Kind},
    run::Run,
    runtime::{RawPage, Runtime},
    span::LEAD,
};

/// One `struct page`, with the stores that its fields need.
///
/// # Invariants
///
/// It is valid for writes, and so are the first tails after it if it is a head.
struct PageWriter<H: Runtime, const TRACE: bool>(*mut H::RawPage);

impl<H: Runtime, const TRACE: bool> PageWriter<H, TRACE> {
    #[inline(always)]
    fn address(&self) -> u64 {
        self.0 as u64
    }

    /// Every `offset` in this file comes from `H::OFFSETS`.
    #[inline(always)]
    fn field<T>(&self, offset: usize) -> *mut T {
        self.0.wrapping_byte_add(offset).cast()
    }

    #[inline(always)]
    fn set<T>(&self, offset: usize, value: T) {
        // SAFETY: `Runtime` promises that its fields are aligned and within the
        // `struct page`s that the type's invariant covers.
        unsafe { self.field::<T>(offset).write(value) }
    }

    /// A store that the kernel makes with `WRITE_ONCE()` or `atomic_set()`.
    #[inline(always)]
    fn set_once<T>(&self, offset: usize, value: T) {
        // SAFETY: As in `set`.
        unsafe { self.field::<T>(offset).write_volatile(value) }
    }

    #[inline(always)]
    fn update(&self, offset: usize, change: impl FnOnce(u64) -> u64) {
        // SAFETY: As in `set`.
        self.set(offset, change(unsafe { self.field::<u64>(offset).read() }));
    }

    #[inline(always)]
    fn set_count(&self, count: i32) {
        self.set_once(H::OFFSETS.refcount, count);
        if TRACE {
            // SAFETY: By the invariant it is a `struct page`.
            unsafe { H::trace_ref_set(self.0, count) };
        }
    }

    #[inline(always)]
    fn empty_list(&self, offset: usize) {
        let itself = self.address().wrapping_add(offset as u64);
        self.set_once(offset, itself);
        self.set_once(offset + 8, itself);
    }

    #[inline(always)]
    fn reset(&self, &Identity { zone, node, .. }: &Identity) {
        let layout = H::OFFSETS;
        self.set(0, H::RawPage::default());
        self.update(layout.flags, |flags| layout.zone.set(flags, zone));
        self.update(layout.flags, |flags| layout.node.set(flags, node));
        self.set_count(1);
        self.set_once(layout.mapcount, -1i32);
        match layout.last_cpupid {
            (Some(offset), reset) => self.set(offset, reset as u32),
            (None, reset) => self.update(layout.flags, |flags| flags | reset),
        }
        self.empty_list(layout.lru);
    }

    #[inline(never)]
    fn make_ordinary(self, identity: &Identity) {
        self.reset(identity);
    }

    /// The head of its compound page, or itself, from either encoding of the link.
    #[inline(always)]
    fn folio(&self) -> Self {
        // SAFETY: As in `set`.
        let link = unsafe { self.field::<u64>(H::OFFSETS.compound_info).read_volatile() };
        let head = if H::OFFSETS.tail_mask {
            self.address() & (link | (link & 1).wrapping_sub(1))
        } else if link & 1 == 1 {
            link - 1
        } else {
            self.address()
        };
        Self(self.0.with_addr(head as usize))
    }

    #[inline(never)]
    fn make_device(self, identity: &Identity) {
        let layout = H::OFFSETS;
        self.reset(identity);
        self.update(layout.flags, |flags| flags | layout.reserved);
        if let Kind::Device { pgmap, held } = identity.kind {
            // INVARIANT: The list head has just unlinked it, so it is its own folio.
            self.folio().set(layout.pgmap, pgmap);
            self.set(layout.zone_device_data, 0u64);
            if !held {
                self.set_count(0);
            }
        }
    }

    #[inline(always)]
    fn make_tail(&self, head: &Self, order: u32) {
        let layout = H::OFFSETS;
        let link = if layout.tail_mask {
            u64::MAX << (order + H::RawPage::BYTES.ilog2())
        } else {
            head.address()
        };
        self.set(layout.mapping, layout.tail_mapping);
        self.set_once(layout.compound_info, link | 1);
        self.set_count(0);
    }

    fn make_head(&self, order: u32) {
        let layout = H::OFFSETS;
        let folio = layout.folio;
        self.update(layout.flags, |flags| flags | layout.head);
        self.update(folio.order, |flags| flags & !0xff | u64::from(order));
        if let Some(offset) = folio.nr_pages {
            self.set(offset, 1u32 << order);
        }
        self.set_once(folio.large_mapcount, -1i32);
        if let Some(offset) = folio.nr_pages_mapped {
            self.set_once(offset, 0i32);
        }
        if let Some((ids, counts)) = folio.mm_ids {
            self.set(ids, 0u64);
            self.set(counts, [-1i32; 2]);
        }
        self.set_once(folio.pincount, 0i32);
        self.set_once(folio.entire_mapcount, -1i32);
        self.empty_list(folio.deferred_list);
    }
}

/// Initializes `run`, which lies in one unit of `order`. A head is written only together with the
/// tails that have folio fields.
pub(super) fn write<H: Runtime>(
    runtime: &H,
    run: Run<'_, H::RawPage>,
    order: u32,
    identity: &Identity,
) {
    if runtime.tracing() {
        write_run::<H, true>(run, order, identity);
    } else {
        write_run::<H, false>(run, order, identity);
    }
}

fn write_run<H: Runtime, const TRACE: bool>(
    lent: Run<'_, H::RawPage>,
    order: u32,
    identity: &Identity,
) {
    let run = lent.pfns();
    let head_pfn = run.start >> order << order;
    // INVARIANT: Only `struct page`s of `run` are written. A head outside it only
    // lends its address.
    let page = |pfn: u64| PageWriter::<H, TRACE>(lent.at(pfn));
    let head = page(head_pfn);
    match identity.kind {
        Kind::Ordinary => run.for_each(|pfn| page(pfn).make_ordinary(identity)),
        Kind::Hugetlb => run.for_each(|pfn| {
            page(pfn).make_ordinary(identity);
            page(pfn).make_tail(&head, order);
        }),
        Kind::Device { .. } if order == 0 => {
            run.for_each(|pfn| page(pfn).make_device(identity));
        }
        Kind::Device { .. } => {
            let with_head = run.start == head_pfn && lent.pages() >= LEAD;
            if with_head {
                page(head_pfn).make_device(identity);
            }
            for pfn in run.start + u64::from(with_head)..run.end {
                page(pfn).make_device(identity);
                page(pfn).make_tail(&head, order);
                if H::OFFSETS.early_head && with_head && pfn == head_pfn + 1 {
                    head.make_head(order);
                }
            }
            if with_head && !H::OFFSETS.early_head {
                head.make_head(order);
            }
        }
    }
}
