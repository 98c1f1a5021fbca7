// SPDX-License-Identifier: GPL-2.0

//! `pageinit reproduce`: upstream's experiments, each as the command line that repeats it.

use clap::{Args, Parser};
use pageinit_results::{Document, Format};

use super::{files, Cli, Output};
use crate::drive::{self, Fleet};
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::{interrupt, print};

const METHODS: &str = "--method kernel,template,template-flushcache,template-nt,stream";

/// Each experiment, then its scale: upstream's, and that of `--quick`.
const EXPERIMENTS: [(&[&str], &str, &str); 6] = [
    (
        &["rebind --mode fsdax", METHODS],
        "--size 100G --rounds 30",
        "--size 16G --rounds 5",
    ),
    (
        &["rebind --mode devdax --align 2M", METHODS],
        "--size 100G --rounds 30",
        "--size 16G --rounds 5",
    ),
    (
        &["bench --mode hugetlb"],
        "--size 64G --rounds 10",
        "--size 16G --rounds 5",
    ),
    (
        &["bench --mode hugetlb --method kernel"],
        "--size 64G --boots 5",
        "--size 16G --boots 2",
    ),
    (
        &["footprint --layout kernel,shared"],
        "--size 256G",
        "--size 64G",
    ),
    (
        &["pin --rdma --method page,batched"],
        "--size 1G --rounds 30",
        "--size 1G --rounds 3",
    ),
];

#[derive(Args, Debug)]
pub struct Reproduce {
    /// Smaller sizes and fewer rounds: minutes instead of most of an hour
    #[arg(long)]
    quick: bool,
    /// How to render the report
    #[arg(long, default_value = "text", value_parser = files::format(), ignore_case = true)]
    #[arg(conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    guest: pageinit_guest::Options,
}

fn experiments(quick: bool) -> Result<Vec<(String, Vec<Job>)>> {
    let plan = |(words, full, small): &(&[&str], &str, &str)| {
        let line = format!(
            "pageinit {} {}",
            words.join(" "),
            if quick { small } else { full }
        );
        let jobs = Cli::try_parse_from(line.split(' '))
            .map_err(Failure::refused)?
            .jobs()?;
        Ok((line, jobs))
    };
    EXPERIMENTS.iter().map(plan).collect()
}

impl Reproduce {
    pub fn run(&self) -> Result<u8> {
        if self.guest.kernel.len() > 1 || !self.guest.pmem_file.is_empty() {
            return Err(Failure::refused(
                "reproduce takes one --kernel, and no --pmem-file",
            ));
        }
        drive::prepare(&self.output)?;
        let fleet = Fleet::new(&self.guest, &[])?;
        let mut document = Document {
            reproduce: true,
            ..Document::default()
        };
        let mut outcome = Ok(());
        for (number, (line, jobs)) in (1..).zip(experiments(self.quick)?) {
            print::message(format_args!(
                "experiment {number} of {}: {line}",
                EXPERIMENTS.len()
            ));
            // The others are still worth having if one cannot run.
            if let Err(failure) = fleet.measure(&jobs, &mut document.runs) {
                if interrupt::check().is_err() {
                    outcome = Err(failure);
                    break;
                }
                print::message(&failure);
                let summary = format!("experiment {number} failed: {line}");
                outcome = outcome.and(Err(Failure::new(failure.status, summary)));
            }
        }
        drive::deliver(&mut document, outcome, &self.output, self.format).map(|()| 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_experiment_is_a_valid_command() {
        for quick in [false, true] {
            let experiments = experiments(quick).unwrap();
            let commands: Vec<_> = experiments
                .iter()
                .map(|(_, jobs)| jobs[0].command())
                .collect();
            assert_eq!(
                commands,
                ["rebind", "rebind", "bench", "bench", "footprint", "pin"]
            );
        }
    }
}
