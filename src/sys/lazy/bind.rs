// SPDX-License-Identifier: GPL-2.0

//! A lazy bind: registers its ranges, learns and proves their recipes, and arms them.

use super::{
    hooks::Hooks,
    place::Place,
    range::{LazyRange, Stores, HEADROOM},
    registry::Registry,
    vmemmap::{Recipes, PFNS_IN_PAGE, SECTION_IS_A_PMD},
};
use crate::{
    memmap::{fill, placement, span::Shape, Plan, Recipe, Store},
    sys::{
        bind::{Bind, Failure},
        kthread::{IdleThread, Running},
        layout::{pfn_to_page, Span, BLOCK_PAGES, MAX_FOLIO_ORDER, PAGE_SIZE, SECTION_PAGES},
        machine,
        memremap::Memremap,
        pageblock::Pageblocks,
        runtime::Kernel,
        shim, tables, takeover,
        topology::Placement,
    },
};
use core::ops::Range;
use kernel::{
    bindings,
    prelude::*,
    sync::{
        atomic::{Acquire, Full, Release},
        Arc,
    },
};

/// The fewest whole sections that are worth being lazy for with an altmap. The seeds and
/// the proof take about as many.
const FEWEST_SECTIONS: u64 = 4;

/// How much of a range is compared with the kernel's own result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Proof {
    /// Only the seeds.
    None,
    /// Enough to cross into another section, or another page of the vmemmap if that is in RAM.
    Sample,
    /// All of it, after which nothing is left unwritten.
    Everything,
}

/// Leave for one bind to be lazy. The hooks stay while it exists.
pub(crate) struct Ticket {
    registry: Arc<Registry>,
    has_entries: bool,
}

impl Hooks {
    /// A ticket, unless hibernation has begun.
    pub(crate) fn ticket(&self) -> Option<Ticket> {
        let ticket = Ticket {
            registry: self.registry.clone(),
            has_entries: self.has_entries,
        };
        ticket.registry.binding.fetch_add(1, Full);
        (ticket.registry.is_closed.load(Acquire) == 0).then_some(ticket)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.registry.binding.fetch_sub(1, Release);
    }
}

impl Ticket {
    fn place(&self, call: &Memremap, pfns: Range<u64>) -> Result<Place, Failure> {
        let place = Place {
            pgmap: call.pgmap() as usize,
            data: pfns.start + call.altmap_pages().unwrap_or(0),
            pfns,
            order: call.order(),
            node: call.node(),
            has_altmap: call.altmap_pages().is_some(),
            // SAFETY: The call's pagemap is valid, and is only read.
            shares_tails: unsafe { shim::pageinit_vmemmap_can_optimize(call.pgmap()) },
        };
        let fewest = if place.has_altmap { FEWEST_SECTIONS } else { 1 };
        let whole = place.whole();
        // With memory encryption, the linear mapping of fsdax shows other bytes than the vmemmap does.
        // SAFETY: It only compares two protections.
        let is_encrypted = place.has_altmap && unsafe { shim::pageinit_memory_is_encrypted() };
        if !SECTION_IS_A_PMD || place.order > MAX_FOLIO_ORDER || is_encrypted {
            Err(Failure::Unsupported)
        } else if (place.data | place.pfns.end) % (1 << place.order) != 0 {
            Err(Failure::Unaligned)
        } else if whole.end < whole.start + fewest * SECTION_PAGES
            || place.data + 2 * BLOCK_PAGES > whole.end
        {
            Err(Failure::Small)
        } else if place.needs_entries() && !self.has_entries {
            Err(Failure::NotTraceable)
        } else if !place.has_altmap
            && (machine::available_memory() < 2 * HEADROOM
                || !self.registry.reserve.refill(place.node))
        {
            Err(Failure::NoMemory)
        } else {
            Ok(place)
        }
    }

    /// Makes `call` with its ranges lazy, and starts `workers` for each that has an altmap.
    /// `None` leaves their number to the machine. After an `Err` the call has not been made, or has
    /// been undone.
    pub(crate) fn map(
        self,
        call: &mut Memremap,
        stores: Stores,
        workers: Option<u32>,
    ) -> Result<(), Failure> {
        if !stores.bulk.is_available(&Kernel::uninterruptible()) {
            return Err(Failure::Unsupported);
        }
        let mut ranges = KVec::new();
        let mut result = call.ranges().try_for_each(|pfns| {
            let place = self.place(call, pfns)?;
            ranges
                .reserve(1, GFP_KERNEL)
                .map_err(|_| Failure::NoMemory)?;
            let range = LazyRange::new(place, stores).map_err(|_| Failure::NoMemory)?;
            let has_room = self.registry.find(range.place.pfns.start).is_none()
                && self.registry.insert(&range);
            let _ = ranges.push_within_capacity(range);
            has_room.then_some(()).ok_or(Failure::Busy)
        });
        let mut is_mapped = result.is_ok() && call.run();
        if is_mapped {
            result = ranges
                .iter()
                .try_for_each(|it| it.outcome.copy().unwrap_or(Err(Failure::Unsupported)));
        }
        if is_mapped && result.is_err() {
            call.undo();
            is_mapped = false;
        }
        for range in &ranges {
            if !is_mapped {
                self.registry.remove(range);
            } else if workers != Some(0) && range.place.has_altmap {
                // Without a worker the range is still written as it is touched.
                let _ = start_workers(range, workers);
            }
            range.count_finished();
        }
        result
    }
}

/// Gives each worker the CPUs of one last-level cache, in the order in which a fill would.
fn start_workers(range: &Arc<LazyRange>, count: Option<u32>) -> Result {
    /// Even an idle task gets a slice now and then, so it lets the probe end first.
    const DELAY_MS: u32 = 100;
    /// An altmap may be persistent memory, which more writers slow down.
    const MOST_UNASKED: u32 = 4;
    let placement = Placement::near(range.place.node);
    let count = count.unwrap_or(placement::nearest_caches(placement.cpus()).min(MOST_UNASKED));
    for cpu in placement.cpus().iter().take(count as usize) {
        let shared = range.clone();
        let body = move |thread: &Running| {
            thread.sleep(DELAY_MS);
            let _ = shared.finish_together(&|| thread.should_stop());
        };
        let worker = IdleThread::spawn(range.place.node, &*placement.beside(cpu)?, body)?;
        range.workers.lock().push(worker, GFP_KERNEL)?;
    }
    Ok(())
}

impl LazyRange {
    /// Does the work of `bind`, if that is this range's: all that cannot wait. After an
    /// `Err`, [`Ticket::map`] undoes the bind.
    pub(crate) fn serve(
        &self,
        bind: &mut Bind,
        proof: Proof,
        corrupt: Option<u64>,
    ) -> Result<(), Failure> {
        let Place { data, order, .. } = self.place;
        if bind.asked().pfns != (data..self.place.pfns.end)
            || bind.pgmap() != self.place.pgmap
            || self.outcome.as_ref().is_some()
        {
            return Err(Failure::Unsupported);
        }
        let cut = |pfn: u64| {
            pfn.next_multiple_of(PFNS_IN_PAGE.max(1 << order))
                .min(self.place.pfns.end)
        };
        // The seed includes the start of a pageblock.
        let seeded = cut(data.next_multiple_of(BLOCK_PAGES) + 2);
        let end = |seeded: u64, all: u64, cut: &dyn Fn(u64) -> u64| match proof {
            Proof::None => seeded,
            Proof::Sample if self.place.has_altmap => {
                cut(seeded.next_multiple_of(SECTION_PAGES) + 1)
            }
            Proof::Sample => cut(seeded + 2 * BLOCK_PAGES),
            Proof::Everything => all,
        };
        let first = self.first_initialized();
        let cut_altmap = |pfn: u64| pfn.next_multiple_of(PFNS_IN_PAGE).min(data);
        let parts = [
            first..end(cut_altmap(first + PFNS_IN_PAGE), data, &cut_altmap),
            data..end(seeded, self.place.pfns.end, &cut),
        ];
        let result = self.learn_and_arm(bind, parts, proof, corrupt);
        if result.is_err() {
            // Undoing the bind finds its zone through the first page.
            bind.run_kernel_to(seeded);
        }
        // INVARIANT: Each `struct page` is written or will be before it is mapped, or else the
        // bind is undone before its driver sees it.
        bind.is_complete = self.outcome.populate(result);
        result
    }

    /// The first PFN that the kernel initializes. An altmap may reserve some before it.
    fn first_initialized(&self) -> u64 {
        self.init_altmap.as_ref().map_or(self.place.data, |_| {
            self.place.pfns.start + self.altmap().reserve as u64
        })
    }

    /// A copy of the altmap. Only for the time of the bind.
    fn altmap(&self) -> bindings::vmem_altmap {
        // SAFETY: The pagemap lives during its bind, and its sections have all been added.
        unsafe { (*(self.place.pgmap as *const bindings::dev_pagemap)).altmap }
    }

    /// Has the kernel write the altmap's own `struct page`s of `pfns`, which start at its first.
    fn run_kernel_on_altmap(&self, pfns: Range<u64>) {
        let Some((original, mut arguments)) = self.init_altmap.copy() else {
            return;
        };
        let mut shortened = bindings::vmem_altmap {
            free: (pfns.end - pfns.start) as c_ulong,
            ..self.altmap()
        };
        arguments[6] = (&raw mut shortened) as usize;
        // SAFETY: It is the call that was put off, with an altmap that ends earlier. It writes only
        // the range's `struct page`s and pageblocks, so it does not need the hotplug lock.
        unsafe { original.call(&arguments) };
    }

    /// Calls `visit` for the spans that make up `pfns`, which are the altmap's or the data's.
    fn each_span(
        &self,
        bind: &mut Bind,
        pfns: Range<u64>,
        mut visit: impl FnMut(&mut Span<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if pfns.is_empty() || pfns.start >= self.place.data {
            return bind.each_span(pfns, visit);
        }
        // SAFETY: They are the bind's to write, and are mapped or a fault maps them. None is shared.
        let span = unsafe { Span::new(pfn_to_page(pfns.start), pfns, Shape::whole(0)) };
        visit(&mut span.ok_or(Failure::Unsupported)?)
    }

    /// Whether the kernel has shared tails as `map` does, in the part that it mapped itself.
    fn shares_as_the_kernel_does(&self) -> bool {
        let tails = pfn_to_page(self.place.whole().start + PFNS_IN_PAGE) as u64;
        // SAFETY: The section stays during the bind, and a shared page is RAM.
        let references = unsafe { tables::walk(tails).map(|path| tables::references(path.pfn)) };
        references
            == (crate::memmap::geometry::SUBSECTION / PAGE_SIZE / PFNS_IN_PAGE).checked_sub(1)
    }

    /// `parts` are what the kernel is to write of the altmap's own pages, and of the data.
    #[inline(never)]
    fn learn_and_arm(
        &self,
        bind: &mut Bind,
        parts: [Range<u64>; 2],
        proof: Proof,
        corrupt: Option<u64>,
    ) -> Result<(), Failure> {
        let Place {
            data, has_altmap, ..
        } = self.place;
        let (runtime, identity, [own, seed]) =
            (&Kernel::uninterruptible(), bind.identity(), parts.clone());
        if has_altmap != self.init_altmap.as_ref().is_some()
            || (self.place.shares_tails && !self.shares_as_the_kernel_does())
        {
            return Err(Failure::Unsupported);
        }
        for part in parts.clone().into_iter().filter(|part| !part.is_empty()) {
            self.populate(part, &|| false)
                .map_err(|_| Failure::NoMemory)?;
        }
        self.run_kernel_on_altmap(own.clone());
        bind.run_kernel_to(seed.end);

        let mut learn = |pfns: Range<u64>| {
            let mut recipe = None;
            self.each_span(bind, pfns, |span| {
                if recipe.is_none() {
                    recipe = Some(
                        KBox::new(Recipe::learn(span), GFP_KERNEL)
                            .map_err(|_| Failure::NoMemory)?,
                    );
                }
                Ok(())
            })?;
            Ok(recipe)
        };
        self.recipes.populate(Recipes {
            altmap: learn(own.clone())?.map(|recipe| (own.start..data, recipe)),
            data: (
                data..self.place.pfns.end,
                learn(seed.clone())?.ok_or(Failure::Unsupported)?,
            ),
        });
        let recipes = self.recipes.as_ref().ok_or(Failure::Unsupported)?;
        let each =
            |bind: &mut Bind, parts: &[Range<u64>], visit: &dyn Fn(&mut Span<'_>, &_) -> _| {
                for (all, recipe) in recipes.parts() {
                    for part in parts {
                        let part = part.start.max(all.start)..part.end.min(all.end);
                        self.each_span(bind, part, |span| visit(span, recipe))?;
                    }
                }
                Ok::<(), Failure>(())
            };
        each(bind, &parts, &|span, recipe| {
            takeover::check(runtime, span, recipe, "the kernel's")
        })?;
        // SAFETY: The range's sections stay during its bind.
        let blocks = |pfns| unsafe { Pageblocks::new(pfns) };
        let migrate_type = blocks(seed.clone())
            .common_type()
            .ok_or(Failure::Unsupported)?;
        if !blocks(own.clone()).all_are(migrate_type) {
            return Err(Failure::Mismatch);
        }

        let whole = self.place.whole();
        let ends = [
            self.place.pfns.start..whole.start,
            whole.end..self.place.pfns.end,
        ];
        let write = |bind: &mut Bind, store: Store, arm: bool| {
            // SAFETY: The bind has not ended, and the store is one of the range's.
            unsafe { self.rewrite(store, arm) };
            each(bind, &ends, &|span, recipe| {
                let written =
                    fill::write(runtime, span, &identity, recipe, Plan::Stream(store).on(1));
                written.map(drop).map_err(|_| Failure::Unsupported)
            })
        };
        for store in [self.stores.fault(), self.stores.bulk]
            .into_iter()
            .filter(|_| proof != Proof::None)
        {
            // The kernel's bytes would stand in for a store that we forgot.
            each(bind, &parts, &|span, _| {
                fill::zero(runtime, span, &identity, self.stores.bulk)
                    .map(drop)
                    .map_err(|_| Failure::Unsupported)
            })?;
            write(bind, store, false)?;
            if let (Some(offset), Some(mut span)) = (corrupt, bind.span(seed.clone())) {
                span.corrupt(offset.checked_rem(span.bytes()).unwrap_or(0));
            }
            each(bind, &parts, &|span, recipe| {
                takeover::check(runtime, span, recipe, "our")
            })?;
        }
        blocks(own.start..self.place.pfns.end).set(migrate_type);
        write(bind, self.stores.bulk, true)?;
        if proof == Proof::None {
            return Ok(());
        }
        // So far all was written in place. The next part is written before it is mapped.
        let step = (1 << self.place.order).max(if has_altmap {
            SECTION_PAGES
        } else {
            BLOCK_PAGES
        });
        let next = seed.end.next_multiple_of(step);
        let later = next..(next + step).min(self.place.pfns.end);
        self.populate(later.clone(), &|| false)
            .map_err(|_| Failure::NoMemory)?;
        each(bind, &[later], &|span, recipe| {
            takeover::check(runtime, span, recipe, "our")
        })
    }
}
