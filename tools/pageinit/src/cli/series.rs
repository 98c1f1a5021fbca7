// SPDX-License-Identifier: GPL-2.0

//! `pageinit series`.

use std::path::PathBuf;

use clap::{Arg, Args};
use pageinit_memmap::{Method, Mode};

use super::rebind::RebindArgs;
use crate::drive::series::Series;
use crate::drive::Changes;
use crate::failure::{Failure, Result};
use crate::job::{Job, SAMPLE_BOOTS};
use crate::measure::workload::Workload;

/// Kernels are compared by their boots, so each needs only a few rounds.
const ROUNDS: u32 = 5;

/// The options of `rebind` that are about the module, a given kernel or a given device.
const NOT_FOR_SERIES: &str = "device method threads same_bytes background overcommit store force \
    corrupt label here kernel pmem pmem_file virtio_pmem overwrite copy module_args no_load no_module";

/// An option of `rebind`, as the help of `series` shows it.
fn for_series(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "mode" => option.help("The kinds of namespace to time [default: fsdax,devdax]"),
        "rounds" => option.help(format!("The rebinds in each boot [default: {ROUNDS}]")),
        "boots" => option.help(format!(
            "The boots of each commit, for each mode and size [default: {SAMPLE_BOOTS}]"
        )),
        "arch" => option.help("What to build for [default: as --config says, or this machine]"),
        "fail_above" => {
            option.help("Exit with 3 if a commit is slower than the base by more than this")
        }
        "dry_run" => option.help("List the commits and print QEMU's command line; build nothing"),
        id if NOT_FOR_SERIES.split(' ').any(|it| it == id) => option.hide(true),
        _ => option,
    }
}

#[derive(Args, Debug)]
#[command(mut_args = for_series)]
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
        // Device-dax has compound pages, whose code never runs for fsdax.
        if rebind.mode.is_empty() {
            rebind.mode = vec![Mode::Fsdax, Mode::Devdax];
        }
        rebind.rounds.get_or_insert(ROUNDS);
        Ok(rebind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_times_fsdax_and_devdax_at_2m_unless_told() {
        let timed = |options: &str| {
            let line = format!("series linux a..b --boots 1{options}");
            let workloads = crate::cli::tests::workloads(&line).unwrap();
            let geometries = workloads.iter().filter_map(Workload::rebinds);
            Vec::from_iter(geometries.map(|it| (it.mode, it.align)))
        };
        assert_eq!(timed(""), [(Mode::Fsdax, 4096), (Mode::Devdax, 2 << 20)]);
        assert_eq!(timed(" --mode fsdax"), [(Mode::Fsdax, 4096)]);
    }
}
