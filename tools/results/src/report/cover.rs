// SPDX-License-Identifier: GPL-2.0

//! The figures of a cover letter: the set-up, the tables, what they save, and how to repeat it.

use pageinit_memmap::Method;

use super::public;
use crate::change::Outcome;
use crate::compare::ladder::{Ladder, Rung};
use crate::environment::{config_differences, quoted};
use crate::output::plain::{self, Medium};
use crate::page::Page;
use crate::quantity::{listed, quotient, when, Scale};
use crate::series::{grouped, Series};
use crate::{compare_kernels, Clock, Document, Measure, Run, Unit};

const TIB: f64 = (1u64 << 40) as f64;

/// Parts of the names of options that change the figures much when they are on.
const COSTLY: [&str; 4] = ["DEBUG_", "SAN", "PROVE_", "INIT_ON_"];

pub fn write(document: &Document) -> String {
    let document = &public::document(document);
    let all = &Series::all(&document.runs);
    let comparison = compare_kernels(document);
    let mut ladders = Ladder::kernels(&comparison, document.series);
    if ladders.is_empty() {
        ladders = Ladder::methods(all);
    }
    let mut page = Page::new("");
    for ladders in grouped(&ladders, |it| it.kernel()).into_values() {
        add(&mut page, &ladders);
    }
    page.say(when(
        all.iter().any(|it| it.partial),
        "The results are partial.",
    ));
    page.say_all(ladders.iter().map(Ladder::legend));
    if ladders.is_empty() {
        page.say("Nothing was timed, so there is no table for a cover letter; try --format mail.");
    }
    let commands = listed(document.runs.iter().map(command), "");
    plain::write(&page, Medium::Mail) + &when(!commands.is_empty(), "\n") + &commands
}

/// Adds the `ladders` of one command on the same kernels: their set-up once, and each table with
/// its result.
fn add(page: &mut Page, ladders: &[&Ladder]) {
    page.say(set_up(ladders));
    let names =
        |ladder: &Ladder| Vec::from_iter(ladder.view.cases.iter().map(|it| ladder.name(it)));
    for (index, ladder) in ladders.iter().enumerate() {
        if ladders.len() > 1 {
            page.say(ladder.work() + ":");
        }
        let mut columns = ladder.columns(true);
        // The set-up gives the spread.
        columns.retain(|column| column.header != "spread");
        if index > 0 && ladder.of == Rung::Commit && names(ladder) == names(ladders[0]) {
            // The first table has the subjects.
            for label in &mut columns[0].cells {
                label.truncate(label.find(' ').unwrap_or(label.len()));
            }
        }
        ladder.add_table(page, columns, true);
        page.say(saving(ladder).unwrap_or_default());
    }
    page.say_all(ladders.iter().map(|it| it.findings()));
    let cases = ladders.iter().flat_map(|it| &it.view.cases);
    page.say(config_differences(cases.map(|case| case.run), 3));
}

fn set_up(ladders: &[&Ladder]) -> String {
    let ladder = ladders[0];
    let (view, clock) = (&ladder.view, &ladder.view.run.clock);
    let mut machine = view.run.environment.clone();
    let release = std::mem::take(&mut machine.kernel);
    let release = when(!release.is_empty(), format_args!("Linux {release}"));
    let counts = match clock {
        Clock::Icount => ": instructions, not time",
        Clock::Tcg => ": emulated, not hardware time",
        _ => "",
    };
    let figures = ladders.iter().flat_map(|it| it.view.figures());
    let reach = figures.filter(|it| it.summary.n > 1);
    let reach = reach.filter_map(|it| quotient(100.0 * it.summary.reach(), it.summary.median));
    let spread = reach
        .reduce(f64::max)
        .map(|most| (most * 10.0).ceil().max(1.0) / 10.0);
    let spread = spread.map(|most| format!(", with a spread within {most}%"));
    let bases = listed(ladders.iter().map(|it| it.view.basis()), " ");
    let basis = bases.trim_end_matches('.').to_owned() + &spread.unwrap_or_default();
    let subject = match ladders {
        [only] => only.subject(),
        _ => ladder.command().to_owned(),
    };
    // The kernel's own routine is the work of the first compiler, the one for C.
    let compiler = match ladder.of {
        Rung::Method => &machine.compiler,
        _ => machine.compiler.split(", rustc").next().unwrap_or_default(),
    };
    let facts = [
        ("Base", listed([&machine.commit, &release], ", ")),
        ("Compiler", compiler.to_owned()),
        ("Config", config(view.run, ladder.of)),
        ("Machine", machine.brief()),
    ];
    let facts = facts.map(|(name, fact)| when(!fact.is_empty(), format!(" {name}: {fact}.")));
    format!(
        "pageinit {subject}. {basis}; clock {clock}{counts}.{}",
        facts.concat()
    )
}

/// Where the base's configuration came from, its hash, and what in it is costly.
fn config(run: &Run, of: Rung) -> String {
    let mut words = run.command_line.iter().flat_map(|word| word.splitn(2, '='));
    let source = match words.find(|&word| word == "--config").and(words.next()) {
        Some(file) => format!("{file} plus what a guest needs"),
        None => when(of == Rung::Commit, "tinyconfig plus what a guest needs"),
    };
    let is_costly = |name: &str| COSTLY.iter().any(|part| name.contains(part));
    let on = run
        .environment
        .config
        .iter()
        .filter(|(name, value)| *value == "y" && is_costly(name));
    let on = listed(on.map(|(name, _)| name.trim_start_matches("CONFIG_")), ", ");
    let hash = &run.environment.config_hash;
    let hash = when(!hash.is_empty(), format!("hash {hash}"));
    listed(
        [source, hash, when(!on.is_empty(), format!("with {on}"))],
        ", ",
    )
}

/// What the last kernel, or the fastest method, saves over the base.
pub fn saving(ladder: &Ladder) -> Option<String> {
    let (cases, unit) = (&ladder.view.cases, ladder.view.run.unit);
    let mut changes = (1..cases.len()).filter_map(|at| Some((at, ladder.change(0, at)?)));
    let (at, change) = if ladder.of == Rung::Method {
        let is_floor =
            |at: usize| cases[at].is(Method::Floor) || cases[at].is(Method::FloorNonzero);
        let writers = changes.filter(|it| !is_floor(it.0));
        writers.min_by(|a, b| a.1.percent.total_cmp(&b.1.percent))?
    } else {
        changes.next_back()?
    };
    let saved = (change.base.median - change.new.median) * TIB;
    let saved = quotient(saved, cases[0].key.geometry.size as f64)?;
    // The last that has a figure and the right bytes need not be the last of all.
    let name = ladder.name(cases[at]);
    let who = match (ladder.of, at == cases.len() - 1) {
        (Rung::Commit, true) => "the series".to_owned(),
        (Rung::Commit, false) => format!("the series up to {}", name.split(' ').next()?),
        (Rung::Kernel, true) => "the last kernel".to_owned(),
        _ => name,
    };
    let verb = if saved < 0.0 { "adds" } else { "saves" };
    let amount = Scale::rounded(unit, saved.abs());
    let unit = when(unit == Unit::Instructions, " instructions");
    let of = when(ladder.view.measure == Measure::Bind, " in the bind");
    let untested = when(change.outcome == Outcome::TooFewSamples, " (untested)");
    Some(match change.outcome {
        Outcome::Same => format!("No saving shows for {who}."),
        _ => format!("Scaled to a TiB, {who} {verb} {amount}{unit}{of}{untested}."),
    })
}

/// The command that repeats `run`, in lines that a shell joins.
fn command(run: &Run) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in &run.command_line {
        let word = Medium::Mail.escape(&quoted(word));
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 70 => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("    {word}")),
            None => lines.push(format!("  {word}")),
        }
    }
    when(!lines.is_empty(), lines.join(" \\\n") + "\n")
}
