// SPDX-License-Identifier: GPL-2.0

//! A document as a report: figures, set-up and procedure.

mod brief;
mod cover;
mod csv;
mod footprint;
mod init;
mod public;

mod notes;
mod phases;
mod pin;
mod sizes;
mod upstream;

use std::collections::HashSet;

use crate::compare::ladder::Ladder;
use crate::environment::{add_set_ups, config_differences, set_up};
use crate::page::Page;
use crate::quantity::{counted, listed, when};
use crate::series::{grouped, Series};
use crate::view::View;
use crate::{compare_kernels, compare_labels, Document, Format};

/// Renders a document. If it holds several kernels, their comparison comes first.
pub fn render(document: &Document, format: Format) -> String {
    if format == Format::Cover {
        return cover::write(document);
    }
    let all = Series::all(&document.runs);
    let page = || match format {
        Format::Brief => {
            brief::page(document, &all).unwrap_or_else(|| page(document, &all, Format::Text))
        }
        _ => page(document, &all, format),
    };
    format.write(page, || csv::write(&all))
}

/// Any page but the terminal's is for someone who did not run the command, and ends with what was done.
fn page<'a>(document: &Document, all: &[Series<'a>], format: Format) -> Page {
    let full = format != Format::Text;
    let mut page = Page::new("pageinit results");
    if all.is_empty() {
        page.say("The file holds no runs.");
        return page;
    }
    add_comparison(&mut page, document, all, format);
    let notes = |series: &Series<'a>| -> HashSet<&'a String> {
        series.runs.iter().flat_map(|run| &run.notes).collect()
    };
    let common = all.iter().map(notes).reduce(|a, b| &a & &b);
    let (common, mut previous) = (common.unwrap_or_default(), String::new());
    // For a series the one table is the answer, and each commit's own would bury it.
    let is_brief = document.series && matches!(format, Format::Text | Format::Mail);
    for (index, series) in all.iter().enumerate() {
        let mut rows = series.runs.iter().flat_map(|run| &run.results);
        if is_brief && index > 0 && !series.partial && rows.all(|row| row.phases.is_empty()) {
            continue;
        }
        let command = if document.series {
            "series"
        } else {
            &series.run.command
        };
        let name = listed([command, &series.run.label], ", ");
        let partial = when(series.partial, " (partial)");
        page.section(format!("{}{name}{partial}", when(full, "Figures: ")));
        let machine = listed(series.runs.iter().map(|run| run.environment.brief()), "; ");
        if machine != previous {
            page.say(&machine);
        }
        previous = machine;
        figures(&mut page, series, document.reproduce);
        let is_news = |note: &String| index == 0 || !common.contains(note);
        notes::of_runs(&mut page, series, is_news);
    }
    page.section("Reading the figures");
    notes::legend(&mut page, all);
    if full {
        let kernels = grouped(&document.runs, |&run| run.label.as_str());
        let facts = kernels.into_iter().map(|(name, it)| (name, set_up(it)));
        add_set_ups(&mut page, &Vec::from_iter(facts));
        page.section("Procedure");
        for (command, series) in grouped(all, |series| &series.run.command) {
            page.say(procedure(command, &series));
        }
    }
    page
}

fn add_comparison(page: &mut Page, document: &Document, all: &[Series], format: Format) {
    let by_arch = grouped(all, |series| &series.run.environment.arch);
    let rivals = |all: &Vec<&Series>| all.iter().any(|it| it.run.label != all[0].run.label);
    if !by_arch.values().any(rivals) {
        return;
    }
    if document.labels().len() == 2 && !document.series {
        return match compare_labels(document) {
            Ok(comparison) => comparison.add_figures(page),
            Err(_) if document.reproduce => {}
            Err(error) => page.say(format!("The two labels are not compared: {error}.")),
        };
    }
    let comparison = compare_kernels(document);
    let ladders = Ladder::kernels(&comparison, document.series);
    if ladders.is_empty() {
        return;
    }
    page.section("Comparison of the kernels");
    for ladder in ladders {
        ladder.add(page, format == Format::Mail);
    }
    page.say("The base is the first kernel, and less is better.");
    page.say(config_differences(document.runs.iter(), usize::MAX));
}

fn figures(page: &mut Page, series: &Series, beside_upstream: bool) {
    match &*series.run.command {
        _ if series.cases.is_empty() => page.say("Nothing was measured."),
        "footprint" => footprint::add(page, series),
        "pin" => pin::add(page, series, beside_upstream),
        _ => {
            sizes::add(page, series);
            for view in View::tables(series) {
                init::add(page, &view);
                phases::add(page, &view);
                if beside_upstream {
                    upstream::beside_init(page, &view);
                }
            }
        }
    }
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
    let runs = series.iter().map(|Series { run, runs, .. }| {
        let label = when(!run.label.is_empty(), format_args!(" of {}", run.label));
        let count = counted(runs.len() as u64, "run");
        format!("{count}{label}, {}", run.clock_name())
    });
    format!("{command}: {steps} {}.", listed(runs, "; "))
}
