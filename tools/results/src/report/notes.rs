// SPDX-License-Identifier: GPL-2.0

//! The sentences under the tables.

use crate::page::{Block, Page};
use crate::quantity::{listed, RANGE_NOTE};
use crate::series::{grouped, Case, Series};
use crate::Verify;

/// How `native` begins its claim about the CPU.
const SHORTCUT: &str = "This CPU has a shortcut for lines of zeros";

/// Says why cases were skipped, stood down, went unchecked or failed, and which are in doubt.
pub fn reasons(page: &mut Page, cases: &[&Case], name: impl Fn(&Case) -> String) {
    let rows = cases
        .iter()
        .flat_map(|&case| case.rows().map(move |row| (case, row)));
    let notable = rows.filter(|(_, row)| !row.reason.is_empty() || row.verify == Verify::Fail);
    for ((reason, skipped, failed, small_for_lazy), rows) in grouped(notable, |(_, row)| {
        let small_for_lazy = row.reason == "small" && row.method == "lazy";
        (
            &row.reason,
            row.skipped,
            row.verify == Verify::Fail,
            small_for_lazy,
        )
    }) {
        let names = listed(rows.iter().map(|(case, _)| name(case)), ", ");
        let state = match (failed, skipped) {
            (true, _) => "verification FAILED, so the figures mean nothing",
            (false, true) => "skipped",
            (false, false) => "",
        };
        let reason = if small_for_lazy {
            "not lazy, because the range has too few whole sections"
        } else {
            spelled_out(reason)
        };
        let reason = reason.trim_end_matches('.');
        page.say(listed([&names, state, reason], ": ") + ".");
    }
    for case in cases.iter().filter(|case| !case.disturbed().is_empty()) {
        page.say(format!(
            "Warning: {} was disturbed in {}: another task shared the CPU, so those samples are too high.",
            name(case),
            case.disturbed()
        ));
    }
    let doubts = cases
        .iter()
        .filter_map(|case| Some((case.doubt()?, name(case))));
    for (doubt, cases) in grouped(doubts, |(doubt, _)| doubt.clone()) {
        let names = listed(cases.into_iter().map(|(_, name)| name), ", ");
        page.say(format!(
            "Warning: {names}: {doubt}. Rest no claim on these figures."
        ));
    }
}

/// The module's tokens in words; other text is already in words.
fn spelled_out(reason: &str) -> &str {
    match reason {
        "tracepoint" => "stood down, because the page_ref_set tracepoint was on",
        "kasan" => "stood down, because its stores would bypass KASAN",
        "no-reference" => "not verified, because there was no reference page of the kernel's",
        "untouched" => "not verified, because the struct pages were left untouched between rounds",
        "floor" => "a constant fill of the same bytes, as the memory's limit; nothing to verify",
        "small" => "left to the kernel, because the range is too small to gain",
        "driver" => "not lazy, because the driver is neither nd_pmem nor device_dax",
        "map-mem" => "not lazy, because map=mem needs --overcommit",
        "not-traceable" => "not lazy, because a function that it needs cannot be hooked",
        "untried-kernel" => "not lazy, because the module is untested on this series of Linux",
        "busy" => "not lazy, because hibernation had begun, or too many ranges were lazy",
        "unaligned" => "left to the kernel, because the range is unaligned",
        "mismatch" => "a mismatch with the kernel's result, so the kernel redid the range",
        other => other,
    }
}

/// What applies to all the tables of a series, but for the notes that `is_news` turns down.
pub fn of_runs(page: &mut Page, series: &Series, is_news: impl Fn(&str) -> bool) {
    if series.is_partial() {
        page.say(
            "These results are partial: a run ended early, and only its finished rounds count.",
        );
    }
    let first = &series.runs[0].environment;
    if series
        .runs
        .iter()
        .any(|run| !run.environment.same_kernel(first))
    {
        page.say("Warning: runs of different kernels share this label, and are pooled.");
    }
    // Older files hold this claim whatever their samples were.
    let basis = |case: &&Case| ["floor", "floor-nonzero", "stream"].contains(&case.key.method);
    let unfounded = series
        .cases
        .iter()
        .filter(basis)
        .any(|case| case.doubt().is_some());
    let notes = series.runs.iter().flat_map(|run| &run.notes).map(|note| {
        if unfounded && note.starts_with(SHORTCUT) {
            return "The file's note on lines of zeros is left out: these samples cannot support it.";
        }
        note
    });
    for note in grouped(notes, |&note| note).into_keys() {
        if is_news(note) {
            page.say(note);
        }
    }
}

/// What the columns and the clocks mean.
pub fn legend(page: &mut Page, all: &[Series]) {
    let has = |start: &str| {
        page.blocks.iter().any(|block| {
            matches!(block, Block::Table(table)
                if table.columns.iter().any(|column| column.header.starts_with(start)))
        })
    };
    let terms = [
        (
            "spread",
            "The spread reaches the farther end of the median's 95% interval.",
        ),
        (
            "vs ",
            "A ratio is the baseline's median over the method's, so more is better.",
        ),
        (
            "of floor",
            "\"Of floor\" is throughput as a share of the constant fill's.",
        ),
    ];
    let terms = listed(
        terms.iter().filter(|term| has(term.0)).map(|term| term.1),
        " ",
    );
    let cases = all.iter().flat_map(|series| &series.cases);
    let mut figures = cases
        .flat_map(|case| &case.figures)
        .map(|(_, figure)| figure);
    page.say(terms);
    // A comparison on the same page may have explained the star already.
    let told = |block: &Block| matches!(block, Block::Paragraph(text) if text == RANGE_NOTE);
    if !page.blocks.iter().any(told)
        && figures.any(|figure| figure.summary.n > 1 && !figure.summary.is_confident())
    {
        page.say(RANGE_NOTE);
    }
    let (counts, timed): (Vec<_>, Vec<_>) = all.iter().partition(|s| s.command == "footprint");
    for clock in grouped(timed, |series| series.clock).into_keys() {
        page.say(clock.sentence());
    }
    if !counts.is_empty() {
        page.say("Footprints are counts of pages, the same on every clock.");
    }
}
