// SPDX-License-Identifier: GPL-2.0

//! The figures of a cover letter: the set-up, one table, what it saves, and how to repeat it.

use super::lineup::Lineup;
use crate::compare::Outcome;
use crate::document::Measure;
use crate::environment::{config_differences, quoted};
use crate::output::plain::{self, Medium};
use crate::page::Page;
use crate::quantity::{listed, quotient, when, Scale};
use crate::series::{grouped, Series};
use crate::{Clock, Run, Unit};

const TIB: f64 = (1u64 << 40) as f64;

/// The options that do not bear on what is measured. All but the first take a value.
const PRESENTATION: [&str; 5] = ["--json", "--format", "--label", "--output", "-o"];

pub fn write(all: &[Series], of_commits: bool) -> String {
    let mut lineups = Lineup::kernels(all);
    if lineups.is_empty() {
        lineups = Lineup::methods(all);
    }
    let mut page = Page::new("");
    for lineup in &lineups {
        page.say(set_up(lineup));
        page.table(lineup.columns(true, of_commits));
        let runs = lineup.cases.iter().map(|case| case.run);
        let partial = when(
            all.iter().any(Series::is_partial),
            "The results are partial.",
        );
        page.say(listed(
            [
                saving(lineup, of_commits),
                lineup.findings(),
                config_differences(runs, 3),
                partial,
                legend(lineup),
            ],
            " ",
        ));
    }
    if lineups.is_empty() {
        page.say("Nothing was timed, so there is no table for a cover letter; try --format mail.");
    }
    let runs = all.iter().flat_map(|series| &series.runs).copied();
    let commands = grouped(runs, |run| command(run))
        .into_keys()
        .collect::<String>();
    plain::write(&page, Medium::Mail) + &when(!commands.is_empty(), "\n") + &commands
}

fn set_up(lineup: &Lineup) -> String {
    let mut machine = lineup.cases[0].run.environment.clone();
    if lineup
        .cases
        .iter()
        .any(|case| case.run.environment.kernel != machine.kernel)
    {
        machine.kernel.clear();
    }
    let machine = machine.brief();
    let machine = when(!machine.is_empty(), format_args!(", on {machine}"));
    let clock = lineup.series.clock;
    let counts = match clock {
        Clock::Icount => ": instructions, not time",
        Clock::Tcg => ": emulated, not hardware time",
        _ => "",
    };
    let basis = lineup.view().basis();
    format!(
        "pageinit {}{machine}. {}, clock {clock}{counts}.",
        lineup.subject(),
        basis.trim_end_matches('.')
    )
}

/// What the last kernel, or the fastest method, saves over the base.
fn saving(lineup: &Lineup, of_commits: bool) -> String {
    let (base, others) = (lineup.cases[0], lineup.cases[1..].iter().copied());
    let changes = others.filter_map(|case| Some((case, lineup.change(base, case)?)));
    let best = if lineup.of_kernels {
        changes.last()
    } else {
        let writers = changes.filter(|(case, _)| !case.key.method.starts_with("floor"));
        writers.min_by(|a, b| a.1.percent.total_cmp(&b.1.percent))
    };
    let Some((case, change)) = best else {
        return String::new();
    };
    let [before, after] = [base, case].map(|it| it.median(lineup.measure).unwrap_or(0.0));
    let Some(saved) = quotient((before - after) * TIB, base.key.geometry.size as f64) else {
        return String::new();
    };
    // The last that has a figure and the right bytes need not be the last of all.
    let is_last = lineup.of_kernels
        && lineup
            .cases
            .last()
            .is_some_and(|last| std::ptr::eq(*last, case));
    let who = match (is_last, of_commits) {
        (true, true) => "the series".to_owned(),
        (true, false) => "the last kernel".to_owned(),
        (false, true) => format!(
            "the series up to {}",
            case.run.label.split(' ').next().unwrap_or_default()
        ),
        (false, false) => lineup.name(case),
    };
    let verb = if saved < 0.0 { "adds" } else { "saves" };
    let amount = Scale::of(lineup.series.unit, [saved.abs()]).show(saved.abs());
    let unit = when(lineup.series.unit == Unit::Instructions, " instructions");
    let of = when(lineup.measure == Measure::Bind, " in the bind");
    let untested = when(change.outcome == Outcome::TooFew, " (untested)");
    match change.outcome {
        Outcome::Same => format!("No saving shows for {who}."),
        _ => format!("Scaled to a TiB, {who} {verb} {amount}{unit}{of}{untested}."),
    }
}

fn legend(lineup: &Lineup) -> String {
    let spreads = lineup.view().spreads().cells;
    let star = when(
        spreads.iter().any(|cell| cell.ends_with('*')),
        "; *: whole range",
    );
    when(
        lineup.cases.len() > 1,
        format_args!("~: no change at p < 0.05 (Mann-Whitney){star}."),
    )
}

/// The command that repeats `run`, in lines that a shell joins.
fn command(run: &Run) -> String {
    let mut lines: Vec<String> = Vec::new();
    let mut words = run.command_line.iter();
    while let Some(word) = words.next() {
        let option = word.split('=').next().unwrap_or_default();
        if PRESENTATION.contains(&option) {
            if option == word && option != PRESENTATION[0] {
                words.next();
            }
            continue;
        }
        let word = Medium::Mail.escape(&quoted(word));
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 70 => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("    {word}")),
            None => lines.push(format!("  {word}")),
        }
    }
    when(!lines.is_empty(), lines.join(" \\\n") + "\n")
}
