// SPDX-License-Identifier: GPL-2.0

//! Makes a memory cgroup pay for the frames that it keeps from being freed.
//!
//! Frames are charged to nobody while they can be reclaimed. When the OOM killer is about to run
//! and none can, each is charged to the cgroup that last asked for it. A job that has pinned more
//! than its limit then meets its own cgroup's OOM killer, and not that of the whole machine.

use super::range::Range;
use crate::{
    sys::{frames::Effort, machine},
    AtomicWord,
};
use kernel::{prelude::*, sync::Arc};

/// The machine's OOM killer waits this long for one charge.
const PATIENCE_NS: u64 = 10_000_000_000;

/// A job that has been killed gets this many pauses to let its pages go.
const PAUSES: u32 = 20;
const PAUSE_US: i64 = 100_000;

/// Charges frames, on one thread.
#[derive(Default)]
pub(super) struct Charger {
    /// When the present step began, or 0.
    since: AtomicWord,
}

impl Charger {
    /// Whether it is at work, and so may yet free some memory.
    pub(super) fn is_busy(&self) -> bool {
        let since = self.since.load();
        since != 0 && machine::now().saturating_sub(since) < PATIENCE_NS
    }

    /// Charges the frames of `range`, up to the first that fits only after a kill. Returns whether
    /// there was one.
    fn charge(&self, range: &Range) -> bool {
        let mut hopeless = None;
        for mut debt in range.debts() {
            self.since.store(machine::now());
            if hopeless == Some(debt.cgroup()) || debt.charge(Effort::Reclaim) {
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
            hopeless = Some(debt.cgroup());
        }
        false
    }

    /// Charges what is left of `ranges`. After a kill it calls `shrink`, and returns what that freed.
    pub(super) fn collect(
        &self,
        mut ranges: impl Iterator<Item = Arc<Range>>,
        shrink: impl Fn() -> u64,
    ) -> u64 {
        let has_killed = ranges.any(|range| self.charge(&range));
        let mut tries = (0..if has_killed { PAUSES } else { 0 }).map(|_| {
            self.since.store(machine::now());
            machine::pause(PAUSE_US);
            shrink()
        });
        let freed = tries.find(|&freed| freed > 0);
        self.since.store(0);
        freed.unwrap_or(0)
    }
}
