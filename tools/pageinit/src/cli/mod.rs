// SPDX-License-Identifier: GPL-2.0

//! The command line: its grammar, and the workloads that it stands for.

mod bench;
mod files;
mod footprint;
mod generate;
mod measuring;
mod native;
mod pin;
mod rebind;
mod reproduce;
mod scan;
mod series;
mod status;
mod values;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

pub use self::measuring::workloads;
use self::measuring::Measuring;
use crate::drive;
use crate::failure::{Failure, Result};

const AFTER_HELP: &str = "\
Sizes are binary however they are spelled: 16G, 16GB, 16GiB, 1.5G.

Exit status:
  0    done
  1    a verification or status --check failed, or the guest's kernel complained
  2    wrong usage, or refused input
  3    a regression past --fail-above
  125  could not build, boot or measure (git bisect run skips these)";

/// Measures and speeds up the initialization of struct page for ZONE_DEVICE memory
#[derive(Debug, Parser)]
#[command(name = "pageinit", version, after_help = AFTER_HELP, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Measuring(Box<Measuring>),
    /// Show what overcommit saves and costs, for your image or for one of a given size
    Scan(Box<scan::ScanArgs>),
    /// Run the module's own fill code on this CPU, in user space
    Native(native::Native),
    /// Render saved results
    Report(files::Report),
    /// Test two saved results for a difference
    Compare(files::Compare),
    /// Run all of upstream's experiments, and show its figures beside ours
    Reproduce(reproduce::Reproduce),
    /// Run a command or a shell in a guest that has the module loaded
    Vm {
        /// The program and its arguments, passed verbatim [default: a shell]
        #[arg(value_name = "COMMAND", trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        guest: pageinit_guest::Options,
    },
    /// Say what this machine lacks, and whether the hook applies to its devices
    Doctor {
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what the hook has done on the running system
    Status(status::StatusArgs),
    /// Print the manual page or a shell's completions
    #[command(hide = true)]
    Generate { what: generate::What },
    /// Do one of the workloads of a subcommand in a guest, and print its events for the host
    #[command(hide = true)]
    Work { index: usize, words: Vec<OsString> },
    /// Do the guest's part of a scan, with these caps
    #[command(hide = true)]
    ScanInside { caps: Vec<u64> },
    /// Do the guest's part of a scan with --image
    #[command(hide = true)]
    ScanImageInside { job: String, command: Vec<OsString> },
}

impl Cli {
    /// Does what was asked, and returns the exit status.
    pub(crate) fn run(&self) -> Result<u8> {
        match &self.command {
            Command::Vm { command, guest } => return pageinit_guest::vm(guest, command),
            Command::Doctor { json } => return crate::doctor::run(*json),
            Command::Measuring(command) => command.run(),
            Command::Status(status) => status.run(),
            Command::Scan(scan) => scan.run(),
            Command::ScanInside { caps } => crate::scan::inside::run(caps),
            Command::ScanImageInside { job, command } => {
                crate::scan::image::inside::run(job, command)
            }
            Command::Native(native) => native.run(),
            Command::Report(report) => report.run(),
            Command::Compare(compare) => compare.run(),
            Command::Reproduce(reproduce) => reproduce.run(),
            Command::Generate { what } => generate::run(*what, &Self::command()),
            Command::Work { index, words } => match workloads(words)?.get(*index) {
                Some(workload) => drive::work(workload),
                None => Err(Failure::refused("there is no such workload")),
            },
        }
        .map(|()| 0)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use clap::Args;

    use super::*;

    /// The workloads of a command line.
    pub fn workloads(line: &str) -> Result<Vec<crate::measure::workload::Workload>> {
        super::workloads(&Vec::from_iter(line.split(' ').map(OsString::from)))
    }

    #[test]
    fn here_conflicts_with_every_guest_option_but_overwrite() {
        let cli = Cli::command();
        let bench = cli.find_subcommand("bench").unwrap();
        let here = bench.get_arguments().find(|arg| arg.get_id() == "here");
        let conflicts = bench.get_arg_conflicts_with(here.unwrap());
        let guest = pageinit_guest::Options::augment_args(clap::Command::new("guest"));
        for option in guest.get_arguments().map(|arg| arg.get_id()) {
            let refused = conflicts.iter().any(|arg| arg.get_id() == option);
            assert_eq!(refused, option != "overwrite", "{option}");
        }
    }

    #[test]
    fn bad_input_is_refused_with_its_cause() {
        for (line, cause) in [
            ("bench --size 0", "zero"),
            ("bench --size 3M", "multiple of 2M"),
            ("bench --rounds 100001", "100000"),
            ("bench --method slow,quick", "unknown method 'quick'"),
            ("bench --method slow,slow", "twice"),
            ("bench --mode private --map dev", "cannot have map=dev"),
            ("bench --here --map dev", "--base"),
            ("bench --here --map dev --base 4G", "overwrite"),
            ("bench --here --accel tcg", "--accel"),
            ("bench --here --boots 2", "--boots"),
            ("bench --here --mode hugetlb --method kernel", "boot"),
            ("bench --mode ordinary --method kernel", "slow"),
            (
                "bench --mode hugetlb --method slow --kernel a --kernel b",
                "--method kernel",
            ),
            ("bench --fail-above 5", "twice"),
            ("bench --label a --label b", "--label"),
            ("bench --map dev --pmem-file disk", "--pmem-file"),
            ("bench --no-module", "--no-module"),
            ("rebind --no-load --method stream", "rebind --method kernel"),
            ("rebind --method quick", "stream, auto"),
            ("bench --method lazy", "rebind --method lazy"),
            ("rebind --background no", "--method lazy"),
            ("rebind --method lazy --overcommit", "--map mem"),
            ("rebind --same-bytes", "twice"),
            (
                "rebind --same-bytes --kernel a --kernel b --method stream",
                "--method kernel",
            ),
            ("series linux v7.3", "BASE..TIP"),
            ("series linux a..b --patches mbox", "no range"),
            ("series linux a...b", "BASE..TIP"),
            ("series linux a..b --kernel stock", "--kernel"),
            ("series linux a..b --method stream", "rebind"),
            ("bench --method custom", "--custom"),
            ("bench --custom /no/such.c", "No such file"),
            ("rebind --here", "--device"),
            ("rebind --device pmem0", "--here"),
            ("rebind --here --device pmem0 --size 1G", "--size"),
            ("rebind --mode private", "fsdax"),
            ("rebind --method floor", "floor"),
            ("rebind --size 18M", "multiple of 16M"),
            ("rebind --mode devdax --align 1G --size 1G", "at least 2G"),
            (
                "footprint --align 4K --layout shared",
                "layout=shared needs",
            ),
            ("pin --size 1M --align 2M", "multiple"),
            ("pin --here --mode devdax", "--device"),
        ] {
            let failure = workloads(line).unwrap_err();
            assert_eq!(failure.status, Failure::REFUSED, "{line}");
            assert!(failure.message.contains(cause), "{line}: {failure}");
        }
    }
}
