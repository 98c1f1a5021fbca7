// SPDX-License-Identifier: GPL-2.0

//! Watches the `struct page`s next to a namespace, since KASAN does not see vmemmap.

#![forbid(unsafe_code)]

use super::plan::{not_mapped, Mapping};
use crate::{
    bench::raw::{
        claim::Claim,
        pagemap::{Pagemap, Spec},
    },
    fill::{
        verify::{self, Mismatch},
        Pfn, Pfns,
    },
    request::Side,
    sys::mm::layout::{RawPage, SECTIONS},
    text::refusal::{ensure, Cause, Refusal},
};
use core::ops::Range;
use kernel::{
    alloc::{flags::GFP_KERNEL, KVec},
    sync::Arc,
};

/// `struct page`s watched on each side: more than one turn of any unrolled loop.
const WATCHED: u64 = 32;

/// Copies of the neighbouring `struct page`s, and the pagemaps that provide them.
#[derive(Default)]
pub(super) struct Redzones {
    neighbours: KVec<Pagemap>,
    copies: KVec<(Pfn, RawPage)>,
}

/// The least that can be mapped on each side of `spec`, where there is room. This
/// comes before `spec` is mapped, since no claim may share a section with a mapping.
pub(super) fn claim_neighbours(
    mapping: &Mapping,
    claim: &Arc<Claim>,
    spec: &Spec,
) -> Result<KVec<(Arc<Claim>, Spec)>, Refusal> {
    let mut neighbours = KVec::new();
    let width = if SECTIONS.must_be_whole(&spec.bytes) {
        SECTIONS.size
    } else {
        SECTIONS.grain()
    };
    // Unmapping either would free a page of vmemmap that they shared.
    let above = spec.bytes.end.next_multiple_of(SECTIONS.grain());
    for start in [spec.bytes.start.saturating_sub(width), above] {
        let neighbour = Spec {
            bytes: start..start + width,
            memory: spec.memory,
            order: 0,
            altmap_pages: 0,
            stand_in: None,
        };
        if mapping.guard && claim.bytes().contains(&start) {
            neighbours.push((claim.clone(), neighbour), GFP_KERNEL)?;
        } else if let Some(claim) = mapping.claim_beside(neighbour.bytes.clone()) {
            neighbours.push((Arc::new(claim, GFP_KERNEL)?, neighbour), GFP_KERNEL)?;
        }
    }
    Ok(neighbours)
}

impl Redzones {
    /// Maps `neighbours`. With an altmap, its own `struct page`s are the ones below.
    #[inline(never)]
    pub(super) fn new(
        neighbours: KVec<(Arc<Claim>, Spec)>,
        guarded: &Pagemap,
    ) -> Result<Self, Refusal> {
        let mut redzones = Self::default();
        for (claim, spec) in neighbours {
            let neighbour = Pagemap::new(claim, &spec).map_err(not_mapped)?;
            redzones.neighbours.push(neighbour, GFP_KERNEL)?;
        }
        let Range { start, end } = guarded.pfns();
        let below = start - WATCHED.min(start.number())..start;
        let above = end..end + WATCHED;
        for pfn in below.every(1).chain(above.every(1)) {
            if let Some(page) = redzones.peek(guarded, pfn) {
                redzones.copies.push((pfn, page), GFP_KERNEL)?;
            }
        }
        Ok(redzones)
    }

    /// Whether anything is watched.
    pub(super) fn are_on(&self) -> bool {
        !self.copies.is_empty()
    }

    fn peek(&self, guarded: &Pagemap, pfn: Pfn) -> Option<RawPage> {
        let mut pagemaps = self.neighbours.iter().chain([guarded]);
        pagemaps.find_map(|pagemap| pagemap.peek(pfn))
    }

    /// The first watched byte that has changed. With `stray`, one on that side is
    /// inverted for the time of the check.
    pub(super) fn check(
        &mut self,
        guarded: &mut Pagemap,
        stray: Option<Side>,
    ) -> Result<Option<Mismatch>, Refusal> {
        self.flip(guarded, stray)?;
        let found = self
            .copies
            .iter()
            .find_map(|(pfn, copy)| verify::locate(pfn.number(), &self.peek(guarded, *pfn)?, copy));
        self.flip(guarded, stray)?;
        Ok(found)
    }

    fn flip(&mut self, guarded: &mut Pagemap, side: Option<Side>) -> Result<(), Refusal> {
        let Some(side) = side else { return Ok(()) };
        let pfn = match side {
            Side::Below => guarded.pfns().start - 1,
            Side::Above => guarded.pfns().end,
        };
        ensure!(
            self.copies.iter().any(|&(watched, _)| watched == pfn),
            Unsupported,
            "stray={side} needs a guard {side} the namespace; map it with guard=yes"
        );
        for neighbour in &mut self.neighbours {
            neighbour.flip(pfn);
        }
        guarded.flip(pfn);
        Ok(())
    }
}
