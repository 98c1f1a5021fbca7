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

/// Size classes: more than the `struct page`s of the largest range need.
const CLASSES: usize = 48;

#[derive(Clone, Copy)]
struct CachedChoice {
    rules: Rules,
    ran: Ran,
    threads: u32,
}

/// The latest choice in each class.
#[pin_data]
pub(crate) struct AutoCache {
    #[pin]
    classes: Mutex<[Option<CachedChoice>; CLASSES]>,
}

impl AutoCache {
    /// An empty cache.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { classes <- new_mutex!([None; CLASSES]) })
    }

    /// Notes what won under `rules`.
    pub(crate) fn record(&self, class: u32, rules: Rules, ran: Ran, threads: u32) {
        if let Some(slot) = self.classes.lock().get_mut(class as usize) {
            *slot = Some(CachedChoice {
                rules,
                ran,
                threads,
            });
        }
    }

    /// What won under the same `rules`, and on how many threads.
    pub(crate) fn get(&self, class: u32, rules: Rules) -> Option<(Ran, u32)> {
        let cached = (*self.classes.lock().get(class as usize)?)?;
        (cached.rules == rules).then_some((cached.ran, cached.threads))
    }

    /// Prints them for `info`.
    pub(crate) fn show(&self, owner: &str, out: &Output<'_>) {
        for (class, cached) in self.classes.lock().iter().enumerate() {
            if let Some(CachedChoice { ran, threads, .. }) = cached {
                writeln!(
                    out,
                    "auto={owner} bytes={} ran={ran} threads={threads}",
                    1u64 << class
                );
            }
        }
    }
}

/// All that a calibration on one namespace depends on.
pub(crate) type Conditions = (Method, Rules, Before, Option<Cache>);

/// The choices of `auto` and `floor` on one namespace.
#[derive(Default)]
pub(crate) struct Calibrations(KVec<(Conditions, Choice)>);

impl Calibrations {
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
