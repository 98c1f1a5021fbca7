// SPDX-License-Identifier: GPL-2.0

//! The columns and charts that several tables share.

use pageinit_memmap::request::PinMethod;
use pageinit_memmap::Method;

use crate::change::Change;
use crate::page::{Axis, Bar, Column, Page, Plot, Role};
use crate::quantity::{counted, decimal, listed, quotient, ratio, spread, when, Scale};
use crate::series::{grouped, Case, Figure, Series};
use crate::{Measure, Run, Unit, Verify};

/// A sample's median for each page.
pub fn per_page(case: &Case, measure: Measure) -> Option<f64> {
    quotient(case.median(measure)?, case.most(|row| row.pages) as f64)
}

/// One measure of the cases of one table. There is at least one.
#[derive(Clone)]
pub struct View<'a> {
    pub cases: Vec<&'a Case<'a>>,
    pub measure: Measure,
    /// The run of the first case, which has the command and the clock of all.
    pub run: &'a Run,
    /// The case that ratios refer to: `kernel`, or else `slow`, or for pins `page`.
    pub base: Option<&'a Case<'a>>,
}

impl<'a> View<'a> {
    /// The main measure of `cases`, if there are any.
    pub fn new(cases: impl IntoIterator<Item = &'a Case<'a>>) -> Option<Self> {
        let cases = Vec::from_iter(cases);
        let rank = |&case: &&'a Case<'a>| {
            let kinds = [
                case.is(Method::Kernel),
                case.is(Method::Slow),
                case.is(PinMethod::Page),
            ];
            let rank = kinds
                .iter()
                .position(|&is| is && case.is_comparable() && case.is_measured())?;
            Some(((rank, case.most(|row| row.threads)), case))
        };
        let base = cases.iter().filter_map(rank).min_by_key(|it| it.0);
        Some(Self {
            run: cases.first()?.run,
            base: base.map(|it| it.1),
            measure: Measure::Samples,
            cases,
        })
    }

    /// One for each geometry of a series.
    pub fn tables(series: &'a Series) -> impl Iterator<Item = Self> {
        let tables = grouped(&series.cases, |&case| &case.key.geometry);
        tables.into_values().filter_map(Self::new)
    }

    /// The same cases under another measure.
    pub fn of(&self, measure: Measure) -> Self {
        Self {
            measure,
            ..self.clone()
        }
    }

    /// Those cases that have any of `measures`, under the first of them.
    pub fn having(&self, measures: &[Measure]) -> Option<Self> {
        let has = |case: &&Case| measures.iter().any(|&it| case.figure(it).is_some());
        Some(Self::new(self.cases.iter().copied().filter(has))?.of(measures[0]))
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.cases.iter().filter_map(|it| it.figure(self.measure))
    }

    pub fn is_empty(&self) -> bool {
        self.figures().next().is_none()
    }

    pub fn scale(&self) -> Scale {
        Scale::of(self.run.unit, self.figures().map(|it| it.summary.median))
    }

    /// The baseline's median over the case's.
    pub fn gain(&self, case: &Case, measure: Measure) -> Option<f64> {
        let gain = quotient(self.base?.median(measure)?, case.median(measure)?);
        gain.filter(|_| case.is_comparable())
    }

    /// The same for this measure, as a factor; empty where there is none.
    pub fn ratio(&self, case: &Case) -> String {
        let gain = self.gain(case, self.measure);
        gain.map(|gain| ratio(gain, 1.0)).unwrap_or_default()
    }

    /// A column of figures, with an empty cell wherever `cell` has none.
    pub fn column(&self, header: &str, cell: impl Fn(&Case) -> Option<String>) -> Column {
        Role::Figure.column(header, &self.cases, |case| cell(case).unwrap_or_default())
    }

    /// The geometry, what the table shows, and the clock.
    pub fn title(&self, subject: &str) -> String {
        let geometry = self.cases[0].key.geometry.title();
        let partial = when(self.cases[0].partial, "partial");
        listed([&geometry, subject, &self.run.clock_name(), &partial], ", ")
    }

    /// Adds a table of the methods under its title.
    pub fn add_table(
        &self,
        page: &mut Page,
        subject: &str,
        columns: impl IntoIterator<Item = Column>,
    ) {
        let methods = Role::Key.column("method", &self.cases, |case| case.key.name());
        page.heading(self.title(subject));
        page.table([methods].into_iter().chain(columns).collect());
    }

    pub fn medians(&self, header: &str) -> Column {
        let scale = self.scale();
        self.column(header, |case| match case.median(self.measure)? {
            // Beside a lazy bind's figure, the others would have seven digits.
            far if far >= 1e3 * scale.factor => Some(Scale::of(self.run.unit, [far]).show(far)),
            near => Some(scale.show(near)),
        })
    }

    pub fn spreads(&self) -> Column {
        self.column("spread", |it| {
            Some(spread(&it.figure(self.measure)?.summary))
        })
    }

    pub fn per_page(&self) -> Column {
        let header = match self.run.unit {
            Unit::Ns => "ns/page",
            Unit::Instructions => "instr/page",
        };
        self.column(header, |case| per_page(case, self.measure).map(decimal))
    }

    pub fn ratios(&self) -> Column {
        let header = format!("vs {}", self.base.map_or("", |base| base.key.method));
        self.column(&header, |case| Some(self.ratio(case)))
    }

    /// The medians under the measure's name, their spreads, and their ratios.
    pub fn main_columns(&self) -> Vec<Column> {
        let name = self.measure.name(&self.run.command);
        vec![self.medians(name), self.spreads(), self.ratios()]
    }

    /// Says which cases gain nothing over the baseline, and which have no figures.
    pub fn remarks(&self) -> Column {
        Role::Remark.column("note", &self.cases, |&case| {
            if case.figure(self.measure).is_none() {
                return if case.is_skipped() {
                    "skipped"
                } else {
                    "no samples"
                }
                .to_owned();
            }
            let other = self
                .base
                .filter(|it| it.key != case.key && case.is_comparable());
            let change = other.and_then(|base| Change::between(base, case, self.measure));
            when(change.is_some_and(|it| !it.seems_better()), "no gain")
        })
    }

    /// What the medians were taken over, such as `Medians of 10 rounds.`
    pub fn basis(&self) -> String {
        let basis = |case: &&Case| {
            let rounds = counted(case.rounds(self.measure).len() as u64, "round");
            match case.figure(self.measure)?.boots {
                1 => Some(rounds),
                boots => Some(format!("{boots} per-boot medians ({rounds} in all)")),
            }
        };
        let bases = listed(self.cases.iter().filter_map(basis), " or ");
        when(!bases.is_empty(), format_args!("Medians of {bases}."))
    }

    /// The methods with their intervals, and round by round.
    pub fn add_charts(&self, page: &mut Page, subject: &str) {
        let title = listed(
            [&self.run.command, &self.run.label, &self.title(subject)],
            ", ",
        );
        self.add_charts_by(page, &title, |case| case.key.name());
    }

    /// The same, with other names for the cases.
    pub fn add_charts_by(&self, page: &mut Page, title: &str, name: impl Fn(&Case) -> String) {
        let (scale, mut bars, mut lines) = (self.scale(), Vec::new(), Vec::new());
        for case in &self.cases {
            let Some(Figure { summary, .. }) = case.figure(self.measure) else {
                continue;
            };
            let name = name(case) + &when(case.verify() == Verify::Fail, " (FAILED)");
            let note = listed([scale.show(summary.median), self.ratio(case)], ", ");
            bars.push(Bar::new(name.clone(), summary, note, bars.len()));
            lines.push((name, case.rounds(self.measure)));
        }
        let marks = if self.figures().all(|figure| figure.summary.is_confident()) {
            "Medians with 95% intervals"
        } else {
            "Medians with ranges (too few samples for 95% intervals)"
        };
        let base = self.base.map_or("", |base| base.key.method);
        let ratios = format!(" A ratio is the median of {base} over the bar's, so more is better.");
        let (ratios, clock) = (when(self.base.is_some(), ratios), self.run.clock.sentence());
        let axis = Axis::Samples(self.run.unit);
        let caption = format!("{marks}; shorter is better.{ratios} {clock}");
        page.chart(title, &caption, axis, Plot::Bars(bars));
        let caption = "Round by round, in the order measured.";
        page.chart(title, caption, axis, Plot::Lines(lines, Vec::new()));
    }
}
