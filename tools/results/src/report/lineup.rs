// SPDX-License-Identifier: GPL-2.0

//! One figure across kernels, or across methods: the answer, in a single table.

use super::columns::{baseline, View};
use crate::compare::Change;
use crate::document::Measure;
use crate::output::escape::clipped;
use crate::output::plain::Medium;
use crate::page::{Axis, Bar, Chart, Column, Plot, Role};
use crate::quantity::{listed, when};
use crate::series::{grouped, Case, Series};
use crate::Verify;

/// Cases that measured the same work. The first is the base.
pub struct Lineup<'s, 'a> {
    /// That of the base.
    pub series: &'s Series<'a>,
    pub cases: Vec<&'s Case<'a>>,
    /// Whether the cases are kernels, in order, and not methods.
    pub of_kernels: bool,
    /// What the changes are of.
    pub measure: Measure,
}

impl<'s, 'a> Lineup<'s, 'a> {
    /// One for each thing that was timed on several kernels.
    pub fn kernels(all: &'s [Series<'a>]) -> Vec<Self> {
        let cases = all
            .iter()
            .flat_map(|series| series.cases.iter().map(move |case| (series, case)));
        let timed = cases.filter(|(_, case)| {
            (case.median(Measure::Samples).is_some() || failure(case).is_some())
                && case.tells_kernels_apart()
        });
        let alike = grouped(timed, |&(series, case)| {
            (
                series.command,
                series.clock,
                series.unit,
                series.arch,
                &case.key,
            )
        });
        let several = alike
            .into_values()
            .filter(|cases| cases.len() > 1 && cases[0].1.is_measured());
        let lineups = several.map(|cases| Self {
            series: cases[0].0,
            cases: cases.iter().map(|(_, case)| *case).collect(),
            of_kernels: true,
            measure: Measure::Samples,
        });
        lineups.collect()
    }

    /// One for each geometry of each kernel.
    pub fn methods(all: &'s [Series<'a>]) -> Vec<Self> {
        let tables = all
            .iter()
            .flat_map(|series| series.tables().map(move |cases| (series, cases)));
        let lineup = |(series, mut cases): (_, Vec<&'s Case<'a>>)| {
            let base = baseline(&cases).map(|base| &base.key);
            cases.sort_by_key(|case| Some(&case.key) != base);
            cases.retain(|case| case.median(Measure::Samples).is_some());
            let measure = match cases.first()?.median(Measure::Bind) {
                Some(_) => Measure::Bind,
                None => Measure::Samples,
            };
            Some(Self {
                series,
                cases,
                of_kernels: false,
                measure,
            })
        };
        tables.filter_map(lineup).collect()
    }

    pub fn view(&self) -> View<'_, 'a> {
        View {
            series: self.series,
            cases: &self.cases,
            measure: self.measure,
        }
    }

    pub fn name(&self, case: &Case) -> String {
        if self.of_kernels {
            return case.run.label.clone();
        }
        case.key.name()
    }

    /// The command, the geometry and, where all share it, the method.
    pub fn subject(&self) -> String {
        let key = &self.cases[0].key;
        let method = when(
            self.of_kernels && !key.method.is_empty(),
            format_args!("method {}", key.name()),
        );
        listed([self.series.command, &key.geometry.title(), &method], ", ")
    }

    /// From one case to another, if both did the same work, and did it right.
    pub fn change(&self, from: &Case, to: &Case) -> Option<Change> {
        let sound = |case: &Case| {
            case.is_comparable() || (self.of_kernels && case.verify() != Verify::Fail)
        };
        let ([a, b], _) = from.against(to, self.measure)?;
        (sound(from) && sound(to)).then(|| Change::between(&a, &b, self.series.clock))
    }

    /// The table. For mail, names are cut to keep it in one piece.
    pub fn columns(&self, for_mail: bool, of_commits: bool) -> Vec<Column> {
        let (view, cases) = (self.view(), &self.cases);
        let places = Vec::from_iter(0..cases.len());
        let changes = |header: &str, from: &dyn Fn(usize) -> Option<usize>| {
            Role::Figure.column(header, &places, |&at| {
                let change = from(at).and_then(|from| self.change(cases[from], cases[at]));
                let p = change
                    .and_then(|it| it.test)
                    .filter(|test| test.enough && !for_mail);
                let p = p.map(|test| format!(" (p={:.3})", test.p));
                change
                    .map(|change| change.to_string() + &p.unwrap_or_default())
                    .unwrap_or_default()
            })
        };
        let previous = |at: usize| cases[..at].iter().rposition(|case| case.is_measured());
        let steps = self.of_kernels && cases.len() > 2;
        let mut columns = vec![
            view.medians(self.measure.name(self.series.command)),
            view.spreads(),
            changes("vs base", &|at| (at > 0).then_some(0)),
            changes("vs previous", &|at| previous(at).filter(|_| steps)),
            view.of(Measure::Ready).medians("all written"),
            Role::Remark.column("note", cases, |case| {
                let noisy = case
                    .figure(self.measure)
                    .is_some_and(|it| it.summary.is_noisy());
                let words = [
                    when(case.verify() == Verify::Fail, "FAIL"),
                    failure(case).unwrap_or_default().to_owned(),
                    when(!case.disturbed().is_empty(), "disturbed"),
                    when(noisy, "noisy"),
                    when(case.most(|row| row.resolution) > 0, "jiffies"),
                ];
                listed(words, ", ")
            }),
        ];
        let deferred = cases.iter().any(|case| case.defers_work());
        columns.retain(|column| deferred || column.header != "all written");
        columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        let header = match (self.of_kernels, of_commits) {
            (true, true) => "commit",
            (true, false) => "kernel",
            (false, _) => "method",
        };
        let width = if for_mail {
            room_for_names(&columns)
        } else {
            usize::MAX
        };
        columns.insert(
            0,
            Role::Key.column(header, cases, |case| shortened(self.name(case), width)),
        );
        columns
    }

    /// What the comparison of the kernels' `struct page`s found, if there was one.
    pub fn findings(&self) -> String {
        if !self.of_kernels
            || self.series.command != "rebind"
            || self.cases[0].key.method != "kernel"
        {
            return String::new();
        }
        let mut others = self.cases[1..]
            .iter()
            .filter(|case| case.is_measured())
            .peekable();
        let failed = others.clone().find(|case| case.verify() == Verify::Fail);
        match failed
            .and_then(|case| Some((case, case.rows().find(|row| row.verify == Verify::Fail)?)))
        {
            Some((case, row)) => format!(
                "FAIL: \"{}\" is the first to write other bytes: {}.",
                case.run.label, row.reason
            ),
            None => when(
                others.peek().is_some() && others.all(|case| case.verify() == Verify::Pass),
                "Every struct page equals the base's.",
            ),
        }
    }

    pub fn chart(&self) -> Chart {
        let bar = |(colour, &case): (usize, &&Case)| {
            let summary = case.figure(self.measure)?.summary;
            let change = self.change(self.cases[0], case).filter(|_| colour > 0);
            Some(Bar {
                name: self.name(case),
                value: summary.median,
                interval: (summary.n > 1).then_some((summary.low, summary.high)),
                note: change.map(|change| change.to_string()).unwrap_or_default(),
                colour: colour.min(1),
            })
        };
        Chart {
            title: self.subject(),
            caption: format!(
                "Medians, and changes from the base; shorter is better. {}",
                self.series.clock.sentence()
            ),
            axis: Axis::Samples(self.series.unit),
            plot: Plot::Bars(self.cases.iter().enumerate().filter_map(bar).collect()),
        }
    }
}

/// The mark of a commit that could not be measured.
fn failure(case: &Case) -> Option<&'static str> {
    let reason = &case.rows().find(|row| row.skipped)?.reason;
    let marks = [("does not build", "no build"), ("does not boot", "no boot")];
    Some(marks.into_iter().find(|mark| reason.starts_with(mark.0))?.1)
}

/// What the other columns leave of a line of mail.
fn room_for_names(figures: &[Column]) -> usize {
    let width = |column: &Column| {
        let cells = column.cells.iter().chain([&column.header]);
        cells
            .map(|cell| Medium::Mail.escape(cell).len() + 2)
            .max()
            .unwrap_or(0)
    };
    70usize
        .saturating_sub(figures.iter().map(width).sum())
        .max(8)
}

/// At most `limit` characters of a name. Paths tend to differ at their end, and subjects sooner.
fn shortened(name: String, limit: usize) -> String {
    if name.contains(' ') {
        return clipped(name, limit);
    }
    clipped(name.chars().rev().collect(), limit)
        .chars()
        .rev()
        .collect()
}
