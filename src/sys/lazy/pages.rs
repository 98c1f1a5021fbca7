// SPDX-License-Identifier: GPL-2.0

//! Pages of RAM for a vmemmap that is allocated as it is used.

use crate::sys::{layout::page_to_pfn, shim, topology::Node};
use core::ptr::{null_mut, NonNull};
use kernel::{
    bindings,
    prelude::*,
    sync::atomic::{Acquire, Atomic, Full, Relaxed, Release},
};

/// Pages kept for faults in which the allocator has none to give.
const RESERVED: usize = 64;

/// A page of zeros.
///
/// # Invariants
///
/// We hold its only reference.
pub(super) struct ZeroPage(NonNull<bindings::page>);

impl ZeroPage {
    /// Allocates one in a task. It reclaims, but fails before anything is killed.
    pub(super) fn new(node: Node) -> Option<Self> {
        // SAFETY: A task may sleep here.
        NonNull::new(unsafe { shim::pageinit_alloc_page(node.0) }).map(Self)
    }

    /// Hands it to a page table, whose teardown frees it. Returns its PFN.
    pub(super) fn into_pfn(self) -> u64 {
        page_to_pfn(core::mem::ManuallyDrop::new(self).0.as_ptr() as usize)
    }
}

impl Drop for ZeroPage {
    fn drop(&mut self) {
        // SAFETY: By the invariant. Those that a fault takes are never dropped.
        unsafe { bindings::__free_pages(self.0.as_ptr(), 0) };
    }
}

/// The last resort of a fault.
///
/// # Invariants
///
/// Each slot is null or owns a [`ZeroPage`].
pub(super) struct Reserve {
    slots: [Atomic<*mut bindings::page>; RESERVED],
    /// Whether a slot may be empty.
    is_low: Atomic<u32>,
}

impl Reserve {
    /// An empty one.
    pub(super) fn new() -> Self {
        Self {
            slots: [const { Atomic::new(null_mut()) }; RESERVED],
            is_low: Atomic::new(1),
        }
    }

    /// A page, in any context: from the allocator if its locks are free, or else from here.
    pub(super) fn take(&self, node: Node) -> Option<ZeroPage> {
        // SAFETY: It only tries locks, and zeroes the page.
        let page = NonNull::new(unsafe { shim::pageinit_alloc_page_nolock(node.0) });
        page.map(ZeroPage).or_else(|| self.pop())
    }

    fn pop(&self) -> Option<ZeroPage> {
        let page =
            (self.slots.iter()).find_map(|slot| NonNull::new(slot.xchg(null_mut(), Acquire)));
        self.is_low.store(1, Release);
        page.map(ZeroPage)
    }

    /// Fills it up, in a task. Returns whether there was enough memory.
    pub(super) fn refill(&self, node: Node) -> bool {
        if self.is_low.load(Relaxed) == 0 || self.is_low.xchg(0, Full) == 0 {
            return true;
        }
        for slot in self
            .slots
            .iter()
            .filter(|slot| slot.load(Relaxed).is_null())
        {
            let Some(page) = ZeroPage::new(node) else {
                self.is_low.store(1, Relaxed);
                return false;
            };
            if slot.cmpxchg(null_mut(), page.0.as_ptr(), Release).is_ok() {
                core::mem::forget(page);
            }
        }
        true
    }

    /// Frees all of it, in a task.
    pub(super) fn drain(&self) {
        while self.pop().is_some() {}
    }
}

#[kunit_tests(pageinit_reserve)]
mod tests {
    use super::*;

    #[test]
    fn each_page_is_given_once_and_then_replaced() {
        let reserve = Reserve::new();
        for taken in [RESERVED, 3, RESERVED] {
            assert!(reserve.refill(Node(0)));
            assert_eq!((0..taken).filter_map(|_| reserve.pop()).count(), taken);
            assert_eq!(reserve.pop().is_none(), taken == RESERVED);
        }
    }
}
