// SPDX-License-Identifier: GPL-2.0

//! One intercepted call of `memmap_init_zone_device()`.

use crate::{
    fill::{span::Shape, Delta, Identity, Kind, Pfn, Pfns},
    report::reason::Reason,
    sys::{
        compat::{
            function::{Arguments, Call, Known, Original},
            InitZoneDevice,
        },
        context::MaySleep,
        live::Live,
        mm::{
            layout::{pfn_to_page, Span, SECTION_PAGES, ZONE_DEVICE},
            memory_type::MemoryType,
            pageblock::Pageblocks,
            pagemaps::{DeviceRange, Pgmap},
            present::Present,
        },
        query,
        redirect::attach,
        time,
        topology::Node,
    },
};
use core::ops::Range;
use kernel::sync::atomic::{Atomic, Relaxed};

/// Calls that have been redirected so far.
static REDIRECTED: Atomic<u64> = Atomic::new(0);

/// Why the function cannot be hooked or called, if it cannot.
pub(crate) fn obstacle() -> Option<Reason> {
    attach::site(InitZoneDevice::function()).err()
}

/// The kernel's function.
#[cfg(pageinit_bench)]
pub(crate) fn original() -> Result<Original<InitZoneDevice>, Reason> {
    match obstacle() {
        Some(reason) => Err(reason),
        None => attach::original(),
    }
}

/// A count that rises with each call in which a handler may have had a part.
#[cfg(pageinit_bench)]
pub(crate) fn redirected() -> u64 {
    REDIRECTED.load(Relaxed)
}

/// How long the kernel's function took over some pages.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    pub(crate) pages: u64,
    pub(crate) elapsed: Delta,
}

/// A call in progress.
///
/// # Invariants
///
/// - `arguments` are the call's. Until it returns, the `struct page`s of `asked.all` are its alone
///   to write. Each is mapped, or lies in a lazy range, where a fault maps it.
/// - If `is_complete`, the kernel need not write them. Each is as the kernel would leave it, or
///   will be before it is mapped, or else the bind is undone before its driver sees it.
pub(crate) struct Bind {
    original: Original<InitZoneDevice>,
    arguments: Arguments<InitZoneDevice>,
    asked: DeviceRange,
    pub(super) is_complete: bool,
    /// Of the longest part that the kernel has written.
    pub(crate) pace: Pace,
}

impl Bind {
    /// Lends the call to `handle`, and has the kernel do the work afterwards unless that has.
    pub(in crate::hook) fn lend(call: Call<'_, InitZoneDevice>, handle: impl FnOnce(&mut Self)) {
        REDIRECTED.add(1, Relaxed);
        let (zone, pfn, pages, _) = call.arguments();
        // SAFETY: The function's caller passes a zone, and zones last for ever.
        let zone = unsafe { Live::from_raw(zone) };
        if u64::from(query::zone_idx(zone)) != ZONE_DEVICE {
            return call.proceed();
        }
        let pfns = Pfn::from_raw(pfn)..Pfn::from_raw(pfn + pages);
        // INVARIANT: The geometry is that of the call.
        let mut bind = Self {
            original: call.original(),
            arguments: call.arguments(),
            asked: Pgmap(call.subject()).geometry(pfns, Node::of(zone)),
            is_complete: false,
            pace: Pace::default(),
        };
        handle(&mut bind);
        if !bind.is_complete {
            bind.run_kernel();
        }
    }

    /// The binding task, which may sleep.
    pub(in crate::hook) fn context(&self) -> MaySleep<'static> {
        // SAFETY: The kernel's function itself sleeps. Neither a `Bind` nor the result can leave its task.
        unsafe { MaySleep::new() }
    }

    /// What it asks for.
    pub(crate) fn asked(&self) -> &DeviceRange {
        &self.asked
    }

    /// The address of its pagemap, which tells it from other binds.
    pub(crate) fn pgmap(&self) -> usize {
        self.arguments.3 as usize
    }

    /// What `slow` needs to know.
    pub(super) fn identity(&self) -> Identity {
        Identity {
            zone: ZONE_DEVICE,
            node: self.asked.node.id(),
            kind: Kind::Device {
                pgmap: self.pgmap() as u64,
                held: self.asked.memory.is_some_and(MemoryType::starts_held),
            },
        }
    }

    /// Lets the kernel do all of it.
    pub(in crate::hook) fn run_kernel(&mut self) {
        self.run_kernel_to(self.asked.pfns.end);
    }

    /// Lets the kernel do the PFNs below `end`. With an altmap the routine always
    /// starts at the first data page, so a prefix is all that it can be given.
    pub(super) fn run_kernel_to(&mut self, end: Pfn) {
        let end = end.align_up(1 << self.asked.order);
        let end = end.clamp(self.asked.pfns.start, self.asked.pfns.end);
        let (zone, pfn, _, pgmap) = self.arguments;
        let pages = end - self.asked.pfns.start;
        let began = time::now();
        // SAFETY: It is the intercepted call, with an end that is no later and cuts no compound page.
        unsafe { self.original.call((zone, pfn, end.raw() - pfn, pgmap)) };
        if pages >= self.pace.pages {
            self.pace = Pace {
                pages,
                elapsed: time::now() - began,
            };
        }
        self.is_complete |= end == self.asked.pfns.end;
    }

    /// The longest prefix of `pfns` in which tails are shared in one way. That can
    /// change with the section: one from boot keeps its unshared `struct page`s.
    /// The pages of an altmap are never compound.
    pub(super) fn span(&mut self, pfns: Range<Pfn>) -> Option<Span<'_>> {
        self.is_complete = false;
        let (part, order) = if pfns.start < self.asked.pfns.start {
            (self.asked.all.start..self.asked.pfns.start, 0)
        } else {
            (self.asked.pfns.clone(), self.asked.order)
        };
        let pfns = pfns.within(&part);
        let stride = SECTION_PAGES.max(1u64.checked_shl(order)?);
        // SAFETY: No section of the range is removed during the call.
        let present = unsafe { Present::new(self.asked.all.clone()) };
        let shape_at = |pfn| present.shape(pfn, order);
        if pfns.is_empty() {
            return None;
        }
        let shape = shape_at(pfns.start)?;
        let mut sections = (pfns.start.block(stride).end..pfns.end).every(stride);
        let end = match order {
            0 => None,
            _ => sections.find(|&pfn| shape_at(pfn) != Some(shape)),
        };
        let pfns = pfns.start..end.unwrap_or(pfns.end);
        // SAFETY: They are ours by the invariant, and stay borrowed with `self`.
        // The page tables show that those of `shape` are distinct and writable.
        unsafe { Span::new(pfn_to_page(pfns.start), pfns.numbers(), shape) }
    }

    /// Calls `visit` for the spans that make up `pfns`.
    pub(super) fn each_span(
        &mut self,
        mut pfns: Range<Pfn>,
        mut visit: impl FnMut(&mut Span<'_>) -> Result<(), Reason>,
    ) -> Result<(), Reason> {
        while !pfns.is_empty() {
            let mut span = self.span(pfns.clone()).ok_or(Reason::Unsupported)?;
            visit(&mut span)?;
            pfns.start = Pfn::new(span.pfns().end);
        }
        Ok(())
    }

    /// How tails are shared at the start of `pfns`, if that is whole pages and known.
    pub(in crate::hook) fn shape(&mut self, pfns: Range<Pfn>) -> Option<Shape> {
        self.span(pfns).map(|span| span.shape())
    }

    /// The pageblocks that start within `pfns`.
    pub(super) fn pageblocks(&self, pfns: Range<Pfn>) -> Pageblocks<'_> {
        let all = &self.asked.all;
        // SAFETY: The range has been added, and cannot be removed during the call.
        unsafe { Pageblocks::new(pfns.within(all)) }
    }
}
