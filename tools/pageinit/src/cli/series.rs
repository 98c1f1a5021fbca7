// SPDX-License-Identifier: GPL-2.0

//! `pageinit series`.

use std::path::PathBuf;

use clap::Args;
use pageinit_memmap::Method;

use super::rebind::RebindArgs;
use crate::drive::series::Series;
use crate::drive::Changes;
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::measure::workload::Workload;

/// Kernels are compared by their boots, so each needs only a few rounds.
const ROUNDS: u32 = 5;

#[derive(Args, Debug)]
pub struct SeriesArgs {
    /// A git checkout of Linux. It is only read
    tree: PathBuf,
    /// The commits after BASE, up to TIP [default TIP: HEAD]; with --patches, BASE alone
    #[arg(value_name = "BASE..TIP")]
    range: String,
    /// Apply these to BASE: an mbox, a patch or a directory, from b4 am or git format-patch
    #[arg(long, value_name = "PATH")]
    patches: Option<PathBuf>,
    /// The kernel's configuration, which gains what a guest needs [default: a small one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    rebind: RebindArgs,
}

impl SeriesArgs {
    pub fn plan(&self) -> Result<(Job, Vec<Workload>)> {
        let rebind = self.rebind()?;
        if rebind.method.iter().any(|&method| method != Method::Kernel) {
            return Err(Failure::refused(
                "series times the kernel's own routine, since the module's methods are the same at \
                 every commit; pageinit rebind --kernel DIR measures those",
            ));
        }
        Ok((rebind.job.clone(), rebind.workloads()?))
    }

    /// The base, and what comes on top of it.
    fn commits(&self) -> Result<(&str, Changes)> {
        let refusal = match (self.range.split_once(".."), &self.patches) {
            (None, Some(path)) => return Ok((&self.range, Changes::Patches(path.clone()))),
            (Some((base, tip)), None) if !base.is_empty() && !tip.starts_with('.') => {
                let tip = if tip.is_empty() { "HEAD" } else { tip };
                return Ok((base, Changes::Tip(tip.to_owned())));
            }
            (Some(_), Some(_)) => "--patches takes the one commit that they apply to, and no range",
            (_, None) => {
                "expected BASE..TIP, such as v7.3..HEAD or HEAD~8.., or BASE --patches PATH"
            }
        };
        Err(Failure::refused(refusal))
    }

    /// What is done on each commit.
    pub fn rebind(&self) -> Result<RebindArgs> {
        let (base, changes) = self.commits()?;
        let mut rebind = self.rebind.clone();
        rebind.job.series = Some(Series {
            tree: self.tree.clone(),
            base: base.to_owned(),
            changes,
            config: self.config.clone(),
        });
        rebind.job.guest.no_module = true;
        rebind.same_bytes = true;
        rebind.rounds.get_or_insert(ROUNDS);
        Ok(rebind)
    }
}
