// SPDX-License-Identifier: GPL-2.0

//! The host's end of a measurement's events.

use pageinit_guest::{Boot, Guest};
use pageinit_results::{Clock, Run};

use super::progress::Progress;
use crate::event::{Event, Sink, Vmemmap};
use crate::failure::{Failure, Result};
use crate::measure::workload::Workload;
use crate::print;

/// Builds a run from its events, and shows their progress.
pub struct Collector {
    run: Run,
    /// What its progress is shown under, if it is shown.
    title: Option<String>,
    progress: Option<Progress>,
    outcome: Result<()>,
}

impl Collector {
    pub fn new(workload: &Workload, clock: &Clock, title: Option<String>) -> Self {
        Self {
            run: Run {
                command: workload.command().to_owned(),
                partial: true,
                clock: clock.clone(),
                unit: clock.unit(),
                ..Run::default()
            },
            title,
            progress: None,
            outcome: Err(Failure::unable(
                "the measurement ended without a word; was it out of --memory?",
            )),
        }
    }

    /// Boots a guest and takes its events. `mapped` gets the namespaces that it offers for reading.
    pub fn follow(
        &mut self,
        guest: &Guest,
        boot: &Boot,
        mut mapped: impl FnMut(Vec<Vmemmap>),
    ) -> Result<u8> {
        guest.run_lines(boot, |line| match Event::parse(line) {
            Some(Event::Mapped(all)) => mapped(all),
            Some(event) => self.send(event),
            None => print::message(format_args!("guest: {}", line.escape_debug())),
        })
    }

    pub fn finish(mut self) -> (Run, Result<()>) {
        self.run.finish();
        (self.run, self.outcome)
    }
}

impl Sink for Collector {
    fn send(&mut self, event: Event) {
        match &event {
            Event::Stage(stage) => {
                if let Some(title) = &self.title {
                    let progress = self.progress.get_or_insert_with(Progress::new);
                    progress.stage(&format!("{title}: {stage}"));
                }
            }
            Event::Progress(done, all) => {
                self.progress.iter().for_each(|it| it.advance(*done, *all))
            }
            Event::Ended(failure) => {
                self.progress = None;
                self.outcome = failure.clone().map_or(Ok(()), Err);
            }
            Event::Started(_) | Event::Samples(_) | Event::Mapped(_) | Event::Note(_) => {}
        }
        event.apply(&mut self.run);
    }
}
