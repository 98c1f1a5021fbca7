// SPDX-License-Identifier: GPL-2.0

//! Takes over the vmemmap of a range that the kernel has bound.

use super::{recipes::significant, Recipes, Vmemmap};
use crate::{
    fill::{runtime::RawPage as _, span::Shape, Pfn, Pfns},
    report::reason::Reason,
    sys::{
        constants::INDEX,
        context::MaySleep,
        machine,
        mm::{
            frames::{Effort, Frame},
            layout::{RawPage, Recipe, OFFSETS, PFNS_IN_PAGE, SECTION_PAGES, TABLE_ENTRIES},
            memory_type::MemoryType,
            pagemaps::BoundRange,
            tables::{self, vmemmap_address},
        },
    },
};
use core::ops::Range;
use kernel::prelude::*;

/// Whether `page` is the head of a page of `range` that nobody has.
fn is_unused(range: &BoundRange, page: &RawPage) -> bool {
    let word = |offset: usize| page[offset / 8];
    let half = |offset: usize| (word(offset) >> (offset % 8 * 8)) as i32;
    let is_held = range.geometry().memory.is_some_and(MemoryType::starts_held);
    (half(OFFSETS.refcount), half(OFFSETS.mapcount)) == (is_held.into(), -1)
        && word(OFFSETS.pgmap) == range.pgmap().id() as u64
        && word(OFFSETS.mapping) | word(INDEX as usize) | word(OFFSETS.zone_device_data) == 0
}

/// How many frames the kernel's vmemmap of `pfns` has, if the page allocator can take each back.
/// A vmemmap from the boot does not pass, nor one with tails that are read-only.
fn frames(range: &BoundRange, pfns: &Range<Pfn>) -> Option<u64> {
    let (mut count, mut latest) = (0, Pfn::new(0));
    for pfn in pfns.every(PFNS_IN_PAGE) {
        let path = range.present().walk(vmemmap_address(pfn))?;
        let references = tables::references(path.pfn);
        if references == 0 || !path.writable {
            return None;
        }
        if path.is_huge {
            let is_whole = references == 1 && pfns.pages() == SECTION_PAGES;
            return is_whole.then_some(TABLE_ENTRIES);
        }
        // The tails of a gigantic page count in its first section.
        count += u64::from(path.pfn != latest && (pfn != pfns.start || references == 1));
        latest = path.pfn;
    }
    Some(count)
}

impl Vmemmap {
    /// Learns the recipe from the first page of the vmemmap that describes only unused pages.
    #[inline(never)]
    fn learn(&self, range: &BoundRange) -> Result<KBox<Recipe>, Reason> {
        let (order, bits) = (self.geometry.order, significant(self.users));
        let read = |pfn| range.present().read(pfn).unwrap_or_default();
        let masked = |pfn| read(Pfn::new(pfn)).zip(bits.at(pfn, order), |word, bits| word & bits);
        for pfn in self
            .geometry
            .pfns
            .numbers()
            .step_by(PFNS_IN_PAGE.max(1 << order) as usize)
        {
            machine::cond_resched();
            if !is_unused(range, &masked(pfn)) {
                continue;
            }
            let recipe = KBox::new(
                Recipe::learn_from(
                    masked,
                    vmemmap_address(Pfn::new(pfn)),
                    pfn,
                    Shape::whole(order),
                ),
                GFP_KERNEL,
            )?;
            // A recipe that also fits a second place has the steps from one to the next right.
            let last = self.geometry.pfns.end.number() - 1;
            let fits = |first: u64| {
                bits.follow(
                    &recipe,
                    order,
                    first..first + PFNS_IN_PAGE,
                    |position, index| masked(first + position)[index],
                )
            };
            let next = pfn + PFNS_IN_PAGE.max(1 << order);
            if fits(pfn)
                && fits(if next < last { next } else { pfn })
                && is_unused(range, &recipe.at(last >> order << order))
            {
                return Ok(recipe);
            }
        }
        Err(Reason::Busy)
    }

    /// Makes the sections of `range` ours, as far as their frames can be given back. After an
    /// error none is.
    ///
    /// # Safety
    ///
    /// `self` was made for `range`, has begun, and can be found by the hooks of a cache. No other
    /// lazy range has those PFNs.
    pub(crate) unsafe fn adopt(
        &self,
        context: MaySleep<'_>,
        range: &BoundRange,
    ) -> Result<(), Reason> {
        let lru = self.contents.lru.as_ref().ok_or(Reason::Unsupported)?;
        if self
            .each_section()
            .all(|(pfns, _)| frames(range, &pfns).is_none())
        {
            return Err(Reason::Unsupported);
        }
        let recipe = self.learn(range)?;
        self.make_shared_page(context, &recipe)?;
        self.contents.recipes.populate(Recipes {
            altmap: None,
            data: (self.geometry.pfns.clone(), recipe),
        });
        // SAFETY: The recipe has been learned from what the kernel wrote.
        unsafe { self.complete_bind() };
        for (pfns, _) in self.each_section() {
            machine::cond_resched();
            let (Some(frames), Some(table)) = (
                frames(range, &pfns),
                Frame::new(context, self.geometry.node, Effort::Kill),
            ) else {
                continue;
            };
            self.own_section(&pfns, pfns.pages() / PFNS_IN_PAGE, true);
            let mut table = Some(table);
            // SAFETY: `frames` has checked them.
            let _ = self.hold(pfns.start, |held| unsafe {
                held.take_over(&mut table, |pfn| self.is_alias(pfn))
            });
            self.count_ram(frames as i64 + 1);
            lru.drain_if_full(context);
        }
        tables::flush_tlbs();
        Ok(())
    }
}
