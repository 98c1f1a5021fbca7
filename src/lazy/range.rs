// SPDX-License-Identifier: GPL-2.0

//! What is counted for each lazy range, and its line in the `lazy` file.

use super::{faults::Faults, vmemmap::Vmemmap};
use crate::{
    base::AtomicWord,
    fill::Pfns,
    report::output::Output,
    sys::{kthread::Thread, mm::layout::PAGE_SIZE},
};
use core::ops::Deref;
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// A vmemmap, and what is counted for it.
#[pin_data]
pub(crate) struct LazyRange {
    #[pin]
    vmemmap: Vmemmap,
    #[pin]
    pub(super) account: Account,
}

impl LazyRange {
    pub(super) fn new(vmemmap: impl PinInit<Vmemmap>) -> impl PinInit<Self> {
        pin_init!(Self { vmemmap <- vmemmap, account <- Account::new() })
    }
}

impl Deref for LazyRange {
    type Target = Vmemmap;

    fn deref(&self) -> &Vmemmap {
        &self.vmemmap
    }
}

/// The counters and the workers of one range.
#[pin_data]
pub(crate) struct Account {
    pub(super) faults: Faults,
    pub(super) peak_bytes: AtomicWord,
    pub(super) reclaimed_pages: AtomicWord,
    pub(super) refused: AtomicWord,
    /// Those of the refusals that only left it lazy, which harms nothing.
    pub(super) refused_finishes: AtomicWord,
    /// How many tasks are finishing it. Reclaim leaves it alone meanwhile.
    pub(super) finishers: AtomicWord,
    /// How many sections have been dealt out to the workers.
    pub(super) dealt: AtomicWord,
    #[pin]
    pub(super) workers: Mutex<KVec<Thread>>,
}

impl Account {
    fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            faults: Faults::default(),
            peak_bytes: AtomicWord::default(),
            reclaimed_pages: AtomicWord::default(),
            refused: AtomicWord::default(),
            refused_finishes: AtomicWord::default(),
            finishers: AtomicWord::default(),
            dealt: AtomicWord::default(),
            workers <- new_mutex!(KVec::new()),
        })
    }

    /// Stops its workers.
    pub(super) fn close(&self) {
        self.workers.lock().clear();
    }
}

/// Prints the line of `range`.
pub(super) fn show(range: &LazyRange, out: &Output<'_>) {
    let (pfns, account, ram) = (&range.geometry().all, &range.account, range.ram_bytes());
    let (pages, faults) = (pfns.pages(), &account.faults);
    write!(
        out,
        "pfn={:#x} pages={pages} written={} faults={} ram_bytes={ram} fault_ns={} max_fault_ns={} \
         device={} peak_bytes={} reclaimed_bytes={} refused={} refused_finishes={}",
        pfns.start,
        pages.saturating_sub(range.unwritten()),
        faults.count.load(),
        faults.ns.load(),
        faults.max_ns.load(),
        range.name(),
        account.peak_bytes.load().max(ram),
        account.reclaimed_pages.load() * PAGE_SIZE,
        account.refused.load(),
        account.refused_finishes.load()
    );
    for (index, (caller, count)) in faults.callers().enumerate() {
        let separator = if index == 0 { " callers=" } else { "," };
        write!(out, "{separator}{caller}:{count}");
    }
    writeln!(out);
}
