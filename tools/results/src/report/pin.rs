// SPDX-License-Identifier: GPL-2.0

//! The tables of `pin`.

use super::columns::View;
use super::{notes, upstream};
use crate::document::Measure;
use crate::page::{Page, Role};
use crate::quantity::{listed, when};
use crate::series::{Case, Series};
use crate::Unit;

pub fn add(page: &mut Page, series: &Series, beside_upstream: bool) {
    let measure = Measure::Samples;
    let is_rdma = |case: &&Case| case.key.method == "rdma";
    for mut cases in series.tables() {
        cases.retain(|case| !is_rdma(case));
        let cases = &cases;
        if !cases.is_empty() {
            add_pins(
                page,
                View {
                    series,
                    cases,
                    measure,
                },
            );
        }
    }
    let cases = &Vec::from_iter(series.tables().flatten().filter(is_rdma));
    if !cases.is_empty() {
        add_rdma(
            page,
            View {
                series,
                cases,
                measure,
            },
        );
        if beside_upstream {
            upstream::beside_rdma(page);
        }
    }
}

fn add_pins(page: &mut Page, total: View) {
    let (pin, unpin) = (total.of(Measure::Pin), total.of(Measure::Unpin));
    let steps = if pin.is_empty() {
        vec![total]
    } else {
        vec![pin, unpin]
    };
    page.heading(total.title(""));
    let mut columns = vec![total.methods()];
    for step in &steps {
        columns.extend([
            step.medians(step.measure.name("pin")),
            step.spreads(),
            step.ratios(),
        ]);
    }
    let whole = if total.is_empty() { pin } else { total };
    columns.extend([total.per_page(), whole.remarks()]);
    page.table(columns);
    let both = when(
        !pin.is_empty() && !total.is_empty(),
        "The cost per page is for both steps.",
    );
    page.say(listed([whole.basis(), both], " "));
    notes::reasons(page, total.cases, |case| case.key.name());
    for step in steps {
        step.add_charts(page, step.measure.name("pin"));
    }
}

fn add_rdma(page: &mut Page, view: View) {
    let title = format!(
        "RDMA registration and release, {}",
        view.series.clock_name()
    );
    let (header, factor) = match view.series.unit {
        Unit::Ns => ("µs a round", 1e3),
        Unit::Instructions => ("instructions a round", 1.0),
    };
    let name = |case: &Case| case.key.geometry.title();
    let rounds = |case: &Case| Some(case.rounds(view.measure).len().to_string());
    page.heading(&title);
    page.table(vec![
        Role::Key.column("mapping", view.cases, |case| name(case)),
        view.column("rounds", rounds),
        view.column(header, |case| {
            Some(format!("{:.1}", case.median(view.measure)? / factor))
        }),
        view.spreads(),
        view.remarks(),
    ]);
    notes::reasons(page, view.cases, name);

    // Here the mapping, not the method, tells the cases apart.
    for mut chart in view.charts_by("", name) {
        chart.title = listed([view.series.label, &title], ", ");
        page.chart(chart);
    }
}
