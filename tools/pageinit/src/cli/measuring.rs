// SPDX-License-Identifier: GPL-2.0

//! The subcommands that need a kernel to measure.

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use super::bench::BenchArgs;
use super::footprint::FootprintArgs;
use super::pin::PinArgs;
use super::rebind::RebindArgs;
use super::series::SeriesArgs;
use super::values::Idle;
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::measure::workload::Workload;
use crate::print;

#[derive(Debug, Subcommand)]
pub enum Measuring {
    /// Time the methods on the module's test namespace
    Bench(BenchArgs),
    /// Time unbind and bind of a real nd_pmem or device-dax namespace
    Rebind(RebindArgs),
    /// Build commits or mailed patches, time the bind on each, and compare their struct pages
    Series(SeriesArgs),
    /// Measure the memory that the vmemmap and its page tables take
    Footprint(FootprintArgs),
    /// Time long-term pins of device-dax and hugetlbfs memory
    Pin(PinArgs),
}

impl Measuring {
    /// The job, and its workload for each boot of a kernel; or why it is refused.
    pub fn plan(&self) -> Result<(Job, Vec<Workload>)> {
        let (job, workloads) = match self {
            Self::Bench(args) => (args.job.clone(), args.workloads()?),
            Self::Rebind(args) => (args.job.clone(), args.workloads()?),
            Self::Series(args) => args.plan()?,
            Self::Footprint(args) => (args.job.clone(), args.workloads()?),
            Self::Pin(args) => (args.job.clone(), args.workloads()?),
        };
        job.check(&workloads)?;
        Ok((job, workloads))
    }

    /// The options that were given and change nothing. They are no error, since a script that
    /// sweeps the methods gives each the same options.
    pub fn idle_options(&self) -> Result<Vec<Idle>> {
        match self {
            Self::Bench(args) => args.idle_options(),
            Self::Rebind(args) => args.idle_options(),
            Self::Series(args) => args.rebind()?.idle_options(),
            Self::Footprint(_) => Ok(Vec::new()),
            Self::Pin(args) => Ok(args.idle_options()),
        }
    }

    /// Measures, and delivers the results.
    pub fn run(&self) -> Result<()> {
        let (job, workloads) = self.plan()?;
        for (option, why) in self.idle_options()? {
            print::message(format_args!("warning: {option} has no effect: {why}"));
        }
        job.run(&workloads)
    }
}

/// The workloads of a subcommand and its arguments. This touches nothing.
pub fn workloads(words: &[OsString]) -> Result<Vec<Workload>> {
    #[derive(Parser)]
    #[command(no_binary_name = true, args_override_self = true)]
    struct Line {
        #[command(subcommand)]
        command: Measuring,
    }
    let line = Line::try_parse_from(words).map_err(Failure::refused)?;
    Ok(line.command.plan()?.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::{Cli, Command};

    #[test]
    fn an_option_without_effect_is_named() {
        for (line, expected) in [
            (
                "rebind --method kernel --threads 2 --store general",
                "--threads --store",
            ),
            (
                "rebind --method kernel --force --corrupt 0",
                "--force --corrupt",
            ),
            ("rebind --method slow --store general", "--store"),
            (
                "rebind --method lazy --background no --threads 2",
                "--threads",
            ),
            (
                "rebind --method lazy --map mem --overcommit --background yes",
                "--background yes",
            ),
            ("rebind --threads 2 --store general --force --corrupt 0", ""),
            (
                "rebind --method lazy --threads 2 --store general --background yes",
                "",
            ),
            ("series linux a..b --threads 2", "--threads"),
            (
                "bench --method kernel --threads 2 --store general",
                "--threads --store",
            ),
            ("bench --before untouched --corrupt 0", "--corrupt"),
            (
                "bench --mode hugetlb --method kernel --rounds 3 --reader",
                "--rounds --reader",
            ),
            (
                "bench --threads 2 --store general --corrupt 0 --rounds 3 --reader",
                "",
            ),
            (
                "pin --mode hugetlb --map dev --align 4K,2M",
                "--map dev --align",
            ),
            (
                "pin --here --device dax0.0 --mode hugetlb",
                "--mode hugetlb",
            ),
            ("pin --map dev --align 4K,2M", ""),
        ] {
            let words = ["pageinit"].into_iter().chain(line.split(' '));
            let Command::Measuring(command) = Cli::parse_from(words).command else {
                panic!("{line}")
            };
            let idle = command.idle_options().unwrap();
            let names = Vec::from_iter(idle.iter().map(|(option, _)| *option));
            assert_eq!(names.join(" "), expected, "{line}");
        }
    }
}
