// SPDX-License-Identifier: GPL-2.0

//! The columns and charts that several tables share.

use crate::compare::{Change, Outcome};
use crate::document::Measure;
use crate::page::{Axis, Bar, Chart, Column, Page, Plot, Role};
use crate::quantity::{counted, decimal, listed, quotient, ratio, spread, when, Scale};
use crate::series::{Case, Figure, Series};
use crate::{Unit, Verify};

/// The case that a table's ratios refer to: `kernel`, or else `slow`, or for pins `page`.
pub fn baseline<'c, 'a>(cases: &[&'c Case<'a>]) -> Option<&'c Case<'a>> {
    ["kernel", "slow", "page"].into_iter().find_map(|method| {
        let usable = cases
            .iter()
            .filter(|case| case.key.method == method && case.is_comparable() && case.is_measured());
        usable
            .min_by_key(|case| case.most(|row| row.threads))
            .copied()
    })
}

/// The baseline's median over the case's.
pub fn gain(base: Option<&Case>, case: &Case, measure: Measure) -> Option<f64> {
    let gain = quotient(base?.median(measure)?, case.median(measure)?);
    gain.filter(|_| case.is_comparable())
}

/// A sample's median for each page.
pub fn per_page(case: &Case, measure: Measure) -> Option<f64> {
    quotient(case.median(measure)?, case.most(|row| row.pages) as f64)
}

/// One measure of the cases of one table.
#[derive(Clone, Copy)]
pub struct View<'v, 'a> {
    pub series: &'v Series<'a>,
    pub cases: &'v [&'v Case<'a>],
    pub measure: Measure,
}

impl View<'_, '_> {
    /// The same cases under another measure.
    pub fn of(self, measure: Measure) -> Self {
        Self { measure, ..self }
    }

    pub fn is_empty(self) -> bool {
        self.figures().next().is_none()
    }

    fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.cases
            .iter()
            .filter_map(|case| case.figure(self.measure))
    }

    fn scale(self) -> Scale {
        Scale::of(
            self.series.unit,
            self.figures().map(|figure| figure.summary.median),
        )
    }

    /// A column of figures, with an empty cell wherever `cell` has none.
    pub fn column(self, header: &str, cell: impl Fn(&Case) -> Option<String>) -> Column {
        Role::Figure.column(header, self.cases, |case| cell(case).unwrap_or_default())
    }

    /// The geometry, what the table shows, and the clock.
    pub fn title(self, subject: &str) -> String {
        let geometry = self.cases[0].key.geometry.title();
        let partial = when(self.series.is_partial(), "partial");
        listed(
            [
                geometry,
                subject.to_owned(),
                self.series.clock_name(),
                partial,
            ],
            ", ",
        )
    }

    pub fn methods(self) -> Column {
        Role::Key.column("method", self.cases, |case| case.key.name())
    }

    pub fn medians(self, header: &str) -> Column {
        let scale = self.scale();
        self.column(header, |case| {
            let median = case.median(self.measure)?;
            // Beside a lazy bind's figure, the kernel's would have seven digits.
            let is_far = median >= 1e5 * scale.factor;
            Some(
                if is_far {
                    Scale::of(self.series.unit, [median])
                } else {
                    scale
                }
                .show(median),
            )
        })
    }

    pub fn spreads(self) -> Column {
        self.column("spread", |case| {
            Some(spread(&case.figure(self.measure)?.summary))
        })
    }

    pub fn per_page(self) -> Column {
        let header = match self.series.unit {
            Unit::Ns => "ns/page",
            Unit::Instructions => "instr/page",
        };
        self.column(header, |case| per_page(case, self.measure).map(decimal))
    }

    pub fn ratios(self) -> Column {
        let base = baseline(self.cases);
        let header = format!("vs {}", base.map_or("", |base| base.key.method));
        self.column(&header, |case| {
            Some(ratio(gain(base, case, self.measure)?, 1.0))
        })
    }

    /// Says which cases gain nothing over the baseline, and which have no figures.
    pub fn remarks(self) -> Column {
        let base = baseline(self.cases);
        Role::Remark.column("note", self.cases, |&case| {
            let Some(figure) = case.figure(self.measure) else {
                let skipped = case.rows().all(|row| row.skipped);
                return if skipped { "skipped" } else { "no samples" }.to_owned();
            };
            let other = base.filter(|&base| !std::ptr::eq(base, case) && case.is_comparable());
            let no_gain = other
                .and_then(|base| base.figure(self.measure))
                .is_some_and(|base| {
                    let change = Change::between(&base.sample, &figure.sample, self.series.clock);
                    match change.outcome {
                        Outcome::Better => false,
                        Outcome::TooFew => !change.seems_better(self.series.clock),
                        Outcome::Same | Outcome::Worse => true,
                    }
                });
            when(no_gain, "no gain")
        })
    }

    /// What the medians were taken over, such as `Medians of 10 rounds.`
    pub fn basis(self) -> String {
        let basis = |case: &Case| match case.figure(self.measure) {
            None => String::new(),
            Some(figure) if figure.boots == 1 => counted(figure.summary.n as u64, "round"),
            Some(figure) => {
                let rounds = counted(case.rounds(self.measure).len() as u64, "round");
                format!("{} per-boot medians ({rounds} in all)", figure.boots)
            }
        };
        let bases = listed(self.cases.iter().map(|case| basis(case)), " or ");
        when(!bases.is_empty(), format_args!("Medians of {bases}."))
    }

    /// The methods with their intervals, and round by round.
    pub fn add_charts(self, page: &mut Page, subject: &str) {
        for chart in self.charts_by(subject, |case| case.key.name()) {
            page.chart(chart);
        }
    }

    /// The same, with other names for the cases.
    pub fn charts_by(self, subject: &str, name: impl Fn(&Case) -> String) -> [Chart; 2] {
        let (scale, base) = (self.scale(), baseline(self.cases));
        let (mut bars, mut lines) = (Vec::new(), Vec::new());
        for case in self.cases {
            let Some(Figure { summary, .. }) = case.figure(self.measure) else {
                continue;
            };
            let name = name(case) + &when(case.verify() == Verify::Fail, " (FAILED)");
            let gain = gain(base, case, self.measure).map(|gain| ratio(gain, 1.0));
            bars.push(Bar {
                name: name.clone(),
                value: summary.median,
                interval: (summary.n > 1).then_some((summary.low, summary.high)),
                note: listed([scale.show(summary.median), gain.unwrap_or_default()], ", "),
                colour: bars.len(),
            });
            lines.push((name, case.rounds(self.measure)));
        }
        let marks = if self.figures().all(|figure| figure.summary.is_confident()) {
            "Medians with 95% intervals"
        } else {
            "Medians with ranges (too few samples for 95% intervals)"
        };
        let ratios = base.map_or_else(String::new, |base| {
            format!(
                " A ratio is the median of {} over the bar's, so more is better.",
                base.key.method
            )
        });
        let clock = self.series.clock;
        let chart = |caption, plot| Chart {
            title: listed(
                [self.series.command, self.series.label, &self.title(subject)],
                ", ",
            ),
            caption,
            axis: Axis::Samples(self.series.unit),
            plot,
        };
        [
            chart(
                format!("{marks}; shorter is better.{ratios} {}", clock.sentence()),
                Plot::Bars(bars),
            ),
            chart(
                "Round by round, in the order measured.".to_owned(),
                Plot::Lines {
                    lines,
                    sizes: Vec::new(),
                },
            ),
        ]
    }
}
