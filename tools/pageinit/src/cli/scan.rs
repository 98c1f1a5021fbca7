// SPDX-License-Identifier: GPL-2.0

//! `pageinit scan`.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use clap::Args;
use pageinit_results::{check_writable, write_atomic};
use serde::Serialize;

use super::values;
use crate::failure::{Context, Failure, Result};
use crate::print;
use crate::scan::image::{ImageScan, Request};
use crate::scan::{self, Scan};
use crate::units::{self, Size, GIB, MIB};

#[derive(Args, Debug)]
pub struct ScanArgs {
    /// An EROFS, ext4 or XFS image to run COMMAND in. The file is never changed
    #[arg(long, value_name = "FILE", requires = "command", conflicts_with_all = ["size", "chart"])]
    image: Option<PathBuf>,
    /// The program in that image and its arguments, passed verbatim
    #[arg(value_name = "COMMAND", trailing_var_arg = true, requires = "image")]
    command: Vec<OsString>,
    /// The warm runs of COMMAND, after the cold one
    #[arg(long, value_name = "N", default_value = "3", value_parser = units::rounds)]
    #[arg(requires = "image")]
    rounds: u32,
    /// Without --image, the size of a sparse image to map from end to end
    #[arg(long, default_value = "32G", value_parser = units::size)]
    size: u64,
    /// The caps to try, beside the kernel alone and overcommit without a cap
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', value_parser = units::size)]
    #[arg(default_value = "16M")]
    max_ram: Vec<u64>,
    /// Print the figures as JSON, in place of the table
    #[arg(long)]
    json: bool,
    /// Draw RAM against time into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    guest: pageinit_guest::Options,
}

impl ScanArgs {
    fn check(&self) -> Result<()> {
        if !(256 * MIB..=8192 * GIB).contains(&self.size) || self.size % scan::STEP != 0 {
            return Err(Failure::refused(
                "--size must be a multiple of 2M, from 256M to 8T",
            ));
        }
        if self.max_ram.contains(&0) {
            return Err(Failure::refused("--max-ram must be above zero"));
        }
        let caps = Vec::from_iter(self.max_ram.iter().map(|&cap| Size(cap).to_string()));
        values::list("--max-ram", &caps, &[])?;
        let guest = &self.guest;
        for (option, is_given) in [
            ("a second --kernel", guest.kernel.len() > 1),
            ("--pmem", !guest.pmem.is_empty()),
            ("--pmem-file", !guest.pmem_file.is_empty()),
            ("--virtio-pmem", !guest.virtio_pmem.is_empty()),
            ("--no-load", guest.no_load),
            ("--no-module", guest.no_module),
        ] {
            if is_given {
                return Err(Failure::refused(format!(
                    "scan boots one kernel, with the module and an image of its own, \
                     so it cannot take {option}"
                )));
            }
        }
        self.chart.as_deref().map_or(Ok(()), check_writable)
    }

    fn print(&self, scan: &(impl Display + Serialize)) -> Result<()> {
        print::output(if self.json {
            serde_json::to_string_pretty(scan).or_cannot("write JSON")? + "\n"
        } else {
            scan.to_string()
        })
    }

    fn run_in_image(&self, image: &Path) -> Result<()> {
        let guest = &self.guest;
        for (option, is_given, why) in [
            ("--overwrite", guest.overwrite, "never changes the image"),
            ("--numa", guest.numa > Some(1), "measures one node"),
            (
                "--module-args",
                !guest.module_args.is_empty(),
                "chooses the settings itself",
            ),
            (
                "--copy",
                !guest.copy.is_empty(),
                "shows the command only the image",
            ),
        ] {
            if is_given {
                return Err(Failure::refused(format!(
                    "scan --image {why}, so it cannot take {option}"
                )));
            }
        }
        let request = Request {
            image,
            command: &self.command,
            caps: &self.max_ram,
            rounds: self.rounds,
            options: guest,
        };
        let Some((scan, outcome)) = ImageScan::measure(&request)? else {
            return Ok(());
        };
        self.print(&scan)?;
        outcome
    }

    pub fn run(&self) -> Result<()> {
        self.check()?;
        if let Some(image) = &self.image {
            return self.run_in_image(image);
        }
        let (scan, outcome) = Scan::measure(&self.guest, self.size, &self.max_ram)?;
        if scan.rows.is_empty() {
            return outcome;
        }
        self.print(&scan)?;
        if let Some(path) = &self.chart {
            write_atomic(path, scan.chart().as_bytes())?;
        }
        outcome
    }
}
