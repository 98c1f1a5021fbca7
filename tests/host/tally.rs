// SPDX-License-Identifier: GPL-2.0

//! Prints each outcome as it arrives, and the totals at the end.

use std::process::ExitCode;
use std::sync::Mutex;

use pageinit_tests::case::Outcome;
use pageinit_tests::ktap;

/// The outcomes so far.
#[derive(Default)]
pub struct Tally(Mutex<Vec<(String, Outcome)>>);

impl Tally {
    /// Records and prints an outcome.
    pub fn add(&self, name: &str, outcome: Outcome) {
        let mut outcomes = self.0.lock().unwrap();
        println!("{}", ktap::result(outcomes.len() + 1, name, &outcome));
        outcomes.push((name.to_owned(), outcome));
    }

    /// Prints the totals. A run in which nothing passed is no success.
    pub fn conclude(&self) -> ExitCode {
        let (mut passed, mut failed, mut skipped) = (0, 0, 0);
        println!();
        for (name, outcome) in self.0.lock().unwrap().iter() {
            match outcome {
                Outcome::Pass => passed += 1,
                Outcome::Skip(_) => skipped += 1,
                Outcome::Fail(_) => {
                    println!("FAILED: {name}");
                    failed += 1;
                }
            }
        }
        if skipped > 0 {
            println!("{skipped} skipped, each with its reason above");
        }
        println!("{passed} passed, {failed} failed");
        ExitCode::from(u8::from(failed > 0 || passed == 0))
    }
}
