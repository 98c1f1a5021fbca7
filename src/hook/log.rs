// SPDX-License-Identifier: GPL-2.0

//! The latest calls that the hook saw.

#![forbid(unsafe_code)]

use super::intercepted::bind::Pace;
use crate::{
    fill::{Delta, Method, Pfn, Pfns},
    methods::Ran,
    report::{
        output::Output,
        reason::{Reason, ReasonSuffix},
    },
    sys::{
        mm::{
            layout::PAGE_SIZE,
            owner::Name,
            pagemaps::{self, DeviceRange},
        },
        time,
    },
    text::{named, refusal::Refusal, Named},
};
use core::fmt;
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// The most calls that are kept.
pub(crate) const MAX_BINDS: usize = 1024;

/// The kernel log gets this many of them in each minute.
const LOGGED: u32 = 32;
const MINUTE: Delta = Delta::from_millis(60_000);

named! {
    /// When this kind of bind was compared with the kernel's result.
    pub(super) enum Proved {
        This = "this",
        Earlier = "earlier",
        Never = "none",
    }
}

/// How a call was served.
#[derive(Clone, Copy)]
pub(super) struct BindOutcome {
    pub(super) ran: Ran,
    pub(super) threads: u32,
    /// Whether every byte was compared with the kernel's result.
    pub(super) verified: bool,
    pub(super) proof: Proved,
    pub(super) reason: Option<Reason>,
}

impl BindOutcome {
    /// By the kernel.
    pub(super) fn kernels(reason: Option<Reason>) -> Self {
        Self {
            ran: Ran::Kernel,
            threads: 1,
            verified: false,
            proof: Proved::Never,
            reason,
        }
    }
}

/// One line of `binds`.
pub(super) struct BindRecord {
    pub(super) asked: DeviceRange,
    /// `None` under `observe`.
    pub(super) method: Option<Method>,
    pub(super) work: BindOutcome,
    pub(super) elapsed: Delta,
    /// The kernel's, on the part that it wrote.
    pub(super) seed: Pace,
    pub(super) device: Name,
    /// Seconds since 1970.
    pub(super) time: i64,
}

impl fmt::Display for BindRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { asked, work, .. } = self;
        let ns = self.elapsed.as_nanos();
        write!(
            f,
            "mode={} pfn={:#x} node={} pages={} method={} ran={} ns={ns} threads={} align={} map={} verify={}{} device={} time={} proof={} seed_pages={} seed_ns={}",
            asked.memory.map_or("unknown", Named::name),
            asked.pfns.start,
            asked.node.id(),
            asked.pfns.pages(),
            self.method.map_or("observe", Named::name),
            work.ran,
            work.threads,
            PAGE_SIZE.wrapping_shl(asked.order),
            asked.map(),
            match work.reason {
                Some(Reason::Mismatch) => "fail",
                _ if work.verified => "pass",
                _ => "skipped",
            },
            ReasonSuffix(work.reason),
            self.device,
            self.time,
            work.proof,
            self.seed.pages,
            self.seed.elapsed.as_nanos()
        )
    }
}

struct Ring {
    records: KVVec<BindRecord>,
    /// Overwritten so far. Modulo the length, it is the index of the oldest.
    dropped: usize,
    /// The minute of the latest log line.
    minute: u64,
    /// The lines that were logged in it.
    logged: u32,
    /// The first PFN of each range that should have been served, and was not when it was last bound.
    missed: KVec<Pfn>,
    mismatches: u64,
}

impl Default for Ring {
    fn default() -> Self {
        Self {
            records: KVVec::new(),
            dropped: 0,
            minute: 0,
            logged: 0,
            missed: KVec::new(),
            mismatches: 0,
        }
    }
}

/// What has gone wrong since the load.
pub(crate) struct Totals {
    /// Binds whose bytes differed from the kernel's.
    pub(crate) mismatches: u64,
    /// Missed ranges that are still bound.
    pub(crate) missed: usize,
}

/// A ring of records.
#[pin_data]
pub(crate) struct Binds {
    #[pin]
    ring: Mutex<Ring>,
}

impl Binds {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { ring <- new_mutex!(Ring::default()) })
    }

    /// Gets the ring's memory, so that no bind has to.
    pub(super) fn allocate(&self) -> Result<(), Refusal> {
        let records = &mut self.ring.lock().records;
        Ok(records.reserve(MAX_BINDS - records.len(), GFP_KERNEL)?)
    }

    /// Keeps `record`, and logs it for machines whose debugfs is closed.
    pub(super) fn add(&self, record: BindRecord) {
        let mut ring = self.ring.lock();
        let minute = time::now().periods(MINUTE);
        if ring.minute != minute {
            ring.minute = minute;
            ring.logged = 0;
        }
        if ring.logged < LOGGED {
            ring.logged += 1;
            pr_info!("{}", format_args!("bind: {record}\n"));
        }
        if record.work.reason == Some(Reason::Mismatch) {
            ring.mismatches += 1;
        }
        ring.note(&record.asked, record.work.reason.is_some_and(is_a_miss));
        ring.push(record);
    }

    /// Counts a range that was bound before the hook was there.
    pub(super) fn miss(&self, range: &DeviceRange) {
        self.ring.lock().note(range, true);
    }

    /// The counts for `info`.
    pub(crate) fn totals(&self) -> Totals {
        let ring = self.ring.lock();
        let bound = ring.missed.iter().filter(|&&pfn| pagemaps::is_bound(pfn));
        Totals {
            mismatches: ring.mismatches,
            missed: bound.count(),
        }
    }

    /// Forgets them all.
    pub(crate) fn clear(&self) {
        let mut ring = self.ring.lock();
        ring.records.clear();
        ring.dropped = 0;
    }

    /// The lines of the file.
    pub(crate) fn records(&self) -> usize {
        let ring = self.ring.lock();
        ring.records.len() + usize::from(ring.dropped > 0)
    }

    /// Prints one of them.
    pub(crate) fn show(&self, line: usize, out: &Output<'_>) {
        let ring = self.ring.lock();
        match ring.get(line) {
            Some(record) => writeln!(out, "{record}"),
            None if ring.dropped > 0 => writeln!(out, "dropped={}", ring.dropped),
            None => {}
        }
    }
}

/// Whether a range that is not served for `reason` is one that the setting was meant for.
fn is_a_miss(reason: Reason) -> bool {
    !matches!(
        reason,
        Reason::Small | Reason::Unaligned | Reason::Driver | Reason::Device | Reason::MapDev
    )
}

impl Ring {
    fn note(&mut self, range: &DeviceRange, is_missed: bool) {
        self.missed.retain(|pfn| !range.all.contains(pfn));
        if is_missed && self.missed.len() < MAX_BINDS {
            // Without the memory for that, only the log has it.
            let _ = self.missed.push(range.pfns.start, GFP_KERNEL);
        }
    }

    fn push(&mut self, record: BindRecord) {
        if self.records.len() < MAX_BINDS {
            // The hook is never armed without the room.
            let _ = self.records.push_within_capacity(record);
        } else {
            self.records[self.dropped % MAX_BINDS] = record;
            self.dropped += 1;
        }
    }

    /// The record that is `age` after the oldest.
    fn get(&self, age: usize) -> Option<&BindRecord> {
        if age >= self.records.len() {
            return None;
        }
        Some(&self.records[(self.dropped + age) % MAX_BINDS])
    }
}
