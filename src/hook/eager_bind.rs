// SPDX-License-Identifier: GPL-2.0

//! Writes a range during its bind, as its schedule says.

#![forbid(unsafe_code)]

use super::{
    intercepted::{
        bind::Bind,
        takeover::{Takeover, Writer},
    },
    log::{BindOutcome, Proved},
    proofs::Proofs,
    schedule::Schedule,
};
use crate::{
    fill::{
        calibration::{
            auto,
            race::{Course, Race, Winner},
        },
        Choice, Pfns, Runtime,
    },
    methods::{
        self, auto_cache::AutoCache, in_kernel::Kernel, placement::Placement, workers::WorkerPool,
        Ran,
    },
    report::reason::Reason,
    request::setting::Replacement,
    sys::mm::layout::STRUCT_PAGE_SIZE,
};

/// The most tries for each of `auto`'s candidates.
const TRIES: usize = 3;

/// What the hook has learned from earlier binds, and the threads that it can use.
#[derive(Clone, Copy)]
pub(super) struct Resources<'a> {
    pub(super) proofs: &'a Proofs,
    pub(super) auto_cache: &'a AutoCache,
    pub(super) pool: &'a WorkerPool,
}

/// Serves `bind`, or says why the kernel must.
#[inline(never)]
pub(super) fn serve(
    resources: Resources<'_>,
    bind: &mut Bind,
    how: &Replacement,
) -> Result<BindOutcome, Reason> {
    let schedule = Schedule::new(resources.proofs, resources.auto_cache, bind, how)?;
    let asked = bind.asked().clone();
    let placement = Placement::near(asked.node);
    let runtime = Kernel::uninterruptible(bind.context()).with_helpers(resources.pool, &placement);

    let began = runtime.now();
    let mut takeover = Takeover::seed(&runtime, bind, schedule.seeded)?;
    let seed_cost = auto::cost(
        runtime.now() - began,
        schedule.struct_pages(schedule.seeded - asked.pfns.start),
    );
    let prove = |takeover: &mut Takeover<'_>, choice| {
        let untimed = methods::untimed_store(schedule.bytes);
        let proof = takeover.prove(schedule.proved, Writer::Now(choice), untimed, how.corrupt)?;
        resources.proofs.add(proof);
        Ok::<_, Reason>(proof)
    };
    // The kernel always starts at the first page, so a sample is proved before the race. A proof of
    // the whole range comes after it, and is of the winner.
    let sample = match schedule.proof {
        None if !how.verify => Some(prove(&mut takeover, schedule.choice)?),
        earlier => earlier,
    };
    let choice = choose(
        resources,
        &runtime,
        &mut takeover,
        &schedule,
        &placement,
        seed_cost,
    )?;
    let proof = match sample {
        Some(proof) => proof,
        None => prove(&mut takeover, choice)?,
    };
    Ok(BindOutcome {
        threads: takeover.finish(Writer::Now(choice), &proof)?,
        ran: Ran::Plan(choice.plan),
        verified: schedule.proved == asked.pfns.end,
        proof: if schedule.proof.is_some() {
            Proved::Earlier
        } else {
            Proved::This
        },
        reason: None,
    })
}

/// What writes the rest: the winner, if there is to be a race. `seed_cost` is the kernel's.
fn choose(
    resources: Resources<'_>,
    runtime: &Kernel<'_>,
    takeover: &mut Takeover<'_>,
    schedule: &Schedule,
    placement: &Placement,
    seed_cost: u64,
) -> Result<Choice, Reason> {
    let Some(target) = schedule.race else {
        return Ok(schedule.choice);
    };
    let winner = race(runtime, takeover, schedule, placement)?;
    let choice = winner.map_or(schedule.choice, |winner| winner.choice);
    let (ran, threads) = match winner {
        Some(winner) if schedule.seed_races && seed_cost < winner.cost => (Ran::Kernel, 1),
        _ => (Ran::Plan(choice.plan), choice.threads),
    };
    // A race that had no CPUs to place says nothing about threads.
    if !placement.cpus().is_empty() {
        resources
            .auto_cache
            .record(target, schedule.rules, ran, threads);
    }
    Ok(choice)
}

/// Races `auto`'s candidates over the next slices.
fn race(
    runtime: &Kernel<'_>,
    takeover: &mut Takeover<'_>,
    schedule: &Schedule,
    placement: &Placement,
) -> Result<Option<Winner>, Reason> {
    let rest = takeover.rest();
    let course = Course {
        bytes: schedule.bytes,
        room: schedule.struct_pages(rest.pages()) * STRUCT_PAGE_SIZE,
        unit: schedule.struct_pages(schedule.pages(0)) * STRUCT_PAGE_SIZE,
        threads: schedule.rules.threads,
        tries: TRIES,
        caches: &|threads| placement.cache_bytes(threads),
    };
    let mut trial = |choice, bytes| {
        let rest = takeover.rest();
        // Whole compound pages may use up the range sooner than the race has reckoned.
        if rest.is_empty() {
            return Ok(None);
        }
        let untimed = methods::untimed_store(0);
        let (written, elapsed) =
            takeover.trial(rest.start + schedule.pages(bytes), choice, untimed)?;
        Ok(Some(auto::cost(elapsed, written)))
    };
    Race::new(course, &mut trial).run(schedule.rules.streams(runtime, schedule.bytes))
}
