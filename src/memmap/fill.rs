// SPDX-License-Identifier: GPL-2.0

//! Carries out a plan over a span.

use super::{
    layout::Identity,
    method::{Choice, Plan},
    recipe::Recipe,
    runtime::{RawPage, Runtime, Stopped},
    slow,
    span::{Span, SEED},
    store::{self, Filler, Store},
    stream, template,
};
use core::ops::Range;

/// Initializes `span` from nothing. A template method seeds its recipe by
/// taking the first `struct page`s through the slow path.
pub fn initialize<H: Runtime>(
    runtime: &H,
    span: &mut Span<'_, H::RawPage>,
    identity: &Identity,
    choice: Choice,
) -> Result<u32, Stopped> {
    if matches!(choice.plan, Plan::Slow | Plan::Floor(..)) {
        return write(runtime, span, identity, &Recipe::constant(0), choice);
    }
    let (start, shape) = (span.pfns().start, span.shape());
    let seed = start + shape.first..start + if shape.order == 0 { 2 } else { SEED };
    // SAFETY: A span's first run is at least this long, and we hold all of it.
    unsafe { slow::write(runtime, span, seed, identity) };
    let recipe = Recipe::learn(span);
    write(runtime, span, identity, &recipe, choice)
}

/// Writes zeros over `span` with `store`.
#[inline(never)]
pub fn zero<H: Runtime>(
    runtime: &H,
    span: &mut Span<'_, H::RawPage>,
    identity: &Identity,
    store: Store,
) -> Result<u32, Stopped> {
    write(
        runtime,
        span,
        identity,
        &Recipe::constant(0),
        Plan::Stream(store).on(1),
    )
}

/// Streams the `struct page`s of any `pfns` to `to`, which need not be where they are
/// read: they may be parts of compound pages, in memory that is not mapped yet.
///
/// # Safety
///
/// `to` is aligned and valid for that many writes, and `store` may be executed here.
pub unsafe fn stream_to<P: RawPage>(
    to: *mut P,
    pfns: Range<u64>,
    recipe: &Recipe<P>,
    store: Store,
) {
    let mut start = pfns.start;
    while start < pfns.end {
        let end = recipe.unit_end(start).min(pfns.end);
        let to = to.wrapping_add((start - pfns.start) as usize);
        // SAFETY: The run is in one unit and among the caller's, and is fenced below.
        unsafe { stream::write(to, start..end, recipe, store) };
        start = end;
    }
    store::fence();
}

/// Writes `span`: `slow` from `identity`, a floor with its byte, and the other
/// plans from `recipe`. All stores are fenced when it returns, stopped or not.
/// Returns the number of threads that wrote.
///
/// Instructions that the CPU lacks give way to general-register stores.
pub fn write<H: Runtime>(
    runtime: &H,
    span: &mut Span<'_, H::RawPage>,
    identity: &Identity,
    recipe: &Recipe<H::RawPage>,
    choice: Choice,
) -> Result<u32, Stopped> {
    let plan = match choice.plan {
        Plan::Stream(store) if !store.is_available(runtime) => Plan::Stream(Store::General),
        Plan::Floor(filler, byte) if !filler.can_write(byte, runtime) => {
            Plan::Floor(Filler::Store(Store::General), byte)
        }
        Plan::Slow if !H::OFFSETS.known => Plan::Template,
        plan => plan,
    };
    let span = &*span;
    span.spread(runtime, choice.threads, |batch| {
        for burst in span.bursts(batch) {
            let runs = || {
                for run in span.runs(burst) {
                    // SAFETY: We hold the span, and `spread` gives each batch to
                    // one thread. Bursts never part a head from its first tails.
                    // The plan is available, and has the registers that it needs.
                    unsafe { write_run(runtime, span, run, identity, recipe, plan) };
                }
            };
            if plan.uses_vectors() {
                // SAFETY: Batches are written by tasks, and `runs` only stores.
                unsafe { runtime.with_vectors(runs) };
            } else {
                runs();
            }
        }
        if !plan.is_instrumented() {
            runtime.fence();
        }
    })
}

/// # Safety
///
/// As for [`slow::write`]. `plan` may be executed here, and the caller fences.
#[inline]
unsafe fn write_run<H: Runtime>(
    runtime: &H,
    span: &Span<'_, H::RawPage>,
    run: Range<u64>,
    identity: &Identity,
    recipe: &Recipe<H::RawPage>,
    plan: Plan,
) {
    match plan {
        // SAFETY: The run is ours, with the first tails of any head in it.
        Plan::Slow => unsafe { slow::write(runtime, span, run, identity) },
        Plan::Template => template::write::<H>(span, run, recipe, |to, from| {
            // SAFETY: `to` is a `struct page` of the run, which is ours.
            unsafe { template::copy(to, from) }
        }),
        Plan::TemplateNt => template::write::<H>(span, run, recipe, |to, from| {
            // SAFETY: As above, and the caller fences.
            unsafe { template::copy_nt(to, from) }
        }),
        Plan::TemplateFlushcache => template::write::<H>(span, run, recipe, |to, from| {
            // SAFETY: As above.
            unsafe { H::copy_flushcache(to, from) }
        }),
        Plan::Custom => template::write_runs(span, run, recipe, |to, from, count| {
            // SAFETY: These are `struct page`s of the run, which is ours, and the caller fences.
            unsafe { H::copy_custom(to, from, count) }
        }),
        // SAFETY: A run lies in one unit, and this one is ours. The store may be executed.
        Plan::Stream(store) => unsafe { stream::write(span.at(run.start), run, recipe, store) },
        Plan::Floor(filler, byte) => {
            let bytes = (run.end - run.start) * H::RawPage::BYTES;
            // SAFETY: These are the bytes of the run, and the filler may be executed.
            unsafe { filler.write(span.at(run.start).cast(), bytes as usize, byte) };
        }
    }
}
