// SPDX-License-Identifier: GPL-2.0

//! A comparison of two sides, with every measure: as a page, as JSON and as CSV.

use serde_json::{json, Value};

use super::{Comparison, Line, MAX_LABEL};
use crate::change::{Outcome, LARGE, RAM_NOISE};
use crate::environment::{add_set_ups, set_up};
use crate::output::{csv, escape, escape::clipped};
use crate::page::{Axis, Bar, Page, Plot, Role};
use crate::quantity::{bytes, listed, spread, when, Scale, RANGE_NOTE};
use crate::series::ICOUNT_NOISE;
use crate::series::{grouped, merged};
use crate::statistics::{Summary, ALPHA};
use crate::{Clock, Format, Measure};

impl Comparison<'_> {
    /// Renders the comparison in any format.
    pub fn render(&self, format: Format) -> String {
        let is_for_others = !matches!(format, Format::Brief | Format::Text);
        format.write(|| self.page(is_for_others), || self.csv())
    }

    /// The comparison as JSON, with a final newline.
    pub fn to_json(&self) -> String {
        let [base, new] = self.labels().map(|label| json!({"label": label}));
        let mut all =
            json!({"base": base, "new": new, "warnings": self.warnings, "failed": self.failed});
        all["comparisons"] = self.lines().iter().map(Line::record).collect();
        escape::json(&all)
    }

    fn csv(&self) -> String {
        let columns = "measure,unit,per_boot,outcome,base_n,base_median,base_low,base_high,\
            new_n,new_median,new_low,new_high,change_percent,u,p";
        let record = |line: &Line| {
            let mut record = line.record();
            for side in ["base", "new"] {
                for key in ["n", "median", "low", "high"] {
                    record[format!("{side}_{key}")] = record[side][key].take();
                }
            }
            record
        };
        csv::write(columns, self.lines().iter().map(record))
    }

    fn labels(&self) -> [String; 2] {
        let sides = self.sides.each_ref();
        sides.map(|runs| listed(runs.iter().map(|run| &run.label), ", "))
    }

    fn page(&self, full: bool) -> Page {
        let (mut page, lines) = (Page::new("pageinit comparison"), self.lines());
        self.add_figures(&mut page);
        let timed = lines.iter().filter(|line| !line.measure.is_bytes());
        for clock in grouped(timed, |line| &line.base.run.clock).into_keys() {
            page.say(clock.sentence());
        }
        if full {
            let [base, new] = self.sides.clone().map(set_up);
            add_set_ups(&mut page, &[("base", base), ("new", new)]);
        }
        page
    }

    /// Adds the tables, what they mean, and the warnings.
    pub(crate) fn add_figures(&self, page: &mut Page) {
        let [base, new] = self.labels().map(|label| clipped(label, MAX_LABEL));
        let [base, new] = [("base", base), ("new", new)]
            .map(|(side, label)| side.to_owned() + &when(!label.is_empty(), format!(" ({label})")));
        page.section(format!("Comparison of {new} with {base}"));
        let all = self.lines();
        let table = |it: &&Line| {
            let (clock, unit) = (&it.base.run.clock, it.base.unit(it.measure));
            format!("{}, clock {clock} ({unit})", it.table)
        };
        for (title, lines) in grouped(&all, table) {
            page.heading(&title);
            add_table(page, &lines);
            for (measure, lines) in grouped(lines, |line| line.measure_name()) {
                add_chart(page, &format!("{title}: {measure}"), &lines, [&base, &new]);
            }
        }
        add_legend(page, &all);
        for name in &self.failed {
            page.say(format!(
                "Verification FAILED for {name}, so it is not compared."
            ));
        }
        for warning in &self.warnings {
            page.say(format!("Warning: {warning}"));
        }
    }
}

impl Line<'_> {
    pub(super) fn measure_name(&self) -> &'static str {
        self.measure.name(&self.base.run.command)
    }

    fn record(&self) -> Value {
        let measure = json!({"measure": self.measure.key(), "unit": self.base.unit(self.measure)});
        merged([self.base.identity(), measure, json!(self.change)])
    }

    /// One side's median, in a scale that suits both.
    fn show(&self, side: Summary) -> String {
        if self.measure.is_bytes() {
            return bytes(side.median);
        }
        let both = [self.change.base.median, self.change.new.median];
        Scale::of(self.base.run.unit, both).show(side.median)
    }
}

fn add_legend(page: &mut Page, lines: &[Line]) {
    let tested = || lines.iter().filter(|line| line.change.test.is_some());
    let test = format!(
        "Figures are medians with 95% intervals; less is better. A change is shown where a \
         two-sided Mann-Whitney test gives p < {ALPHA}, and a tilde where no difference shows."
    );
    let icount = format!("On icount a change within {ICOUNT_NOISE}% counts as none.");
    let ram = format!(
        "RAM has a sample a boot, and a change under {} counts as none.",
        bytes(RAM_NOISE)
    );
    let boots = "With several boots a side, the samples are per-boot medians.";
    let rounds = "With a single boot on a side, the samples are rounds, which leave out what \
        varies from boot to boot.";
    page.say_all([
        when(tested().count() > 0, test),
        when(
            tested().any(|it| it.base.run.clock == Clock::Icount),
            icount,
        ),
        when(tested().any(|line| line.measure == Measure::Ram), ram),
        when(tested().any(|line| line.change.per_boot), boots),
        when(tested().any(|line| !line.change.per_boot), rounds),
    ]);
    if tested().any(|line| line.change.outcome == Outcome::TooFewSamples) {
        page.say(format!(
            "Warning: with too few samples, a change of {LARGE}% or more is shown as untested, and \
             may be chance. The test needs 4 on each side: rounds, or boots if there are several."
        ));
    }
    let mut summaries = tested().flat_map(|line| [line.change.base, line.change.new]);
    page.say(when(summaries.any(|it| it.is_range()), RANGE_NOTE));
}

fn add_table(page: &mut Page, lines: &[&Line]) {
    let only_init = lines.iter().all(|line| line.measure == Measure::Samples);
    page.table(vec![
        Role::Key.column("method", lines, |it| it.base.key.name()),
        Role::Key.column("measure", lines, |it| when(!only_init, it.measure_name())),
        Role::Figure.column("base", lines, |it| it.show(it.change.base)),
        Role::Figure.column("95% CI", lines, |it| spread(&it.change.base)),
        Role::Figure.column("new", lines, |it| it.show(it.change.new)),
        Role::Figure.column("95% CI", lines, |it| spread(&it.change.new)),
        Role::Figure.column("change", lines, |it| it.change.to_string()),
        Role::Remark.column("p", lines, |it| match it.change.p() {
            Some(..0.001) => "<0.001".to_owned(),
            Some(p) => format!("{p:.3}"),
            None => String::new(),
        }),
        Role::Remark.column("n", lines, |Line { change, .. }| {
            let (base, new, boots) = (change.base.n, change.new.n, when(change.per_boot, " boots"));
            when(change.test.is_some(), format_args!("{base}+{new}{boots}"))
        }),
        Role::Remark.column("note", lines, |it| {
            when(
                it.change.outcome == Outcome::TooFewSamples,
                "too few samples",
            )
        }),
    ]);
}

fn add_chart(page: &mut Page, title: &str, lines: &[&Line], [base, new]: [&str; 2]) {
    let (run, mut bars) = (lines[0].base.run, Vec::new());
    for line in lines {
        let (change, method) = (line.change, line.base.key.name());
        let name = |side| listed([method.as_str(), side], ", ");
        let note = listed([line.show(change.new), change.to_string()], ", ");
        bars.push(Bar::new(
            name(base),
            &change.base,
            line.show(change.base),
            0,
        ));
        bars.push(Bar::new(name(new), &change.new, note, 1));
    }
    let (axis, clock) = match lines[0].measure.is_bytes() {
        true => (Axis::Named("MiB", f64::from(1 << 20)), String::new()),
        false => (Axis::Samples(run.unit), run.clock.sentence()),
    };
    let caption =
        format!("Medians with 95% intervals (ranges, below 6 samples); shorter is better. {clock}");
    page.chart(title, &caption, axis, Plot::Bars(bars));
}
