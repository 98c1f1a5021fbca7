// SPDX-License-Identifier: GPL-2.0

//! The kernels of a job, booted in turn.

use std::ffi::OsString;

use pageinit_guest::{Boot, Guest, Kernel, Options};
use pageinit_results::{Clock, Run};

use super::collector::Collector;
use super::ledger::Ledger;
use super::progress::Steps;
use super::same_bytes::{self, Findings};
use super::{estimate, sizing};

use crate::failure::{Failure, Result};
use crate::measure::workload::Workload;
use crate::system::environment;
use crate::units::Size;
use crate::{interrupt, print};

/// Kernels of different series differ in thousands of options, which nobody reads.
const MAX_DIFFERENCES: usize = 40;

/// Kernels that are ready to boot, each with its label.
pub struct Guests {
    guests: Vec<(String, Guest)>,
    dry_run: bool,
}

/// One boot of one kernel.
struct Turn<'a> {
    work: &'a Workload,
    label: &'a str,
    guest: &'a Guest,
    boot: Boot,
}

impl Turn<'_> {
    fn clock(&self) -> Clock {
        self.guest.clock().name().into()
    }

    /// Says that it begins, and returns what takes its events. With `steps` that shows no more.
    fn announce(&self, number: usize, all: usize, steps: Option<&Steps>) -> Collector {
        let (work, label, clock) = (self.work, self.label, self.clock());
        if let Some(steps) = steps {
            let task = match (work, work.rebinds()) {
                (Workload::Memmap(_), _) => "reading the struct pages".to_owned(),
                (_, Some(geometry)) => format!("timing {} {}", geometry.mode, Size(geometry.size)),
                _ => work.command().to_owned(),
            };
            steps.begin(number, format!("boot {number} of {all}, {task}: {label}"));
            return Collector::new(work, &clock, None);
        }
        let mut title = work.command().to_owned();
        if all > 1 {
            title += &format!(", boot {number} of {all}");
        }
        let arch = self.guest.kernel().arch.name();
        print::message(format_args!("{title}: booting {label} ({arch}, {clock})"));
        Collector::new(work, &clock, Some(title))
    }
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
    /// alternating so that drift hits all alike. Adds a run for each boot that measures.
    pub fn measure(
        &self,
        words: &[OsString],
        workloads: &[Workload],
        ledger: &mut Ledger,
    ) -> Result<()> {
        let mut turns = Vec::new();
        for (index, work) in workloads.iter().enumerate() {
            for (label, guest) in &self.guests {
                let mut boot = sizing::guest_for(work, guest.kernel())?;
                // The guest plans again from the same arguments, with its own page size.
                let start = ["pageinit", "work", &index.to_string(), "--"].map(OsString::from);
                boot.command = [&start, words].concat();
                turns.push(Turn {
                    work,
                    label,
                    guest,
                    boot,
                });
            }
        }
        let first = &turns[0];
        estimate::announce(workloads, &first.clock(), Some(self.guests.len()));
        if self.dry_run {
            return first.guest.run_lines(&first.boot, |_| {}).map(drop);
        }

        let mut findings = Findings::default();
        let outcome = self.take_turns(&turns, &mut findings, ledger);
        findings.mark(&mut ledger.document.runs);
        outcome.and(findings.outcome())
    }

    fn take_turns(
        &self,
        turns: &[Turn],
        findings: &mut Findings,
        ledger: &mut Ledger,
    ) -> Result<()> {
        // The runs that an interrupted series has made already.
        let mut resumed = Vec::new();
        if ledger.journal.is_some() {
            resumed.extend(ledger.document.runs.iter().map(|run| run.label.clone()));
        }
        let all = turns.len();
        // The stages of so many boots would bury what is found.
        let steps = (self.guests.len() > 1).then(|| Steps::new(all));
        for (number, turn) in (1..).zip(turns) {
            let Turn {
                work,
                label,
                guest,
                boot,
            } = turn;
            let earlier = resumed.iter().position(|it| it == label);
            if let (Some(at), false) = (earlier, matches!(work, Workload::Memmap(_))) {
                resumed.swap_remove(at);
                continue;
            }
            if ledger.faults.contains_key(*label) {
                continue;
            }

            let before = ledger.document.runs.len();
            let collector = turn.announce(number, all, steps.as_ref());
            let mut news = None;
            let outcome = match work {
                Workload::Memmap(timed) => same_bytes::read(guest, boot, collector)
                    .and_then(|dumps| findings.add(label, guest.kernel(), timed, dumps))
                    .map(|found| news = found),
                _ => self.boot(label, guest, boot, collector, ledger),
            };
            let outcome = match interrupt::check() {
                Ok(()) => ledger.after(label, *label == turns[0].label, outcome),
                interrupted => outcome.and(interrupted),
            };
            if let (Some(steps), Some(news)) = (&steps, news) {
                steps.say(news);
            }
            // A boot that measured nothing leaves no run, but the results are still cut short.
            if outcome.is_err() && number > 1 && ledger.document.runs.len() == before {
                if let Some(last) = ledger.document.runs.last_mut() {
                    last.partial = true;
                    let note = format!("The command ended in boot {number} of {all}.");
                    last.notes.push(note);
                }
            }
            outcome?;
        }
        Ok(())
    }

    /// Makes a boot that measures, and adds its run unless it failed before it had results.
    fn boot(
        &self,
        label: &str,
        guest: &Guest,
        boot: &Boot,
        mut collector: Collector,
        ledger: &mut Ledger,
    ) -> Result<()> {
        let booted = collector.follow(guest, boot, drop);
        let (mut run, outcome) = collector.finish();
        if booted.as_ref().is_err_and(|it| it.status == Failure::WRONG) {
            let note = "The kernel complained during this run.";
            run.notes.push(note.to_owned());
        }
        (run.label, run.boot) = (label.to_owned(), ledger.runs_of(label).count() as u64);
        self.describe(&mut run, guest.kernel());
        run.environment.details.extend(guest.host_facts());
        let outcome = booted.and(outcome);
        if outcome.is_ok() || !run.results.is_empty() {
            ledger.document.runs.push(run);
        }
        outcome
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
        let recorded = differing.into_iter().take(MAX_DIFFERENCES);
        known.config.extend(recorded);
        known.kernel.clone_from(&kernel.release);
        kernel.arch.name().clone_into(&mut known.arch);
        known.commit.clone_from(&kernel.commit);
        known.qemu.clone_from(&kernel.qemu_version);
        known.host_cpu = environment::cpu();
    }
}
