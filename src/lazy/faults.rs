// SPDX-License-Identifier: GPL-2.0

//! Counts the first touches of a lazy range.

#![forbid(unsafe_code)]

use crate::{base::AtomicWord, fill::Delta, sys::symbols::Symbol};

/// What the first touches of a range have cost, and who made them.
#[derive(Default)]
pub(super) struct Faults {
    pub(super) count: AtomicWord,
    pub(super) ns: AtomicWord,
    pub(super) max_ns: AtomicWord,
    callers: [(AtomicWord, AtomicWord); 8],
}

impl Faults {
    pub(super) fn add(&self, caller: u64, time: Delta) {
        let ns = time.as_nanos();
        self.count.fetch_add(1);
        self.ns.fetch_add(ns);
        self.max_ns.raise(ns);
        let mut slots = self.callers.iter();
        if let Some((_, count)) =
            slots.find(|(ip, _)| ip.cmpxchg(0, caller).err().is_none_or(|it| it == caller))
        {
            count.fetch_add(1);
        }
    }

    /// The first few places that faulted, and how often each did.
    pub(super) fn callers(&self) -> impl Iterator<Item = (Symbol, u64)> + '_ {
        let used = self.callers.iter().filter(|(_, count)| count.load() > 0);
        used.map(|(ip, count)| (Symbol::at(ip.load() as usize), count.load()))
    }
}
