// SPDX-License-Identifier: GPL-2.0

//! The answer alone: for each namespace one table and one sentence, with three digits.

use std::collections::HashSet;

use pageinit_memmap::Method;

use super::{cover, init, notes, phases};
use crate::change::Change;
use crate::compare::ladder::Ladder;
use crate::environment::config_differences;
use crate::page::{Column, Page};
use crate::quantity::{listed, quotient, rounded_bytes, significant, when, Scale};
use crate::series::{Case, Series};
use crate::view::{per_page, View};
use crate::{compare_kernels, Clock, Document, Measure, Unit, SLEEP_NOTE};

/// The commands whose answer is a table of methods or of kernels.
const COMMANDS: [&str; 3] = ["bench", "native", "rebind"];

/// The page, if the document has such an answer.
pub fn page(document: &Document, all: &[Series]) -> Option<Page> {
    let is_apt = |it: &Series| COMMANDS.contains(&&*it.run.command) && !it.cases.is_empty();
    if document.reproduce || all.is_empty() || !all.iter().all(is_apt) {
        return None;
    }
    let mut page = Page::new("");
    if all.len() == 1 {
        for view in View::tables(&all[0]) {
            add_methods(&mut page, &view);
        }
    } else {
        add_kernels(&mut page, document, all)?;
    }
    // Kernels share most of their notes.
    let mut said = HashSet::from([SLEEP_NOTE]);
    for series in all {
        notes::of_runs(&mut page, series, |note| !said.contains(note.as_str()));
        said.extend(
            series
                .runs
                .iter()
                .flat_map(|run| &run.notes)
                .map(String::as_str),
        );
    }
    Some(page)
}

/// Adds a table of the kernels for each thing that they all did, if they did all alike.
fn add_kernels(page: &mut Page, document: &Document, all: &[Series]) -> Option<()> {
    let comparison = compare_kernels(document);
    let ladders = Ladder::kernels(&comparison, document.series);
    if ladders.is_empty() || ladders.len() < all[0].cases.len() {
        return None;
    }
    for ladder in &ladders {
        let run = ladder.view.run;
        page.heading(listed(
            [&ladder.subject(), &run.environment.arch, &run.clock_name()],
            ", ",
        ));
        let mut columns = ladder.columns(false);
        for column in columns.iter_mut().filter(|it| it.header == "spread") {
            *column = spreads(&ladder.view);
        }
        page.table(columns);
        let saving = cover::saving(ladder).unwrap_or_default();
        page.say(with_caveat(&saving, &run.clock));
    }
    page.say_all(ladders.iter().map(Ladder::findings));
    page.say(config_differences(document.runs.iter(), 3));
    for series in all {
        for view in View::tables(series) {
            if view
                .cases
                .iter()
                .any(|it| it.rows.iter().any(|row| !row.phases.is_empty()))
            {
                page.section(&series.run.label);
                phases::add(page, &view);
            }
        }
    }
    Some(())
}

fn add_methods(page: &mut Page, init: &View) {
    let has_binds = init.having(&[Measure::Bind]).is_some();
    let view = &init.of(if has_binds {
        Measure::Bind
    } else {
        Measure::Samples
    });
    let name = view.measure.name(&view.run.command);
    let ratio = |case: &Case| Some(significant(view.gain(case, view.measure)?) + "x");
    let mut columns = vec![
        medians(view, view.measure, if has_binds { name } else { "median" }),
        spreads(view),
        view.column(&view.ratios().header, ratio),
    ];
    if has_binds {
        columns.push(medians(view, Measure::Samples, "init"));
        if view.cases.iter().any(|case| case.defers_work()) {
            columns.push(medians(view, Measure::Ready, "all written"));
        }
        let ram = |case: &Case| case.rounds(Measure::Ram).into_iter().reduce(f64::max);
        columns.push(view.column("RAM", |case| ram(case).map(rounded_bytes)));
    } else {
        let cost = |case: &Case| per_page(case, view.measure).map(significant);
        columns.push(view.column(&view.per_page().header, cost));
        columns.push(init::of_floor(view));
    }
    columns.extend([init::verified(view), view.remarks()]);
    view.add_table(page, &view.run.label, columns);
    page.say(with_caveat(&answer(view), &view.run.clock));
    notes::caveats(page, &view.cases);
    phases::add(page, init);
}

fn medians(view: &View, measure: Measure, header: &str) -> Column {
    let median = |case: &Case| Some(Scale::rounded(view.run.unit, case.median(measure)?));
    view.column(header, median)
}

/// The spreads, without the star that only the whole report explains.
fn spreads(view: &View) -> Column {
    let mut column = view.spreads();
    for cell in &mut column.cells {
        cell.retain(|c| c != '*');
    }
    column
}

/// What the best method takes beside the baseline.
fn answer(view: &View) -> String {
    let unit = view.run.unit;
    let amount =
        |figure| Scale::rounded(unit, figure) + &when(unit == Unit::Instructions, " instructions");
    let task = match view.measure {
        Measure::Bind => "A bind",
        _ => "The init",
    };
    let is_floor = |case: &Case| case.is(Method::Floor) || case.is(Method::FloorNonzero);
    let mut writers = Vec::new();
    for &case in view
        .cases
        .iter()
        .filter(|it| it.is_comparable() && !is_floor(it))
    {
        writers.extend(case.median(view.measure).map(|median| (case, median)));
    }
    let Some(&(best, least)) = writers.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else {
        return String::new();
    };
    let takes = format!("{task} with {} takes {}", best.key.name(), amount(least));
    let (Some(base), true) = (view.base, writers.len() > 1) else {
        return takes;
    };
    let base_name = base.key.name();
    let change = Change::between(base, best, view.measure);
    if !change.as_ref().is_some_and(Change::seems_better) {
        return format!("No method gains over {base_name}");
    }
    let Some(share) = view
        .gain(best, view.measure)
        .and_then(|gain| quotient(100.0, gain))
    else {
        return takes;
    };
    let mut sentence = format!("{takes}, or {}% of {base_name}'s", significant(share));
    if let (true, Some(ready)) = (best.defers_work(), best.median(Measure::Ready)) {
        sentence += &format!(", and {} until all is written", Scale::rounded(unit, ready));
    }
    sentence
}

/// Ends a sentence with what its clock cannot tell.
fn with_caveat(sentence: &str, clock: &Clock) -> String {
    let caveat = match clock {
        Clock::Icount => "; a count says nothing of time on hardware",
        Clock::Tcg => "; that is emulated time, not hardware time",
        _ => "",
    };
    let sentence = sentence.trim_end_matches('.');
    when(!sentence.is_empty(), format_args!("{sentence}{caveat}."))
}
