// SPDX-License-Identifier: GPL-2.0

//! `pageinit doctor`: what this machine lacks, and where the hook applies on it.

use std::fmt;
use std::path::Path;

use pageinit_guest::checks::{self, Check, Status};
use pageinit_guest::{Config, Need};
use serde::Serialize;

use crate::failure::{Context, Failure, Result};
use crate::print;
use crate::system::kmsg::Log;
use crate::system::nvdimm::Entry;
use crate::system::{environment, read};

/// A pmem namespace or dax device of the running system.
#[derive(Serialize)]
struct Device {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<String>,
    mode: &'static str,
    hook_applies: bool,
    reason: &'static str,
}

/// All that `doctor` found. `Display` gives the text, and `Serialize` the JSON.
#[derive(Serialize)]
struct Report {
    /// Whether no check is [`Status::Missing`].
    ready: bool,
    checks: Vec<Check>,
    devices: Vec<Device>,
}

/// Looks at this machine, prints the findings, and returns the exit status.
pub fn run(json: bool) -> Result<u8> {
    // One of pageinit's own guests boots no guests.
    let mut checks = if environment::own_guest() {
        Vec::new()
    } else {
        checks::all()
    };
    checks.push(module());
    let device = |entry: Entry| Device {
        block: entry.disk(),
        mode: entry.usage.describe().0,
        hook_applies: entry.usage.is_zone_device(),
        reason: entry.usage.describe().1,
        name: entry.name,
    };
    let report = Report {
        ready: checks.iter().all(|check| check.status != Status::Missing),
        checks,
        devices: Entry::list("/sys".as_ref())
            .into_iter()
            .map(device)
            .collect(),
    };
    if json {
        print::output(serde_json::to_string_pretty(&report).or_cannot("write JSON")? + "\n")?;
    } else {
        print::output(report.to_string())?;
    }
    if report.checks.iter().any(|it| it.status == Status::Failed) {
        return Ok(Failure::WRONG);
    }
    Ok(if report.ready { 0 } else { Failure::UNABLE })
}

/// Whether `--here` and the hook can work on the running kernel.
fn module() -> Check {
    if Path::new("/sys/module/pageinit").exists() {
        return hook();
    }
    let release = read("/proc/sys/kernel/osrelease").unwrap_or_default();
    let text = read(format!("/boot/config-{release}")).unwrap_or_default();
    let config = Config::parse(&text);
    let missing = [Need::Module, Need::Hook]
        .map(|need| config.missing(need))
        .concat();
    let detail = "not loaded; only --here and the hook need it";
    if text.is_empty() || missing.is_empty() {
        Check::new("module", Status::Note, detail).fix("sudo modprobe pageinit, once installed")
    } else {
        let missing = missing.join(", ");
        Check::new(
            "module",
            Status::Note,
            format!("{detail}, and {release} lacks {missing}"),
        )
    }
}

/// Whether the loaded module's hook has found a mismatch, also if it was armed again since.
fn hook() -> Check {
    let file = |name| read(format!("/sys/kernel/debug/pageinit/{name}"));
    let (detail, history) = match (file("hook"), Log::from_boot()) {
        (Ok(hook), _) => (
            format!("hook: {hook}"),
            hook + &file("binds").unwrap_or_default(),
        ),
        (_, Ok(mut log)) => {
            let lines = log.drain().into_iter().map(|line| line.text);
            let ours = lines.filter(|text| text.starts_with("pageinit: "));
            let detail = "debugfs is closed, so see `dmesg | grep 'pageinit: hook'`";
            (detail.to_owned(), ours.collect())
        }
        _ => {
            let detail = "loaded; only root can see whether the hook has found a mismatch";
            return Check::new("module", Status::Note, detail).fix("sudo pageinit doctor");
        }
    };
    if !history.contains("reason=mismatch") {
        return Check::new("module", Status::Ok, format!("loaded; {detail}"));
    }
    let found = "the hook found a mismatch, and the kernel redid that range";
    Check::new("module", Status::Failed, format!("{found}; {detail}"))
        .fix("leave the hook off on this kernel, and report `dmesg | grep pageinit:`")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for check in &self.checks {
            let status = match check.status {
                Status::Ok => "ok",
                Status::Note => "note",
                Status::Missing => "MISSING",
                Status::Failed => "FAILED",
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
