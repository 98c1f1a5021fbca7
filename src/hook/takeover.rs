// SPDX-License-Identifier: GPL-2.0

//! Carries out the schedule of one bind.

use super::{
    binds::{BindOutcome, Proved},
    schedule::Schedule,
    Shared,
};
use crate::{
    memmap::{
        auto,
        race::{Course, Race, Winner},
        request::Replacement,
        Runtime,
    },
    policy::{self, Ran, Reason},
    sys::{
        bind::{Bind, Failure},
        layout::STRUCT_PAGE_SIZE,
        runtime::Kernel,
        takeover::Takeover,
        topology::Placement,
    },
};

/// The most tries for each of `auto`'s candidates.
const TRIES: usize = 3;

/// `struct page`s of each try that are checked.
const SPOT_CHECK: u64 = 1024;

impl From<Failure> for Reason {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Small => Self::Small,
            Failure::Unaligned => Self::Unaligned,
            Failure::NotTraceable => Self::NotTraceable,
            Failure::Busy => Self::Busy,
            Failure::Unsupported => Self::Unsupported,
            Failure::NoMemory => Self::NoMemory,
            Failure::Mismatch => Self::Mismatch,
        }
    }
}

/// Serves `bind`, or says why the kernel must.
#[inline(never)]
pub(super) fn attempt(
    shared: &Shared,
    bind: &mut Bind,
    how: &Replacement,
) -> Result<BindOutcome, Reason> {
    let schedule = Schedule::new(shared, bind, how)?;
    let Schedule {
        mut choice,
        rules,
        seeded,
        proved,
        bytes,
        ..
    } = schedule;
    let asked = bind.asked().clone();
    let placement = Placement::near(asked.node);
    let runtime = Kernel::uninterruptible().with_helpers(&shared.pool, &placement);

    let began = runtime.now();
    let mut takeover = Takeover::seed(&runtime, bind, seeded)?;
    let kernels = auto::cost(
        runtime.now() - began,
        schedule.struct_pages(seeded - asked.pfns.start),
    );
    if proved > seeded {
        takeover.prove(proved, choice, policy::untimed_store(bytes), how.corrupt)?;
        let (case, pages) = schedule.proof;
        shared.proofs.add(case, pages);
    }
    if let Some(target) = schedule.race {
        let spot = SPOT_CHECK.next_multiple_of(1 << asked.order);
        let winner = race(&runtime, &mut takeover, &schedule, &placement, spot)?;
        choice = winner.map_or(choice, |winner| winner.choice);
        let (ran, threads) = match winner {
            Some(winner) if schedule.seed_races && kernels < winner.cost => (Ran::Kernel, 1),
            _ => (Ran::Plan(choice.plan), choice.threads),
        };
        // A race that had no CPUs to place says nothing about threads.
        if !placement.cpus().is_empty() {
            shared.auto_cache.record(target, rules, ran, threads);
        }
    }
    Ok(BindOutcome {
        threads: takeover.finish(choice)?,
        ran: Ran::Plan(choice.plan),
        verified: proved == asked.pfns.end,
        proof: if proved > seeded {
            Proved::This
        } else {
            Proved::Earlier
        },
        reason: None,
    })
}

/// Races `auto`'s candidates over the next slices, and checks the first `spot` pages of each.
fn race(
    runtime: &Kernel<'_>,
    takeover: &mut Takeover<'_>,
    schedule: &Schedule,
    placement: &Placement,
    spot: u64,
) -> Result<Option<Winner>, Failure> {
    let rest = takeover.rest();
    let course = Course {
        bytes: schedule.bytes,
        room: schedule.struct_pages(rest.end - rest.start) * STRUCT_PAGE_SIZE,
        unit: schedule.struct_pages(schedule.pages(0)) * STRUCT_PAGE_SIZE,
        threads: schedule.rules.threads,
        tries: TRIES,
        caches: &|threads| placement.cache_bytes(threads),
    };
    let mut trial = |choice, bytes| {
        let rest = takeover.rest();
        // Whole compound pages may use up the range sooner than the race has reckoned.
        let end = rest.end.min(rest.start + schedule.pages(bytes));
        if rest.is_empty() {
            return Ok(None);
        }
        let began = runtime.now();
        let written = takeover.write_to(end, choice)?;
        let cost = auto::cost(runtime.now() - began, written);
        takeover.check(rest.start..end.min(rest.start + spot), "our")?;
        Ok(Some(cost))
    };
    Race::new(course, &mut trial).run(schedule.rules.streams(runtime, schedule.bytes))
}
