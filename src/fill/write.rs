// SPDX-License-Identifier: GPL-2.0

//! Carries out a plan over a span.

use super::{
    method::{Choice, Plan},
    offsets::Identity,
    recipe::Recipe,
    run::Run,
    runtime::{RawPage, Runtime, Stopped},
    slow,
    span::{Span, SEED},
    store::{self, Filler, Store, Stores},
    stream, template,
};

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
    let shape = span.shape();
    let end = span.pfns().start + if shape.order == 0 { 2 } else { SEED };
    if let Some(mut run) = span.all_runs().next() {
        slow::write(runtime, run.take_below(end), shape.order, identity);
    }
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

/// Streams any `struct page`s to `run`, which need not be where they are read: they may be parts
/// of compound pages, in memory that is not mapped yet.
pub fn stream_to<P: RawPage>(mut run: Run<'_, P>, recipe: &Recipe<P>, stores: Stores<'_>) {
    while run.pages() > 0 {
        let unit = run.take_below(recipe.unit_end(run.pfns().start));
        stream::write(unit, recipe, stores);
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
        Plan::Slow if !H::OFFSETS.known => Plan::Template,
        plan => plan,
    };
    let filler = match plan {
        Plan::Stream(store) => Filler::Store(store),
        Plan::Floor(filler, byte) if filler.can_write(byte, runtime) => filler,
        _ => Filler::Store(Store::General),
    };
    let span = &*span;
    let order = span.shape().order;
    span.spread(runtime, choice.threads, |batch| {
        for burst in span.bursts(batch) {
            // SAFETY: We hold the span exclusively, and `spread` gives each batch to one thread.
            let runs = unsafe { span.lend(burst) };
            let write = |stores: Stores<'_>| {
                runs.for_each(|run| write_run(runtime, run, order, identity, recipe, plan, stores));
            };
            // SAFETY: Batches are written by tasks, and `write` only stores.
            unsafe { Stores::lend(runtime, filler, write) };
        }
        if !plan.is_instrumented() {
            runtime.fence();
        }
    })
}

/// Writes `run`, which lies in one unit of `order`.
#[inline]
fn write_run<H: Runtime>(
    runtime: &H,
    run: Run<'_, H::RawPage>,
    order: u32,
    identity: &Identity,
    recipe: &Recipe<H::RawPage>,
    plan: Plan,
    stores: Stores<'_>,
) {
    match plan {
        Plan::Slow => slow::write(runtime, run, order, identity),
        Plan::Template => template::write::<H>(run, recipe, |to, from| to.copy(from)),
        Plan::TemplateNt => template::write::<H>(run, recipe, |to, from| to.copy_nt(from)),
        Plan::TemplateFlushcache => template::write::<H>(run, recipe, H::copy_flushcache),
        Plan::Custom => template::write_runs(run, recipe, H::copy_custom),
        Plan::Stream(_) => stream::write(run, recipe, stores),
        Plan::Floor(_, byte) => stores.fill(run, byte),
    }
}
