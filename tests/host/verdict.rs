// SPDX-License-Identifier: GPL-2.0

//! Which features the tests have shown to be safe on a kernel.

use std::fmt::Write;
use std::sync::Mutex;

use libtest_mimic::Completion;
use pageinit_tests::case::Outcome;

/// Each feature, the one that it builds on, and its suites. Any other suite tests the benchmark.
const FEATURES: &[(&str, Option<&str>, &str)] = &[
    ("the benchmark", None, ""),
    ("hook=auto, hook=stream", None, "hook filesystems dax here"),
    (
        "hook=lazy",
        Some("hook=auto, hook=stream"),
        "lazy lazy_bytes operating tracers harm drivers",
    ),
    (
        "hook=overcommit",
        Some("hook=lazy"),
        "overcommit devices shortage reclaim cache kept race memory_errors",
    ),
    ("adopt=yes", Some("hook=overcommit"), "adoption"),
];

/// The tests that have run to their end, and whether each has passed.
static RESULTS: Mutex<Vec<(String, bool)>> = Mutex::new(Vec::new());

pub fn note(name: &str, outcome: &Outcome) {
    if !matches!(outcome, Ok(Completion::Ignored { .. })) {
        (RESULTS.lock().unwrap()).push((name.to_owned(), outcome.is_ok()));
    }
}

/// The feature that the test `GUEST/suite::test` is about.
fn feature(test: &str) -> &'static str {
    let suite = test.split(['/', ':']).nth(1).unwrap_or_default();
    let has_suite = |suites: &str| suites.split(' ').any(|it| it == suite);
    let row = FEATURES.iter().find(|row| has_suite(row.2));
    row.unwrap_or(&FEATURES[0]).0
}

/// A line for each feature.
pub fn text() -> String {
    let results = RESULTS.lock().unwrap();
    let (mut text, mut safe) = (String::new(), Vec::new());
    for &(name, base, _) in FEATURES {
        let tests: Vec<_> = results.iter().filter(|it| feature(&it.0) == name).collect();
        let verdict = match (tests.iter().find(|it| !it.1), base) {
            (Some((test, _)), _) => format!("not safe: {test} failed"),
            _ if tests.is_empty() => "unknown: none of its tests ran".to_owned(),
            (_, Some(base)) if !safe.contains(&base) => format!("unknown: it needs {base}"),
            _ => {
                safe.push(name);
                format!("safe: {} tests passed", tests.len())
            }
        };
        writeln!(text, "{name:24}{verdict}").unwrap();
    }
    text
}
