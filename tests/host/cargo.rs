// SPDX-License-Identifier: GPL-2.0

//! The unit and property tests of all crates.

use libtest_mimic::{Completion, Trial};
use pageinit_tests::process::Process;

use crate::project::{self, SET_UP};

/// The name that selects these tests.
pub const NAME: &str = "cargo";

/// Runs them, and returns a trial for each that only repeats how it ended.
pub fn run() -> Vec<Trial> {
    eprintln!("running cargo's tests");
    let mut command = project::cargo("test --release --workspace --no-fail-fast");
    let end = Process::start(&mut command).finish(SET_UP);
    let lines = end.stdout.lines();
    let mut trials = Vec::new();
    for (name, verdict) in lines.filter_map(|it| it.strip_prefix("test ")?.split_once(" ... ")) {
        let output = end.stdout.split_once(&format!("---- {name} stdout ----\n"));
        let details = output.and_then(|(_, rest)| rest.split("\n\n\n").next());
        let outcome = match verdict {
            "ok" => Ok(Completion::Completed),
            _ if verdict.starts_with("ignored") => Ok(Completion::ignored_with(verdict)),
            _ => Err(details.unwrap_or(verdict).into()),
        };
        let name = format!("{NAME}/{name}");
        let outcome = crate::skips::check(&name, outcome);
        trials.push(Trial::ignorable_test(name, || outcome));
    }
    if end.status != Some(0) && !end.stdout.contains(" ... FAILED") {
        trials.push(Trial::test(NAME, move || Err(end.summary().into())));
    }
    trials
}
