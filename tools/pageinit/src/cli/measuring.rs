// SPDX-License-Identifier: GPL-2.0

//! The subcommands that need a kernel to measure.

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use super::bench::BenchArgs;
use super::footprint::FootprintArgs;
use super::pin::PinArgs;
use super::rebind::RebindArgs;
use super::series::SeriesArgs;
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::measure::workload::Workload;

#[derive(Debug, Subcommand)]
pub enum Measuring {
    /// Time the methods on the module's test namespace
    Bench(BenchArgs),
    /// Time unbind and bind of a real nd_pmem or device-dax namespace
    Rebind(RebindArgs),
    /// Build a range of commits, time the bind on each, and compare their struct pages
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
