// SPDX-License-Identifier: GPL-2.0

//! The races of `auto` and the floors over the `struct page`s of a benchmark.

#![forbid(unsafe_code)]

use super::{
    auto::{cost, Rules},
    race::{Course, Race, TRIES},
    round::{Check, Controls, Measurement, Round},
};
use crate::fill::{
    method::{Choice, Method, Plan},
    runtime::{Runtime, Stopped},
    span::BATCH,
    store::{Filler, Store},
};

/// A calibration covers at most this many `struct page`s: more than most caches hold.
const CALIBRATION: u64 = 128 * BATCH;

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
        let runtime = self.runtime;
        let bytes = self.span.bytes();
        // Short fills are noisy and cheap, so they get more tries.
        let affordable = (2 * CALIBRATION).checked_div(self.span.struct_pages());
        let tries = affordable.unwrap_or(0).clamp(5, TRIES as u64) as usize;
        // Every trial covers the same `struct page`s, as many as a round or more than caches hold.
        let course = Course {
            bytes,
            room: u64::MAX,
            unit: 0,
            threads: rules.threads,
            tries,
            caches: &|_| 0,
        };
        let mut trial = |choice, _| self.trial(choice);
        let mut race = Race::new(course, &mut trial);
        let Some(byte) = method.floor() else {
            let slow = H::OFFSETS.known.then_some(Plan::Slow);
            let plans = rules
                .streams(runtime, bytes)
                .chain([Plan::Template])
                .chain(slow);
            let winner = race.run(plans)?;
            return Ok(winner.map_or(Plan::Slow.on(1), |winner| winner.choice));
        };
        let mut candidates = Filler::all()
            .filter(|filler| filler.can_write(byte, runtime))
            .map(|filler| Plan::Floor(filler, byte))
            .filter(|plan| plan.is_instrumented() || !rules.instrumented)
            .map(|plan| plan.on(rules.threads));
        let plain = Plan::Floor(Filler::Store(Store::CachedGeneral), byte).on(rules.threads);
        Ok(race
            .heat(&mut candidates)?
            .map_or(plain, |winner| winner.choice))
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
        let struct_pages = span.struct_pages();
        let mut round = Round {
            runtime: self.runtime,
            span,
            identity: self.identity,
            reference: self.reference,
            controls,
        };
        let Measurement { elapsed, check, .. } = round.run(choice)?;
        match check {
            Check::Fail(_) => Ok(None),
            _ => Ok(Some(cost(elapsed, struct_pages))),
        }
    }
}
