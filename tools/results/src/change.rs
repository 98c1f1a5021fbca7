// SPDX-License-Identifier: GPL-2.0

//! The judgement of one figure against another. Every comparison, of kernels or of methods, is made here.

use std::fmt;

use serde::Serialize;

use crate::quantity::quotient;
use crate::series::{Case, ICOUNT_NOISE};
use crate::statistics::{Sample, Summary, Test, ALPHA};
use crate::{Clock, Measure, Verify};

/// The bytes within which two figures of RAM count as equal, since other work moves free memory too.
pub const RAM_NOISE: f64 = (1 << 20) as f64;

/// The percentage from which a change is shown even if it cannot be tested.
pub const LARGE: f64 = 5.0;

/// What the samples show. Less is always better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Better,
    Same,
    Worse,
    /// No order of so few samples could show a difference.
    TooFewSamples,
}

/// One measure of two cases.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    /// Whether the samples are the medians of boots.
    pub per_boot: bool,
    pub base: Summary,
    pub new: Summary,
    /// Of the median, against the base's. From zero it is infinite, which JSON writes as `null`.
    #[serde(rename = "change_percent")]
    pub percent: f64,
    pub outcome: Outcome,
    /// Exact counts need none.
    #[serde(flatten)]
    pub test: Option<Test>,
    /// Whether the change is smaller than the measure can resolve.
    #[serde(skip)]
    pub is_noise: bool,
}

impl Change {
    /// From `base` to `new`, if both have the measure and wrote the right bytes.
    pub fn between(base: &Case, new: &Case, measure: Measure) -> Option<Self> {
        let (a, b) = (base.figure(measure)?, new.figure(measure)?);
        if base.verify() == Verify::Fail || new.verify() == Verify::Fail {
            return None;
        }
        let per_boot = a.boots > 1 && b.boots > 1 && !measure.is_exact();
        let (mut summaries, mut test) = ([a.summary, b.summary], None);
        if per_boot {
            test = Some(a.sample.mann_whitney(&b.sample));
        } else if !measure.is_exact() {
            // A lone boot has only its rounds to show, and rounds compare only with rounds.
            let (a, b) = (
                Sample::new(base.rounds(measure))?,
                Sample::new(new.rounds(measure))?,
            );
            (summaries, test) = ([a.summary(), b.summary()], Some(a.mann_whitney(&b)));
        }
        let [from, to] = summaries.map(|summary| summary.median);
        let from_zero = if to > from { f64::INFINITY } else { 0.0 };
        let percent = quotient(100.0 * (to - from), from).unwrap_or(from_zero);
        let is_noise = match base.run.clock {
            _ if measure == Measure::Ram => (to - from).abs() < RAM_NOISE,
            Clock::Icount if !measure.is_bytes() => percent.abs() <= ICOUNT_NOISE,
            _ => to == from,
        };
        let outcome = match test {
            Some(test) if !test.enough => Outcome::TooFewSamples,
            _ if is_noise || test.is_some_and(|test| test.p >= ALPHA) => Outcome::Same,
            _ if to < from => Outcome::Better,
            _ => Outcome::Worse,
        };
        let [base, new] = summaries;
        Some(Self {
            per_boot,
            base,
            new,
            percent,
            outcome,
            test,
            is_noise,
        })
    }

    /// The test's p, unless the change is too small for that to mean anything.
    pub fn p(&self) -> Option<f64> {
        let p = self.test?.p;
        (!self.is_noise || p >= ALPHA).then_some(p)
    }

    /// Whether the median fell: provably, or where nothing can be proved, at all.
    pub fn seems_better(&self) -> bool {
        self.outcome != Outcome::Same && self.percent < 0.0 && !self.is_noise
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.outcome {
            Outcome::Better | Outcome::Worse => write!(f, "{:+.2}%", self.percent),
            Outcome::TooFewSamples if self.percent.abs() >= LARGE && !self.is_noise => {
                write!(f, "{:+.2}% (untested)", self.percent)
            }
            Outcome::Same | Outcome::TooFewSamples => f.write_str("~"),
        }
    }
}
