// SPDX-License-Identifier: GPL-2.0

//! Decides which `struct page`s are given back, and when.
//!
//! Each frame has a stamp: the time at which a fault last asked for it, on a clock that counts
//! allocations. The oldest go first.
//!
//! The shrinker may be called from inside a DAX fault, or with the locks of a file system held. So a
//! thread does the work, and whoever asks waits for it only so long.

use super::{
    charge::Charger,
    drivers::Users,
    range::LazyRange,
    ranges::Ranges,
    states::ages::Ages,
    vmemmap::{Sweep, KEPT},
};
use crate::{
    base::AtomicWord,
    sys::{
        kthread::Wakeup,
        machine,
        mm::{layout::PAGE_SIZE, notifiers::Shrinkable},
    },
};
use core::mem::take;
use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{Arc, CondVar, CondVarTimeoutResult, Mutex},
    time::msecs_to_jiffies,
};

/// How long a task waits for the thread. It runs out only if the thread needs a lock that the task has.
const PATIENCE_NS: u64 = 2_000_000_000;

/// Finding the oldest frames takes a pass over all, so each job frees at least this share of them.
const LEAST_SHARE: u64 = 16;
/// At the cap, this share of it is freed at once.
const CAP_SHARE: u64 = 8;
/// If nothing can go, this many pages pass before the cap is tried again.
const LEAST_SLACK: u64 = 64;
/// Under pressure, frames that could not go are not offered again for this long.
const RESPITE_NS: u64 = 200_000_000;
/// Frames that a cgroup has been charged for are tried again this often.
const SETTLE_MS: u32 = 2000;

/// What has been asked of the thread, and what it has done.
#[derive(Default)]
struct Jobs {
    is_served: bool,
    wanted: u64,
    is_emergency: bool,
    begun: u64,
    done: u64,
    freed: u64,
}

/// Gives back the frames of overcommitted ranges.
#[pin_data]
pub(super) struct Reclaimer {
    pub(super) ranges: Arc<Ranges>,
    clock: AtomicWord,
    /// `max_ram`, or 0.
    cap: AtomicWord,
    /// The bytes that pass without a job although they are above the cap, since the last one failed.
    tolerated: AtomicWord,
    /// The pages that were left by the latest job that fell short, and when that was.
    stuck: [AtomicWord; 2],
    /// Rises each time that the OOM killer is about to run.
    pub(super) emergencies: AtomicWord,
    charger: Charger,
    /// The thread's task.
    thread: AtomicWord,
    #[pin]
    jobs: Mutex<Jobs>,
    #[pin]
    job_done: CondVar,
    #[pin]
    wakeup: Wakeup,
}

fn is_reclaimable(range: &LazyRange) -> bool {
    range.is_cache() && range.account.finishers.load() == 0
}

impl Reclaimer {
    pub(super) fn new(ranges: Arc<Ranges>) -> impl PinInit<Self> {
        pin_init!(Self {
            ranges,
            clock: AtomicWord::default(),
            cap: AtomicWord::default(),
            tolerated: AtomicWord::default(),
            stuck: Default::default(),
            emergencies: AtomicWord::default(),
            charger: Charger::default(),
            thread: AtomicWord::default(),
            jobs <- new_mutex!(Jobs::default()),
            job_done <- new_condvar!(),
            wakeup <- Wakeup::new(),
        })
    }

    /// The stamp for what is asked for now. 0 is older than any.
    #[inline]
    pub(super) fn now(&self) -> u64 {
        self.clock.load() + 1
    }

    /// Moves the clock on.
    pub(super) fn tick(&self) {
        self.clock.fetch_add(1);
    }

    /// Gives back the frames that `sweep` selects in the ranges that `select` does, and with
    /// `evicts` unmaps files for that. Returns how many.
    pub(super) fn give_back(
        &self,
        sweep: Sweep,
        evicts: bool,
        select: &dyn Fn(&LazyRange) -> bool,
    ) -> u64 {
        let select = |range: &LazyRange| is_reclaimable(range) && select(range);
        if evicts
            && self
                .ranges
                .sum(|range| u64::from(range.users() == Users::Files && select(range)))
                > 0
        {
            self.ranges.evict(sweep.up_to, &select);
        }
        let mut total = 0;
        for range in self.ranges.all().filter(|range| select(range)) {
            range.account.peak_bytes.raise(range.ram_bytes());
            let freed = self.ranges.sweep(range.geometry().all.start, sweep);
            range.account.reclaimed_pages.fetch_add(freed);
            total += freed;
        }
        total
    }

    /// The same for all frames, whatever their age.
    pub(super) fn give_back_all(&self, evicts: bool, select: &dyn Fn(&LazyRange) -> bool) {
        self.give_back(
            Sweep {
                up_to: KEPT,
                restamp: 0,
            },
            evicts,
            select,
        );
        self.tolerated.store(0);
    }

    /// The stamp up to which there are `count` frames. It is at most `newest`.
    #[inline(never)]
    fn oldest(&self, count: u64, newest: u64) -> u64 {
        let mut ages = Ages::default();
        for range in self.ranges.all().filter(|range| is_reclaimable(range)) {
            range.stamps(|stamp| {
                if let Some(age) = newest.checked_sub(stamp) {
                    ages.add(age);
                }
            });
        }
        newest - ages.reached_by(count)
    }

    /// Frees `wanted` frames, the oldest first, or as many as it can. Returns how many.
    fn shrink(&self, wanted: u64) -> u64 {
        let newest = self.now();
        self.tick();
        let (mut freed, mut batch) = (0, wanted);
        while freed < wanted {
            let up_to = self.oldest(batch, newest);
            freed += self.give_back(
                Sweep {
                    up_to,
                    restamp: newest + 1,
                },
                true,
                &|_| true,
            );
            if up_to == newest {
                break;
            }
            batch *= 2;
        }
        freed
    }

    fn pages(&self) -> u64 {
        self.ranges
            .sum(|range| u64::from(is_reclaimable(range)) * range.ram_pages())
    }

    fn bytes(&self) -> u64 {
        self.ranges
            .sum(|range| u64::from(is_reclaimable(range)) * range.ram_bytes())
    }

    /// Frees `wanted` frames, or more if the cap asks for that. Returns how many.
    fn job(&self, mut wanted: u64) -> u64 {
        if wanted > 0 {
            wanted = wanted.max(self.pages() / LEAST_SHARE);
        }
        let cap = self.cap.load();
        if self.is_at_cap() {
            wanted = wanted.max(self.bytes().saturating_sub(cap - cap / CAP_SHARE) / PAGE_SIZE + 1);
        }
        if wanted == 0 {
            return 0;
        }
        let (freed, slack) = (
            self.shrink(wanted),
            (cap / CAP_SHARE).max(LEAST_SLACK * PAGE_SIZE),
        );
        let bytes = self.bytes();
        self.tolerated
            .store(if freed < wanted && bytes + PAGE_SIZE > cap {
                bytes + slack
            } else {
                0
            });
        if freed < wanted {
            self.rest();
        }
        freed
    }

    /// Notes that what is left cannot be freed now.
    fn rest(&self) {
        self.stuck[0].store(self.pages());
        self.stuck[1].store(machine::now());
    }

    /// Gives back the frames that cgroups have been charged for, as far as they are idle, since a
    /// cgroup's own reclaim cannot reach them. Returns how many it freed, unless there were none.
    fn settle_debts(&self) -> Option<u64> {
        let ranges = self.ranges.all().filter(|range| is_reclaimable(range));
        let (debts, oldest) = (ranges.map(|range| range.age_debts()), Sweep::default());
        (debts.sum::<u64>() > 0).then(|| self.give_back(oldest, true, &|_| true))
    }

    /// The body of the thread.
    pub(super) fn serve(&self) {
        self.thread.store(machine::task_id() as u64);
        // When charged frames are next looked at, while there are some.
        let mut due = None;
        while match due {
            Some(_) => self.wakeup.wait_at_most(msecs_to_jiffies(SETTLE_MS)),
            None => self.wakeup.wait(),
        } {
            let (wanted, is_emergency, number) = {
                let mut jobs = self.jobs.lock();
                jobs.begun += 1;
                let least = u64::from(jobs.is_emergency) * LEAST_SLACK;
                let wanted = take(&mut jobs.wanted).max(least);
                (wanted, take(&mut jobs.is_emergency), jobs.begun)
            };
            let (mut freed, later) = (self.job(wanted), || {
                machine::now() + u64::from(SETTLE_MS) * 1_000_000
            });
            if is_emergency && freed == 0 {
                let ranges = self.ranges.all().filter(|range| is_reclaimable(range));
                let shrink = || self.settle_debts().unwrap_or(0) + self.job(wanted);
                freed = self.charger.collect(ranges, shrink);
                // Whoever asked meanwhile goes round again, and may find memory now.
                self.jobs.lock().is_emergency = false;
                due = Some(later());
            } else if due.is_some_and(|due| machine::now() >= due) {
                due = self.settle_debts().map(|_| later());
            }
            let mut jobs = self.jobs.lock();
            (jobs.done, jobs.freed) = (number, jobs.freed + freed);
            self.job_done.notify_all();
        }
        self.thread.store(0);
    }

    /// Says whether there is a thread.
    pub(super) fn set_served(&self, is_served: bool) {
        self.jobs.lock().is_served = is_served;
        self.job_done.notify_all();
    }

    fn is_the_thread(&self) -> bool {
        self.thread.load() == machine::task_id() as u64
    }

    /// Has the thread free `pages`, and what the cap asks for. Returns how many it freed meanwhile.
    pub(super) fn ask(&self, pages: u64) -> u64 {
        if self.is_the_thread() {
            return 0;
        }
        let (mut jobs, deadline) = (self.jobs.lock(), machine::now() + PATIENCE_NS);
        let (number, before) = (jobs.begun + 1, jobs.freed);
        jobs.wanted = jobs.wanted.max(pages);
        self.wakeup.wake();
        while jobs.is_served
            && jobs.done < number
            && machine::now() < deadline
            && !machine::is_killed()
            && !self.charger.is_busy()
        {
            let result = self
                .job_done
                .wait_interruptible_timeout(&mut jobs, msecs_to_jiffies(100));
            if matches!(result, CondVarTimeoutResult::Signal { .. }) {
                drop(jobs);
                machine::pause(1000);
                jobs = self.jobs.lock();
            }
        }
        if machine::now() >= deadline {
            self.rest();
        }
        jobs.freed - before
    }

    /// Whether one more frame would pass the cap. Any context may ask.
    fn is_at_cap(&self) -> bool {
        let cap = self.cap.load();
        cap > 0 && self.bytes() + PAGE_SIZE > cap.max(self.tolerated.load())
    }

    /// Makes room for one more frame under the cap, as far as that can be done.
    pub(super) fn make_room(&self) {
        if self.is_at_cap() {
            self.ask(0);
        }
    }

    pub(super) fn set_cap(&self, bytes: u64) {
        self.cap.store(bytes);
        self.tolerated.store(0);
        self.make_room();
    }

    /// The last chance before the OOM killer. A `finish` that has taken the memory gives up.
    pub(super) fn emergency(&self) -> u64 {
        self.emergencies.fetch_add(1);
        let began = machine::now();
        let deadline = began + PATIENCE_NS;
        let is_finishing = || {
            self.ranges
                .sum(|it| u64::from(it.is_cache()) * it.account.finishers.load())
                > 0
        };
        let was_finishing = is_finishing();
        while is_finishing() && machine::now() < deadline {
            machine::pause(1000);
        }
        let freed = if self.pages() > 0 && !self.is_the_thread() {
            self.jobs.lock().is_emergency = true;
            self.ask(LEAST_SLACK)
        } else {
            0
        };
        // A cgroup's own OOM killer needs the lock that our caller holds, so the caller goes round again.
        let is_charging = !self.is_the_thread()
            && (self.charger.is_busy() || self.charger.has_worked_since(began));
        if is_charging {
            machine::pause(1000);
        }
        freed + u64::from(is_charging || (was_finishing && !is_finishing()))
    }
}

impl Shrinkable for Reclaimer {
    fn count(&self, is_pressure: bool) -> u64 {
        let is_recent = machine::now().saturating_sub(self.stuck[1].load()) < RESPITE_NS;
        let stuck = if is_pressure && is_recent {
            self.stuck[0].load()
        } else {
            0
        };
        self.pages().saturating_sub(stuck)
    }

    fn scan(&self, pages: u64) -> u64 {
        self.ask(pages)
    }
}
