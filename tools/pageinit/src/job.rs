// SPDX-License-Identifier: GPL-2.0

//! A measuring subcommand as a whole: where its workloads run, and what becomes of the results.

use std::path::PathBuf;

use clap::Args;
use pageinit_guest::Arch;
use pageinit_results::{self as results, Comparison, Document, Format};

use crate::drive::series::Series;
use crate::drive::{self, Guests, Ledger};
use crate::failure::{Failure, Result};
use crate::measure::workload::Workload;
use crate::system::environment;
use crate::{interrupt, print, units};

/// The guest's options, except `--overwrite`, which also guards `--base`.
fn guest_only() -> Vec<clap::Id> {
    let guest = pageinit_guest::Options::augment_args(clap::Command::new("guest"));
    let all = guest.get_arguments().map(|option| option.get_id().clone());
    all.filter(|id| id != "overwrite").collect()
}

/// The boots of each kernel where a boot gives one sample. Fewer than four show no difference.
pub const SAMPLE_BOOTS: u32 = 5;

/// The options of every subcommand that measures a kernel.
#[derive(Args, Clone, Debug)]
#[command(about = None, next_help_heading = "Results")]
pub struct Job {
    #[command(flatten)]
    output: Output,
    /// The kernel's name in the results; once for each --kernel
    #[arg(long, value_name = "NAME")]
    label: Vec<String>,
    /// With several kernels, exit with 3 if one is slower than the first by more than this
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    fail_above: Option<f64>,

    /// Use the running kernel, and boot no guest
    #[arg(long, conflicts_with_all = guest_only(), help_heading = "Guest")]
    pub here: bool,
    /// Repeat in this many fresh guests [default: 1; 5 to compare kernels]
    #[arg(long, value_name = "N", value_parser = units::boots, conflicts_with = "here")]
    #[arg(help_heading = "Guest")]
    pub boots: Option<u32>,
    #[command(flatten)]
    pub guest: pageinit_guest::Options,
    /// The commits to build, in place of `--kernel`.
    #[arg(skip)]
    pub series: Option<Series>,
}

impl Job {
    /// Whether kernels are to be compared.
    pub fn compares(&self) -> bool {
        self.guest.kernel.len() > 1 || self.series.is_some()
    }

    /// How often each kernel boots.
    pub fn boots(&self) -> u32 {
        self.boots
            .unwrap_or(if self.compares() { SAMPLE_BOOTS } else { 1 })
    }

    /// The page size to check a geometry against before there is a kernel to ask.
    pub fn page_size(&self, align: Option<u64>) -> u64 {
        let may_be_arm64 =
            self.guest.arch.unwrap_or(Arch::HOST) == Arch::Arm64 || !self.guest.kernel.is_empty();
        match align {
            _ if self.here || environment::own_guest() => crate::system::page_size(),
            Some(page @ (0x4000 | 0x1_0000)) if may_be_arm64 => page,
            // The huge pages that go with those.
            Some(0x200_0000) if may_be_arm64 => 0x4000,
            Some(0x2000_0000) if may_be_arm64 => 0x1_0000,
            _ => 0x1000,
        }
    }

    /// Refuses a `--device` that will not exist.
    pub fn check_device(&self, device: Option<&str>) -> Result<()> {
        let has_files = !self.guest.pmem_file.is_empty() || !self.guest.virtio_pmem.is_empty();
        if device.is_some() && !self.here && !has_files {
            return Err(Failure::refused(
                "--device names an existing namespace, so it needs --here, --pmem-file or --virtio-pmem",
            ));
        }
        Ok(())
    }

    /// Refuses options that do not go together.
    pub fn check(&self, workloads: &[Workload]) -> Result<()> {
        let (guest, labels) = (&self.guest, self.label.len());
        let refusal = if self.fail_above.is_some() && !self.compares() {
            "--fail-above needs --kernel at least twice; for saved results, use pageinit compare"
        } else if self.series.is_some() && (self.here || labels != 0 || !guest.kernel.is_empty()) {
            "series builds and names its own kernels, so it takes no --kernel, --label or --here"
        } else if labels != 0 && labels != guest.kernel.len().max(1) {
            "give --label once for each kernel"
        } else if !guest.pmem_file.is_empty() && workloads.iter().any(drive::needs_nvdimm) {
            "this would overwrite the NVDIMM of --pmem-file; rebind and pin can use a namespace \
             on it as it is, with --device"
        } else if (guest.no_module || guest.no_load) && workloads.iter().any(drive::needs_module) {
            "this needs the module loaded, which --no-module and --no-load prevent; without it \
             there are rebind --method kernel, bench --mode hugetlb --method kernel and pin --rdma"
        } else {
            return Ok(());
        };
        Err(Failure::refused(refusal))
    }

    /// Measures what this process's arguments stand for, and delivers the results.
    pub fn run(&self, workloads: &[Workload]) -> Result<()> {
        self.output.prepare()?;
        let mut ledger = Ledger::default();
        ledger.document.series = self.series.is_some();
        let words = Vec::from_iter(std::env::args_os().skip(1));
        let outcome = match &self.series {
            Some(series) => series.measure(&self.guest, &words, workloads, &mut ledger),
            None if self.here => workloads.iter().try_for_each(|workload| {
                let (mut run, outcome) = drive::here(workload);
                let label = self.label.first().unwrap_or(&run.environment.kernel);
                run.label = label.clone();
                ledger.document.runs.push(run);
                outcome
            }),
            None => Guests::new(&self.guest, &self.label)?.measure(&words, workloads, &mut ledger),
        };
        let mut document = ledger.document;
        self.output.deliver(&mut document, outcome)?;
        match document.labels().len() {
            ..2 => Ok(()),
            2 => judge(&results::compare_labels(&document)?, self.fail_above),
            _ => judge(&results::compare_kernels(&document), self.fail_above),
        }
    }
}

/// Fails after a failed verification, or past `fail_above`.
pub fn judge(comparison: &Comparison, fail_above: Option<f64>) -> Result<()> {
    let remark = comparison.verdict(fail_above)?;
    remark.iter().for_each(print::message);
    Ok(())
}

/// What becomes of the results.
#[derive(Args, Clone, Debug)]
#[command(about = None, next_help_heading = "Results")]
pub struct Output {
    /// Print the result document, and nothing else, on standard output
    #[arg(long)]
    json: bool,
    /// How to print the report; text has every table
    #[arg(long, default_value = "brief", ignore_case = true)]
    #[arg(conflicts_with = "json")]
    format: Format,
    /// Save the result document, which is JSON
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    /// Makes sure, before a long run, that its results will not be lost.
    pub fn prepare(&self) -> Result<()> {
        interrupt::install();
        let Some(path) = &self.output else {
            return Ok(());
        };
        if Format::of_file(path).is_some() {
            print::message(format_args!(
                "{} will hold JSON, as --output always does here; --format chooses what is \
                 printed, and pageinit report renders the file",
                path.display()
            ));
        }
        results::check_writable(path)
    }

    /// Saves and prints whatever was measured, and then passes `outcome` on.
    pub fn deliver(&self, document: &mut Document, outcome: Result<()>) -> Result<()> {
        if document.runs.iter().all(|run| run.results.is_empty()) {
            return outcome;
        }
        let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        let command_line = Vec::from_iter(["pageinit".to_owned()].into_iter().chain(words.skip(1)));
        for run in &mut document.runs {
            run.command_line.clone_from(&command_line);
            run.results.sort_by_key(|row| row.skipped);
        }

        // Either of these may fail, and then the other is all that is left.
        let save = |path| results::save(document, path);
        let saved = self.output.as_deref().map_or(Ok(()), save);
        let printed = print::output(if self.json {
            document.to_json()
        } else {
            results::render(document, self.format)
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
}
