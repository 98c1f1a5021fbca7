// SPDX-License-Identifier: GPL-2.0

//! Takes jobs to a kernel, and delivers what comes back.

mod estimate;
mod fleet;
mod progress;
mod sizing;

use pageinit_results::{self as results, Clock, Comparison, Document, Format, Run};

pub use self::fleet::Fleet;
pub use self::progress::Progress;
use crate::cli::{Comparing, Output, Place};
use crate::event::{Event, Sink};
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::system::environment;
use crate::{interrupt, measure, print};

/// What a measuring subcommand asks for.
pub struct Experiment<'a> {
    /// One job for each boot of each kernel.
    pub jobs: Vec<Job>,
    pub place: &'a Place,
    pub output: &'a Output,
    pub comparing: &'a Comparing,
}

impl Experiment<'_> {
    /// Refuses options that do not go together.
    pub fn check(&self) -> Result<()> {
        let (guest, labels) = (&self.place.guest, self.comparing.label.len());
        let refusal = if guest.kernel.len() > 2 {
            "give --kernel at most twice"
        } else if self.comparing.fail_above.is_some() && !self.place.compares() {
            "--fail-above needs --kernel twice; for saved results, use pageinit compare"
        } else if labels != 0 && labels != guest.kernel.len().max(1) {
            "give --label once for each kernel"
        } else if !guest.pmem_file.is_empty() && self.jobs.iter().any(sizing::needs_nvdimm) {
            "this would overwrite the NVDIMM of --pmem-file; rebind and pin can use a namespace \
             on it as it is, with --device"
        } else {
            return Ok(());
        };
        Err(Failure::refused(refusal))
    }

    /// Measures, delivers the results, and returns the exit status.
    pub fn run(&self) -> Result<u8> {
        prepare(self.output)?;
        let mut document = Document::default();
        let outcome = if self.place.here {
            self.jobs
                .iter()
                .try_for_each(|job| self.here(job, &mut document.runs))
        } else {
            Fleet::new(&self.place.guest, &self.comparing.label)?
                .measure(&self.jobs, &mut document.runs)
        };
        deliver(&mut document, outcome, self.output, Format::Text)?;
        if !self.place.compares() || document.runs.is_empty() {
            return Ok(0);
        }
        judge(
            &results::compare_labels(&document)?,
            self.comparing.fail_above,
        )
    }

    fn here(&self, job: &Job, runs: &mut Vec<Run>) -> Result<()> {
        let clock = environment::clock();
        estimate::announce(&self.jobs, &clock, None);
        let mut collector = Collector::new(job, &clock, job.command());
        measure::run(job, &mut collector);
        let (mut run, outcome) = collector.finish();
        run.label = self
            .comparing
            .label
            .first()
            .unwrap_or(&run.environment.kernel)
            .clone();
        runs.push(run);
        outcome
    }
}

/// Makes sure, before a long run, that its results will not be lost.
pub fn prepare(output: &Output) -> Result<()> {
    interrupt::install();
    let path = output.output.as_deref();
    path.map_or(Ok(()), results::check_writable)
}

/// Saves and prints whatever was measured, and then passes `outcome` on.
pub fn deliver(
    document: &mut Document,
    outcome: Result<()>,
    output: &Output,
    format: Format,
) -> Result<()> {
    if document.runs.iter().all(|run| run.results.is_empty()) {
        return outcome;
    }

    let arguments = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned());
    let command_line: Vec<_> = ["pageinit".to_owned()]
        .into_iter()
        .chain(arguments)
        .collect();
    for run in &mut document.runs {
        run.command_line.clone_from(&command_line);
        run.results.sort_by_key(|row| row.skipped);
    }

    // Either of these may fail, and then the other is all that is left.
    let saved = output
        .output
        .as_deref()
        .map_or(Ok(()), |path| results::save(document, path));
    let printed = print::output(if output.json {
        document.to_json()
    } else {
        results::render(document, format)
    });
    if let (Err(error), Err(_)) = (&saved, &outcome) {
        print::message(error);
    }
    outcome?;
    if document.failed() {
        return Err(Failure::wrong("verification failed"));
    }
    saved.map_err(Failure::unable).and(printed)
}

/// Tells the verdict on a comparison, and returns its exit status.
pub fn judge(comparison: &Comparison, fail_above: Option<f64>) -> Result<u8> {
    comparison
        .verdict(fail_above)?
        .iter()
        .for_each(print::message);
    Ok(0)
}

/// The guest's side: does `job`, and prints its events. Its outcome is one of them.
pub fn work(job: &Job) -> Result<u8> {
    struct Printer;
    impl Sink for Printer {
        fn send(&mut self, event: Event) {
            if let Ok(line) = serde_json::to_string(&event) {
                print::output(line + "\n").ok();
            }
        }
    }

    if !environment::own_guest() {
        return Err(Failure::refused(
            "work is for pageinit's own guests; use --here",
        ));
    }
    measure::run(job, &mut Printer);
    Ok(0)
}

/// Builds a run from its events, and shows their progress.
struct Collector {
    run: Run,
    title: String,
    progress: Option<Progress>,
    outcome: Result<()>,
}

impl Collector {
    fn new(job: &Job, clock: &Clock, title: &str) -> Self {
        Self {
            run: Run {
                command: job.command().to_owned(),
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

    fn finish(mut self) -> (Run, Result<()>) {
        crate::event::finish(&mut self.run);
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
            Event::Started(_) | Event::Samples(_) | Event::Note(_) => {}
        }
        event.apply(&mut self.run);
    }
}
