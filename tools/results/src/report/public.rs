// SPDX-License-Identifier: GPL-2.0

//! A document as a mailing list may see it: without what only its author's machine has.

use std::collections::HashMap;

use crate::{Document, Run};

/// The options that do not bear on what is measured, once the reader has applied the patches.
const PRESENTATION: [&str; 9] = [
    "--patches",
    "--json",
    "--format",
    "--label",
    "--output",
    "-o",
    "--timeout",
    "--console",
    "--fail-above",
];

/// The options of `series` that take no value.
const FLAGS: [&str; 8] = [
    "--json",
    "--phases",
    "--same-bytes",
    "--overcommit",
    "--force",
    "--overwrite",
    "--no-load",
    "--no-module",
];

pub fn document(private: &Document) -> Document {
    let mut document = private.clone();
    let (mut labels, mut uses) = (HashMap::new(), HashMap::new());
    // A commit's subject may well name a file of /proc.
    for label in private.labels().into_iter().filter(|_| !private.series) {
        let short = Vec::from_iter(label.split(' ').map(without_directory)).join(" ");
        let count = uses
            .entry(short.clone())
            .and_modify(|it| *it += 1)
            .or_insert(1);
        labels.insert(
            label,
            if *count > 1 {
                format!("{short} ({count})")
            } else {
                short
            },
        );
    }
    for run in &mut document.runs {
        run.label = labels.get(&*run.label).unwrap_or(&run.label).clone();
        run.command_line = command_line(run, &private.runs[0].environment.commit);
    }
    document
}

/// An absolute path, also after `=` or `(`, keeps only its last part.
fn without_directory(word: &str) -> String {
    match word.trim_end_matches('/').split_once('/') {
        Some((before, path)) if before.is_empty() || before.ends_with(['=', '(', '~']) => {
            before.trim_end_matches('~').to_owned() + path.rsplit('/').next().unwrap_or(path)
        }
        _ => word.to_owned(),
    }
}

/// The command for a reader, who has applied a series on top of `base` in a tree called `linux`.
fn command_line(run: &Run, base: &str) -> Vec<String> {
    let is_series = run.command_line.get(1).is_some_and(|word| word == "series");
    let mut operands = ["pageinit", "series", "linux", &format!("{base}..HEAD")]
        .map(String::from)
        .into_iter();
    let (mut words, mut line) = (run.command_line.iter(), Vec::new());
    while let Some(word) = words.next() {
        let is_option = word.starts_with('-') && word != "--";
        if !is_option {
            let operand = if is_series && word != "--" {
                operands.next()
            } else {
                None
            };
            line.push(operand.unwrap_or_else(|| without_directory(word)));
            continue;
        }
        // A short option may have its value attached.
        let name = if word.starts_with("-o") {
            "-o"
        } else {
            word.split('=').next().unwrap_or(word)
        };
        let is_hidden = PRESENTATION.contains(&name);
        let has_value = name == word && !FLAGS.contains(&name) && (is_series || is_hidden);
        let value = if has_value { words.next() } else { None };
        if !is_hidden {
            line.extend(
                [word]
                    .into_iter()
                    .chain(value)
                    .map(|it| without_directory(it)),
            );
        }
    }
    line
}
