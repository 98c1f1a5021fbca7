// SPDX-License-Identifier: GPL-2.0

//! Watches the descriptors next to a namespace, since KASAN does not see vmemmap.

use super::plan::not_mapped;
use crate::{
    memmap::{
        geometry::SUBSECTION,
        verify::{self, Mismatch},
        Refusal,
    },
    sys::{
        claim::Claim,
        layout::{Page, PAGE_SIZE, SECTIONS},
        pagemap::{Pagemap, Spec},
    },
};
use kernel::{
    alloc::{flags::GFP_KERNEL, KVec},
    sync::Arc,
};

/// Descriptors watched on each side: more than one turn of any unrolled loop.
const WATCHED: u64 = 32;

/// Copies of the neighbouring descriptors, and the pagemaps that provide them.
pub(super) struct Guards {
    neighbours: KVec<Pagemap>,
    copies: KVec<(u64, Page)>,
}

impl Guards {
    /// Maps the least that it can on each side of `spec` where `claim` has room.
    /// With an altmap, its own descriptors are the ones below.
    #[inline(never)]
    pub(super) fn new(
        claim: &Arc<Claim>,
        spec: &Spec,
        guarded: &Pagemap,
        on: bool,
    ) -> Result<Self, Refusal> {
        let mut guards = Self {
            neighbours: KVec::new(),
            copies: KVec::new(),
        };
        if !on {
            return Ok(guards);
        }
        let width = match SECTIONS.must_be_whole(&spec.bytes) {
            true => SECTIONS.size,
            false => SUBSECTION,
        };
        for start in [spec.bytes.start.saturating_sub(width), spec.bytes.end] {
            if claim.bytes().contains(&start) {
                let neighbour = Spec {
                    bytes: start..start + width,
                    memory: spec.memory,
                    order: 0,
                    altmap_pages: 0,
                    stand_in: None,
                };
                let neighbour = Pagemap::new(claim.clone(), &neighbour).map_err(not_mapped)?;
                guards.neighbours.push(neighbour, GFP_KERNEL)?;
            }
        }
        let (start, end) = (guarded.pfns().start, spec.bytes.end / PAGE_SIZE);
        for pfn in (start.saturating_sub(WATCHED)..start).chain(end..end + WATCHED) {
            if let Some(page) = guards.peek(guarded, pfn) {
                guards.copies.push((pfn, page), GFP_KERNEL)?;
            }
        }
        Ok(guards)
    }

    fn peek(&self, guarded: &Pagemap, pfn: u64) -> Option<Page> {
        (self.neighbours.iter().chain([guarded])).find_map(|pagemap| pagemap.peek(pfn))
    }

    /// The first watched byte that has changed.
    pub(super) fn check(&self, guarded: &Pagemap) -> Option<Mismatch> {
        (self.copies.iter())
            .find_map(|(pfn, copy)| verify::locate(*pfn, &self.peek(guarded, *pfn)?, copy))
    }
}
