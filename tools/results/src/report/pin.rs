// SPDX-License-Identifier: GPL-2.0

//! The tables of `pin`.

use super::columns::View;
use super::{notes, upstream};
use crate::measure::Measure;
use crate::page::{Page, Plot, Role};
use crate::quantity::{listed, when};
use crate::series::{Case, Series};
use crate::Unit;

pub fn add(page: &mut Page, series: &Series, beside_upstream: bool) {
    let mut rdma = Vec::new();
    for cases in series.tables() {
        let (loops, pins): (Vec<_>, Vec<_>) =
            cases.iter().partition(|case| case.key.method == "rdma");
        rdma.extend(loops);
        if !pins.is_empty() {
            add_pins(
                page,
                View {
                    series,
                    cases: &pins,
                    measure: Measure::Samples,
                },
            );
        }
    }
    if !rdma.is_empty() {
        add_rdma(
            page,
            View {
                series,
                cases: &rdma,
                measure: Measure::Samples,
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
        step.charts(step.measure.name("pin"))
            .into_iter()
            .for_each(|chart| page.chart(chart));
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
    let rounds = |case: &Case| {
        let rounds = case
            .rows()
            .map(|row| row.rounds.max(row.samples.len() as u64));
        Some(rounds.fold(0, u64::saturating_add).to_string())
    };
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
    for mut chart in view.charts("") {
        let measured = view
            .cases
            .iter()
            .filter(|case| case.figure(view.measure).is_some());
        let names = measured.map(|case| name(case));
        match &mut chart.plot {
            Plot::Bars(bars) => bars
                .iter_mut()
                .zip(names)
                .for_each(|(bar, name)| bar.name = name),
            Plot::Rounds(lines) => lines
                .iter_mut()
                .zip(names)
                .for_each(|(line, name)| line.0 = name),
        }
        chart.title = listed([view.series.label, &title], ", ");
        page.chart(chart);
    }
}
