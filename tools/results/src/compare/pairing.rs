// SPDX-License-Identifier: GPL-2.0

//! Which series of one side go with which of the other.

use indexmap::IndexSet;
use pageinit_failure::{Failure, Result};

use crate::output::escape::refusal;
use crate::quantity::listed;
use crate::series::{grouped, Case, Series};

type Pair<'s, 'a> = (&'s Series<'a>, &'s Series<'a>);

/// Pairs series of the same command and clock. Where a side has several, label and
/// architecture decide.
pub fn pair<'s, 'a>(
    base: &'s [Series<'a>],
    new: &'s [Series<'a>],
    warnings: &mut IndexSet<String>,
) -> Result<Vec<Pair<'s, 'a>>> {
    let kind = |series: &&Series<'a>| (series.command, series.clock, series.unit);
    let (olds, news) = (grouped(base, kind), grouped(new, kind));
    let mut pairs = Vec::new();
    for (kind, olds) in &olds {
        let Some(news) = news.get(kind) else {
            continue;
        };
        if let (&[old], &[new]) = (olds.as_slice(), news.as_slice()) {
            pairs.push((old, new));
            continue;
        }
        let before = pairs.len();
        let by_arch = [olds, news].map(|side| grouped(side.iter().copied(), |series| series.arch));
        let by_label = grouped(news.iter().copied(), |series| (series.arch, series.label));
        for &old in olds {
            let only = |side: usize| by_arch[side].get(old.arch).filter(|all| all.len() == 1);
            let partner = by_label
                .get(&(old.arch, old.label))
                .or(only(0).and(only(1)));
            pairs.extend(partner.map(|partner| (old, partner[0])));
        }
        if pairs.len() == before {
            let [base, new] =
                [olds, news].map(|side| some_of(side.iter().map(|series| name(series))));
            return Err(refusal(format_args!(
                "cannot tell which runs to compare: base has {base}, and new has {new}; \
                 give those that belong together the same label"
            )));
        }
    }

    let lone_base = unpaired(base, pairs.iter().map(|pair| pair.0));
    let lone_new = unpaired(new, pairs.iter().map(|pair| pair.1));
    // What is left over on both sides may differ in nothing but the clock.
    let clash = |old: &&Series| {
        let unlike = |new: &&&Series| (old.clock, old.unit) != (new.clock, new.unit);
        let mut others = lone_new.iter().filter(unlike);
        let new = others.find(|new| pairs.is_empty() || new.command == old.command)?;
        Some(refusal(format_args!(
            "cannot compare different clocks: base has {}, and new has {}; \
             measure both with the same --accel",
            old.clock_name(),
            new.clock_name()
        )))
    };
    if let Some(error) = lone_base.iter().find_map(clash) {
        return Err(error);
    }
    for (side, lone) in [("base", lone_base), ("new", lone_new)] {
        if !lone.is_empty() {
            let names = some_of(lone.into_iter().map(name));
            warnings.insert(format!("Only in {side}, so not compared: {names}."));
        }
    }
    Ok(pairs)
}

fn unpaired<'s, 'a>(
    all: &'s [Series<'a>],
    paired: impl Iterator<Item = &'s Series<'a>>,
) -> Vec<&'s Series<'a>> {
    let paired: IndexSet<*const Series> = paired.map(std::ptr::from_ref).collect();
    all.iter()
        .filter(|&series| !paired.contains(&std::ptr::from_ref(series)))
        .collect()
}

fn name(series: &Series) -> String {
    format!(
        "{} ({})",
        series.command,
        listed([series.label, series.arch, series.clock.name()], ", ")
    )
}

/// The refusal of two sides that share no measurement.
pub fn nothing_in_common(base: &[Series], new: &[Series]) -> Failure {
    let [base, new] = [base, new].map(|side| {
        let cases = side.iter().flat_map(|series| &series.cases);
        match some_of(cases.filter(|case| case.is_measured()).map(Case::describe)) {
            names if names.is_empty() => "no samples".to_owned(),
            names => names,
        }
    });
    refusal(format_args!(
        "the results have no measurement in common: base has {base}, and new has {new}"
    ))
}

/// The first few names, and how many more there are.
pub fn some_of(mut names: impl Iterator<Item = String>) -> String {
    let first = listed(names.by_ref().take(4), "; ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
