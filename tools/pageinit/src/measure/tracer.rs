// SPDX-License-Identifier: GPL-2.0

//! Times `memmap_init_zone_device()` with the kernel's `function_graph` tracer, and no module.

use std::fs::{self, File};
use std::path::PathBuf;

use pageinit_memmap::request::Replacement;
use pageinit_results::Row;

use super::init_timer::{saw_nothing, InitTimer};
use super::rows::row;
use crate::failure::{Context, Result};
use crate::system::nvdimm::Device;
use crate::system::{page_size, read, write};

/// A tracing instance, so that others' tracing goes on as it was. Dropping this removes it.
pub struct Tracer(PathBuf);

impl Tracer {
    pub fn new() -> Result<Self> {
        let path = format!(
            "/sys/kernel/tracing/instances/pageinit-{}",
            std::process::id()
        );
        fs::create_dir(&path).or_cannot("make a tracing instance")?;
        let tracer = Self(path.into());
        // The filter comes first, or every function would be traced.
        for (file, value) in [
            ("set_ftrace_filter", "memmap_init_zone_device"),
            ("current_tracer", "function_graph"),
        ] {
            write(tracer.0.join(file), value).or_cannot(format_args!("set {file} to {value}"))?;
        }
        Ok(tracer)
    }
}

impl InitTimer for Tracer {
    fn arm(&mut self, _: Replacement) -> Result<()> {
        File::create(self.0.join("trace"))
            .map(drop)
            .or_cannot("clear the trace")
    }

    fn collect(&mut self, device: &Device) -> Result<Row> {
        let ns = total_duration(&read(self.0.join("trace"))?).ok_or_else(|| saw_nothing(device))?;
        let whole = device.geometry.size / page_size();
        Ok(Row {
            ran: "kernel".to_owned(),
            threads: 1,
            pages: device.pfns().map_or(whole, |pfns| pfns.end - pfns.start),
            samples: vec![ns],
            ..row(&device.geometry, None)
        })
    }
}

/// The nanoseconds of all the calls in a trace, if there are any.
fn total_duration(trace: &str) -> Option<f64> {
    let microseconds = |line: &str| {
        line.split_once(" us ")?
            .0
            .rsplit(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    let total = trace
        .lines()
        .filter_map(microseconds)
        .reduce(|sum, call| sum + call)?;
    Some((total * 1e3).round())
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            crate::print::message(format_args!(
                "could not remove {}: {error}",
                self.0.display()
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_up_whole_and_interrupted_calls() {
        let header = "# tracer: function_graph\n# CPU  DURATION   FUNCTION CALLS\n";
        let calls = " 0) * 24000.12 us |  memmap_init_zone_device();\n\
             1)               |  memmap_init_zone_device() {\n\
             1)   7.500 us    |  } /* memmap_init_zone_device */\n";
        assert_eq!(
            total_duration(&[header, calls].concat()),
            Some(24_007_620.0)
        );
        assert_eq!(total_duration(header), None);
    }
}
