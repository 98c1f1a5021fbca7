// SPDX-License-Identifier: GPL-2.0

//! Finds the fastest plan and thread count by trying them.

use super::{
    method::{Choice, Method, Plan},
    round::{Check, Controls, Measurement, Round},
    runtime::{Runtime, Stopped},
    span::BATCH,
    store::{Filler, Store},
    text::Named,
};

/// The most candidates in a race: two plans at each of eight thread counts.
const CANDIDATES: usize = 16;

/// The most tries that an candidate gets.
const TRIES: usize = 15;

/// A calibration covers at most this many `struct page`s: more than most caches hold.
const CALIBRATION: u64 = 128 * BATCH;

/// The fewest bytes for each thread that can repay waking it.
const THREAD_THRESHOLD: u64 = 2 << 20;

/// The size class of a fill of `bytes`: the power of two at or below it.
pub fn class(bytes: u64) -> u32 {
    bytes.max(1).ilog2()
}

/// What may enter a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// The most threads.
    pub threads: u32,
    /// Whether only stores that a sanitizer sees are allowed.
    pub instrumented: bool,
}

impl Rules {
    fn allow<H: Runtime>(&self, plan: Plan, bytes: u64) -> bool {
        (plan.is_instrumented() || !self.instrumented)
            && (bytes >= H::VECTOR_THRESHOLD || !plan.uses_vectors())
    }

    /// The kinds of `stream` that may fill `bytes`.
    pub fn streams<'a, H: Runtime>(
        &'a self,
        runtime: &'a H,
        bytes: u64,
    ) -> impl Iterator<Item = Plan> + 'a {
        let available = Store::ALL
            .iter()
            .filter(|store| store.is_available(runtime));
        (available.map(|&store| Plan::Stream(store))).filter(move |&it| self.allow::<H>(it, bytes))
    }

    /// The thread counts above one that may fill `bytes`.
    fn thread_counts(&self, bytes: u64) -> impl Iterator<Item = u32> {
        let most = u64::from(self.threads).min(bytes / THREAD_THRESHOLD) as u32;
        let doubling = (1..u32::BITS).map(|power| 1 << power);
        (doubling.take_while(move |&threads| threads < most)).chain((most > 1).then_some(most))
    }
}

/// The winner of a race.
#[derive(Clone, Copy, Debug)]
pub struct Winner {
    /// What won.
    pub choice: Choice,
    /// Its median cost, in the unit of the trial.
    pub cost: u64,
}

/// Tries each candidate up to `tries` times, interleaved, and picks the lowest
/// median. `trial` returns a cost, or `None` to disqualify. Those that are far
/// behind drop out early.
#[inline(never)]
fn race<E>(
    candidates: &mut dyn Iterator<Item = Choice>,
    tries: usize,
    trial: &mut dyn FnMut(Choice) -> Result<Option<u64>, E>,
) -> Result<Option<Winner>, E> {
    let mut field = [None; CANDIDATES];
    let mut costs = [[u32::MAX; TRIES]; CANDIDATES];
    field
        .iter_mut()
        .zip(candidates)
        .for_each(|(slot, it)| *slot = Some(it));
    let tries = tries.clamp(1, TRIES);
    for done in 0..tries {
        let best = costs.iter().map(|costs| costs[0]).min().unwrap_or(u32::MAX);
        for (slot, costs) in field.iter_mut().zip(&mut costs) {
            let Some(choice) = *slot else { continue };
            let hopeless = done >= 2 && costs[0] / 2 > best;
            match if hopeless { None } else { trial(choice)? } {
                Some(cost) => {
                    // Each candidate's costs are kept in order.
                    let cost = u32::try_from(cost).unwrap_or(u32::MAX);
                    let place = costs[..done].partition_point(|&it| it <= cost);
                    costs.copy_within(place..done, place + 1);
                    costs[place] = cost;
                }
                None => (*slot, *costs) = (None, [u32::MAX; TRIES]),
            }
        }
    }
    let finishers = field.iter().zip(&costs).filter_map(|(slot, costs)| {
        Some(Winner {
            choice: (*slot)?,
            cost: costs[(tries - 1) / 2].into(),
        })
    });
    Ok(finishers.min_by_key(|winner| winner.cost))
}

/// Races `plans` on one thread, and then the winner on more. Plain cached
/// stores get a second chance there, since each CPU brings its own caches.
pub fn tournament<E>(
    rules: &Rules,
    plans: &mut dyn Iterator<Item = Plan>,
    bytes: u64,
    tries: usize,
    trial: &mut dyn FnMut(Choice) -> Result<Option<u64>, E>,
) -> Result<Option<Winner>, E> {
    let Some(alone) = race(&mut plans.map(|plan| plan.on(1)), tries, trial)? else {
        return Ok(None);
    };
    let cached = Some(Plan::Stream(Store::CachedGeneral)).filter(|&plan| plan != alone.choice.plan);
    let finalists = [Some(alone.choice.plan), cached];
    let mut thread_counts = (rules.thread_counts(bytes)).flat_map(|several| {
        finalists
            .into_iter()
            .flatten()
            .map(move |plan| plan.on(several))
    });
    let several = race(&mut thread_counts, tries, trial)?;
    // Other CPUs have other uses, so more threads must win by more than noise.
    let better = several.filter(|several| several.cost < alone.cost - alone.cost / 32);
    Ok(better.or(Some(alone)))
}

/// The cost of a trial: nanoseconds for a batch of `struct page`s.
pub fn cost(ns: u64, struct_pages: u64) -> u64 {
    let scaled = ns.saturating_mul(BATCH);
    scaled.checked_div(struct_pages).unwrap_or(scaled)
}

impl<H: Runtime> Round<'_, H> {
    /// What is to do the work of `method`. For `auto` and the floors, that is found by
    /// rounds over the start of the span, which are not reported.
    #[inline(never)]
    pub fn choose(
        &mut self,
        method: Method,
        store: Store,
        rules: &Rules,
    ) -> Result<Choice, Stopped> {
        if let Some(plan) = method.plan(store) {
            return Ok(plan.on(rules.threads));
        }
        let (runtime, bytes) = (self.runtime, self.span.bytes());
        // Short fills are noisy and cheap, so they get more tries.
        let affordable = (2 * CALIBRATION).checked_div(self.span.struct_pages());
        let tries = affordable.unwrap_or(0).clamp(5, TRIES as u64) as usize;
        let mut trial = |choice| self.trial(choice);
        let Some(byte) = method.floor() else {
            let slow = H::OFFSETS.known.then_some(Plan::Slow);
            let mut plans = rules
                .streams(runtime, bytes)
                .chain([Plan::Template])
                .chain(slow);
            let winner = tournament(rules, &mut plans, bytes, tries, &mut trial)?;
            return Ok(winner.map_or(Plan::Slow.on(1), |winner| winner.choice));
        };
        let mut candidates = Filler::all()
            .filter(|filler| filler.can_write(byte, runtime))
            .map(|filler| Plan::Floor(filler, byte))
            .filter(|plan| plan.is_instrumented() || !rules.instrumented)
            .map(|plan| plan.on(rules.threads));
        let plain = Plan::Floor(Filler::Store(Store::CachedGeneral), byte).on(rules.threads);
        Ok(race(&mut candidates, tries, &mut trial)?.map_or(plain, |winner| winner.choice))
    }

    fn trial(&mut self, choice: Choice) -> Result<Option<u64>, Stopped> {
        let first = self.span.pfns().start;
        let pfns = first..first + self.span.shape().pages_for(CALIBRATION);
        let Some(span) = self.span.part(pfns) else {
            return Ok(None);
        };
        let controls = Controls {
            reader: false,
            corrupt: None,
            ..self.controls
        };
        let (struct_pages, identity) = (span.struct_pages(), self.identity);
        let mut round = Round {
            runtime: self.runtime,
            span,
            identity,
            reference: self.reference,
            controls,
        };
        let Measurement { ns, check, .. } = round.run(choice)?;
        Ok((!matches!(check, Check::Fail(_))).then_some(cost(ns, struct_pages)))
    }
}
