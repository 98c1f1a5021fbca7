// SPDX-License-Identifier: GPL-2.0

//! The judgement of one figure against another.

use std::fmt;

use serde::Serialize;

use crate::quantity::quotient;
use crate::statistics::{Sample, Test, ALPHA};
use crate::Clock;

/// The percentage within which `icount` figures count as equal: twice their repeatability.
///
/// Their rounds are nearly identical, so the test alone would report the few instructions by
/// which two boots of one kernel differ.
pub const ICOUNT_NOISE: f64 = 0.2;

/// The percentage from which a change is shown even if it cannot be tested.
pub const LARGE: f64 = 5.0;

/// What the samples show. Less is always better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Outcome {
    Better,
    Same,
    Worse,
    /// No order of so few samples could show a difference.
    TooFew,
}

impl From<Outcome> for &str {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Better => "better",
            Outcome::Same => "same",
            Outcome::Worse => "worse",
            Outcome::TooFew => "too-few-samples",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    /// Of the median, against the base's. From zero it is infinite, which JSON writes as `null`.
    #[serde(rename = "change_percent")]
    pub percent: f64,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub test: Option<Test>,
}

impl Change {
    /// Between two sets of samples.
    pub fn between(base: &Sample, new: &Sample, clock: &Clock) -> Self {
        let test = base.mann_whitney(new);
        let mut change = Self::exactly(base.median(), new.median());
        change.test = Some(test);
        if !test.enough {
            change.outcome = Outcome::TooFew;
        } else if test.p >= ALPHA || change.percent.abs() <= noise(clock) {
            change.outcome = Outcome::Same;
        }
        change
    }

    /// Between two counts, which need no test.
    pub fn exactly(base: f64, new: f64) -> Self {
        let (outcome, from_zero) = match new.total_cmp(&base) {
            std::cmp::Ordering::Less => (Outcome::Better, 0.0),
            std::cmp::Ordering::Equal => (Outcome::Same, 0.0),
            std::cmp::Ordering::Greater => (Outcome::Worse, f64::INFINITY),
        };
        let percent = quotient(100.0 * (new - base), base).unwrap_or(from_zero);
        Self {
            percent,
            outcome,
            test: None,
        }
    }

    /// Whether the median fell, proved or not.
    pub fn seems_better(&self, clock: &Clock) -> bool {
        self.percent < -noise(clock)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.outcome {
            Outcome::Better | Outcome::Worse => write!(f, "{:+.2}%", self.percent),
            Outcome::TooFew if self.percent.abs() >= LARGE => {
                write!(f, "{:+.2}% (untested)", self.percent)
            }
            Outcome::Same | Outcome::TooFew => f.write_str("~"),
        }
    }
}

fn noise(clock: &Clock) -> f64 {
    match clock {
        Clock::Icount => ICOUNT_NOISE,
        _ => 0.0,
    }
}
