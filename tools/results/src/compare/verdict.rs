// SPDX-License-Identifier: GPL-2.0

//! The exit status of a comparison.

use super::pairing::some_of;
use super::{Comparison, Line, Outcome};
use crate::output::printable;
use crate::quantity::listed;

/// How `compare` ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The exit status.
    pub status: u8,
    /// What to print on standard error.
    pub message: Option<String>,
}

impl Verdict {
    /// Nothing failed, and nothing regressed past the limit.
    pub const DONE: u8 = 0;
    /// A verification failed, on either side.
    pub const FAILED: u8 = 1;
    /// A significant regression is past the limit.
    pub const REGRESSED: u8 = 3;
    /// A median is past the limit, with too few samples to test. `git bisect run` skips this.
    pub const UNDECIDED: u8 = 125;

    fn new(status: u8, message: String) -> Self {
        Self {
            status,
            message: Some(printable(&message)),
        }
    }
}

impl Comparison {
    /// Judges the comparison; `fail_above` is `--fail-above`'s percentage.
    pub fn verdict(&self, fail_above: Option<f64>) -> Verdict {
        if !self.failed.is_empty() {
            let names = some_of(self.failed.iter().cloned());
            return Verdict::new(Verdict::FAILED, format!("verification failed for {names}"));
        }
        let done = Verdict {
            status: Verdict::DONE,
            message: None,
        };
        let Some(limit) = fail_above else {
            return done;
        };
        // A first bind is a single sample in most runs, and must not leave each of them undecided.
        let only_firsts = self.lines.iter().all(|line| line.shown.once);
        let untested = |line: &&Line| {
            line.change.outcome == Outcome::TooFew && (only_firsts || !line.shown.once)
        };
        let past = || self.lines.iter().filter(|line| line.change.percent > limit);
        let name = |line: &Line| {
            let name = listed(
                [&line.shown.table, &line.shown.case, line.shown.measure],
                " ",
            );
            format!("{name} {:+.2}%", line.change.percent)
        };
        let regressed = some_of(
            past()
                .filter(|line| line.change.outcome == Outcome::Worse)
                .map(name),
        );
        let suspect = some_of(past().filter(untested).map(name));
        if !regressed.is_empty() {
            Verdict::new(
                Verdict::REGRESSED,
                format!("regression past {limit}%: {regressed}"),
            )
        } else if !suspect.is_empty() {
            let message = format!(
                "too few samples to tell whether this is a regression past {limit}%: {suspect}; \
                 measure at least 4 rounds, or 4 boots, on each side"
            );
            Verdict::new(Verdict::UNDECIDED, message)
        } else if self.lines.iter().any(|line| untested(&line)) {
            let message = format!(
                "no regression past {limit}% shows, but there are too few samples to be sure"
            );
            Verdict::new(Verdict::DONE, message)
        } else {
            done
        }
    }
}
