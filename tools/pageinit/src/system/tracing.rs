// SPDX-License-Identifier: GPL-2.0

//! A tracing instance of our own, so that others' tracing goes on as it was.

use std::fs::{self, File};
use std::path::PathBuf;

use super::{read, write};
use crate::failure::{Context, Result};

/// Where tracefs is mounted.
pub const TRACEFS: &str = "/sys/kernel/tracing";

/// Dropping this removes it.
pub struct Instance(PathBuf);

impl Instance {
    /// `purpose` tells it from this process's others.
    pub fn new(purpose: &str) -> Result<Self> {
        let path = format!(
            "{TRACEFS}/instances/pageinit-{}-{purpose}",
            std::process::id()
        );
        fs::create_dir(&path).or_cannot("make a tracing instance")?;
        Ok(Self(path.into()))
    }

    /// Writes one of its files.
    pub fn set(&self, file: &str, value: &str) -> Result<()> {
        write(self.0.join(file), value).or_cannot(format_args!("set {file} to {value}"))
    }

    /// Empties its trace.
    pub fn clear(&self) -> Result<()> {
        File::create(self.0.join("trace"))
            .map(drop)
            .or_cannot("clear the trace")
    }

    /// Its trace.
    pub fn trace(&self) -> Result<String> {
        read(self.0.join("trace"))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            crate::print::message(format_args!(
                "could not remove {}: {error}",
                self.0.display()
            ));
        }
    }
}

/// The nanoseconds on a line of the `function_graph` tracer, if a call ends there.
pub fn duration(line: &str) -> Option<f64> {
    let microseconds = line.split_once(" us ")?.0.rsplit(' ').next()?;
    Some((microseconds.parse::<f64>().ok()? * 1e3).round())
}
