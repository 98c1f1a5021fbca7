// SPDX-License-Identifier: GPL-2.0

//! Finds the fastest plan and thread count by trying them, within the room that a range has.
//!
//! 1. Every plan runs on one thread.
//! 2. The best that bypasses the caches climbs through 2, 4, 8… threads, until more of them do
//!    harm, and then tries the counts half-way to the best one's neighbours.
//! 3. The best that goes through the caches challenges it. A short trial never waits for a
//!    write-back, so it has to win again once the caches are full of its own lines.

#![forbid(unsafe_code)]

use crate::fill::method::{Choice, Plan};

/// The most plans in a race.
const PLANS: usize = 12;

/// The most tries that a candidate gets.
pub const TRIES: usize = 15;

/// The fewest bytes for each thread that can repay waking it.
const THREAD_THRESHOLD: u64 = 2 << 20;

/// The fewest bytes that each thread writes in a trial.
const MIN_SHARE: u64 = 512 << 10;

/// The most.
const MAX_SHARE: u64 = 2 << 20;

/// The most that a few threads write together, so that waking them does not count.
const LONG_TRIAL: u64 = 64 << 20;

/// Writes about so many bytes with a choice. It returns the cost of a byte, in any unit, or
/// `None` to disqualify.
pub type Trial<'a, E> = dyn FnMut(Choice, u64) -> Result<Option<u64>, E> + 'a;

/// Where a race takes place.
#[derive(Clone, Copy)]
pub struct Course<'a> {
    /// The size of the fills that the winner is to do.
    pub bytes: u64,
    /// How much all trials together may write.
    pub room: u64,
    /// The least that a thread can be given: the bytes of one compound page's `struct page`s.
    pub unit: u64,
    /// The most threads.
    pub threads: u32,
    /// The most tries for each candidate.
    pub tries: usize,
    /// The bytes that the last-level caches of so many threads hold; 0 if every trial is
    /// long enough for them to have no say.
    pub caches: &'a dyn Fn(u32) -> u64,
}

/// The winner of a race.
#[derive(Clone, Copy, Debug)]
pub struct Winner {
    /// What won.
    pub choice: Choice,
    /// Its median cost, in the unit of the trial.
    pub cost: u64,
}

impl Winner {
    /// Other CPUs have other uses, so more threads must win by more than noise.
    fn beats(&self, other: &Self) -> bool {
        let weighted = |it: &Self, rival: &Self| {
            if it.choice.threads > rival.choice.threads {
                it.cost + it.cost / 32
            } else {
                it.cost
            }
        };
        weighted(self, other) < weighted(other, self)
    }

    fn or_better(self, rival: Option<Self>) -> Self {
        match rival {
            Some(rival) if rival.beats(&self) => rival,
            _ => self,
        }
    }
}

/// A race in progress.
pub struct Race<'a, E> {
    course: Course<'a>,
    /// What each thread writes in a trial.
    share: u64,
    /// The least that several threads write together.
    least: u64,
    /// How much has gone through the caches.
    dirty: u64,
    /// A try that costs more disqualifies.
    bar: u64,
    trial: &'a mut Trial<'a, E>,
}

impl<'a, E> Race<'a, E> {
    /// Fits the length of the trials, their tries and the threads to the room that `course` has.
    pub fn new(mut course: Course<'a>, trial: &'a mut Trial<'a, E>) -> Self {
        let threads = u64::from(course.threads)
            .min(course.bytes / THREAD_THRESHOLD.max(4 * course.unit))
            .max(1);
        // The climb takes twice the shares of its top, and so do the two later steps together.
        let shares = (4 * threads).max(32);
        let shortest = MIN_SHARE.min(course.room / 32).max(course.unit).max(1);
        let tries = (course.room / shares / shortest / 2)
            .min(course.tries.min(TRIES) as u64)
            .max(1);
        let share = (course.room / shares / tries / 2)
            .min(MAX_SHARE)
            .max(shortest);
        let least = (course.room / 32 / tries).min(LONG_TRIAL);
        course.threads = threads as u32;
        course.tries = tries as usize;
        Self {
            course,
            share,
            least,
            dirty: 0,
            bar: u64::MAX,
            trial,
        }
    }

    /// The bytes of one trial.
    fn length(&self, choice: Choice) -> u64 {
        match choice.threads {
            1 => self.share,
            threads => self.least.max(self.share * u64::from(threads)),
        }
    }

    fn write(&mut self, choice: Choice, bytes: u64) -> Result<Option<u64>, E> {
        let Some(room) = self.course.room.checked_sub(bytes) else {
            return Ok(None);
        };
        self.course.room = room;
        if choice.plan.is_cached() {
            self.dirty += bytes;
        }
        Ok((self.trial)(choice, bytes)?.filter(|&cost| cost <= self.bar))
    }

    /// Tries the candidates in turns, and picks the lowest median. Those that are far behind
    /// drop out early.
    #[inline(never)]
    pub fn heat(
        &mut self,
        candidates: &mut dyn Iterator<Item = Choice>,
    ) -> Result<Option<Winner>, E> {
        let mut field = [None; PLANS];
        let mut costs = [[u32::MAX; TRIES]; PLANS];
        for (slot, candidate) in field.iter_mut().zip(candidates) {
            *slot = Some(candidate);
        }
        let tries = self.course.tries;
        for done in 0..tries {
            let best = costs.iter().map(|costs| costs[0]).min().unwrap_or(u32::MAX);
            for (slot, costs) in field.iter_mut().zip(&mut costs) {
                let Some(choice) = *slot else { continue };
                let hopeless = done >= 2 && costs[0] / 2 > best;
                let bytes = self.length(choice);
                let cost = if hopeless {
                    None
                } else {
                    self.write(choice, bytes)?
                };
                let Some(cost) = cost else {
                    *slot = None;
                    *costs = [u32::MAX; TRIES];
                    continue;
                };
                // Each candidate's costs are kept in order.
                let cost = u32::try_from(cost).unwrap_or(u32::MAX);
                let place = costs[..done].partition_point(|&it| it <= cost);
                costs.copy_within(place..done, place + 1);
                costs[place] = cost;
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

    /// The median of `choice`. Cached stores that fall far behind `best` have filled the caches,
    /// so they get no further try.
    fn time(&mut self, choice: Choice, best: &Winner) -> Result<Option<Winner>, E> {
        let is_challenger = choice.plan.is_cached() && !best.choice.plan.is_cached();
        let can_fill = (self.course.caches)(choice.threads) > 0;
        self.bar = if is_challenger && can_fill {
            best.cost + best.cost / 8
        } else {
            u64::MAX
        };
        self.heat(&mut core::iter::once(choice))
    }

    /// Doubles the threads of `best`. A level stretch is no reason to stop, since the next
    /// CPUs may have paths of their own.
    fn climb(&mut self, mut best: Winner) -> Result<Winner, E> {
        let Choice { plan, mut threads } = best.choice;
        let most = self.course.threads;
        while threads < most {
            threads = most.min(2 * threads);
            match self.time(plan.on(threads), &best)? {
                Some(next) if next.cost <= best.cost + best.cost / 8 => {
                    best = best.or_better(Some(next))
                }
                _ => break,
            }
        }
        let top = best.choice.threads;
        for between in [top + top / 2, top - top / 4] {
            if top < most && between < most && !between.is_power_of_two() && between != top {
                best = best.or_better(self.time(plan.on(between), &best)?);
            }
        }
        Ok(best)
    }

    /// Times `challenger` again once it has filled the caches. Without the room for that, it
    /// stays in only if they hold the whole range.
    fn beyond_caches(&mut self, challenger: Winner, best: &Winner) -> Result<Option<Winner>, E> {
        let choice = challenger.choice;
        let caches = (self.course.caches)(choice.threads);
        let lead = caches.saturating_sub(self.dirty);
        if lead + self.length(choice) * self.course.tries as u64 > self.course.room {
            if caches < self.course.bytes {
                return Ok(None);
            }
            return Ok(Some(challenger));
        }
        if lead > 0 {
            self.write(choice, lead)?;
        }
        self.time(choice, best)
    }

    /// Runs it among `plans`. There is no winner if all of them were disqualified.
    pub fn run(self, plans: impl Iterator<Item = Plan>) -> Result<Option<Winner>, E> {
        // Adapters around the caller's iterator would get names that are too long for objtool.
        let mut field = [None; PLANS];
        for (slot, plan) in field.iter_mut().zip(plans) {
            *slot = Some(plan);
        }
        self.run_among(field)
    }

    fn run_among(mut self, plans: [Option<Plan>; PLANS]) -> Result<Option<Winner>, E> {
        let alone = |is_cached| {
            let plans = plans.into_iter().flatten();
            let kind = plans.filter(move |plan| plan.is_cached() == is_cached);
            kind.map(|plan| plan.on(1))
        };
        let streamed = self.heat(&mut alone(false))?;
        let cached = self.heat(&mut alone(true))?;
        let Some(first) = streamed.or(cached) else {
            return Ok(None);
        };
        let best = self.climb(first)?;
        let Some(mut challenger) = streamed.and(cached) else {
            return Ok(Some(best));
        };
        // Each CPU brings caches of its own, so it may gain where the other did not.
        let threads = self.course.threads.min(best.choice.threads.max(2));
        if threads > 1 {
            challenger =
                challenger.or_better(self.time(challenger.choice.plan.on(threads), &best)?);
        }
        if !challenger.beats(&best) || (self.course.caches)(1) == 0 {
            return Ok(Some(best.or_better(Some(challenger))));
        }
        Ok(Some(best.or_better(self.beyond_caches(challenger, &best)?)))
    }
}
