// SPDX-License-Identifier: GPL-2.0

//! Finds the fastest plan and thread count by trying them.

use super::{
    fill,
    host::{Host, Stopped},
    layout::Identity,
    method::{Choice, Plan},
    round::{Before, Start},
    span::{Span, BATCH},
    store::{Filler, Store},
    text::Named,
    verify,
};

/// The most entrants in a race: two plans at each of eight thread counts.
const ENTRANTS: usize = 16;

/// The most tries that an entrant gets.
const TRIES: usize = 15;

/// A rehearsal covers at most this many descriptors: more than most caches hold.
const REHEARSAL: u64 = 128 * BATCH;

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
    fn allow<H: Host>(&self, plan: Plan, bytes: u64) -> bool {
        (plan.is_instrumented() || !self.instrumented)
            && (bytes >= H::VECTOR_THRESHOLD || !plan.uses_vectors())
    }

    /// The kinds of `stream` that may fill `bytes`.
    pub fn streams<'a, H: Host>(
        &'a self,
        host: &'a H,
        bytes: u64,
    ) -> impl Iterator<Item = Plan> + 'a {
        let available = Store::ALL.iter().filter(|store| store.is_available(host));
        (available.map(|&store| Plan::Stream(store))).filter(move |&it| self.allow::<H>(it, bytes))
    }

    /// The thread counts above one that may fill `bytes`.
    fn crews(&self, bytes: u64) -> impl Iterator<Item = u32> {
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

/// Tries each entrant up to `tries` times, interleaved, and picks the lowest
/// median. `trial` returns a cost, or `None` to disqualify. Those that are far
/// behind drop out early.
#[inline(never)]
fn race<E>(
    entrants: &mut dyn Iterator<Item = Choice>,
    tries: usize,
    trial: &mut dyn FnMut(Choice) -> Result<Option<u64>, E>,
) -> Result<Option<Winner>, E> {
    let mut field = [None; ENTRANTS];
    let mut costs = [[u32::MAX; TRIES]; ENTRANTS];
    field
        .iter_mut()
        .zip(entrants)
        .for_each(|(slot, it)| *slot = Some(it));
    let tries = tries.clamp(1, TRIES);
    for done in 0..tries {
        let best = costs.iter().map(|costs| costs[0]).min().unwrap_or(u32::MAX);
        for (slot, costs) in field.iter_mut().zip(&mut costs) {
            let Some(choice) = *slot else { continue };
            let hopeless = done >= 2 && costs[0] / 2 > best;
            match if hopeless { None } else { trial(choice)? } {
                Some(cost) => {
                    // Each entrant's costs are kept in order.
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
    let mut crews = (rules.crews(bytes)).flat_map(|crew| {
        finalists
            .into_iter()
            .flatten()
            .map(move |plan| plan.on(crew))
    });
    let crew = race(&mut crews, tries, trial)?;
    // Other CPUs have other uses, so a crew must win by more than noise.
    let better = crew.filter(|crew| crew.cost < alone.cost - alone.cost / 32);
    Ok(better.or(Some(alone)))
}

/// The cost of a trial: nanoseconds for a batch of descriptors.
pub fn cost(ns: u64, descriptors: u64) -> u64 {
    let scaled = ns.saturating_mul(BATCH);
    scaled.checked_div(descriptors).unwrap_or(scaled)
}

/// Untimed rounds on the start of a span that may be overwritten at will.
pub struct Rehearsal<'a, 's, H: Host> {
    /// Where they run.
    pub host: &'a H,
    /// What they overwrite.
    pub span: &'a mut Span<'s, H::Page>,
    /// What they write.
    pub identity: &'a Identity,
    /// How each starts.
    pub start: &'a Start<'a, H::Page>,
}

impl<H: Host> Rehearsal<'_, '_, H> {
    /// The fastest initializer that verifies, or `slow`.
    pub fn auto(&mut self, rules: &Rules) -> Result<Choice, Stopped> {
        let (bytes, tries) = (self.span.bytes(), self.tries());
        let plans = rules.streams(self.host, bytes);
        let mut plans = plans.chain([Plan::Template, Plan::Slow]);
        let winner = tournament(rules, &mut plans, bytes, tries, &mut |choice| {
            self.trial(choice)
        })?;
        Ok(winner.map_or(Plan::Slow.on(1), |winner| winner.choice))
    }

    /// The fastest fill with `byte` on exactly `rules.threads` threads.
    pub fn floor(&mut self, rules: &Rules, byte: u8) -> Result<Choice, Stopped> {
        let host = self.host;
        let plans = Filler::all().filter(|filler| filler.can_write(byte, host));
        let plans = plans.map(|filler| Plan::Floor(filler, byte));
        let entrants = plans.filter(|plan| plan.is_instrumented() || !rules.instrumented);
        let mut entrants = entrants.map(|plan| plan.on(rules.threads));
        let winner = race(&mut entrants, self.tries(), &mut |choice| {
            self.trial(choice)
        })?;
        let plain = Plan::Floor(Filler::Store(Store::CachedGeneral), byte).on(rules.threads);
        Ok(winner.map_or(plain, |winner| winner.choice))
    }

    /// Short fills are noisy and cheap, so they get more tries.
    fn tries(&self) -> usize {
        let affordable = (2 * REHEARSAL).checked_div(self.span.descriptors());
        affordable.unwrap_or(0).clamp(5, TRIES as u64) as usize
    }

    fn trial(&mut self, choice: Choice) -> Result<Option<u64>, Stopped> {
        let (host, first) = (self.host, self.span.pfns().start);
        let pfns = first..first + self.span.pages_for(REHEARSAL);
        let Some(mut span) = self.span.part(pfns) else {
            return Ok(None);
        };
        self.start.prepare(host, &mut span, self.identity)?;
        let began = host.now();
        fill::initialize(host, &mut span, self.identity, choice)?;
        let ns = host.now() - began;
        let provable =
            !matches!(choice.plan, Plan::Floor(..)) && self.start.before != Before::Untouched;
        if let (true, Some(reference)) = (provable, self.start.reference) {
            if verify::written(host, &span, reference)?.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(cost(ns, span.descriptors())))
    }
}
