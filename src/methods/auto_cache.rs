// SPDX-License-Identifier: GPL-2.0

//! What `auto` has chosen, so that it need not measure again.

#![forbid(unsafe_code)]

use super::Ran;
use crate::{fill::calibration::auto::Rules, report::output::Output, request::geometry::Map};
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// What a choice was made for. It says nothing about other memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Target {
    /// The size class of the `struct page`s.
    pub(crate) class: u32,
    pub(crate) node: u64,
    /// Whether they are in RAM or in the device.
    pub(crate) map: Map,
}

#[derive(Clone, Copy)]
struct CachedChoice {
    target: Target,
    rules: Rules,
    ran: Ran,
    threads: u32,
}

/// The latest choice for each target.
#[pin_data]
pub(crate) struct AutoCache {
    #[pin]
    choices: Mutex<KVec<CachedChoice>>,
}

impl AutoCache {
    /// An empty cache.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { choices <- new_mutex!(KVec::new()) })
    }

    /// Notes what won under `rules`. Without the memory for that, the race is run again.
    pub(crate) fn record(&self, target: Target, rules: Rules, ran: Ran, threads: u32) {
        let mut choices = self.choices.lock();
        choices.retain(|it| it.target != target);
        let _ = choices.push(
            CachedChoice {
                target,
                rules,
                ran,
                threads,
            },
            GFP_KERNEL,
        );
    }

    /// What won under the same `rules`, and on how many threads.
    pub(crate) fn get(&self, target: Target, rules: Rules) -> Option<(Ran, u32)> {
        let choices = self.choices.lock();
        let found = choices
            .iter()
            .find(|it| it.target == target && it.rules == rules);
        found.map(|it| (it.ran, it.threads))
    }

    /// Prints them for `info`.
    pub(crate) fn show(&self, owner: &str, out: &Output<'_>) {
        for CachedChoice {
            target,
            ran,
            threads,
            ..
        } in self.choices.lock().iter()
        {
            let bytes = 1u64 << target.class;
            let Target { node, map, .. } = target;
            writeln!(
                out,
                "auto={owner} bytes={bytes} ran={ran} threads={threads} node={node} map={map}"
            );
        }
    }
}
