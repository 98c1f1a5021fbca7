// SPDX-License-Identifier: GPL-2.0

//! The unit and property tests of all crates.

use pageinit_tests::case::Outcome;
use pageinit_tests::process::Process;

use crate::project::{self, SET_UP};
use crate::tally::Tally;

/// The name that selects these tests.
pub const NAME: &str = "cargo";

/// Runs them, and counts each.
pub fn run(tally: &Tally) {
    let mut command = project::cargo("test --release --workspace --no-fail-fast");
    let end = Process::start(&mut command).finish(SET_UP);
    let lines = end
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
    let mut failures = 0;
    for (name, verdict) in lines {
        let outcome = match verdict {
            "ok" => Outcome::Pass,
            _ if verdict.starts_with("ignored") => Outcome::Skip(verdict.to_owned()),
            _ => {
                failures += 1;
                let output = end.stdout.split_once(&format!("---- {name} stdout ----\n"));
                let details = output.and_then(|(_, rest)| rest.split("\n\n\n").next());
                Outcome::Fail(details.unwrap_or(verdict).to_owned())
            }
        };
        tally.add(&format!("{NAME}/{name}"), outcome);
    }
    if end.status != Some(0) && failures == 0 {
        tally.add(NAME, Outcome::Fail(end.summary()));
    }
}
