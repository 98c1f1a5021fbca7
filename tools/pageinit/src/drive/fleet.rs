// SPDX-License-Identifier: GPL-2.0

//! The one or two kernels of an experiment, booted in turn.

use pageinit_guest::{Guest, Kernel, Options};
use pageinit_results::{Clock, Run};

use super::{estimate, sizing, Collector};
use crate::event::{Event, Sink};
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::print;
use crate::system::environment;

/// Kernels that are ready to boot, each with its label.
pub struct Fleet {
    guests: Vec<(String, Guest)>,
    dry_run: bool,
}

impl Fleet {
    /// Sets up the kernels of `options`. Those without a label keep the name that they were given.
    pub fn new(options: &Options, labels: &[String]) -> Result<Self> {
        let mut guests: Vec<(String, Guest)> = Vec::new();
        for (index, kernel) in options.kernels()?.iter().enumerate() {
            let mut label = labels.get(index).unwrap_or(&kernel.label).clone();
            let guest = Guest::new(options, kernel)?;
            if let Some((first_label, first)) = guests.first() {
                if (first.kernel().arch, first.clock()) != (kernel.arch, guest.clock()) {
                    return Err(Failure::refused(
                        "the two kernels differ in architecture or clock",
                    ));
                }
                if label == *first_label {
                    label += " (again)";
                }
            }
            guests.push((label, guest));
        }
        Ok(Self {
            guests,
            dry_run: options.dry_run,
        })
    }

    /// Does each job on each kernel, alternating so that drift hits both alike, and adds a run
    /// for each boot. Stops at the first failure.
    pub fn measure(&self, jobs: &[Job], runs: &mut Vec<Run>) -> Result<()> {
        let mut boots = Vec::new();
        for job in jobs {
            for (label, guest) in &self.guests {
                boots.push((job, sizing::guest_job(job, guest.kernel())?, label, guest));
            }
        }
        let Some((_, first_job, _, first)) = boots.first() else {
            return Ok(());
        };
        let clock = Clock::from(first.clock().name());
        estimate::announce(jobs, &clock, Some(self.guests.len()));
        if self.dry_run {
            return first.run_lines(first_job, |_| {}).map(drop);
        }

        for (number, (job, guest_job, label, guest)) in (1..).zip(&boots) {
            let title = match boots.len() {
                1 => job.command().to_owned(),
                all => format!("{}, boot {number} of {all}", job.command()),
            };
            print::message(format_args!(
                "{title}: booting {label} ({}, {clock})",
                guest.kernel().arch.name()
            ));
            let mut collector = Collector::new(job, &clock, &title);
            let booted = guest.run_lines(guest_job, |line| match Event::parse(line) {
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
            describe(&mut run, guest.kernel());
            runs.push(run);
            booted?;
            outcome?;
        }
        Ok(())
    }
}

/// Adds what only the host knows.
fn describe(run: &mut Run, kernel: &Kernel) {
    let known = &mut run.environment;
    environment::add_config(known, &kernel.config);
    known.kernel.clone_from(&kernel.release);
    kernel.arch.name().clone_into(&mut known.arch);
    known.commit.clone_from(&kernel.commit);
    known.qemu.clone_from(&kernel.qemu_version);
    known.host_cpu = environment::cpu();
}
