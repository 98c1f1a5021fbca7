// SPDX-License-Identifier: GPL-2.0

//! The threads and notifiers that lazy ranges need, for as long as there can be any.

#![forbid(unsafe_code)]

use super::{allocator::Allocator, finish::finish, reclaim::Reclaimer};
use crate::{
    base::AtomicWord,
    fill::{Delta, Runtime},
    methods::in_kernel::Kernel,
    sys::{
        context::MaySleep, hibernation::Notifier, kthread::Thread, mm::shrinker::Shrinker, time,
        topology::Node,
    },
};
use kernel::{prelude::*, sync::Arc, time::msecs_to_jiffies};

/// Hibernation reads `struct page`s under locks and copies page tables. So every range is finished
/// first, or hibernation is refused, and no bind is lazy until it is over.
pub(super) fn hibernation(allocator: &Arc<Allocator>) -> Result<Notifier> {
    let (allocator, is_paused) = (allocator.clone(), AtomicWord::default());
    Notifier::new(move |context, begins| {
        let ranges = &allocator.reclaimer.ranges;
        let pause = |begins: bool| {
            if is_paused.cmpxchg((!begins).into(), begins.into()).is_ok() {
                ranges.pause(begins);
            }
        };
        pause(begins);
        let runtime = Kernel::interruptible(context);
        let mut unfinished = ranges.all().filter(|_| begins);
        let result = unfinished
            .try_for_each(|range| finish(context, &allocator, &range, &|| runtime.stopped()));
        result.map_err(|why| {
            pr_notice!("{}", format_args!("lazy: no hibernation: {why}\n"));
            pause(false);
            ENOMEM
        })
    })
}

/// The body of the thread, which does what faults and direct reclaim must not wait for.
fn work(context: MaySleep<'_>, allocator: &Allocator) {
    const TIDY_MS: u32 = 1000;
    let reclaimer = &allocator.reclaimer;
    let mut due = None;
    while match due {
        Some(_) => reclaimer.wakeup.wait_at_most(msecs_to_jiffies(TIDY_MS)),
        None => reclaimer.wakeup.wait(),
    } {
        reclaimer.ranges.free_tables(context);
        allocator.help(context);
        if due.take_if(|due| time::now() >= *due).is_some() {
            reclaimer.tidy(context);
        }
        if due.is_none() && reclaimer.is_untidy() {
            due = Some(time::now() + Delta::from_millis(TIDY_MS.into()));
        }
    }
    reclaimer.ranges.free_tables(context);
    allocator.reserve.empty();
}

/// What overcommit needs.
pub(super) struct Overcommit {
    _shrinker: Shrinker<Reclaimer>,
    _worker: Thread,
}

impl Overcommit {
    pub(super) fn start(context: MaySleep<'_>, allocator: &Arc<Allocator>) -> Result<Self> {
        allocator.reclaimer.ranges.start_caching(context)?;
        let working = allocator.clone();
        let services = Self {
            _shrinker: Shrinker::new(allocator.reclaimer.clone())?,
            _worker: Thread::spawn(c"pageinit-reclaim", Node::ANY, None, move |context| {
                work(context, &working)
            })?,
        };
        // If memory is short, the thread fills it after the first fault that needs it.
        allocator.refill(context);
        Ok(services)
    }
}
