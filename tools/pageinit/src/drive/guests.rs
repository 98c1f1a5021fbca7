// SPDX-License-Identifier: GPL-2.0

//! The kernels of a job, booted in turn.

use std::ffi::OsString;

use pageinit_guest::{Guest, Kernel, Options};
use pageinit_results::{Clock, Run};

use super::collector::Collector;
use super::{estimate, sizing};
use crate::event::{Event, Sink};
use crate::failure::{Failure, Result};
use crate::measure::workload::Workload;
use crate::print;
use crate::system::environment;

/// Kernels of different series differ in thousands of options, which nobody reads.
const MAX_DIFFERENCES: usize = 40;

/// Kernels that are ready to boot, each with its label.
pub struct Guests {
    guests: Vec<(String, Guest)>,
    dry_run: bool,
}

impl Guests {
    /// Sets up the kernels of `options`. Those without a label keep the name that they were given.
    pub fn new(options: &Options, labels: &[String]) -> Result<Self> {
        let mut guests: Vec<(String, Guest)> = Vec::new();
        for (index, kernel) in options.kernels()?.iter().enumerate() {
            let mut label = labels.get(index).unwrap_or(&kernel.label).clone();
            let guest = Guest::new(options, kernel)?;
            if let Some((_, first)) = guests.first() {
                if (first.kernel().arch, first.clock()) != (kernel.arch, guest.clock()) {
                    return Err(Failure::refused(
                        "the kernels differ in architecture or clock",
                    ));
                }
            }
            while guests.iter().any(|(earlier, _)| *earlier == label) {
                label += " (again)";
            }
            guests.push((label, guest));
        }
        Ok(Self {
            guests,
            dry_run: options.dry_run,
        })
    }

    /// Does each of the `workloads` that the arguments `words` stand for on each kernel,
    /// alternating so that drift hits all alike. Adds a run for each boot, until one fails.
    pub fn measure(
        &self,
        words: &[OsString],
        workloads: &[Workload],
        runs: &mut Vec<Run>,
    ) -> Result<()> {
        let mut boots = Vec::new();
        for (index, work) in workloads.iter().enumerate() {
            for (label, guest) in &self.guests {
                let mut job = sizing::guest_for(work, guest.kernel())?;
                // The guest plans again from the same arguments, with its own page size.
                let start = ["pageinit", "work", &index.to_string(), "--"].map(OsString::from);
                job.command = [&start, words].concat();
                boots.push((work, job, label, guest));
            }
        }
        let Some((_, first_job, _, first)) = boots.first() else {
            return Ok(());
        };
        let clock = Clock::from(first.clock().name());
        estimate::announce(workloads, &clock, Some(self.guests.len()));
        if self.dry_run {
            return first.run_lines(first_job, |_| {}).map(drop);
        }

        for (number, (work, job, label, guest)) in (1..).zip(&boots) {
            let title = match boots.len() {
                1 => work.command().to_owned(),
                all => format!("{}, boot {number} of {all}", work.command()),
            };
            print::message(format_args!(
                "{title}: booting {label} ({}, {clock})",
                guest.kernel().arch.name()
            ));
            let mut collector = Collector::new(work, &clock, &title);
            let booted = guest.run_lines(job, |line| match Event::parse(line) {
                Some(event) => collector.send(event),
                None => print::message(format_args!("guest: {}", line.escape_debug())),
            });
            let (mut run, outcome) = collector.finish();
            if booted.as_ref().is_err_and(|it| it.status == Failure::WRONG) {
                run.notes
                    .push("The kernel complained during this run.".to_owned());
            }
            run.label.clone_from(label);
            run.boot = runs
                .iter()
                .filter(|earlier| earlier.label == run.label)
                .count() as u64;
            self.describe(&mut run, guest.kernel());
            run.environment.details.extend(guest.host_facts());
            let outcome = booted.and(outcome);
            if outcome.is_ok() || !run.results.is_empty() {
                runs.push(run);
            } else if let Some(last) = runs.last_mut().filter(|_| number > 1) {
                // A boot that measured nothing leaves no run, but the results are still cut short.
                last.partial = true;
                last.notes.push(format!(
                    "The command ended in boot {number} of {}.",
                    boots.len()
                ));
            }
            outcome?;
        }
        Ok(())
    }

    /// Adds what only the host knows.
    fn describe(&self, run: &mut Run, kernel: &Kernel) {
        let known = &mut run.environment;
        environment::add_config(known, &kernel.config);
        let configs = Vec::from_iter(self.guests.iter().map(|(_, guest)| &guest.kernel().config));
        let mut differing = kernel.config.among(&configs);
        // The compilers are recorded on their own.
        differing.retain(|name, _| !name.ends_with("_VERSION_TEXT"));
        if differing.len() > MAX_DIFFERENCES {
            run.notes.push(format!(
            "The kernels' configs differ in {} options, of which the first {MAX_DIFFERENCES} are recorded.",
            differing.len()
        ));
        }
        known
            .config
            .extend(differing.into_iter().take(MAX_DIFFERENCES));
        known.kernel.clone_from(&kernel.release);
        kernel.arch.name().clone_into(&mut known.arch);
        known.commit.clone_from(&kernel.commit);
        known.qemu.clone_from(&kernel.qemu_version);
        known.host_cpu = environment::cpu();
    }
}
