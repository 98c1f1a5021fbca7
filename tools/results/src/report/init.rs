// SPDX-License-Identifier: GPL-2.0

//! The tables of `bench`, `native` and `rebind`, which also serve unknown commands.

use super::columns::{baseline, View};
use super::notes;
use crate::document::Measure;
use crate::page::{Column, Page, Role};
use crate::quantity::{bytes, counted, listed, share, when, Scale};
use crate::series::{grouped, Case, Series};
use crate::statistics::Sample;
use crate::Verify;

/// Adds the tables of one geometry.
pub fn add(page: &mut Page, series: &Series, cases: &[&Case]) {
    let init = View {
        series,
        cases,
        measure: Measure::Samples,
    };
    let binds = series.command == "rebind" || !init.of(Measure::Bind).is_empty();
    let subject = if binds { "init" } else { "" };

    page.heading(init.title(subject));
    let mut columns = vec![
        init.methods(),
        init.medians("median"),
        init.spreads(),
        init.per_page(),
        init.ratios(),
        of_floor(init),
    ];
    if !binds {
        columns.push(init.of(Measure::First).medians("first touch"));
    }
    columns.extend([verified(cases), ran(cases), init.remarks()]);
    page.table(columns);
    page.say(listed(
        [
            init.basis(),
            extent(cases),
            stand_in(init),
            resolution(init),
            when(
                cases.len() > 1 && cases.iter().any(|case| case.is_boot_path()),
                "The boot path, kernel, is a first touch and the others are not, so it has no ratio.",
            ),
        ],
        " ",
    ));
    notes::reasons(page, cases, |case| case.key.name());
    init.add_charts(page, subject);

    add_binds(page, init.of(Measure::Bind));
    add_unbinds(page, init.of(Measure::Unbind));
    add_deferred(page, init.of(Measure::Ready));
    if binds {
        add_first_binds(page, init.of(Measure::FirstBind));
    }
}

/// The cases that have a figure for any of `measures`.
fn having<'c, 'a>(cases: &[&'c Case<'a>], measures: &[Measure]) -> Vec<&'c Case<'a>> {
    let has = |case: &&Case| {
        measures
            .iter()
            .any(|&measure| case.figure(measure).is_some())
    };
    cases.iter().copied().filter(has).collect()
}

fn add_binds(page: &mut Page, all: View) {
    let cases = &having(all.cases, &[Measure::Bind]);
    let bind = View { cases, ..all };
    if !cases.is_empty() {
        page.heading(bind.title("whole bind"));
        page.table(vec![
            bind.methods(),
            bind.medians("bind"),
            bind.spreads(),
            bind.ratios(),
            init_share(bind, Measure::Samples),
            bind.column("RAM", |case| {
                case.most(|row| row.ram_bytes).map(|ram| bytes(ram as f64))
            }),
            bind.remarks(),
        ]);
        bind.add_charts(page, "whole bind");
    }
}

fn add_unbinds(page: &mut Page, all: View) {
    let cases = &having(all.cases, &[Measure::Unbind]);
    let unbind = View { cases, ..all };
    let both = |case: &Case| {
        let pairs = case
            .rows()
            .flat_map(|row| row.unbind_samples.iter().zip(&row.bind_samples));
        Some(Sample::new(pairs.map(|(unbind, bind)| unbind + bind).collect())?.median())
    };
    let scale = Scale::of(all.series.unit, cases.iter().filter_map(|case| both(case)));
    if !cases.is_empty() {
        page.heading(unbind.title("unbind"));
        page.table(vec![
            unbind.methods(),
            unbind.medians("unbind"),
            unbind.spreads(),
            unbind.ratios(),
            unbind.column("unbind + bind", |case| Some(scale.show(both(case)?))),
        ]);
    }
}

/// Where the work went, if a method left some of it until after the bind.
fn add_deferred(page: &mut Page, all: View) {
    let cases = &having(all.cases, &[Measure::Ready]);
    let ready = View { cases, ..all };
    if !cases.iter().any(|case| case.defers_work()) {
        return;
    }
    page.heading(ready.title("until all is written"));
    page.table(vec![
        ready.methods(),
        ready.of(Measure::Bind).medians("bind"),
        ready.medians("all written"),
        ready.spreads(),
        ready.ratios(),
        ready.of(Measure::Touch).medians("first touch"),
    ]);
    page.say(
        "A lazy bind moves the work, and its init and bind leave that out. \"All written\" is the \
         bind and then the rest, at once. A first touch is the fault that writes one part, in a \
         bind of its own.",
    );
    ready.add_charts(page, "until all is written");
}

fn add_first_binds(page: &mut Page, all: View) {
    let cases = &having(all.cases, &[Measure::First, Measure::FirstBind]);
    let first_bind = View { cases, ..all };
    let first = first_bind.of(Measure::First);
    if !cases.is_empty() {
        page.heading(first_bind.title("first bind"));
        page.table(vec![
            first.methods(),
            first.medians("init"),
            first_bind.medians("bind"),
            first_bind.spreads(),
            first_bind.ratios(),
            init_share(first_bind, Measure::First),
        ]);
    }
}

fn verified(cases: &[&Case]) -> Column {
    Role::Remark.column("verified", cases, |case| match case.verify() {
        Verify::Fail => "FAIL".to_owned(),
        verify => when(!case.rows().all(|row| row.skipped), verify.name()),
    })
}

/// What did the work, where that is not just the method.
fn ran(cases: &[&Case]) -> Column {
    Role::Remark.column("ran", cases, |case| {
        let ran = case.ran();
        when(ran != case.key.method, ran)
    })
}

/// Each case's throughput as a share of that of `floor`, with as many threads if it ran so.
fn of_floor(view: View) -> Column {
    let threads = |case: &Case| case.most(|row| row.threads.max(1));
    let floors = view.cases.iter().filter(|case| case.key.method == "floor");
    let floors = grouped(floors, |floor| threads(floor));
    view.column("of floor", |case| {
        let floors = floors.get(&threads(case)).or(floors.values().next())?;
        let fastest = floors
            .iter()
            .filter_map(|floor| floor.median(view.measure))
            .reduce(f64::min);
        let share = share(fastest?, case.median(view.measure)?);
        case.is_comparable().then_some(share)
    })
}

fn init_share(bind: View, init: Measure) -> Column {
    bind.column("init's share", |case| {
        Some(share(case.median(init)?, case.median(bind.measure)?))
    })
}

/// How much a round initializes.
fn extent(cases: &[&Case]) -> String {
    let Some(row) = cases
        .iter()
        .flat_map(|case| case.rows())
        .find(|row| row.pages > 0)
    else {
        return String::new();
    };
    let fewer = (1..row.pages).contains(&row.descriptors);
    let written = format_args!(
        ", with {} to write",
        counted(row.descriptors, "struct page")
    )
    .to_string();
    format!(
        "A round covers {}{}.",
        counted(row.pages, "page"),
        when(fewer, written)
    )
}

/// Says so, where the baseline is not `kernel`.
fn stand_in(view: View) -> String {
    let why = match (view.series.command, view.cases[0].key.geometry.mode) {
        ("native", _) => "user space has no kernel routine",
        (_, "hugetlb") => "the kernel's routine is gone after boot",
        (_, "ordinary") => "the kernel's routine cannot be called",
        _ => "there are no figures for kernel",
    };
    match baseline(view.cases).map(|base| base.key.method) {
        Some("slow") => format!("The baseline is slow: {why}."),
        None if view.cases.len() > 1 && !view.is_empty() => {
            "There are no ratios: they need a baseline, such as slow.".to_owned()
        }
        _ => String::new(),
    }
}

fn resolution(view: View) -> String {
    let jiffy = view
        .cases
        .iter()
        .map(|case| case.most(|row| row.resolution))
        .max();
    let jiffy = jiffy.unwrap_or(0) as f64;
    let length = Scale::of(view.series.unit, [jiffy]).show(jiffy);
    when(
        jiffy > 0.0,
        format_args!(
            "Init comes from the kernel's own message, and its resolution is a jiffy: {length}."
        ),
    )
}
