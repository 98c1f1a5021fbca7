// SPDX-License-Identifier: GPL-2.0

//! One line of `results`.

use crate::{
    memmap::{verify::Mismatch, Geometry, Method},
    namespace::Summary,
    policy::{Because, Ran, Reason},
};
use core::fmt;

/// What verification found.
#[derive(Clone, Copy)]
pub(super) enum Check {
    Pass,
    Fail(Mismatch),
    Skipped(Reason),
}

/// What one round of one method came to.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub(super) ran: Ran,
    /// The threads that wrote.
    pub(super) threads: u32,
    /// The threads that were allowed to.
    pub(super) max_threads: u32,
    pub(super) stood_down: Option<Reason>,
    pub(super) descriptors: u64,
    pub(super) ns: u64,
    pub(super) check: Check,
}

/// An outcome, with what it is the outcome of.
pub(crate) struct Sample {
    round: u32,
    geometry: Geometry,
    pages: u64,
    method: Method,
    outcome: Outcome,
}

impl Sample {
    pub(super) fn new(round: u32, namespace: &Summary, method: Method, outcome: Outcome) -> Self {
        Self {
            round,
            geometry: namespace.geometry,
            pages: namespace.pages,
            method,
            outcome,
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            round,
            geometry,
            pages,
            method,
            ..
        } = self;
        let Outcome {
            ran,
            threads,
            max_threads,
            stood_down,
            descriptors,
            ns,
            check,
        } = self.outcome;
        write!(
            f,
            "{geometry} method={method} ran={ran} threads={threads} round={round} "
        )?;
        write!(f, "pages={pages} descriptors={descriptors} ns={ns} verify=")?;
        match check {
            Check::Pass => write!(f, "pass{}", Because(stood_down)),
            Check::Fail(at) => write!(f, "fail {at}{}", Because(stood_down)),
            Check::Skipped(why) => write!(f, "skipped{}", Because(stood_down.or(Some(why)))),
        }?;
        write!(f, " max_threads={max_threads}")
    }
}
