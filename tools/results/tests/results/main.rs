// SPDX-License-Identifier: GPL-2.0

//! The crate through its public interface.

mod brief;
mod compare;
mod files;
mod hostile;
mod report;
mod statistics;

use pageinit_results::{parse, Clock, Document, Row, Run, Verify};

/// A document of format 1 with a run of each command. It must open for ever: never edit it.
const SAMPLE: &str = include_str!("../data/format-1.json");

fn sample() -> Document {
    parse(SAMPLE.as_bytes()).unwrap()
}

/// A verified row on 1,000 pages.
fn row(method: &str, samples: impl IntoIterator<Item = u32>) -> Row {
    Row {
        mode: "fsdax".into(),
        size: 1 << 30,
        method: method.into(),
        ran: method.into(),
        threads: 1,
        pages: 1000,
        verify: Verify::Pass,
        samples: samples.into_iter().map(f64::from).collect(),
        ..Row::default()
    }
}

fn run(clock: Clock, results: Vec<Row>) -> Run {
    Run {
        command: "bench".into(),
        label: "stock".into(),
        unit: clock.unit(),
        clock,
        results,
        ..Run::default()
    }
}

fn document(results: Vec<Row>) -> Document {
    Document::new(vec![run(Clock::Kvm, results)])
}

/// Asserts that `text` holds `phrase`, however it is spaced and wrapped.
#[track_caller]
fn says(text: impl ToString, phrase: &str) {
    let text = text.to_string();
    let words: Vec<&str> = text.split_whitespace().collect();
    assert!(
        words.join(" ").contains(phrase),
        "no {phrase:?} in:\n{text}"
    );
}
