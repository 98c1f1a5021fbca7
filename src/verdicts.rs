// SPDX-License-Identifier: GPL-2.0

//! What `auto` has chosen, so that it need not measure again.

use crate::{
    memmap::{
        auto::Rules,
        round::{Before, Cache},
        Choice, Method,
    },
    policy::Ran,
    sys::debugfs::Output,
};
use kernel::{alloc::AllocError, new_mutex, prelude::*, sync::Mutex};

/// Size classes: more than the descriptors of the largest range need.
const CLASSES: usize = 48;

#[derive(Clone, Copy)]
struct Verdict {
    rules: Rules,
    ran: Ran,
    threads: u32,
}

/// The latest choice in each class.
#[pin_data]
pub(crate) struct Verdicts {
    #[pin]
    classes: Mutex<[Option<Verdict>; CLASSES]>,
}

impl Verdicts {
    /// None yet.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { classes <- new_mutex!([None; CLASSES]) })
    }

    /// Notes what won under `rules`.
    pub(crate) fn record(&self, class: u32, rules: Rules, ran: Ran, threads: u32) {
        if let Some(slot) = self.classes.lock().get_mut(class as usize) {
            *slot = Some(Verdict {
                rules,
                ran,
                threads,
            });
        }
    }

    /// What won under the same `rules`, and on how many threads.
    pub(crate) fn get(&self, class: u32, rules: Rules) -> Option<(Ran, u32)> {
        let verdict = (*self.classes.lock().get(class as usize)?)?;
        (verdict.rules == rules).then_some((verdict.ran, verdict.threads))
    }

    /// Prints them for `info`.
    pub(crate) fn show(&self, owner: &str, out: &Output<'_>) {
        for (class, verdict) in self.classes.lock().iter().enumerate() {
            if let Some(Verdict { ran, threads, .. }) = verdict {
                writeln!(
                    out,
                    "auto={owner} bytes={} ran={ran} threads={threads}",
                    1u64 << class
                );
            }
        }
    }
}

/// All that a rehearsal on one namespace depends on.
pub(crate) type Conditions = (Method, Rules, Before, Option<Cache>);

/// The choices of `auto` and `floor` on one namespace.
#[derive(Default)]
pub(crate) struct Rehearsed(KVec<(Conditions, Choice)>);

impl Rehearsed {
    /// What won under `conditions`.
    pub(crate) fn get(&self, conditions: Conditions) -> Option<Choice> {
        let found = self.0.iter().find(|(under, _)| *under == conditions);
        found.map(|&(_, choice)| choice)
    }

    /// Notes a winner. There are only so many conditions, which bounds the list.
    pub(crate) fn add(&mut self, conditions: Conditions, choice: Choice) -> Result<(), AllocError> {
        self.0.push((conditions, choice), GFP_KERNEL)
    }
}
