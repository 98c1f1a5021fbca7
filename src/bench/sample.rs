// SPDX-License-Identifier: GPL-2.0

//! One line of `results`.

#![forbid(unsafe_code)]

use crate::{
    fill::{
        calibration::round::{Before, Cache, Check, Measurement},
        Method,
    },
    methods::Ran,
    report::reason::{Reason, ReasonSuffix},
    request::geometry::Geometry,
};
use core::fmt;

/// What one round of one method came to.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub(super) ran: Ran,
    /// The threads that were allowed to write.
    pub(super) max_threads: u32,
    pub(super) stood_down: Option<Reason>,
    pub(super) struct_pages: u64,
    pub(super) measurement: Measurement,
}

/// An outcome, with what it is the outcome of.
pub(super) struct RunSample {
    pub(super) round: u32,
    pub(super) geometry: Geometry,
    pub(super) before: Before,
    pub(super) cache: Option<Cache>,
    pub(super) pages: u64,
    pub(super) method: Method,
    pub(super) outcome: Outcome,
}

impl fmt::Display for RunSample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            geometry,
            method,
            round,
            pages,
            ..
        } = self;
        let Outcome {
            ran, struct_pages, ..
        } = self.outcome;
        let Measurement {
            elapsed, threads, ..
        } = self.outcome.measurement;
        let ns = elapsed.as_nanos();
        write!(
            f,
            "{geometry} method={method} ran={ran} threads={threads} round={round} "
        )?;
        write!(
            f,
            "pages={pages} descriptors={struct_pages} ns={ns} verify="
        )?;
        match (self.outcome.measurement.check, self.outcome.stood_down) {
            (Check::Pass, reason) => write!(f, "pass{}", ReasonSuffix(reason)),
            (Check::Fail(at), reason) => write!(f, "fail {at}{}", ReasonSuffix(reason)),
            (Check::Skipped(why), None) => write!(f, "skipped reason={why}"),
            (Check::Skipped(_), Some(why)) => write!(f, "skipped reason={why}"),
        }?;
        write!(f, " max_threads={}", self.outcome.max_threads)
    }
}
