// SPDX-License-Identifier: GPL-2.0

//! The tables of `bench`, `native` and `rebind`, which also serve unknown commands.

use pageinit_memmap::{Method, Mode};

use super::notes;
use crate::page::{Column, Page, Role};
use crate::quantity::{bytes, counted, share, when, Scale};
use crate::series::{grouped, Case};
use crate::statistics::Sample;
use crate::view::View;
use crate::{Measure, Verify};

/// Adds the tables of one geometry.
pub fn add(page: &mut Page, init: &View) {
    let (cases, bind) = (&init.cases, init.having(&[Measure::Bind]));
    let binds = init.run.command == "rebind" || bind.is_some();
    let subject = if binds { "init" } else { "" };
    let mut columns = vec![init.medians("median"), init.spreads(), init.per_page()];
    columns.extend([init.ratios(), of_floor(init)]);
    columns.extend((!binds).then(|| init.of(Measure::First).medians("first touch")));
    columns.extend([
        verified(init),
        Role::Remark.column("ran", cases, |it| when(it.ran() != it.key.method, it.ran())),
        init.remarks(),
    ]);
    init.add_table(page, subject, columns);
    let boot_path = when(
        cases.len() > 1 && cases.iter().any(|case| case.is_boot_path()),
        "The boot path, kernel, is a first touch and the others are not, so it has no ratio.",
    );
    page.say_all([
        init.basis(),
        extent(init),
        stand_in(init),
        resolution(init),
        boot_path,
    ]);
    notes::reasons(page, cases, |case| case.key.name());
    init.add_charts(page, subject);

    if let Some(bind) = bind {
        let ram = |case: &Case| case.rounds(Measure::Ram).into_iter().reduce(f64::max);
        let mut columns = bind.main_columns();
        columns.push(init_share(&bind, Measure::Samples));
        columns.extend([bind.column("RAM", |it| ram(it).map(bytes)), bind.remarks()]);
        bind.add_table(page, "whole bind", columns);
        bind.add_charts(page, "whole bind");
    }
    if let Some(unbind) = init.having(&[Measure::Unbind]) {
        add_unbinds(page, &unbind);
    }
    if let Some(ready) = init.having(&[Measure::Ready]) {
        add_deferred(page, &ready);
    }
    if let Some(bind) = init
        .having(&[Measure::FirstBind, Measure::First])
        .filter(|_| binds)
    {
        let mut columns = vec![
            bind.of(Measure::First).medians("init"),
            bind.medians("bind"),
        ];
        columns.extend([
            bind.spreads(),
            bind.ratios(),
            init_share(&bind, Measure::First),
        ]);
        bind.add_table(page, "first bind", columns);
    }
}

pub fn verified(view: &View) -> Column {
    Role::Remark.column("verified", &view.cases, |case| match case.verify() {
        Verify::Fail => "FAIL".to_owned(),
        verify => when(!case.is_skipped(), verify.name()),
    })
}

fn add_unbinds(page: &mut Page, unbind: &View) {
    let both = |case: &Case| {
        let rows = case.rows.iter();
        let pairs = rows.flat_map(|row| row.of(Measure::Unbind).iter().zip(row.of(Measure::Bind)));
        Some(Sample::new(pairs.map(|(unbind, bind)| unbind + bind).collect())?.median())
    };
    let sums = unbind.cases.iter().filter_map(|case| both(case));
    let (scale, mut columns) = (Scale::of(unbind.run.unit, sums), unbind.main_columns());
    columns.push(unbind.column("unbind + bind", |case| Some(scale.show(both(case)?))));
    unbind.add_table(page, "unbind", columns);
}

/// Where the work went, if a method left some of it until after the bind.
fn add_deferred(page: &mut Page, ready: &View) {
    if !ready.cases.iter().any(|case| case.defers_work()) {
        return;
    }
    let mut columns = vec![ready.of(Measure::Bind).medians("bind")];
    columns.extend(ready.main_columns());
    columns.push(ready.of(Measure::Touch).medians("first touch"));
    ready.add_table(page, "until all is written", columns);
    page.say(
        "A lazy bind moves the work, and its init and bind leave that out. \"All written\" is the \
         bind and then the rest, at once. A first touch is the fault that writes one part, in a \
         bind of its own.",
    );
    ready.add_charts(page, "until all is written");
}

/// Each case's throughput as a share of that of `floor`, with as many threads if it ran so.
pub fn of_floor(view: &View) -> Column {
    let threads = |case: &Case| case.most(|row| row.threads.max(1));
    let floors = view.cases.iter().filter(|case| case.is(Method::Floor));
    let floors = grouped(floors, |floor| threads(floor));
    view.column("of floor", |case| {
        let floors = floors.get(&threads(case)).or(floors.values().next())?;
        let medians = floors.iter().filter_map(|floor| floor.median(view.measure));
        let share = share(medians.reduce(f64::min)?, case.median(view.measure)?);
        case.is_comparable().then_some(share)
    })
}

fn init_share(bind: &View, init: Measure) -> Column {
    bind.column("init's share", |case| {
        Some(share(case.median(init)?, case.median(bind.measure)?))
    })
}

/// How much a round initializes.
fn extent(view: &View) -> String {
    let mut rows = view.cases.iter().flat_map(|case| &case.rows);
    let Some(row) = rows.find(|row| row.pages > 0) else {
        return String::new();
    };
    let written = format!(
        ", with {} to write",
        counted(row.descriptors, "struct page")
    );
    let fewer = when((1..row.pages).contains(&row.descriptors), written);
    format!("A round covers {}{fewer}.", counted(row.pages, "page"))
}

/// Says so, where the baseline is not `kernel`.
fn stand_in(view: &View) -> String {
    let why = match (&*view.run.command, view.cases[0].key.geometry.mode.known()) {
        ("native", _) => "user space has no kernel routine",
        (_, Some(Mode::Hugetlb)) => "the kernel's routine is gone after boot",
        (_, Some(Mode::Ordinary)) => "the kernel's routine cannot be called",
        _ => "there are no figures for kernel",
    };
    let none = "There are no ratios: they need a baseline, such as slow.";
    match view.base {
        Some(base) => when(
            base.is(Method::Slow),
            format!("The baseline is slow: {why}."),
        ),
        None => when(view.cases.len() > 1 && !view.is_empty(), none),
    }
}

fn resolution(view: &View) -> String {
    let rows = view.cases.iter().flat_map(|case| &case.rows);
    let jiffy = rows.map(|row| row.resolution).max().unwrap_or(0) as f64;
    let length = Scale::of(view.run.unit, [jiffy]).show(jiffy);
    let source = "Init comes from the kernel's own message, and its resolution is a jiffy";
    when(jiffy > 0.0, format_args!("{source}: {length}."))
}
