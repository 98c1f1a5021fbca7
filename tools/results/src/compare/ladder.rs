// SPDX-License-Identifier: GPL-2.0

//! One figure across kernels, or across methods, with a row for each: the answer in a single table.

use std::hash::Hash;

use pageinit_memmap::{Method, Mode};

use super::Comparison;
use crate::change::{Change, Outcome};
use crate::output::plain::{room_beside, Medium};
use crate::page::{Axis, Bar, Column, Page, Plot, Role};
use crate::quantity::{listed, when, Scale};
use crate::series::ICOUNT_NOISE;
use crate::series::{Case, Series};
use crate::statistics::ALPHA;
use crate::view::View;
use crate::{Clock, Measure, Verify};

/// The columns that names keep in mail, however wide the figures are.
const LEAST_ROOM: usize = 20;

/// Cases that measured the same work. The first is the base.
pub struct Ladder<'a> {
    pub view: View<'a>,
    pub of: Rung,
}

/// What a row stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rung {
    Commit,
    Kernel,
    Method,
}

impl<'a> Ladder<'a> {
    /// One for each thing that was timed on several kernels.
    pub fn kernels(comparison: &'a Comparison, of_commits: bool) -> Vec<Self> {
        let of = if of_commits {
            Rung::Commit
        } else {
            Rung::Kernel
        };
        let shown =
            |case: &&Case| case.figure(Measure::Samples).is_some() || failure(case).is_some();
        let lineups = comparison.lineups.iter();
        let views = lineups.filter_map(|it| View::new(it.cases.iter().filter(shown)));
        let views = views.filter(|view| view.cases.len() > 1 && view.cases[0].is_measured());
        views.map(|view| Self { view, of }).collect()
    }

    /// One for each geometry of each kernel.
    pub fn methods(all: &'a [Series]) -> Vec<Self> {
        let ladder = |view: View<'a>| {
            let mut view = view.having(&[Measure::Samples])?;
            let base = view.base.map(|base| &base.key);
            view.cases.sort_by_key(|case| Some(&case.key) != base);
            if view.cases[0].figure(Measure::Bind).is_some() {
                view.measure = Measure::Bind;
            }
            Some(Self {
                view,
                of: Rung::Method,
            })
        };
        all.iter()
            .flat_map(View::tables)
            .filter_map(ladder)
            .collect()
    }

    pub fn name(&self, case: &Case) -> String {
        match self.of {
            Rung::Method => case.key.name(),
            _ => case.run.label.clone(),
        }
    }

    /// The command that measured it.
    pub fn command(&self) -> &str {
        match self.of {
            Rung::Commit => "series",
            _ => &self.view.run.command,
        }
    }

    /// The geometry and, where kernels share it, the method.
    pub fn work(&self) -> String {
        let key = &self.view.cases[0].key;
        let is_shared = self.of == Rung::Kernel && !key.method.is_empty();
        let method = when(is_shared, format_args!("method {}", key.name()));
        listed([key.geometry.title(), method], ", ")
    }

    /// The command and its work.
    pub fn subject(&self) -> String {
        listed([self.command(), &self.work()], ", ")
    }

    /// What ladders share if one set-up describes them: the base, the command and the clock.
    pub fn kernel(&self) -> impl Hash + Eq + use<'a> {
        let run = self.view.run;
        (run.kind(), &run.label, &run.environment.arch)
    }

    /// From one row to another, if both did the same work.
    pub fn change(&self, from: usize, to: usize) -> Option<Change> {
        let (from, to) = (self.view.cases[from], self.view.cases[to]);
        let is_alike = self.of != Rung::Method || (from.is_comparable() && to.is_comparable());
        Change::between(from, to, self.view.measure).filter(|_| is_alike)
    }

    /// The table. Mail has no room for the test's p.
    pub fn columns(&self, for_mail: bool) -> Vec<Column> {
        let (view, cases) = (&self.view, &self.view.cases);
        let places = Vec::from_iter(0..cases.len());
        let changes = |header: &str, from: &dyn Fn(usize) -> Option<usize>| {
            Role::Figure.column(header, &places, |&at| {
                let Some(change) = from(at).and_then(|from| self.change(from, at)) else {
                    return String::new();
                };
                let is_tested = change.outcome != Outcome::TooFewSamples;
                match change.p() {
                    Some(p) if is_tested && !for_mail => format!("{change} (p={p:.3})"),
                    _ => change.to_string(),
                }
            })
        };
        let medians = |measure: Measure| {
            let median = |case: &Case| Some(Scale::rounded(view.run.unit, case.median(measure)?));
            view.column(measure.name(&view.run.command), median)
        };
        let previous = |at: usize| cases[..at].iter().rposition(|case| case.is_measured());
        let steps = self.of != Rung::Method && cases.len() > 2;
        let header = ["commit", "kernel", "method"][self.of as usize];
        let last_step = if for_mail { "vs prev" } else { "vs previous" };
        let mut columns = vec![
            Role::Key.column(header, cases, |case| self.name(case)),
            medians(view.measure),
            view.spreads(),
            changes("vs base", &|at| (at > 0).then_some(0)),
            changes(last_step, &|at| previous(at).filter(|_| steps)),
        ];
        if cases.iter().any(|case| case.defers_work()) {
            columns.push(medians(Measure::Ready));
        }
        columns.push(Role::Remark.column("note", cases, |case| {
            let words = [
                when(case.verify() == Verify::Fail, "FAIL"),
                failure(case).unwrap_or_default().to_owned(),
                when(!case.disturbed().is_empty(), "disturbed"),
                when(case.is_noisy(view.measure), "noisy"),
                when(case.most(|row| row.resolution) > 0, "jiffies"),
            ];
            listed(words, ", ")
        }));

        columns
    }

    /// What the comparison of the kernels' `struct page`s found, if there was one.
    pub fn findings(&self) -> String {
        let base = self.view.cases[0];
        if self.of == Rung::Method || base.run.command != "rebind" || !base.is(Method::Kernel) {
            return String::new();
        }
        let others = self.view.cases[1..]
            .iter()
            .filter(|case| case.is_measured());
        for case in others.clone() {
            if let Some(row) = case.rows.iter().find(|row| row.verify == Verify::Fail) {
                let (label, reason) = (&case.run.label, &row.reason);
                return format!("FAIL: \"{label}\" is the first to write other bytes: {reason}.");
            }
        }
        if others.clone().map(|case| case.verify()).max() != Some(Verify::Pass) {
            return String::new();
        }
        // Older files do not say, and there it was only what was timed.
        let timed = format!("compared on {}", base.key.geometry.title());
        let reasons = others.map(|case| &case.rows[0].reason);
        let scope = listed(
            reasons.map(|it| if it.is_empty() { &timed } else { it }),
            ", or ",
        );
        format!("Every struct page equals the base's, {scope}.")
    }

    /// What the figure and a tilde stand for.
    pub fn legend(&self) -> String {
        let (run, mode) = (self.view.run, self.view.cases[0].key.geometry.mode);
        let figure = match (&*run.command, self.view.measure) {
            (_, Measure::Bind) => {
                "\"bind\" is the whole write to sysfs, with memmap_init_zone_device()."
            }
            ("pin", _) => "\"total\" is a pin and its release.",
            _ if mode.is(Mode::Hugetlb) || mode.is(Mode::Ordinary) => {
                "\"init\" is the writing of the struct pages."
            }
            _ if self.of == Rung::Method || !self.view.cases[0].is(Method::Kernel) => {
                "\"init\" is memmap_init_zone_device(), or the method in its place."
            }
            _ => "\"init\" is memmap_init_zone_device().",
        };
        let small = when(
            run.clock == Clock::Icount,
            format!(", or one within {ICOUNT_NOISE}%"),
        );
        let tilde = format!("~: no change at p < {ALPHA} (Mann-Whitney){small}.");
        listed([figure, &when(self.view.cases.len() > 1, tilde)], " ")
    }

    /// Adds its `columns`. In mail, a name that leaves the figures no room goes on in the next lines.
    pub fn add_table(&self, page: &mut Page, mut columns: Vec<Column>, for_mail: bool) {
        if for_mail {
            let room = room_beside(&columns[1..]).max(LEAST_ROOM);
            self.wrap_names(&mut columns, room);
        }
        page.table(columns);
    }

    fn wrap_names(&self, columns: &mut [Column], room: usize) {
        for row in (0..columns[0].cells.len()).rev() {
            let name = Medium::Mail.escape(&columns[0].cells[row]);
            // A subject hangs beside its number.
            let indent = match name.find(' ') {
                Some(number) if self.of == Rung::Commit && number < room / 2 => number + 1,
                _ => 2,
            };
            let indent = " ".repeat(indent);
            let options = textwrap::Options::new(room)
                .subsequent_indent(&indent)
                .word_separator(textwrap::WordSeparator::AsciiSpace)
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            let lines = textwrap::wrap(&name, options);
            for column in &mut columns[1..] {
                let blanks = vec![String::new(); lines.len() - 1];
                column.cells.splice(row + 1..row + 1, blanks);
            }
            let lines = lines.into_iter().map(String::from);
            columns[0].cells.splice(row..=row, lines);
        }
    }

    /// Adds its table and its chart to a report.
    pub fn add(&self, page: &mut Page, for_mail: bool) {
        let (View { run, measure, .. }, subject) = (&self.view, self.subject());
        page.heading(listed(
            [&subject, &run.environment.arch, &run.clock_name()],
            ", ",
        ));
        self.add_table(page, self.columns(for_mail), for_mail);
        page.say_all([self.findings(), self.legend()]);
        let bar = |(at, case): (usize, &&Case)| {
            let change = self.change(0, at).filter(|_| at > 0);
            let note = change.map(|it| it.to_string()).unwrap_or_default();
            let summary = &case.figure(*measure)?.summary;
            Some(Bar::new(self.name(case), summary, note, at.min(1)))
        };
        let bars = self.view.cases.iter().enumerate().filter_map(bar).collect();
        let clock = run.clock.sentence();
        let caption = format!("Medians, and changes from the base; shorter is better. {clock}");
        page.chart(
            &subject,
            &caption,
            Axis::Samples(run.unit),
            Plot::Bars(bars),
        );
    }
}

/// The mark of a commit that could not be measured.
fn failure(case: &Case) -> Option<&'static str> {
    let reason = &case.rows.iter().find(|row| row.skipped)?.reason;
    let marks = [("does not build", "no build"), ("does not boot", "no boot")];
    Some(marks.into_iter().find(|mark| reason.starts_with(mark.0))?.1)
}
