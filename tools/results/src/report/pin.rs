// SPDX-License-Identifier: GPL-2.0

//! The tables of `pin`.

use super::{notes, upstream};
use crate::page::{Page, Role};
use crate::quantity::{listed, when};
use crate::series::{Case, Series};
use crate::view::View;
use crate::RowMethod;
use crate::{Measure, Unit};

pub fn add(page: &mut Page, series: &Series, beside_upstream: bool) {
    let mut rdma = Vec::new();
    for View { cases, .. } in View::tables(series) {
        let (theirs, ours): (Vec<_>, Vec<_>) =
            cases.into_iter().partition(|it| it.is(RowMethod::Rdma));
        rdma.extend(theirs);
        if let Some(view) = View::new(ours) {
            add_pins(page, &view);
        }
    }
    if let Some(view) = View::new(rdma) {
        add_rdma(page, &view);
        if beside_upstream {
            upstream::beside_rdma(page);
        }
    }
}

fn add_pins(page: &mut Page, total: &View) {
    let (pin, unpin) = (total.of(Measure::Pin), total.of(Measure::Unpin));
    let steps: &[&View] = if pin.is_empty() {
        &[total]
    } else {
        &[&pin, &unpin]
    };
    let whole = if total.is_empty() { &pin } else { total };
    let columns = steps.iter().flat_map(|step| step.main_columns());
    total.add_table(page, "", columns.chain([total.per_page(), whole.remarks()]));
    let is_both = !pin.is_empty() && !total.is_empty();
    let both = when(is_both, "The cost per page is for both steps.");
    page.say_all([whole.basis(), both]);
    notes::reasons(page, &total.cases, |case| case.key.name());
    for step in steps {
        step.add_charts(page, step.measure.name("pin"));
    }
}

fn add_rdma(page: &mut Page, view: &View) {
    let title = format!("RDMA registration and release, {}", view.run.clock_name());
    let (header, factor) = match view.run.unit {
        Unit::Ns => ("µs a round", 1e3),
        Unit::Instructions => ("instructions a round", 1.0),
    };
    // Here the mapping, not the method, tells the cases apart.
    let name = |case: &Case| case.key.geometry.title();
    let rounds = |case: &Case| Some(case.rounds(view.measure).len().to_string());
    let median = |case: &Case| Some(format!("{:.1}", case.median(view.measure)? / factor));
    page.heading(&title);
    page.table(vec![
        Role::Key.column("mapping", &view.cases, |case| name(case)),
        view.column("rounds", rounds),
        view.column(header, median),
        view.spreads(),
        view.remarks(),
    ]);
    notes::reasons(page, &view.cases, name);
    view.add_charts_by(page, &listed([&view.run.label, &title], ", "), name);
}
