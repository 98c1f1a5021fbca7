// SPDX-License-Identifier: GPL-2.0

//! The sentences under the tables.

use pageinit_memmap::Method;

use crate::page::{Block, Page};
use crate::quantity::{listed, when, RANGE_NOTE};
use crate::series::{grouped, Case, Series};
use crate::{Row, Verify, OWN_REFERENCE};

/// How `native` begins its claim about the CPU.
const SHORTCUT: &str = "This CPU has a shortcut for lines of zeros";

/// Says why cases were skipped, stood down, went unchecked or failed, and which are in doubt.
pub fn reasons(page: &mut Page, cases: &[&Case], name: impl Fn(&Case) -> String) {
    explanations(page, cases, &name, |_| true);
    warnings(page, cases, &name, |_| true);
}

/// The same for a table of rounds alone, and without what every such table would say.
pub fn caveats(page: &mut Page, cases: &[&Case]) {
    let name = |case: &Case| case.key.name();
    explanations(page, cases, &name, |row| {
        ![OWN_REFERENCE, "floor"].contains(&&*row.reason)
    });
    warnings(page, cases, &name, |&round| round > 0);
}

fn explanations(
    page: &mut Page,
    cases: &[&Case],
    name: &dyn Fn(&Case) -> String,
    is_wanted: fn(&Row) -> bool,
) {
    let rows = cases
        .iter()
        .flat_map(|&case| case.rows.iter().map(move |&row| (case, row)));
    let notable = rows.filter(|(_, row)| {
        (!row.reason.is_empty() && is_wanted(row)) || row.verify == Verify::Fail
    });
    for (sentence, rows) in grouped(notable, |(_, row)| explain(row)) {
        let names = listed(rows.iter().map(|(case, _)| name(case)), ", ");
        page.say(listed([names, sentence], ": ") + ".");
    }
}

/// Warns of doubts, and of cases that were disturbed in a round that `is_shown`.
fn warnings(
    page: &mut Page,
    cases: &[&Case],
    name: &dyn Fn(&Case) -> String,
    is_shown: fn(&u64) -> bool,
) {
    for case in cases {
        if case
            .rows
            .iter()
            .flat_map(|row| &row.disturbed)
            .any(is_shown)
        {
            page.say(format!(
                "Warning: {} was disturbed in {}: another task shared the CPU, so those samples are too high.",
                name(case),
                case.disturbed()
            ));
        }
    }
    for (doubt, cases) in grouped(cases, |case| case.doubt()) {
        let Some(doubt) = doubt else { continue };
        let names = listed(cases.into_iter().map(|case| name(case)), ", ");
        page.say(format!(
            "Warning: {names}: {doubt}. Do not quote these figures."
        ));
    }
}

/// A row's state and its reason. The module's tokens are put into words; other text already is.
fn explain(row: &Row) -> String {
    let state = match row.verify {
        Verify::Fail => "verification FAILED, so the figures mean nothing",
        _ if row.skipped => "skipped",
        _ => "",
    };
    let reason = match &*row.reason {
        "small" if row.is(Method::Lazy) => "not lazy, because the range has too few whole sections",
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
        "helper" => "not lazy, because the module was built without that feature",
        "unknown-fields" => "not lazy, because overcommit does not know this kernel's struct page",
        "busy" => "not lazy, because hibernation had begun, or too many ranges were lazy",
        "unaligned" => "left to the kernel, because the range is unaligned",
        "mismatch" => "a mismatch with the kernel's result, so the kernel redid the range",
        other => other.trim_end_matches('.'),
    };
    listed([state, reason], ": ")
}

/// What applies to all the tables of a series, but for the notes that `is_news` turns down.
pub fn of_runs(page: &mut Page, series: &Series, is_news: impl Fn(&String) -> bool) {
    if series.partial {
        page.say(
            "These results are partial: a run ended early, and only its finished rounds count.",
        );
    }
    let mut machines = series.runs.iter().map(|run| &run.environment);
    if machines.any(|it| !it.same_kernel(&series.run.environment)) {
        page.say("Warning: runs of different kernels share this label, and are pooled.");
    }
    // Older files hold this claim whatever their samples were.
    let basis = [Method::Floor, Method::FloorNonzero, Method::Stream];
    let mut doubted = series.cases.iter().filter(|case| case.doubt().is_some());
    let unfounded = doubted.any(|case| basis.iter().any(|&method| case.is(method)));
    let notes = series.runs.iter().flat_map(|run| &run.notes);
    for note in grouped(notes, |&note| note).into_keys() {
        if unfounded && note.starts_with(SHORTCUT) {
            page.say(
                "The file's note on lines of zeros is left out: these samples cannot support it.",
            );
        } else if is_news(note) {
            page.say(note);
        }
    }
}

/// What the columns and the clocks mean.
pub fn legend(page: &mut Page, all: &[Series]) {
    let has = |start: &str| {
        page.blocks.iter().any(|block| match block {
            Block::Table(columns) => columns.iter().any(|it| it.header.starts_with(start)),
            Block::Paragraph(text) => text == start,
            _ => false,
        })
    };
    let spread = "The spread reaches the farther end of the median's 95% interval.";
    let ratio = "A ratio is the baseline's median over the method's, so more is better.";
    let floor = "\"Of floor\" is throughput as a share of the constant fill's.";
    let terms = [("spread", spread), ("vs ", ratio), ("of floor", floor)];
    let terms = terms.map(|(column, term)| when(has(column), term));
    let cases = all.iter().flat_map(|series| &series.cases);
    let mut figures = cases
        .flat_map(|case| &case.figures)
        .filter(|it| !it.0.is_bytes());
    // A comparison on the same page may have explained the star already.
    let star = !has(RANGE_NOTE) && figures.any(|it| it.1.summary.is_range());
    page.say_all(terms);
    page.say(when(star, RANGE_NOTE));
    let (counts, timed): (Vec<_>, Vec<_>) = all.iter().partition(|s| s.run.command == "footprint");
    for clock in grouped(timed, |series| &series.run.clock).into_keys() {
        page.say(clock.sentence());
    }
    if !counts.is_empty() {
        page.say("Footprints are counts of pages, the same on every clock.");
    }
}
