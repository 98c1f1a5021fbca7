// SPDX-License-Identifier: GPL-2.0

//! `pageinit doctor`: what this machine lacks, and where the hook applies on it.
//!
//! It only looks: nothing is downloaded, booted or loaded.

mod devices;
mod host;

use std::fmt;
use std::path::Path;

use serde::Serialize;

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Nothing to do.
    Ok,
    /// Guests work, but something is slower, or not set up yet.
    Note,
    /// Guests cannot work until this is mended.
    Missing,
}

/// One thing that was looked at.
#[derive(Debug, Serialize)]
pub struct Check {
    /// A short, stable name.
    pub name: &'static str,
    /// How it came out.
    pub status: Status,
    /// What was found.
    pub detail: String,
    /// The command that mends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// A pmem namespace or dax device of the running system.
#[derive(Debug, Serialize)]
pub struct Device {
    /// Its name on its bus, such as `namespace0.0` or `dax0.0`.
    pub name: String,
    /// Its block device, such as `pmem0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// Its mode, in ndctl's and daxctl's words.
    pub mode: String,
    /// Whether binding it passes through the function that the hook replaces.
    pub hook_applies: bool,
    /// Why, or why not.
    pub reason: &'static str,
}

/// All that `doctor` found. `Display` gives the text, and `Serialize` the JSON.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Whether no check is [`Status::Missing`].
    pub ready: bool,
    /// The checks of this machine.
    pub checks: Vec<Check>,
    /// Its pmem and dax devices.
    pub devices: Vec<Device>,
}

impl Report {
    /// Looks at this machine.
    pub fn gather() -> Self {
        let checks = host::checks();
        Self {
            ready: checks.iter().all(|check| check.status != Status::Missing),
            checks,
            devices: devices::list(Path::new("/sys")),
        }
    }

    /// 0, or 125 if a guest could not be built or booted here.
    pub fn exit_code(&self) -> u8 {
        if self.ready {
            0
        } else {
            125
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for check in &self.checks {
            let status = match check.status {
                Status::Ok => "ok",
                Status::Note => "note",
                Status::Missing => "MISSING",
            };
            writeln!(f, "{status:8}{:16}{}", check.name, check.detail)?;
            if let Some(fix) = &check.fix {
                writeln!(f, "{:24}fix: {fix}", "")?;
            }
        }
        writeln!(f)?;
        if self.devices.is_empty() {
            writeln!(f, "This machine has no pmem or dax device.")?;
        }
        for device in &self.devices {
            let block = device.block.as_ref().map(|block| format!(", {block}"));
            let verb = if device.hook_applies {
                "applies"
            } else {
                "does not apply"
            };
            let (name, mode, block) = (&device.name, &device.mode, block.unwrap_or_default());
            writeln!(
                f,
                "{name} ({mode}{block}): the hook {verb}: {}",
                device.reason
            )?;
        }
        Ok(())
    }
}

/// The trimmed text of a small file, or nothing.
fn read(path: impl AsRef<Path>) -> String {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.trim().to_owned()
}
