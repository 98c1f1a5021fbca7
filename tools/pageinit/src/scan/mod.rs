// SPDX-License-Identifier: GPL-2.0

//! RAM against time, while a guest maps a large EROFS image on virtio-pmem.
//! [`image`] is the other kind of scan, which runs a command in the user's own image.

mod chart;
mod guest;
pub mod image;
pub mod inside;
mod setting;
mod sparse;

use std::fmt;

use pageinit_guest::{Boot, Guest, Options};
use pageinit_results::{Clock, Unit};
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::print;
use crate::units::{Size, GIB, MIB};

/// The file is mapped in steps of one huge page.
pub const STEP: u64 = 2 * MIB;
const DEFAULT_MEMORY: u64 = GIB;

/// One look at free memory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Sample {
    /// On the guest's clock, from the start of the bind, without the time that looking takes.
    time: u64,
    mapped_bytes: u64,
    /// The fall in free memory since before the bind.
    ram_bytes: i64,
}

/// The scan under one setting.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Row {
    name: String,
    /// What was written to the `hook` file.
    hook: String,
    /// The first is from after the mount.
    samples: Vec<Sample>,
    after_drop_caches: Option<Sample>,
    /// Why the bind was not tried.
    does_not_fit: Option<String>,
    error: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Scan {
    kernel: String,
    size: u64,
    memory: u64,
    clock: Clock,
    unit: Unit,
    pub rows: Vec<Row>,
}

impl Scan {
    /// Boots a guest, and returns what it measured beside how it ended.
    pub fn measure(options: &Options, size: u64, caps: &[u64]) -> Result<(Self, Result<()>)> {
        let image = sparse::create(size)?;
        let mut options = options.clone();
        let memory = *options.memory.get_or_insert(DEFAULT_MEMORY);
        options.virtio_pmem.push(image.path().into());
        // The device is first bound at boot, where its struct pages might not fit.
        options.module_args.push("hook=overcommit".into());
        let guest = Guest::new(&options, &options.kernels()?[0])?;
        let mut boot = Boot {
            command: vec!["pageinit".into(), "scan-inside".into()],
            ..Boot::default()
        };
        boot.command
            .extend(caps.iter().map(|cap| cap.to_string().into()));

        let mut rows = Vec::<Row>::new();
        let status = guest.run_lines(&boot, |line| match serde_json::from_str(line) {
            Ok(row) => rows.push(row),
            Err(_) => print::message(line),
        });
        let failed = rows
            .iter()
            .find_map(|row| Some((&row.name, row.error.as_ref()?)));
        let outcome = match (status, failed) {
            (Err(failure), _) => Err(failure),
            (Ok(0), None) => Ok(()),
            (Ok(0), Some((name, error))) => Err(Failure::unable(format!("{name}: {error}"))),
            (Ok(status), _) => Err(Failure::unable(format!(
                "the scan in the guest ended with status {status}"
            ))),
        };
        let clock = Clock::from(guest.clock().name());
        let scan = Self {
            kernel: guest.kernel().release.clone(),
            size,
            memory,
            unit: clock.unit(),
            clock,
            rows,
        };
        Ok((scan, outcome))
    }

    fn title(&self) -> String {
        format!(
            "A {} EROFS image on virtio-pmem, mapped 2 MiB by 2 MiB in a {} guest",
            Size(self.size),
            Size(self.memory)
        )
    }

    /// The name of a million of the clock's units.
    fn millions(&self) -> &'static str {
        match self.unit {
            Unit::Ns => "ms",
            Unit::Instructions => "M instructions",
        }
    }
}

fn mib(bytes: i64) -> f64 {
    bytes as f64 / MIB as f64
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |name: &str, [a, b, c, d, e]: [&str; 5]| {
            format!("  {name:18}{a:>11}{b:>12}{c:>12}{d:>19}{e:>22}")
        };
        writeln!(f, "{}, clock {}\n", self.title(), self.clock)?;
        let headers = [
            "mounted",
            "highest",
            "all mapped",
            "after drop_caches",
            "time",
        ];
        writeln!(f, "{}", line("", headers))?;
        for row in &self.rows {
            let (Some(dropped), [first, .., last]) = (row.after_drop_caches, &row.samples[..])
            else {
                let why = row.does_not_fit.as_ref().or(row.error.as_ref());
                writeln!(f, "  {:18}{}", row.name, why.map_or("", String::as_str))?;
                continue;
            };
            let highest = row.samples.iter().max_by_key(|it| it.ram_bytes);
            let [a, b, c, d] = [first, highest.unwrap_or(last), last, &dropped]
                .map(|sample| format!("{:.1} MiB", mib(sample.ram_bytes)));
            let time = format!("{:.0} {}", last.time as f64 / 1e6, self.millions());
            writeln!(f, "{}", line(&row.name, [&a, &b, &c, &d, &time]))?;
        }
        writeln!(
            f,
            "\nRAM is the fall in free memory. Time runs from the bind until all is mapped, \
             waits included.\n{}",
            self.clock.sentence()
        )
    }
}
