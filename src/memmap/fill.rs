// SPDX-License-Identifier: GPL-2.0

//! Carries out a plan over a span.

use super::{
    host::{Host, Page, Stopped},
    layout::Identity,
    method::{Choice, Plan},
    recipe::{Recipe, SEED},
    slow,
    span::Span,
    store::{Filler, Store},
    stream, template,
};
use core::ops::Range;

/// Initializes `span` from nothing. A template method seeds its recipe by
/// taking the first descriptors through the slow path.
pub fn initialize<H: Host>(
    host: &H,
    span: &mut Span<'_, H::Page>,
    identity: &Identity,
    choice: Choice,
) -> Result<u32, Stopped> {
    if matches!(choice.plan, Plan::Slow | Plan::Floor(..)) {
        return write(host, span, identity, &Recipe::constant(0), choice);
    }
    let (start, shape) = (span.pfns().start, span.shape());
    let seed = start + shape.first..start + if shape.order == 0 { 2 } else { SEED };
    // SAFETY: A span's first run is at least this long, and we hold all of it.
    unsafe { slow::write(host, span, seed, identity) };
    let recipe = Recipe::learn(span);
    write(host, span, identity, &recipe, choice)
}

/// Writes zeros over `span` with `store`.
#[inline(never)]
pub fn zero<H: Host>(
    host: &H,
    span: &mut Span<'_, H::Page>,
    identity: &Identity,
    store: Store,
) -> Result<u32, Stopped> {
    write(
        host,
        span,
        identity,
        &Recipe::constant(0),
        Plan::Stream(store).on(1),
    )
}

/// Writes `span`: `slow` from `identity`, a floor with its byte, and the other
/// plans from `recipe`. All stores are fenced when it returns, stopped or not.
/// Returns the number of threads that wrote.
///
/// Instructions that the CPU lacks give way to general-register stores.
pub fn write<H: Host>(
    host: &H,
    span: &mut Span<'_, H::Page>,
    identity: &Identity,
    recipe: &Recipe<H::Page>,
    choice: Choice,
) -> Result<u32, Stopped> {
    let plan = match choice.plan {
        Plan::Stream(store) if !store.is_available(host) => Plan::Stream(Store::General),
        Plan::Floor(filler, byte) if !filler.can_write(byte, host) => {
            Plan::Floor(Filler::Store(Store::General), byte)
        }
        plan => plan,
    };
    let span = &*span;
    span.spread(host, choice.threads, |batch| {
        for burst in span.bursts(batch) {
            let runs = || {
                for run in span.runs(burst) {
                    // SAFETY: We hold the span, and `spread` gives each batch to
                    // one thread. Bursts never part a head from its first tails.
                    // The plan is available, and has the registers that it needs.
                    unsafe { write_run(host, span, run, identity, recipe, plan) };
                }
            };
            match plan.uses_vectors() {
                true => host.with_vectors(runs),
                false => runs(),
            }
        }
        if !plan.is_instrumented() {
            host.fence();
        }
    })
}

/// # Safety
///
/// As for [`slow::write`]. `plan` may be executed here, and the caller fences.
#[inline]
unsafe fn write_run<H: Host>(
    host: &H,
    span: &Span<'_, H::Page>,
    run: Range<u64>,
    identity: &Identity,
    recipe: &Recipe<H::Page>,
    plan: Plan,
) {
    // SAFETY: Every arm writes only descriptors of `run`, which are ours.
    unsafe {
        match plan {
            Plan::Slow => slow::write(host, span, run, identity),
            Plan::Template => {
                template::write::<H>(span, run, recipe, |to, from| template::copy(to, from))
            }
            Plan::TemplateNt => {
                template::write::<H>(span, run, recipe, |to, from| template::copy_nt(to, from))
            }
            Plan::TemplateFlushcache => {
                template::write::<H>(span, run, recipe, |to, from| H::copy_flushcache(to, from));
            }
            Plan::Stream(store) => stream::write(span, run, recipe, store),
            Plan::Floor(filler, byte) => {
                let bytes = (run.end - run.start) * H::Page::BYTES;
                filler.write(span.at(run.start).cast(), bytes as usize, byte);
            }
        }
    }
}
