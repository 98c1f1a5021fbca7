// SPDX-License-Identifier: GPL-2.0

//! Carries out the schedule of one bind.

use super::{
    binds::{BindOutcome, Proved},
    schedule::Schedule,
    Shared,
};
use crate::{
    memmap::{
        auto::{self, Rules, Winner},
        request::Replacement,
        Runtime,
    },
    policy::{self, Ran, Reason},
    sys::{
        bind::{Bind, Failure},
        runtime::Kernel,
        takeover::Takeover,
    },
};

/// Tries for each of `auto`'s candidates.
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
    let runtime = Kernel::uninterruptible().with_helpers(&shared.pool, asked.node);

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
    if let Some(slice) = schedule.trial {
        let spot = SPOT_CHECK.next_multiple_of(1 << asked.order);
        let winner = race(&runtime, &mut takeover, &rules, bytes, slice, spot)?;
        choice = winner.map_or(choice, |winner| winner.choice);
        let (ran, threads) = match winner {
            Some(winner) if kernels < winner.cost => (Ran::Kernel, 1),
            _ => (Ran::Plan(choice.plan), choice.threads),
        };
        (shared.auto_cache).record(auto::class(bytes), rules, ran, threads);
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
    rules: &Rules,
    bytes: u64,
    slice: u64,
    spot: u64,
) -> Result<Option<Winner>, Failure> {
    let mut plans = rules.streams(runtime, bytes);
    auto::tournament(rules, &mut plans, bytes, TRIES, &mut |choice| {
        // Threads need a few batches each to show their worth.
        let slices = match choice.threads {
            1 => 1,
            threads => 2 * u64::from(threads),
        };
        let rest = takeover.rest();
        let end = rest.start + slices * slice;
        if end > rest.end {
            return Ok(None);
        }
        let began = runtime.now();
        let written = takeover.write_to(end, choice)?;
        let cost = auto::cost(runtime.now() - began, written);
        takeover.check(rest.start..end.min(rest.start + spot), "our")?;
        Ok(Some(cost))
    })
}
