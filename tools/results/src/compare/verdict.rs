// SPDX-License-Identifier: GPL-2.0

//! The exit status of a comparison.

use pageinit_failure::{Failure, Result};

use super::change::Outcome;
use super::lines::{Comparison, Line};
use super::pairing::some_of;
use crate::output::escape::printable;
use crate::quantity::listed;

/// The exit status after a significant regression past the limit.
const REGRESSED: u8 = 3;

impl Comparison {
    /// Fails after a failed verification, or past `--fail-above`. A pass may come with a remark.
    pub fn verdict(&self, fail_above: Option<f64>) -> Result<Option<String>> {
        let fail = |status, text: String| Err(Failure::new(status, printable(&text)));
        if !self.failed.is_empty() {
            let names = some_of(self.failed.iter().cloned());
            return fail(Failure::WRONG, format!("verification failed for {names}"));
        }
        let Some(limit) = fail_above else {
            return Ok(None);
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
            return fail(REGRESSED, format!("regression past {limit}%: {regressed}"));
        }
        if !suspect.is_empty() {
            let message = format!(
                "too few samples to tell whether this is a regression past {limit}%: {suspect}; \
                 measure at least 4 rounds, or 4 boots, on each side"
            );
            return fail(Failure::UNABLE, message);
        }
        let remark =
            format!("no regression past {limit}% shows, but there are too few samples to be sure");
        Ok(self
            .lines
            .iter()
            .any(|line| untested(&line))
            .then_some(remark))
    }
}
