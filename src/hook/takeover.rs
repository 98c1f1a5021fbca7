// SPDX-License-Identifier: GPL-2.0

//! Does one bind's work in the kernel's place.
//!
//! ```text
//! | seed | proof | trials | the rest |
//! ```
//!
//! The kernel writes the *seed*, from which the recipe and the pageblock type are
//! learned. The first time that a kind of bind is seen, we write the *proof*, and
//! the kernel then writes it again; both must equal the recipe. `auto` races its
//! candidates over the *trials*, which is useful work too.
//!
//! All of it happens in the range being bound, so it needs no scratch mapping and
//! is the same on bare metal. Nothing is ever poisoned, and after any `Err` the
//! kernel redoes the whole range.

use super::{binds::Work, proofs::Case, Shared};
use crate::{
    memmap::{
        auto::{self, Rules},
        fill,
        request::Replacement,
        span::BATCH,
        verify, Choice, Host, Method, Plan, Store,
    },
    policy::{self, Ran, Reason},
    sys::{
        bind::Bind,
        host::Kernel,
        layout::{Recipe, Span, BLOCK_PAGES, DESCRIPTOR_SIZE, MAX_ORDER, SECTION_PAGES},
        pageblock::MigrateType,
    },
};
use core::ops::Range;
use kernel::prelude::*;

/// Cuts between parts fall on multiples of this many pages, so on whole lines.
const GRAIN: u64 = 64;

/// A proof covers this share of a range, until it crosses into a second section.
const PROOF_SHARE: u64 = 16;

/// One trial covers this share of a range, up to a batch.
const TRIAL_SHARE: u64 = 32;

/// Tries for each candidate.
const TRIES: usize = 3;

/// Descriptors of each trial that are checked.
const SPOT_CHECK: u64 = 1024;

/// Serves `bind`, or says why the kernel must.
#[inline(never)]
pub(super) fn attempt(
    shared: &Shared,
    bind: &mut Bind<'_>,
    how: &Replacement,
) -> Result<Work, Reason> {
    let asked = bind.asked().clone();
    let (pfns, pages) = (asked.pfns.clone(), asked.pfns.end - asked.pfns.start);
    if asked.memory.is_none() || asked.order > MAX_ORDER {
        return Err(Reason::Unsupported);
    }
    let unit = 1 << asked.order;
    if (pfns.start | pfns.end) % unit != 0 {
        return Err(Reason::Unaligned);
    }
    let cut = |pfn: u64| pfn.next_multiple_of(unit.max(GRAIN)).min(pfns.end);
    // The seed includes the start of a pageblock.
    let mut seeded = cut(pfns.start.next_multiple_of(BLOCK_PAGES) + 2);
    if seeded >= pfns.end {
        return Err(Reason::Small);
    }
    let shape = bind
        .span(pfns.start..seeded)
        .ok_or(Reason::Unsupported)?
        .shape();
    let descriptors = (pages >> asked.order) * shape.depth;
    let bytes = descriptors * DESCRIPTOR_SIZE;

    let is_auto = how.method == Method::Auto;
    let rules = policy::rules(how.threads.or((!is_auto).then_some(1)), how.force);
    let store = match how.store {
        _ if is_auto && rules.instrumented => Store::CachedGeneral,
        Some(store) if !is_auto => store,
        _ => Store::widest(&Kernel::steadfast(), bytes),
    };
    if let Some(reason) = policy::stand_down(how.method, store, how.force) {
        return Err(reason);
    }
    if Kernel::steadfast().tracing() {
        return Err(Reason::Tracepoint);
    }
    let known = match how.method.plan(store) {
        Some(plan) => Some(plan.on(rules.threads)),
        None => match shared.verdicts.get(auto::class(bytes), rules) {
            Some((Ran::Plan(plan), threads)) => Some(plan.on(threads)),
            Some((Ran::Kernel, _)) if !how.verify => return Err(Reason::Small),
            _ => None,
        },
    };
    let mut choice = known.unwrap_or(Plan::Stream(store).on(1));

    let slice = (descriptors / TRIAL_SHARE).min(BATCH);
    let slice =
        ((slice >> shape.depth.trailing_zeros()).max(1) << asked.order).next_multiple_of(GRAIN);
    let racing = known.is_none() && !how.verify;
    if racing {
        // A seed as long as a trial shows the kernel's own pace.
        seeded = cut(seeded.max(pfns.start + slice));
    }
    let case = Case::new(&asked, choice.plan);
    let wanted = (pages / PROOF_SHARE).clamp(GRAIN, SECTION_PAGES + GRAIN);
    let proved = match how.verify {
        true => pfns.end,
        false if how.corrupt.is_none() && shared.proofs.cover(case, wanted) => seeded,
        false => cut(seeded + wanted),
    };
    if is_auto && !how.verify && proved - pfns.start > pages / 2 {
        return Err(Reason::Small);
    }

    let host = Kernel::steadfast().with_threads(&shared.queue, asked.node, rules.threads);
    let host = host.map_err(|_| Reason::NoMemory)?;
    let began = host.now();
    bind.run_kernel_to(seeded);
    let kernels = auto::cost(
        host.now() - began,
        ((seeded - pfns.start) >> asked.order) * shape.depth,
    );
    let mut takeover = Takeover::learn(&host, bind, pfns.start..seeded)?;
    if proved > seeded {
        takeover.prove(seeded..proved, choice, how.corrupt)?;
        shared.proofs.add(case, wanted);
    }
    if racing {
        let (ran, threads) = match takeover.race(&rules, bytes, slice)? {
            Some(winner) => {
                choice = winner.choice;
                match kernels < winner.cost {
                    true => (Ran::Kernel, 1),
                    false => (Ran::Plan(choice.plan), choice.threads),
                }
            }
            None => (Ran::Plan(choice.plan), 1),
        };
        shared
            .verdicts
            .record(auto::class(bytes), rules, ran, threads);
    }
    takeover.finish(choice)?;
    Ok(Work {
        ran: Ran::Plan(choice.plan),
        threads: choice.threads,
        verified: proved == pfns.end,
        reason: None,
    })
}

/// A bind whose seed has been written.
struct Takeover<'a, 'b> {
    host: &'a Kernel<'a>,
    bind: &'a mut Bind<'b>,
    recipe: KBox<Recipe>,
    migrate_type: MigrateType,
    /// The first PFN that has not been written.
    next: u64,
}

impl<'a, 'b> Takeover<'a, 'b> {
    #[inline(never)]
    fn learn(
        host: &'a Kernel<'a>,
        bind: &'a mut Bind<'b>,
        seed: Range<u64>,
    ) -> Result<Self, Reason> {
        let recipe = Recipe::learn(&bind.span(seed.clone()).ok_or(Reason::Unsupported)?);
        Ok(Self {
            host,
            recipe: KBox::new(recipe, GFP_KERNEL).map_err(|_| Reason::NoMemory)?,
            migrate_type: (bind.pageblocks(seed.clone()).common_type())
                .ok_or(Reason::Unsupported)?,
            bind,
            next: seed.end,
        })
    }

    /// Calls `visit` for the spans that make up `pfns`.
    fn each(
        &mut self,
        mut pfns: Range<u64>,
        mut visit: impl FnMut(&mut Span<'_>, &Recipe) -> Result<(), Reason>,
    ) -> Result<(), Reason> {
        while !pfns.is_empty() {
            let mut span = self.bind.span(pfns.clone()).ok_or(Reason::Unsupported)?;
            visit(&mut span, &self.recipe)?;
            pfns.start = span.pfns().end;
        }
        Ok(())
    }

    /// Writes the descriptors up to `end`, and returns how many those were.
    fn write_to(&mut self, end: u64, choice: Choice) -> Result<u64, Reason> {
        let (host, identity, mut written) = (self.host, self.bind.identity(), 0);
        self.each(self.next..end, |span, recipe| {
            written += span.descriptors();
            fill::write(host, span, &identity, recipe, choice).map_err(|_| Reason::Unsupported)
        })?;
        self.next = end;
        Ok(written)
    }

    fn check(&mut self, pfns: Range<u64>, whose: &str) -> Result<(), Reason> {
        let host = self.host;
        self.each(pfns, |span, recipe| {
            match verify::written(host, span, recipe) {
                Ok(None) => Ok(()),
                Ok(Some(at)) => {
                    pr_notice!(
                        "{}",
                        format_args!("hook: {whose} result differs from the template at {at}\n")
                    );
                    Err(Reason::Mismatch)
                }
                Err(_) => Err(Reason::Unsupported),
            }
        })
    }

    fn prove(
        &mut self,
        pfns: Range<u64>,
        choice: Choice,
        corrupt: Option<u64>,
    ) -> Result<(), Reason> {
        // An altmap still holds the last bind's descriptors, which could stand in
        // for a store that we forgot. Zeros are what new vmemmap holds anyway.
        let (host, identity) = (self.host, self.bind.identity());
        self.each(pfns.clone(), |span, _| {
            fill::zero(host, span, &identity, policy::housekeeping(span.bytes()))
                .map_err(|_| Reason::Unsupported)
        })?;
        self.write_to(pfns.end, choice)?;
        if let (Some(offset), Some(mut span)) = (corrupt, self.bind.span(pfns.clone())) {
            span.corrupt(offset.checked_rem(span.bytes()).unwrap_or(0));
        }
        self.check(pfns.clone(), "our")?;

        self.bind.run_kernel_to(pfns.end);
        let all = self.bind.asked().pfns.start..pfns.end;
        self.check(all.clone(), "the kernel's")?;
        // Only the kernel has set these so far, so they test our idea of them.
        let agree = self.bind.pageblocks(all).all_are(self.migrate_type);
        agree.then_some(()).ok_or(Reason::Mismatch)
    }

    fn race(
        &mut self,
        rules: &Rules,
        bytes: u64,
        slice: u64,
    ) -> Result<Option<auto::Winner>, Reason> {
        let (host, order) = (self.host, self.bind.asked().order);
        auto::tournament(
            rules,
            &mut rules.streams(host, bytes),
            bytes,
            TRIES,
            &mut |choice| {
                // Threads need a few batches each to show their worth.
                let slices = if choice.threads > 1 {
                    2 * u64::from(choice.threads)
                } else {
                    1
                };
                let pfns = self.next..self.next + slices * slice;
                if pfns.end > self.bind.asked().pfns.end {
                    return Ok(None);
                }
                let began = host.now();
                let written = self.write_to(pfns.end, choice)?;
                let cost = auto::cost(host.now() - began, written);
                let spot = SPOT_CHECK.next_multiple_of(1 << order);
                self.check(pfns.start..pfns.end.min(pfns.start + spot), "our")?;
                Ok(Some(cost))
            },
        )
    }

    fn finish(mut self, choice: Choice) -> Result<(), Reason> {
        let pfns = self.bind.asked().pfns.clone();
        self.write_to(pfns.end, choice)?;
        let blocks = self.bind.pageblocks(pfns);
        blocks.set(self.migrate_type);
        blocks
            .all_are(self.migrate_type)
            .then_some(())
            .ok_or(Reason::Mismatch)
    }
}
