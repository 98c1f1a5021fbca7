// SPDX-License-Identifier: GPL-2.0

//! The command's parsers. A command line is parsed and planned, but never carried out.

#![no_main]

use clap::Parser;
use libfuzzer_sys::fuzz_target;
use pageinit::cli::{workloads, Cli};
use pageinit::event::Event;
use pageinit_failure::Failure;
use pageinit_results::{Record, Run};

fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let words = Vec::from_iter(text.split_whitespace().map(Into::into));
    drop(Cli::try_parse_from(["pageinit"].into_iter().chain(text.split_whitespace())));
    if let Err(failure) = workloads(&words) {
        assert!(failure.status == Failure::REFUSED && !failure.message.is_empty());
    }
    for record in Record::all(&text) {
        drop(record.number("size"));
    }
    let mut run = Run::default();
    text.lines()
        .filter_map(Event::parse)
        .for_each(|event| event.apply(&mut run));
});
