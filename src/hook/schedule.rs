// SPDX-License-Identifier: GPL-2.0

//! Decides whether the hook takes a bind, and how it divides the range.
//!
//! ```text
//! | seed | proof | trials | the rest |
//! ```
//!
//! The kernel writes the *seed*, from which the recipe and the pageblock type are
//! learned. The first time that a kind of bind is seen, we write the *proof*, and
//! the kernel then writes it again; both must equal the recipe. `auto` races its
//! candidates over the *trials*, which is useful work too.

#![forbid(unsafe_code)]

use super::{
    intercepted::{
        bind::Bind,
        takeover::{Case, Proof, Writer},
    },
    proofs::Proofs,
};
use crate::{
    fill::{
        calibration::auto::{self, Rules},
        span::{Shape, BATCH},
        Choice, Method, Pfn, Pfns, Plan, Store,
    },
    methods::{
        self,
        auto_cache::{AutoCache, Target},
        in_kernel, Ran,
    },
    report::reason::Reason,
    request::setting::Replacement,
    sys::{
        machine,
        mm::{
            layout::{BLOCK_PAGES, MAX_FOLIO_ORDER, SECTION_PAGES, STRUCT_PAGE_SIZE},
            pagemaps::DeviceRange,
        },
        topology,
    },
};

/// Cuts between parts fall on multiples of this many pages, so on whole lines.
const GRAIN: u64 = 64;

/// A proof covers this share of a range, until it crosses into a second section.
const PROOF_SHARE: u64 = 16;

/// A seed that races covers this share of a range, up to a batch.
const SEED_SHARE: u64 = 32;

/// The parts of one bind.
pub(super) struct Schedule {
    /// What writes the proof, and the rest unless there is a race.
    pub(super) choice: Choice,
    pub(super) rules: Rules,
    /// The end of the seed.
    pub(super) seeded: Pfn,
    /// The end of the proof, unless there is one already.
    pub(super) proved: Pfn,
    /// The proof of an earlier bind, if that will do.
    pub(super) proof: Option<Proof>,
    /// What a race is to choose for, if there is one.
    pub(super) race: Option<Target>,
    /// Whether the kernel takes part in it, with the seed. Its stores go through the caches, so
    /// that shows its pace only on a range that they hold.
    pub(super) seed_races: bool,
    /// About how many bytes there are to write.
    pub(super) bytes: u64,
    shape: Shape,
}

impl Schedule {
    /// Plans `bind`, or says why it is the kernel's. Nothing is written.
    pub(super) fn new(
        proofs: &Proofs,
        auto_cache: &AutoCache,
        bind: &mut Bind,
        how: &Replacement,
    ) -> Result<Self, Reason> {
        let asked = bind.asked().clone();
        let pfns = &asked.pfns;
        let pages = pfns.pages();
        let unit = unit(&asked)?;
        let cut = |pfn: Pfn| pfn.align_up(unit.max(GRAIN)).min(pfns.end);
        // The seed includes the start of a pageblock.
        let least = cut(pfns.start.align_up(BLOCK_PAGES) + 2);
        if least >= pfns.end {
            return Err(Reason::Small);
        }
        let shape = bind.shape(pfns.start..least).ok_or(Reason::Unsupported)?;
        let struct_pages = (pages >> asked.order) * shape.depth;
        let bytes = struct_pages * STRUCT_PAGE_SIZE;

        let is_auto = how.method == Method::Auto;
        let threads = match how.threads {
            None if !is_auto => Some(1),
            named => named,
        };
        let rules = methods::rules(threads, how.force);
        let target = Target {
            class: auto::class(bytes),
            node: asked.node.id(),
            map: asked.map(),
        };
        let (choice, settled) = choose(auto_cache, how, rules, target, bytes)?;
        let race = if settled { None } else { Some(target) };
        let seed_races = race.is_some() && bytes <= topology::cache_bytes();
        let timed = if seed_races {
            shape.pages_for((struct_pages / SEED_SHARE).min(BATCH))
        } else {
            0
        };
        let seeded = cut(least.max(pfns.start + timed));

        let wanted = (pages / PROOF_SHARE)
            .clamp(GRAIN, SECTION_PAGES + GRAIN)
            .min(pfns.end - seeded);
        let proof = proofs.find(how, Case::new(&asked, Writer::Now(choice)), wanted);
        let proved = match proof {
            _ if how.verify => pfns.end,
            Some(_) => seeded,
            None => cut(seeded + wanted),
        };
        if is_auto && !how.verify && proved - pfns.start > pages / 2 {
            return Err(Reason::Small);
        }
        Ok(Self {
            choice,
            rules,
            seeded,
            proved,
            proof,
            race,
            seed_races,
            bytes,
            shape,
        })
    }

    /// How many `struct page`s the first `pages` of the range have to be written.
    pub(super) fn struct_pages(&self, pages: u64) -> u64 {
        (pages >> self.shape.order) * self.shape.depth
    }

    /// The pages of a trial of about `bytes`.
    pub(super) fn pages(&self, bytes: u64) -> u64 {
        self.shape
            .pages_for(bytes / STRUCT_PAGE_SIZE)
            .next_multiple_of(GRAIN)
    }
}

/// The pages of a compound page, or why the range is none for the hook.
fn unit(asked: &DeviceRange) -> Result<u64, Reason> {
    if asked.memory.is_none() || asked.order > MAX_FOLIO_ORDER {
        return Err(Reason::Unsupported);
    }
    let unit = 1 << asked.order;
    if !asked.pfns.start.is_aligned(unit) || !asked.pfns.end.is_aligned(unit) {
        return Err(Reason::Unaligned);
    }
    Ok(unit)
}

/// What is to write `bytes`, and whether that is settled or only `auto`'s guess.
fn choose(
    auto_cache: &AutoCache,
    how: &Replacement,
    rules: Rules,
    target: Target,
    bytes: u64,
) -> Result<(Choice, bool), Reason> {
    let store = match (how.method, how.store) {
        (Method::Auto, _) if rules.instrumented => Store::CachedGeneral,
        (Method::Stream, Some(store)) => store,
        _ => in_kernel::widest_store(bytes),
    };
    // Even `slow` gives way here, since the seed and the proof would be traced twice.
    if machine::tracing() {
        return Err(Reason::Tracepoint);
    }
    if let Some(reason) = methods::stand_down(how.method, store, how.force) {
        return Err(reason);
    }
    if let Some(plan) = how.method.plan(store) {
        return Ok((plan.on(rules.threads), true));
    }
    match auto_cache.get(target, rules) {
        Some((Ran::Plan(plan), threads)) => Ok((plan.on(threads), true)),
        Some((Ran::Kernel, _)) if !how.verify => Err(Reason::Small),
        _ => Ok((Plan::Stream(store).on(1), false)),
    }
}
