// SPDX-License-Identifier: GPL-2.0

//! Makes a memory cgroup pay for the frames that it keeps from being freed.
//!
//! Frames are charged to nobody while they can be reclaimed. When the OOM killer is about to run
//! and none can, each is charged to the cgroup that last asked for it. A job that has pinned more
//! than its limit then meets its own cgroup's OOM killer, and not that of the whole machine.

use super::range::LazyRange;
use crate::{
    base::AtomicWord,
    sys::{machine, mm::frames::Effort},
};
use kernel::{prelude::*, sync::Arc};

/// The machine's OOM killer waits this long for one charge.
const PATIENCE_NS: u64 = 10_000_000_000;

/// A job that has been killed gets this many pauses to let its pages go.
const PAUSES: u32 = 20;
const PAUSE_US: i64 = 100_000;

/// After this many cgroups in which nothing could be killed, no more are charged.
const MOST_HOPELESS: usize = 8;

/// Charges frames, on one thread.
#[derive(Default)]
pub(super) struct Charger {
    /// When the latest step began, or 0.
    latest: AtomicWord,
    is_working: AtomicWord,
}

impl Charger {
    /// Whether it is at work, and so may yet free some memory.
    pub(super) fn is_busy(&self) -> bool {
        self.is_working.load() != 0
            && machine::now().saturating_sub(self.latest.load()) < PATIENCE_NS
    }

    /// Whether it has taken a step since `time`.
    pub(super) fn has_worked_since(&self, time: u64) -> bool {
        self.latest.load() > time
    }

    fn step(&self) {
        self.latest.store(machine::now());
        self.is_working.store(1);
    }

    /// Charges the frames of `range`, up to the first that fits only after a kill. Returns whether
    /// a job may have been killed.
    fn charge(&self, range: &LazyRange) -> bool {
        let (mut hopeless, mut count) = ([0; MOST_HOPELESS], 0);
        for mut debt in range.debts() {
            self.step();
            let is_hopeless = count == MOST_HOPELESS || hopeless.contains(&debt.cgroup());
            if is_hopeless || debt.charge(Effort::Reclaim) {
                continue;
            }
            pr_warn!(
                "{}",
                format_args!(
                    "lazy: over limit device={} cgroup={}: the struct pages that it pins do not fit\n",
                    range.name(),
                    debt.cgroup()
                )
            );
            if debt.charge(Effort::Kill) {
                return true;
            }
            hopeless[count] = debt.cgroup();
            count += 1;
        }
        // The charge also fails if the last victim's memory is not back yet.
        count > 0
    }

    /// Charges what is left of `ranges`. After a kill it calls `shrink`, and returns what that freed.
    pub(super) fn collect(
        &self,
        mut ranges: impl Iterator<Item = Arc<LazyRange>>,
        shrink: impl Fn() -> u64,
    ) -> u64 {
        let has_killed = ranges.any(|range| self.charge(&range));
        let mut tries = (0..if has_killed { PAUSES } else { 0 }).map(|_| {
            self.step();
            machine::pause(PAUSE_US);
            shrink()
        });
        let freed = tries.find(|&freed| freed > 0);
        self.is_working.store(0);
        freed.unwrap_or(0)
    }
}
