// SPDX-License-Identifier: GPL-2.0

//! The threads and notifiers that lazy ranges need, for as long as there can be any.

use super::{allocator::Allocator, finish::finish, reclaim::Reclaimer};
use crate::{
    base::AtomicWord,
    fill::Runtime,
    methods::in_kernel::Kernel,
    sys::{
        context::MaySleep,
        kthread::Thread,
        mm::notifiers::{Notifier, Shrinker},
        topology::Node,
    },
};
use kernel::{prelude::*, sync::Arc};

/// Hibernation reads `struct page`s under locks and copies page tables. So every range is finished
/// first, or hibernation is refused, and no bind is lazy until it is over.
pub(super) fn hibernation(allocator: &Arc<Allocator>) -> Result<Notifier> {
    let (allocator, is_paused) = (allocator.clone(), AtomicWord::default());
    Notifier::hibernation(move |context, begins| {
        let ranges = &allocator.reclaimer.ranges;
        let pause = |begins: bool| {
            if is_paused.cmpxchg((!begins).into(), begins.into()).is_ok() {
                ranges.pause(begins);
            }
        };
        pause(begins);
        let runtime = Kernel::interruptible();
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

/// What overcommit needs. Those who ask come first here, so that they end before those who answer.
pub(super) struct Overcommit {
    _out_of_memory: Notifier,
    _shrinker: Shrinker<Reclaimer>,
    _worker: Thread,
    _reclaimer: Thread,
    _reserve: Filled,
}

/// Empties the reserve when it is dropped.
struct Filled(Arc<Allocator>);

impl Drop for Filled {
    fn drop(&mut self) {
        self.0.reclaimer.set_served(false);
        self.0.reserve.empty();
    }
}

impl Overcommit {
    pub(super) fn start(context: MaySleep<'_>, allocator: &Arc<Allocator>) -> Result<Self> {
        let reserve = Filled(allocator.clone());
        // If memory is short, the thread fills it after the first fault that needs it.
        allocator.refill(context);
        let [serving, asked] = [(); 2].map(|()| allocator.reclaimer.clone());
        let reclaimer = Thread::spawn(c"pageinit-reclaim", Node::ANY, None, move |_| {
            serving.serve()
        })?;
        allocator.reclaimer.set_served(true);
        let working = allocator.clone();
        Ok(Self {
            _worker: Thread::spawn(c"pageinit-reserve", Node::ANY, None, move |context| {
                working.work(context)
            })?,
            _shrinker: Shrinker::new(allocator.reclaimer.clone())?,
            _out_of_memory: Notifier::out_of_memory(move || asked.emergency())?,
            _reclaimer: reclaimer,
            _reserve: reserve,
        })
    }
}
