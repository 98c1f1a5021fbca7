// SPDX-License-Identifier: GPL-2.0

//! Case against case.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::change::Change;
use super::lines::{Line, Shown};
use super::pairing;
use crate::document::Measure;
use crate::quantity::listed;
use crate::series::{Case, Series};
use crate::statistics::Summary;
use crate::{Run, Verify};

/// Why some cases of two different kernels are not compared.
pub const OWN_METHODS: &str =
    "in hugetlb mode the module's own methods run no code of the kernel's, \
    so they cannot tell two kernels apart; measure with --method kernel";

/// The lines and warnings of a comparison in the making.
#[derive(Default)]
pub(super) struct Findings {
    pub lines: Vec<Line>,
    pub warnings: IndexSet<String>,
    /// Whether cases were left out for the reason in [`OWN_METHODS`].
    pub own_methods: bool,
}

impl Findings {
    /// Compares the cases that two series share; `name` goes into the titles of their tables.
    pub fn series(&mut self, base: &Series, new: &Series, name: &str) {
        let mut others: HashMap<_, _> = new.cases.iter().map(|case| (&case.key, case)).collect();
        let mut runs: Option<(&Run, &Run)> = None;
        let mut alone = Vec::new();
        for old in &base.cases {
            let Some(new) = others.remove(&old.key) else {
                alone.push(old);
                continue;
            };
            let (a, b) = (old.run, new.run);
            if !runs
                .replace((a, b))
                .is_some_and(|(x, y)| std::ptr::eq(x, a) && std::ptr::eq(y, b))
            {
                self.warnings
                    .extend(a.environment.differences(&b.environment));
            }
            if !old.tells_kernels_apart() && !a.environment.same_kernel(&b.environment) {
                self.own_methods = true;
                self.warnings
                    .insert(format!("Not compared: {OWN_METHODS}."));
            } else {
                self.case(
                    old,
                    new,
                    listed([base.command, name, &old.key.geometry.title()], " "),
                );
            }
        }
        let added = new
            .cases
            .iter()
            .filter(|case| others.contains_key(&case.key))
            .collect();
        for (side, cases) in [("base", alone), ("new", added)] {
            if !cases.is_empty() {
                let names = pairing::some_of(cases.into_iter().map(Case::describe));
                self.warnings
                    .insert(format!("Only in {side}, so not compared: {names}."));
            }
        }
    }

    fn case(&mut self, old: &Case, new: &Case, table: String) {
        if old.verify() == Verify::Fail || new.verify() == Verify::Fail {
            return;
        }
        let (run, before) = (old.run, self.lines.len());
        let counts = |key, name, base, new| Line {
            identity: old.identity(),
            measure: key,
            unit: "bytes",
            per_boot: false,
            base: Summary::exactly(base),
            new: Summary::exactly(new),
            change: Change::exactly(base, new),
            shown: Shown {
                table: table.clone(),
                case: old.key.name(),
                measure: name,
                clock: run.clock.clone(),
                unit: None,
                once: false,
            },
        };
        for &(measure, _) in &old.figures {
            if measure == Measure::Ready && !old.defers_work() && !new.defers_work() {
                continue;
            }
            let Some(([a, b], per_boot)) = old.against(new, measure) else {
                continue;
            };
            let mut line = counts(measure.key(), measure.name(&run.command), 0.0, 0.0);
            (line.base, line.new, line.per_boot) = (a.summary(), b.summary(), per_boot);
            line.change = Change::between(&a, &b, &run.clock);
            (line.unit, line.shown.unit) = (run.unit.name(), Some(run.unit));
            line.shown.once = measure.is_first();
            self.lines.push(line);
        }
        if let (Some(a), Some(b)) = (old.footprint(), new.footprint()) {
            self.lines.extend([
                counts("descriptor_bytes", "struct pages", a.0 as f64, b.0 as f64),
                counts("table_bytes", "page tables", a.1 as f64, b.1 as f64),
            ]);
        }
        self.caveats(old, new, self.lines.len() > before);
    }

    /// Warns of whatever makes the two sides of a case unlike.
    fn caveats(&mut self, old: &Case, new: &Case, compared: bool) {
        let mut warn = |text: String| self.warnings.insert(text);
        if !compared {
            warn(format!(
                "{} has no samples on one side or both, so is not compared.",
                old.describe()
            ));
            return;
        }
        for (side, case) in [("base", old), ("new", new)] {
            if !case.disturbed().is_empty() {
                warn(format!(
                    "{} was disturbed in {side}, in {}.",
                    old.key.name(),
                    case.disturbed()
                ));
            }
            // A row with too few samples says so itself.
            if case
                .figure(Measure::Samples)
                .is_some_and(|it| it.summary.is_noisy())
            {
                warn(format!(
                    "{} is noisy in {side}, which can hide a change.",
                    old.key.name()
                ));
            }
        }
        let (was, is) = (old.ran(), new.ran());
        if was != is && !was.is_empty() && !is.is_empty() {
            warn(format!(
                "{} ran as {was} in base, and as {is} in new.",
                old.key.name()
            ));
        }
        let [was, is] = [old, new].map(|case| case.most(|row| row.pages));
        if was != is && was > 0 && is > 0 {
            warn(format!(
                "{} has {was} pages in base, and {is} in new.",
                old.key.geometry.title()
            ));
        }
        if [old, new]
            .iter()
            .any(|case| case.most(|row| row.resolution) > 0)
        {
            warn("Init was read in jiffies, so a change of less than a jiffy may not show.".into());
        }
    }
}
