// SPDX-License-Identifier: GPL-2.0

//! Two sets of runs, tested for a difference.

mod change;
mod findings;
mod lines;
mod pairing;
mod tables;
mod verdict;

use pageinit_failure::Result;

pub(crate) use self::change::{Change, Outcome};
use self::findings::{Findings, OWN_METHODS};
pub use self::lines::Comparison;
use self::lines::{Side, MAX_LABEL};
use crate::environment::set_up;
use crate::output::escape::{clipped, printable, refusal};
use crate::quantity::{listed, when};
use crate::series::Series;
use crate::{Document, Verify};

/// Compares `new` with `base`.
///
/// Refuses figures from different clocks, and documents with no measurement in common.
pub fn compare(base: &Document, new: &Document) -> Result<Comparison> {
    Comparison::of(&Series::all(&base.runs), &Series::all(&new.runs))
}

/// Compares the second of a document's two labels with the first.
pub fn compare_labels(document: &Document) -> Result<Comparison> {
    let labels = document.labels();
    let &[base, new] = labels.as_slice() else {
        return Err(refusal(format_args!(
            "comparing within one file needs two labels, and it has {}; name a second file",
            labels.len()
        )));
    };
    compare_within(document, base, new)
}

/// Compares the runs of two of a document's labels.
pub fn compare_within(document: &Document, base: &str, new: &str) -> Result<Comparison> {
    let side = |label| Series::all(document.runs.iter().filter(move |run| run.label == label));
    Comparison::of(&side(base), &side(new))
}

impl Comparison {
    fn of(base: &[Series], new: &[Series]) -> Result<Self> {
        let mut found = Findings::default();
        let pairs = pairing::pair(base, new, &mut found.warnings)?;
        for &(base, new) in &pairs {
            // Where a file holds several kernels or architectures, each gets its own tables.
            let kin = pairs
                .iter()
                .filter(|pair| pair.0.command == base.command)
                .nth(1);
            let name = when(kin.is_some(), listed([base.label, base.arch], " "));
            found.series(base, new, &clipped(name, MAX_LABEL));
        }
        let mut failed = Vec::new();
        for (side, all) in [("base", base), ("new", new)] {
            if all.iter().any(Series::is_partial) {
                found.warnings.insert(format!(
                    "The {side} results are partial: a run ended early."
                ));
            }
            let cases = all.iter().flat_map(|series| &series.cases);
            let wrong = cases.filter(|case| case.verify() == Verify::Fail);
            failed.extend(wrong.map(|case| format!("{} in {side}", case.describe())));
        }
        if found.lines.is_empty() && failed.is_empty() {
            return Err(if found.own_methods {
                refusal(format_args!("nothing to compare: {OWN_METHODS}"))
            } else {
                pairing::nothing_in_common(base, new)
            });
        }
        Ok(Self {
            base: Side::of(base),
            new: Side::of(new),
            warnings: found
                .warnings
                .iter()
                .map(|warning| printable(warning))
                .collect(),
            failed,
            lines: found.lines,
        })
    }

    /// The comparison as JSON, with a final newline.
    pub fn to_json(&self) -> String {
        crate::output::escape::json(self)
    }
}

impl Side {
    fn of(all: &[Series]) -> Self {
        let runs = all.iter().flat_map(|series| &series.runs).copied();
        Self {
            label: listed(all.iter().map(|series| series.label), ", "),
            set_up: set_up(runs),
        }
    }
}
