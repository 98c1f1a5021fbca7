// SPDX-License-Identifier: GPL-2.0

//! What a PTE of the vmemmap can hold.

#![forbid(unsafe_code)]

use super::pfn::Pfn;

/// The page table entry of one page of the vmemmap. The numbers are frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// It has no memory.
    Vacant,
    /// It shows a read-only page that others show too.
    Shared(Pfn),
    /// It has memory, and may be in use.
    Mapped(Pfn),
    /// It has memory, but any access faults.
    Frozen(Pfn),
}
