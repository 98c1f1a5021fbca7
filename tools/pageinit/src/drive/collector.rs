// SPDX-License-Identifier: GPL-2.0

//! The host's end of a measurement's events.

use pageinit_results::{Clock, Run};

use super::progress::Progress;
use crate::event::{Event, Sink};
use crate::failure::{Failure, Result};
use crate::measure::workload::Workload;

/// Builds a run from its events, and shows their progress.
pub struct Collector {
    run: Run,
    title: String,
    progress: Option<Progress>,
    outcome: Result<()>,
}

impl Collector {
    pub fn new(workload: &Workload, clock: &Clock, title: &str) -> Self {
        Self {
            run: Run {
                command: workload.command().to_owned(),
                partial: true,
                clock: clock.clone(),
                unit: clock.unit(),
                ..Run::default()
            },
            title: title.to_owned(),
            progress: None,
            outcome: Err(Failure::unable(
                "the measurement ended without a word; was it out of --memory?",
            )),
        }
    }

    pub fn finish(mut self) -> (Run, Result<()>) {
        self.run.finish();
        (self.run, self.outcome)
    }
}

impl Sink for Collector {
    fn send(&mut self, event: Event) {
        match &event {
            Event::Stage(stage) => self
                .progress
                .get_or_insert_with(Progress::new)
                .stage(&format!("{}: {stage}", self.title)),
            Event::Progress(done, total) => self
                .progress
                .iter()
                .for_each(|bar| bar.advance(*done, *total)),
            Event::Ended(failure) => {
                self.progress = None;
                self.outcome = failure.clone().map_or(Ok(()), Err);
            }
            Event::Started(_) | Event::Samples(_) | Event::Mapped(_) | Event::Note(_) => {}
        }
        event.apply(&mut self.run);
    }
}
