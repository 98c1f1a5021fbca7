// SPDX-License-Identifier: GPL-2.0

//! A series of commits: builds each, measures those that work, and marks the others.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use pageinit_guest::{Accel, Arch, Clock, Config, Guest, Kernel, Options};
use pageinit_memmap::Method;

use super::commits::{Changes, Commit, Commits, BASE};
use super::guests::Guests;
use super::ledger::Ledger;
use super::progress::Steps;
use super::{estimate, sizing};
use crate::failure::{Failure, Result};
use crate::measure::rows;
use crate::measure::workload::Workload;
use crate::print;

/// What the command line says of a series.
#[derive(Clone, Debug)]
pub struct Series {
    pub tree: PathBuf,
    pub base: String,
    pub changes: Changes,
    pub config: Option<PathBuf>,
}

impl Series {
    /// The configuration's path, for a script that runs elsewhere. It settles the architecture.
    fn config(&self, arch: &mut Option<Arch>) -> Result<Option<String>> {
        let Some(path) = &self.config else {
            return Ok(None);
        };
        let refuse =
            |why: &dyn Display| Failure::refused(format!("--config {}: {why}", path.display()));
        let config = Config::parse(&std::fs::read_to_string(path).map_err(|cause| refuse(&cause))?);
        if config.among(&[&Config::default(), &config]).is_empty() {
            return Err(refuse(&"it sets no CONFIG_ option"));
        }
        for (option, own) in [
            ("CONFIG_ARM64", Arch::Arm64),
            ("CONFIG_X86_64", Arch::X86_64),
        ] {
            if config.enabled(option) && *arch.get_or_insert(own) != own {
                return Err(refuse(&format!("it is for {}, unlike --arch", own.name())));
            }
        }
        let absolute = std::path::absolute(path).map_err(|cause| refuse(&cause))?;
        Ok(Some(absolute.to_string_lossy().into_owned()))
    }

    /// Builds and measures it, as [`Guests::measure`] does kernels.
    pub fn measure(
        &self,
        options: &Options,
        words: &[OsString],
        workloads: &[Workload],
        ledger: &mut Ledger,
    ) -> Result<()> {
        let (mut options, mut labels) = (options.clone(), Vec::new());
        let config = self.config(&mut options.arch)?;
        let commits = Commits::new(&self.tree, &self.base, &self.changes)?;
        let objects = commits.objects.to_string_lossy();
        check_guests(&options, workloads)?;
        // A commit may hang without a word.
        options.timeout.get_or_insert(estimate::patience(workloads));
        if options.dry_run {
            return rehearse(options, &commits.all, words, workloads);
        }
        let all = commits.all.len();
        let steps = Steps::new(all);
        for (number, Commit { id, label }) in (1..).zip(&commits.all) {
            steps.begin(
                number,
                format!("kernel {number} of {all}: {id:.12} {label}"),
            );
            let directory = Kernel::build(&objects, id, config.as_deref(), options.arch)?;
            if !directory.is_empty() {
                options.kernel.push(directory);
                labels.push(label.clone());
            } else if label == BASE {
                return Err(Failure::unable("the base does not build"));
            } else {
                steps.say(format_args!("{label} does not build"));
                let fault = Failure::unable("does not build");
                ledger.faults.insert(label.clone(), fault);
            }
        }
        drop(steps);

        let guests = Guests::new(&options, &labels)?;
        ledger.resume((&options.kernel, words));
        let outcome = guests.measure(words, workloads, ledger);
        // Different bytes are an answer. After any other failure there is more to do.
        let is_unfinished = outcome
            .as_ref()
            .is_err_and(|it| it.status != Failure::WRONG);
        if let Some(journal) = ledger.journal.as_ref().filter(|_| !is_unfinished) {
            std::fs::remove_file(journal).ok();
        }
        outcome.and(arrange(ledger, &commits.all, workloads))
    }
}

/// `--dry-run`: names the commits and the first guest, and checks out and builds nothing.
fn rehearse(
    mut options: Options,
    commits: &[Commit],
    words: &[OsString],
    workloads: &[Workload],
) -> Result<()> {
    for Commit { id, label } in commits {
        print::message(format_args!("would build {id:.12} {label}"));
    }
    print::message("nothing is built, so the stock kernel stands in for the base");
    options.kernel = vec!["stock".to_owned(); commits.len()];
    Guests::new(&options, &[])?.measure(words, workloads, &mut Ledger::default())
}

/// Refuses, before anything is built, a size for which there can be no guest.
fn check_guests(options: &Options, workloads: &[Workload]) -> Result<()> {
    let largest = sizing::largest(options, workloads)?;
    let may_be_kvm = options.accel == Accel::Auto && Path::new("/dev/kvm").exists();
    if (may_be_kvm || options.accel == Accel::Kvm) && !options.dry_run {
        // The stock kernel tells whether KVM works, and whether the host has the address bits.
        let stock = Guest::new(options, &options.kernels()?[0])?;
        if stock.clock() == Clock::Kvm {
            stock.run_lines(&largest, |_| {})?;
        }
    }
    Ok(())
}

/// Puts the runs in the order of the commits, with a marked one for each that failed, and returns
/// the gravest such failure.
fn arrange(ledger: &mut Ledger, commits: &[Commit], workloads: &[Workload]) -> Result<()> {
    let Some(base) = ledger.document.runs.first() else {
        return Ok(());
    };
    let (mut runs, mut faults) = (Vec::new(), Vec::new());
    for Commit { id, label } in commits {
        let mut own = Vec::from_iter(ledger.runs_of(label).cloned());
        if let Some(fault) = ledger.faults.get(label) {
            let mut marked = base.clone();
            (marked.label, marked.partial) = (label.clone(), false);
            (marked.results, marked.notes) = Default::default();
            for geometry in workloads.iter().filter_map(Workload::rebinds) {
                marked.add(rows::row(&geometry, Some(Method::Kernel)).skipped(&fault.message));
            }
            own = vec![marked];
            faults.push(Failure::new(fault.status, format!("{label}: {fault}")));
        }
        for mut run in own {
            run.environment.commit = format!("{id:.12}");
            runs.push(run);
        }
    }
    ledger.document.runs = runs;
    let gravest = faults.into_iter().min_by_key(|fault| fault.status);
    gravest.map_or(Ok(()), Err)
}
