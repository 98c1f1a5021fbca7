// SPDX-License-Identifier: GPL-2.0

//! What a measurement reports as it goes, and how that adds up to a run.
//!
//! A guest prints each event as a line of JSON, so the host holds every finished round
//! whatever becomes of the guest.

use pageinit_memmap::{Geometry, Named, Sharing};
use pageinit_results::{Environment, Record, Row, Run};
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};

/// One piece of news from a measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// Where the measurement runs. It comes first.
    Started(Box<Environment>),
    /// What is being done now.
    Stage(String),
    /// The steps that are done, and how many there are.
    Progress(u64, u64),
    /// Samples to add to the row that has the same settings.
    Samples(Box<Row>),
    /// These namespaces are bound, and stay so until the host ends the guest.
    Mapped(Vec<Vmemmap>),
    /// A sentence to print under the table.
    Note(String),
    /// The measurement is over, early if there is a failure.
    Ended(Option<Failure>),
}

/// Where a guest keeps the `struct page`s of a namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vmemmap {
    /// Its geometry, as the module's `namespace` file takes it.
    pub geometry: String,
    /// The first PFN, and the virtual address of its `struct page`.
    pub pfn: u64,
    pub address: u64,
    pub pages: u64,
    /// The bytes of one.
    pub struct_page: u64,
    /// The address of the `dev_pagemap`.
    pub pgmap: u64,
    /// The way to its pageblocks, if the kernel has symbols for its data.
    pub sections: Option<Sections>,
}

/// What a guest knows of its memory sections.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sections {
    /// The address of `mem_section`.
    pub address: u64,
    /// The pages in a pageblock.
    pub pageblock_pages: u64,
}

impl Vmemmap {
    /// The geometry of its namespace.
    pub fn geometry(&self) -> Result<Geometry> {
        let words = Record::all(&self.geometry).pop().unwrap_or_default();
        Ok(Geometry {
            mode: Named::parse("mode", &words.text("mode"))?,
            size: words.number("size")?,
            align: words.number("align")?,
            map: Named::parse("map", &words.text("map"))?,
            layout: Sharing::Kernel,
        })
    }
}

/// Takes the events of a measurement.
pub trait Sink {
    /// Takes any event.
    fn send(&mut self, event: Event);

    /// Sends [`Event::Stage`].
    fn stage(&mut self, text: &str) {
        self.send(Event::Stage(text.to_owned()));
    }

    /// Sends [`Event::Samples`].
    fn samples(&mut self, row: Row) {
        self.send(Event::Samples(Box::new(row)));
    }

    /// Sends [`Event::Note`].
    fn note(&mut self, text: &str) {
        self.send(Event::Note(text.to_owned()));
    }
}

impl Event {
    /// Reads a line of a guest's output; other output gives `None`.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }

    /// Adds the event to `run`, which is whole once it has ended well.
    pub fn apply(self, run: &mut Run) {
        match self {
            Self::Started(environment) => run.environment = *environment,
            Self::Samples(row) => run.add(*row),
            Self::Note(note) if !run.notes.contains(&note) => run.notes.push(note),
            Self::Ended(failure) => run.partial = failure.is_some(),
            Self::Note(_) | Self::Mapped(_) | Self::Stage(_) | Self::Progress(..) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use pageinit_results::Verify;

    use super::*;

    fn sample(ran: &str, ns: f64, verify: Verify, reason: &str) -> Event {
        let (ran, reason) = (ran.into(), reason.into());
        Event::Samples(Box::new(Row {
            ran,
            samples: vec![ns],
            verify,
            reason,
            ..Row::default()
        }))
    }

    fn replay(events: Vec<Event>) -> Run {
        let mut run = Run {
            partial: true,
            ..Run::default()
        };
        for event in events {
            let line = serde_json::to_string(&event).unwrap();
            Event::parse(&line).unwrap().apply(&mut run);
        }
        run.finish();
        run
    }

    #[test]
    fn each_count_asked_for_has_one_row_with_the_threads_that_worked() {
        let sample = |(asked, threads): (u64, u64)| {
            Event::Samples(Box::new(Row {
                controls: [("max_threads".into(), asked.to_string())].into(),
                threads,
                ..Row::default()
            }))
        };
        let run = replay([(2, 1), (4, 2), (2, 2), (4, 2)].map(sample).to_vec());
        let rows = run
            .results
            .iter()
            .map(|row| (row.threads, row.controls.len()));
        assert_eq!(Vec::from_iter(rows), [(2, 0), (2, 1)]);
    }

    #[test]
    fn a_run_is_partial_until_it_ends_well() {
        let cut = replay(vec![sample("slow", 1.0, Verify::Pass, "")]);
        assert!(cut.partial);
        assert_eq!(cut.results[0].samples, [1.0]);
        assert!(replay(vec![Event::Ended(Some(Failure::unable("no")))]).partial);
        assert!(!replay(vec![Event::Ended(None)]).partial);
    }

    #[test]
    fn a_row_keeps_its_worst_verdict_and_only_its_own_samples() {
        let run = replay(vec![
            sample("stream-avx2", 1.0, Verify::Pass, ""),
            sample("slow", 9.0, Verify::Pass, "tracepoint"),
            sample("stream-avx2", 2.0, Verify::Fail, "offset 8"),
            sample("stream-avx2", 3.0, Verify::Pass, ""),
        ]);
        let [stream, slow] = &run.results[..] else {
            panic!("{run:?}")
        };
        assert_eq!(stream.samples, [1.0, 2.0, 3.0]);
        assert_eq!(
            (stream.verify, stream.reason.as_str()),
            (Verify::Fail, "offset 8")
        );
        assert_eq!(slow.samples, [9.0]);
    }

    #[test]
    fn other_output_is_no_event() {
        assert_eq!(Event::parse("{\"samples\":"), None);
        assert_eq!(Event::parse("created 1 namespace"), None);
    }
}
