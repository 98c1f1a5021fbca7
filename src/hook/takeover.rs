// SPDX-License-Identifier: GPL-2.0

//! Does one bind's work in the kernel's place.
//!
//! All of it happens in the range being bound, so it needs no scratch mapping and
//! is the same on bare metal. Nothing is ever poisoned, and after any `Err` the
//! kernel redoes the whole range.

use super::{binds::Work, schedule::Schedule, Shared};
use crate::{
    memmap::{
        auto::{self, Rules},
        fill,
        request::Replacement,
        verify, Choice, Host,
    },
    policy::{self, Ran, Reason},
    sys::{
        bind::Bind,
        host::Kernel,
        layout::{Recipe, Span},
        pageblock::MigrateType,
    },
};
use core::ops::Range;
use kernel::prelude::*;

/// Tries for each of `auto`'s candidates.
const TRIES: usize = 3;

/// Descriptors of each try that are checked.
const SPOT_CHECK: u64 = 1024;

/// Serves `bind`, or says why the kernel must.
#[inline(never)]
pub(super) fn attempt(
    shared: &Shared,
    bind: &mut Bind<'_>,
    how: &Replacement,
) -> Result<Work, Reason> {
    let schedule = Schedule::new(shared, bind, how)?;
    let Schedule {
        mut choice,
        rules,
        seeded,
        proved,
        bytes,
        ..
    } = schedule;
    let (pfns, node) = (bind.asked().pfns.clone(), bind.asked().node);
    let host = Kernel::steadfast().with_helpers(&shared.pool, node);

    let began = host.now();
    bind.run_kernel_to(seeded);
    let kernels = auto::cost(
        host.now() - began,
        schedule.descriptors(seeded - pfns.start),
    );
    let mut takeover = Takeover::learn(&host, bind, pfns.start..seeded)?;
    if proved > seeded {
        takeover.prove(seeded..proved, choice, how.corrupt)?;
        let (case, pages) = schedule.proof;
        shared.proofs.add(case, pages);
    }
    if let Some(trial) = schedule.trial {
        let winner = takeover.race(&rules, bytes, trial)?;
        choice = winner.map_or(choice, |winner| winner.choice);
        let (ran, threads) = match winner {
            Some(winner) if kernels < winner.cost => (Ran::Kernel, 1),
            _ => (Ran::Plan(choice.plan), choice.threads),
        };
        shared
            .verdicts
            .record(auto::class(bytes), rules, ran, threads);
    }
    let threads = takeover.finish(choice)?;
    Ok(Work {
        ran: Ran::Plan(choice.plan),
        threads,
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
    /// The most threads that wrote at once, in the latest part.
    threads: u32,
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
            threads: 1,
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
        let mut most = None;
        self.each(self.next..end, |span, recipe| {
            written += span.descriptors();
            let threads = fill::write(host, span, &identity, recipe, choice);
            most = most.max(Some(threads.map_err(|_| Reason::Unsupported)?));
            Ok(())
        })?;
        self.threads = most.unwrap_or(self.threads);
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
                .map(drop)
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

    fn finish(mut self, choice: Choice) -> Result<u32, Reason> {
        let pfns = self.bind.asked().pfns.clone();
        self.write_to(pfns.end, choice)?;
        let blocks = self.bind.pageblocks(pfns);
        blocks.set(self.migrate_type);
        blocks
            .all_are(self.migrate_type)
            .then_some(self.threads)
            .ok_or(Reason::Mismatch)
    }
}
