// SPDX-License-Identifier: GPL-2.0

//! `pageinit series`.

use std::path::PathBuf;

use clap::Args;
use pageinit_memmap::Method;

use super::rebind::RebindArgs;
use crate::drive::series::Series;
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::measure::workload::Workload;

/// Kernels are compared by their boots, so each needs only a few rounds.
const ROUNDS: u32 = 5;

#[derive(Args, Debug)]
pub struct SeriesArgs {
    /// A git checkout of Linux. It is only read
    tree: PathBuf,
    /// The commits after BASE, up to TIP [default TIP: HEAD]
    #[arg(value_name = "BASE..TIP", value_parser = range)]
    range: (String, String),
    /// The kernel's configuration, which gains what a guest needs [default: a small one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    rebind: RebindArgs,
}

fn range(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once("..") {
        Some((base, tip)) if !base.is_empty() && !tip.starts_with('.') => Ok((
            base.into(),
            if tip.is_empty() { "HEAD" } else { tip }.into(),
        )),
        _ => Err("expected BASE..TIP, such as v7.3..HEAD or HEAD~8.."),
    }
}

impl SeriesArgs {
    pub fn plan(&self) -> Result<(Job, Vec<Workload>)> {
        let rebind = self.rebind();
        if rebind.method.iter().any(|&method| method != Method::Kernel) {
            return Err(Failure::refused(
                "series times the kernel's own routine, since the module's methods are the same at \
                 every commit; pageinit rebind --kernel DIR measures those",
            ));
        }
        Ok((rebind.job.clone(), rebind.workloads()?))
    }

    /// What is done on each commit.
    pub fn rebind(&self) -> RebindArgs {
        let mut rebind = self.rebind.clone();
        let (tree, (base, tip), config) =
            (self.tree.clone(), self.range.clone(), self.config.clone());
        rebind.job.series = Some(Series {
            tree,
            base,
            tip,
            config,
        });
        rebind.job.guest.no_module = true;
        rebind.same_bytes = true;
        rebind.rounds.get_or_insert(ROUNDS);
        rebind
    }
}
