// SPDX-License-Identifier: GPL-2.0

//! Pages of RAM that hold a vmemmap, or its tables.

use super::layout::{page_to_pfn, pfn_to_page, PAGE_SIZE, TABLE_ENTRIES};
use crate::{
    base::AtomicWord,
    fill::{store, Pfn},
    sys::{
        compat::DrainAllPages,
        constants::{ALLOCATE_OR_FAIL, ALLOCATE_OR_KILL, ALLOCATE_WITHOUT_IO},
        context::MaySleep,
        per_cpu, query,
        redirect::attach,
        shim,
        topology::Node,
    },
};
use core::{mem::ManuallyDrop, ops::Range, slice};
use kernel::{alloc::AllocError, bindings, prelude::*, transmute::FromBytes};

/// How far an allocation goes.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// It reclaims without I/O, for a caller whose locks are not known.
    NoIo,
    /// It reclaims and swaps, but fails before anything is killed.
    Reclaim,
    /// It goes as far as the OOM killer.
    Kill,
}

impl Effort {
    /// Its GFP flags.
    pub(crate) fn flags(self) -> u32 {
        match self {
            Self::NoIo => ALLOCATE_WITHOUT_IO as u32,
            Self::Reclaim => ALLOCATE_OR_FAIL as u32,
            Self::Kill => ALLOCATE_OR_KILL as u32,
        }
    }
}

/// A reference to a page of RAM.
///
/// # Invariants
///
/// We hold one to the page of this number, which came from the allocator. If it is the last, no
/// TLB knows the page as part of the vmemmap.
pub(crate) struct Reference(Pfn);

/// A new page of RAM, with any contents.
///
/// # Invariants
///
/// Nobody else has the page.
pub(crate) struct Frame(Reference);

fn allocated(page: *mut bindings::page) -> Option<Pfn> {
    if page.is_null() {
        return None;
    }
    Some(page_to_pfn(page as usize))
}

/// Gives the pages on the CPUs' own lists back to their zones. Only there can they join into the
/// large blocks that are reported to a host.
pub(crate) fn drain_all_pages(_: MaySleep<'_>) {
    if let Ok(drain) = attach::original::<DrainAllPages>() {
        // SAFETY: It takes null for every zone.
        unsafe { drain.call((core::ptr::null_mut(),)) };
    }
}

/// Allocates the huge page of a section, for the kernel's teardown to free.
pub(crate) fn huge(_: MaySleep<'_>, node: Node) -> Option<Pfn> {
    allocated(query::pageinit_alloc_pages(
        node.raw(),
        ALLOCATE_OR_FAIL as u32,
        TABLE_ENTRIES.ilog2(),
    ))
}

impl Frame {
    /// Allocates one, on `node` if it can.
    #[inline]
    pub(crate) fn new(_: MaySleep<'_>, node: Node, effort: Effort) -> Option<Self> {
        let page = query::pageinit_alloc_pages(node.raw(), effort.flags(), 0);
        allocated(page).map(Reference).map(Self)
    }

    /// The same in any context. It only tries the allocator's locks.
    fn without_waiting(node: Node) -> Option<Self> {
        let page = query::pageinit_alloc_page_nolock(node.raw());
        allocated(page).map(Reference).map(Self)
    }

    /// Has `write` fill it, and orders that before whatever maps it.
    pub(crate) fn fill<T: FromBytes>(self, write: impl FnOnce(&mut [T])) -> Reference {
        let first = query::pageinit_pfn_to_virt(self.0 .0.raw()).cast();
        // SAFETY: The page is ours alone, and any bytes are a `T`.
        write(unsafe { slice::from_raw_parts_mut(first, PAGE_SIZE as usize / size_of::<T>()) });
        store::fence();
        self.0
    }

    /// Makes a page table of it. `entry` gives the value at each index.
    pub(crate) fn into_table(self, entry: impl Fn(u64) -> usize) -> Reference {
        self.fill(|table: &mut [usize]| {
            for (index, place) in (0..TABLE_ENTRIES).zip(table) {
                *place = entry(index);
            }
        })
    }
}

impl Reference {
    /// # Safety
    ///
    /// The caller gives up a reference to the page. If that is the last, no TLB knows the page.
    pub(crate) unsafe fn from_pfn(pfn: Pfn) -> Self {
        Self(pfn)
    }

    pub(crate) fn pfn(&self) -> Pfn {
        self.0
    }

    /// Hands it to a page table.
    pub(crate) fn into_pfn(self) -> Pfn {
        ManuallyDrop::new(self).0
    }

    /// Whether the page has more references than `expected`.
    #[inline]
    pub(crate) fn count_exceeds(&self, expected: c_int) -> bool {
        // SAFETY: By the invariant the page has a reference.
        unsafe { shim::pageinit_page_ref_count(pfn_to_page(self.0).cast()) > expected }
    }
}

impl Clone for Reference {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant the page has a reference.
        unsafe { shim::pageinit_page_ref_add(pfn_to_page(self.0).cast(), 1) };
        Self(self.0)
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::__free_pages(pfn_to_page(self.0).cast(), 0) };
    }
}

/// Frames that are set aside, and that any context can take.
///
/// # Invariants
///
/// Each slot is 0, or the number of a [`Frame`] that it owns.
pub(crate) struct Stock {
    slots: KVVec<AtomicWord>,
    /// Where the next search starts.
    turn: AtomicWord,
}

impl Stock {
    /// An empty one with room for `count`.
    pub(crate) fn new(count: usize) -> Result<Self, AllocError> {
        Ok(Self {
            slots: per_cpu::defaults(count)?,
            turn: AtomicWord::default(),
        })
    }

    /// Takes a frame, if there is one.
    pub(crate) fn take(&self) -> Option<Frame> {
        let turn = (self.turn.fetch_add(1) as usize).checked_rem(self.slots.len())?;
        let (before, after) = self.slots.split_at(turn);
        Iterator::chain(after.iter(), before).find_map(|slot| match slot.load() {
            0 => None,
            pfn => slot
                .cmpxchg(pfn, 0)
                .ok()
                .map(|pfn| Frame(Reference(Pfn::new(pfn)))),
        })
    }

    /// Fills each empty slot from `allocate`, until that fails. Returns whether it is full.
    pub(crate) fn fill(&self, mut allocate: impl FnMut() -> Option<Frame>) -> bool {
        for slot in self.slots.iter().filter(|slot| slot.load() == 0) {
            let Some(frame) = allocate() else {
                return false;
            };
            if slot.cmpxchg(0, frame.0.pfn().number()).is_ok() {
                // INVARIANT: The slot takes it over.
                frame.0.into_pfn();
            }
        }
        true
    }

    /// Frees those that lie within `pfns`, and returns whether there were any.
    pub(crate) fn free_within(&self, pfns: &Range<Pfn>) -> bool {
        let mut had_any = false;
        for slot in self.slots.iter() {
            let pfn = Pfn::new(slot.load());
            if pfn.number() != 0 && pfns.contains(&pfn) && slot.cmpxchg(pfn.number(), 0).is_ok() {
                drop(Reference(pfn));
                had_any = true;
            }
        }
        had_any
    }

    /// Frees all that it holds.
    pub(crate) fn empty(&self) {
        while self.take().is_some() {}
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        self.empty();
    }
}

/// The frames that can be had while a section is held, and so without sleeping.
#[derive(Default)]
pub(crate) struct Spares<'a> {
    /// Room for the frames of a subsection, and their table.
    frames: [Option<Frame>; 9],
    count: usize,
    /// Where more come from, if the allocator has none at once.
    reserve: Option<(Node, &'a Stock)>,
}

impl<'a> Spares<'a> {
    /// Those that the allocator has at once on `node`, and then those of `reserve`.
    pub(crate) fn at_once(node: Node, reserve: &'a Stock) -> Self {
        Self {
            reserve: Some((node, reserve)),
            ..Self::default()
        }
    }

    /// Adds one, if there is room.
    #[inline]
    pub(crate) fn add(&mut self, frame: Frame) {
        if let Some(place) = self.frames.get_mut(self.count) {
            *place = Some(frame);
            self.count += 1;
        }
    }

    /// Takes one.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Frame> {
        if self.count > 0 {
            self.count -= 1;
            return self.frames[self.count].take();
        }
        let (node, reserve) = self.reserve?;
        Frame::without_waiting(node).or_else(|| reserve.take())
    }
}

#[cfg(has_kunit_tests)]
#[kunit_tests(pageinit_stock)]
mod tests {
    use super::*;

    #[test]
    fn each_frame_is_given_once_and_then_replaced() -> Result {
        // SAFETY: KUnit runs each test in a thread of its own.
        let context = unsafe { MaySleep::new() };
        let stock = Stock::new(64)?;
        for taken in [64, 3, 64] {
            assert!(stock.fill(|| Frame::new(context, Node::ANY, Effort::Kill)));
            assert_eq!((0..taken).filter_map(|_| stock.take()).count(), taken);
            assert_eq!(stock.take().is_none(), taken == 64);
        }
        Ok(())
    }
}
