// SPDX-License-Identifier: GPL-2.0

//! What is counted for each lazy range, and its line in the `lazy` file.

#![forbid(unsafe_code)]

use super::{faults::Faults, vmemmap::Vmemmap};
use crate::{
    base::AtomicWord,
    fill::{Delta, Instant, Pfn, Pfns},
    report::output::Output,
    sys::{
        kthread::Thread,
        mm::layout::{PAGE_SIZE, SECTION_PAGES, SUBSECTION_PAGES},
        per_cpu::{self, PerCpu},
        time,
    },
};
use core::ops::{Deref, Range};
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// A frame that is needed is a refault if reclaim took it less than this long ago.
const REFAULT_WINDOW: Delta = Delta::from_millis(10_000);

/// What reclaim has taken from a section.
#[derive(Default)]
struct Taken {
    /// One bit for each subsection that it has ever taken from.
    subsections: AtomicWord,
    latest: AtomicWord,
}

fn subsection_bit(pfn: Pfn) -> u64 {
    1 << (pfn / SUBSECTION_PAGES % u64::from(u64::BITS))
}

/// A vmemmap, and what is counted for it.
#[pin_data]
pub(crate) struct LazyRange {
    vmemmap: Vmemmap,
    /// One for each section, if it is overcommitted.
    taken: KVVec<Taken>,
    /// Some of the file systems whose faults have needed frames, each in the place for its address.
    file_systems: [AtomicWord; 7],
    #[pin]
    pub(super) account: Account,
}

impl LazyRange {
    pub(super) fn new(vmemmap: Vmemmap) -> impl PinInit<Self, Error> {
        let sections = usize::from(vmemmap.is_overcommitted()) * vmemmap.geometry().sections();
        try_pin_init!(Self {
            vmemmap,
            taken: per_cpu::defaults(sections)?,
            file_systems: Default::default(),
            account <- Account::new(),
        })
    }

    /// The bytes of its records, which grow with its size and cannot be given back.
    pub(super) fn record_bytes(&self) -> u64 {
        self.vmemmap.record_bytes() + size_of_val(&*self.taken) as u64
    }

    /// All that it has in RAM.
    pub(super) fn ram_bytes(&self) -> u64 {
        self.ram_pages() * PAGE_SIZE + self.record_bytes()
    }

    fn taken(&self, pfn: Pfn) -> Option<&Taken> {
        let index = (pfn / SECTION_PAGES).checked_sub(self.geometry().all.start / SECTION_PAGES)?;
        self.taken.get(index as usize)
    }

    /// Notes that reclaim is about to take the group of `pfns`.
    pub(super) fn note_taken(&self, pfns: &Range<Pfn>, now: Instant) {
        if let Some(taken) = self.taken(pfns.start) {
            taken
                .subsections
                .store(taken.subsections.load() | subsection_bit(pfns.start));
            taken.latest.store(now.as_nanos());
        }
    }

    /// When reclaim last took from the section of `pfn`, if it has ever taken from around that page.
    pub(crate) fn taken_at(&self, pfn: Pfn) -> Option<Instant> {
        let head = self.units(pfn..pfn + 1).start;
        let taken = self
            .taken(head)
            .filter(|it| it.subsections.load() & subsection_bit(head) != 0)?;
        Some(Instant::from_nanos(taken.latest.load()))
    }

    /// Counts the `frames` that a fault needs for `pfn`, if they are refaults. Any context may call it.
    pub(super) fn count_refaults(&self, pfn: Pfn, frames: u64) {
        if self
            .taken_at(pfn)
            .is_some_and(|taken| time::now_anywhere() < taken + REFAULT_WINDOW)
        {
            self.account.refaults.here().fetch_add(frames);
        }
    }

    fn place_of(&self, file_system: usize) -> &AtomicWord {
        &self.file_systems[file_system % self.file_systems.len()]
    }

    /// Notes that a file system has pages of it.
    pub(super) fn note_file_system(&self, file_system: usize) {
        if self.place_of(file_system).load() != file_system as u64 {
            self.place_of(file_system).store(file_system as u64);
        }
    }

    /// Forgets that again. Returns whether it was noted.
    pub(super) fn forget_file_system(&self, file_system: usize) -> bool {
        self.place_of(file_system)
            .cmpxchg(file_system as u64, 0)
            .is_ok()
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
    refaults: PerCpu<AtomicWord>,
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
    fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            faults: Faults::default(),
            peak_bytes: AtomicWord::default(),
            reclaimed_pages: AtomicWord::default(),
            refaults: PerCpu::new()?,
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
         device={} peak_bytes={} reclaimed_bytes={} refused={} refused_finishes={} refaults={}",
        pfns.start,
        pages.saturating_sub(range.unwritten()),
        faults.count.load(),
        faults.ns.load(),
        faults.max_ns.load(),
        range.name(),
        account.peak_bytes.load().max(ram),
        account.reclaimed_pages.load() * PAGE_SIZE,
        account.refused.load(),
        account.refused_finishes.load(),
        account.refaults.iter().map(AtomicWord::load).sum::<u64>()
    );
    for (index, (caller, count)) in faults.callers().enumerate() {
        let separator = if index == 0 { " callers=" } else { "," };
        write!(out, "{separator}{caller}:{count}");
    }
    writeln!(out);
}
