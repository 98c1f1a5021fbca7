// SPDX-License-Identifier: GPL-2.0

//! The last steps before the machine's OOM killer.
//!
//! Frames are charged to nobody while they can be reclaimed: a charge at the fault would cost each
//! fault, and a cgroup's own reclaim could not undo it. When none can go, each is charged to the
//! cgroup that last asked for it. A job that pins more than its limit is then killed within its own
//! cgroup.

#![forbid(unsafe_code)]

use super::{pass::Pass, Reclaimer};
use crate::{
    base::AtomicWord,
    fill::{Delta, Instant},
    sys::{context::MaySleep, mm::oom::Oom, time},
};
use kernel::prelude::*;

/// A job that has been killed gets this long to let its pages go, before the next of its cgroup is.
const RETRY: Delta = Delta::from_millis(2000);
/// And this long, before anybody outside is. A ring or a device may unpin well after the exit.
const GRACE: Delta = Delta::from_millis(10_000);

/// When a cgroup's OOM killer was last called, and when it last had a victim. 0 is never.
#[derive(Default)]
pub(super) struct Kills {
    tried: AtomicWord,
    killed: AtomicWord,
}

fn is_within(time: &AtomicWord, period: Delta) -> bool {
    time.load() != 0 && time::now() - Instant::from_nanos(time.load()) < period
}

/// Yields, as the allocator does while another task has `oom_lock`, and has it try again.
fn wait_for_victim() -> bool {
    time::pause(Delta::from_millis(1));
    true
}

impl Reclaimer {
    /// Frees memory, or has a cgroup give some up. Returns whether the allocation is to be tried again.
    pub(crate) fn avert(&self, context: MaySleep<'_>, oom: &Oom<'_>) -> bool {
        self.emergencies.fetch_add(1);
        // The thread frees the victim's frames as it lets them go.
        if is_within(&self.kills.killed, RETRY) {
            return wait_for_victim();
        }
        let nodes = (0..self.ranges.lru.nodes()).filter(|&node| oom.can_use(node));
        if self.shrink_now(context, nodes, true) > 0 {
            return true;
        }
        if !oom.may_kill() {
            return false;
        }
        let debtor = Pass::new(self, context).lists.charge_stuck();
        self.has_charged.store(1);
        self.wakeup.wake();
        let Some(debtor) = debtor else { return false };
        if !is_within(&self.kills.tried, RETRY) {
            self.kills.tried.store(time::now().as_nanos());
            self.ranges.with(debtor.pfn, |range| {
                pr_warn!(
                    "{}",
                    format_args!(
                        "lazy: over limit device={} cgroup={}: the struct pages that it pins do not fit\n",
                        range.name(),
                        debtor.cgroup
                    )
                );
            });
            if oom.kill_within(&debtor.memcg) {
                self.kills.killed.store(time::now().as_nanos());
                return true;
            }
        }
        is_within(&self.kills.killed, GRACE) && wait_for_victim()
    }
}
