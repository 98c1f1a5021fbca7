// SPDX-License-Identifier: GPL-2.0

//! Spans over ordinary memory. The module's are all in the vmemmap.

use crate::{runtime::RawPage, span::Shape, Span};

impl<'a, P: RawPage> Span<'a, P> {
    /// A span over `memory`, whose first `struct page` is that of `pfn`.
    pub fn over(memory: &'a mut [P], pfn: u64, shape: Shape) -> Option<Self> {
        let pfns = pfn..pfn + memory.len() as u64;
        // SAFETY: The exclusive borrow covers a `struct page` for each PFN.
        unsafe { Self::new(memory.as_mut_ptr(), pfns, shape) }
    }
}
