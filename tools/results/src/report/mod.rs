// SPDX-License-Identifier: GPL-2.0

//! A document as a report: set-up, procedure and figures.

mod columns;
mod csv;
mod footprint;
mod init;
mod notes;
mod pin;
mod upstream;

use crate::environment::set_up;
use crate::page::{Block, Page};
use crate::quantity::{counted, listed, when};
use crate::series::{grouped, Series};
use crate::{compare_labels, Document, Format};

/// Renders every table of a document. One with exactly two labels ends with their comparison.
pub fn render(document: &Document, format: Format) -> String {
    let all = Series::all(&document.runs);
    format.write(
        || page(document, &all, format != Format::Text),
        || csv::write(&all),
    )
}

/// A `full` page is for someone who did not run the command, and begins with what was done.
fn page(document: &Document, all: &[Series], full: bool) -> Page {
    let mut page = Page::new("pageinit results");
    if all.is_empty() {
        page.say("The file holds no runs.");
        return page;
    }
    if full {
        page.section("Set-up");
        for (label, runs) in grouped(&document.runs, |&run| &run.label) {
            if !label.is_empty() {
                page.heading(label);
            }
            page.blocks.push(Block::Facts(set_up(runs)));
        }
        page.section("Procedure");
        for (command, series) in grouped(all, |&series| series.command) {
            page.say(procedure(command, &series));
        }
    }
    for series in all {
        let name = listed([series.command, series.label], ", ");
        let partial = when(series.is_partial(), " (partial)");
        page.section(format!("{}{name}{partial}", when(full, "Figures: ")));
        page.say(listed(
            series.runs.iter().map(|run| run.environment.brief()),
            "; ",
        ));
        figures(&mut page, series, document.reproduce);
    }
    if document.labels().len() == 2 {
        match compare_labels(document) {
            Ok(comparison) => comparison.add_figures(&mut page),
            Err(_) if document.reproduce => {}
            Err(error) => page.say(format!("The two labels are not compared: {error}.")),
        }
    }
    page.section("Reading the figures");
    notes::legend(&mut page, all);
    page
}

fn figures(page: &mut Page, series: &Series, beside_upstream: bool) {
    match series.command {
        _ if series.cases.is_empty() => page.say("Nothing was measured."),
        "footprint" => footprint::add(page, series),
        "pin" => pin::add(page, series, beside_upstream),
        _ => {
            for cases in series.tables() {
                init::add(page, series, &cases);
                if beside_upstream {
                    upstream::beside_init(page, series, &cases);
                }
            }
        }
    }
    notes::of_runs(page, series);
}

fn procedure(command: &str, series: &[&Series]) -> String {
    let mut cases = series.iter().flat_map(|series| &series.cases).peekable();
    let boot_path = cases.peek().is_some() && cases.all(|case| case.is_boot_path());
    let steps = match command {
        "bench" if boot_path => {
            "a guest boots with gigantic HugeTLB pages, and the kernel's own initialization of \
             their struct pages is timed, once in each boot."
        }
        "bench" => {
            "each method initializes the same struct pages, in real vmemmap, in the kernel. \
             Rounds are interleaved. Outside the timed part, the struct pages are compared \
             byte for byte with a reference that the kernel wrote."
        }
        "native" => {
            "the module's fill code initializes the same struct pages in user space. Rounds \
             are interleaved. Outside the timed part, the result is compared with that of slow."
        }
        "rebind" => {
            "a real namespace is unbound from its driver and bound again. Init is the time in \
             memmap_init_zone_device(); bind and unbind are the whole writes to sysfs. The \
             first bind is kept apart."
        }
        "footprint" => {
            "the live page tables of a namespace's vmemmap are walked, and the distinct pages \
             of vmemmap and of tables are counted."
        }
        "pin" => {
            "a user mapping is pinned long-term and released, page by page or batched by \
             compound page, and the two steps are timed apart. An RDMA round registers the \
             mapping through libibverbs and releases it."
        }
        _ => {
            "this version of pageinit does not know the command, and shows its samples as they are."
        }
    };
    let runs = series.iter().map(|series| {
        let label = when(
            !series.label.is_empty(),
            format_args!(" of {}", series.label),
        );
        format!(
            "{}{label}, {}",
            counted(series.runs.len() as u64, "run"),
            series.clock_name()
        )
    });
    format!("{command}: {steps} {}.", listed(runs, "; "))
}
