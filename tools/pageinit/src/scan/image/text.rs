// SPDX-License-Identifier: GPL-2.0

//! The figures of an image, for people.

use std::fmt;

use pageinit_results::Unit;

use super::{Figures, ImageScan, Outcome};
use crate::scan::mib;
use crate::units::Size;

const HEADERS: [&str; 6] = [
    "first program",
    "cold",
    "warm",
    "guest RAM",
    "host RAM",
    "refaults",
];

fn line(f: &mut fmt::Formatter<'_>, name: &str, cells: [impl fmt::Display; 6]) -> fmt::Result {
    let [a, b, c, d, e, refaults] = cells;
    writeln!(
        f,
        "  {name:16}{a:>14}{b:>11}{c:>11}{d:>12}{e:>12}{refaults:>10}"
    )
}

impl ImageScan {
    /// With at least three significant digits.
    fn time(&self, time: u64) -> String {
        let millions = time as f64 / 1e6;
        let decimals = usize::from(millions < 100.0) + usize::from(millions < 10.0);
        match self.unit {
            Unit::Ns => format!("{millions:.decimals$} ms"),
            Unit::Instructions => format!("{millions:.decimals$} M"),
        }
    }

    fn cells(&self, figures: &Figures) -> [String; 6] {
        let ram = |bytes: u64| format!("{:.1} MiB", mib(bytes as i64));
        [
            self.time(figures.first_program),
            self.time(figures.cold),
            self.time(figures.warm),
            ram(figures.guest_ram_bytes),
            ram(figures.host_ram_bytes),
            figures.refaults.map_or("?".to_owned(), |it| it.to_string()),
        ]
    }
}

impl fmt::Display for ImageScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}: {:.0} MiB of {} in a {} guest, pageinit {}, clock {}\n",
            self.image,
            mib(self.size as i64).ceil(),
            self.file_system,
            Size(self.memory),
            if self.built_in {
                "built in"
            } else {
                "as a module"
            },
            self.clock
        )?;
        line(f, "", HEADERS)?;
        for row in &self.rows {
            let name = &row.name;
            match &row.outcome {
                Outcome::Measured(figures) => line(f, name, self.cells(figures))?,
                Outcome::CommandFailed { status, .. } => {
                    writeln!(f, "  {name:16}the command ended with status {status}")?
                }
                Outcome::DoesNotFit(why) | Outcome::Error(why) => writeln!(f, "  {name:16}{why}")?,
            }
        }
        if self.rows.iter().all(|row| row.figures().is_none()) {
            return Ok(());
        }
        if let Some(advice) = &self.advice {
            writeln!(f, "\n{}", advice.sentence)?;
        }
        if let Some(warning) = self.files.warning(self.file_system) {
            writeln!(f, "{warning}")?;
        }
        writeln!(
            f,
            "\nRAM is that of the whole guest, with its kernel and tools, so compare the rows."
        )?;
        if !self.free_page_reporting {
            writeln!(
                f,
                "The kernel lacks CONFIG_VIRTIO_BALLOON, so the host keeps all that the guest has \
                 touched since its boot. That can hide a saving."
            )?;
        }
        writeln!(f, "{}", self.clock.sentence())
    }
}
