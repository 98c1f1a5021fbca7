// SPDX-License-Identifier: GPL-2.0

//! A comparison as a page, and as CSV.

use super::change::{Outcome, ICOUNT_NOISE, LARGE};
use super::lines::{Comparison, Line, MAX_LABEL};
use crate::environment::add_set_ups;
use crate::output::{csv, escape::clipped};
use crate::page::{Axis, Bar, Chart, Page, Plot, Role};
use crate::quantity::{bytes, listed, spread, when, Scale, RANGE_NOTE};
use crate::series::grouped;
use crate::statistics::{Summary, ALPHA};
use crate::{Clock, Format};

impl Comparison {
    /// Renders the comparison in any format.
    pub fn render(&self, format: Format) -> String {
        format.write(|| self.page(format != Format::Text), || self.csv())
    }

    fn page(&self, full: bool) -> Page {
        let mut page = Page::new("pageinit comparison");
        self.add_figures(&mut page);
        let timed = self.lines.iter().filter(|line| line.shown.unit.is_some());
        for clock in grouped(timed, |&line| &line.shown.clock).into_keys() {
            page.say(clock.sentence());
        }
        if full {
            let sides = [("base", &self.base.set_up), ("new", &self.new.set_up)];
            add_set_ups(&mut page, &sides);
        }
        page
    }

    /// Adds the tables, what they mean, and the warnings.
    pub(crate) fn add_figures(&self, page: &mut Page) {
        let side = |name: &str, label: &str| {
            let label = clipped(label.to_owned(), MAX_LABEL);
            listed(
                [name, &when(!label.is_empty(), format_args!("({label})"))],
                " ",
            )
        };
        let (base, new) = (side("base", &self.base.label), side("new", &self.new.label));
        page.section(format!("Comparison of {new} with {base}"));
        let tables = grouped(&self.lines, |&line| {
            (&line.shown.table, &line.shown.clock, line.unit)
        });
        for ((table, clock, unit), lines) in tables {
            let title = format!("{table}, clock {clock} ({unit})");
            page.heading(&title);
            add_table(page, &lines);
            for (measure, lines) in grouped(lines, |line| line.shown.measure) {
                page.chart(chart(format!("{title}: {measure}"), &lines, [&base, &new]));
            }
        }
        self.add_legend(page);
        for name in &self.failed {
            page.say(format!(
                "Verification FAILED for {name}, so it is not compared."
            ));
        }
        for warning in &self.warnings {
            page.say(format!("Warning: {warning}"));
        }
    }

    fn add_legend(&self, page: &mut Page) {
        let timed = || self.lines.iter().filter(|line| line.change.test.is_some());
        let any = |wanted: &dyn Fn(&Line) -> bool| timed().any(wanted);
        let sentences = [
            when(
                any(&|_| true),
                format_args!(
                    "Figures are medians with 95% intervals; less is better. A change is shown \
                     where a two-sided Mann-Whitney test gives p < {ALPHA}, and a tilde where no \
                     difference shows."
                ),
            ),
            when(
                any(&|line| line.shown.clock == Clock::Icount),
                format_args!("On icount a change within {ICOUNT_NOISE}% counts as none."),
            ),
            when(
                any(&|line| line.per_boot),
                "With several boots a side, the samples are per-boot medians.",
            ),
            when(
                any(&|line| !line.per_boot),
                "With a single boot on a side, the samples are rounds, which leave out what \
                 varies from boot to boot.",
            ),
        ];
        page.say(listed(sentences, " "));
        if any(&|line| line.change.outcome == Outcome::TooFew) {
            page.say(format!(
                "Warning: with too few samples, a change of {LARGE}% or more is shown as untested, \
                 and may be chance. The test needs 4 on each side: rounds, or boots if there are \
                 several."
            ));
        }
        if any(&|line| {
            [line.base, line.new]
                .iter()
                .any(|s| s.n > 1 && !s.is_confident())
        }) {
            page.say(RANGE_NOTE);
        }
    }

    fn csv(&self) -> String {
        let columns = "measure,unit,per_boot,outcome,base_n,base_median,base_low,base_high,\
            new_n,new_median,new_low,new_high,change_percent,u,p";
        let record = |line: &Line| {
            let mut record = serde_json::json!(line);
            for side in ["base", "new"] {
                for key in ["n", "median", "low", "high"] {
                    record[format!("{side}_{key}")] = record[side][key].take();
                }
            }
            record
        };
        csv::write(columns, self.lines.iter().map(record))
    }
}

impl Line {
    /// One side's median, in a scale that suits both.
    fn show(&self, side: &Summary) -> String {
        match self.shown.unit {
            Some(unit) => Scale::of(unit, [self.base.median, self.new.median]).show(side.median),
            None => bytes(side.median),
        }
    }
}

fn add_table(page: &mut Page, lines: &[&Line]) {
    let only_init = lines.iter().all(|line| line.measure == "samples");
    page.table(vec![
        Role::Key.column("method", lines, |line| line.shown.case.clone()),
        Role::Key.column("measure", lines, |line| {
            when(!only_init, line.shown.measure)
        }),
        Role::Figure.column("base", lines, |line| line.show(&line.base)),
        Role::Figure.column("95% CI", lines, |line| spread(&line.base)),
        Role::Figure.column("new", lines, |line| line.show(&line.new)),
        Role::Figure.column("95% CI", lines, |line| spread(&line.new)),
        Role::Figure.column("change", lines, |line| line.change.to_string()),
        Role::Remark.column("p", lines, |line| match line.change.test {
            Some(test) if test.p < 0.001 => "<0.001".to_owned(),
            Some(test) => format!("{:.3}", test.p),
            None => String::new(),
        }),
        Role::Remark.column("n", lines, |line| {
            let boots = when(line.per_boot, " boots");
            when(
                line.change.test.is_some(),
                format_args!("{}+{}{boots}", line.base.n, line.new.n),
            )
        }),
        Role::Remark.column("note", lines, |line| {
            when(line.change.outcome == Outcome::TooFew, "too few samples")
        }),
    ]);
}

fn chart(title: String, lines: &[&Line], [base, new]: [&str; 2]) -> Chart {
    let shown = &lines[0].shown;
    let (axis, factor, clock) = match shown.unit {
        Some(unit) => (Axis::Samples(unit), 1.0, shown.clock.sentence()),
        None => (Axis::Named("MiB"), f64::from(1 << 20), String::new()),
    };
    let mut bars = Vec::new();
    for line in lines {
        let sides = [
            (base, line.base, String::new()),
            (new, line.new, line.change.to_string()),
        ];
        for (colour, (name, side, change)) in sides.into_iter().enumerate() {
            bars.push(Bar {
                name: listed([&line.shown.case, name], ", "),
                value: side.median / factor,
                interval: (side.n > 1).then_some((side.low, side.high)),
                note: listed([line.show(&side), change], ", "),
                colour,
            });
        }
    }
    let caption =
        format!("Medians with 95% intervals (ranges, below 6 samples); shorter is better. {clock}");
    Chart {
        title,
        caption,
        axis,
        plot: Plot::Bars(bars),
    }
}
