// SPDX-License-Identifier: GPL-2.0

//! `pageinit doctor`: what this machine lacks, and where the hook applies on it.

use std::fmt;

use pageinit_guest::checks::{self, Check, Status};
use pageinit_guest::{Config, Need};
use pageinit_memmap::Map;
use serde::Serialize;

use crate::failure::{Context, Failure, Result};
use crate::print;
use crate::status::{Bind, Status as Hook, Writer};
use crate::system::device_memory::{self, DeviceMemory};
use crate::system::memory_type::MemoryType;
use crate::system::module::{is_loaded, SYSFS};
use crate::system::nvdimm::{self, Entry, Usage};
use crate::system::{environment, page_size, read, STRUCT_PAGE};
use crate::units::MIB;

/// The setting that takes over ranges that are bound already.
const OVERCOMMIT: &str = "overcommit adopt=yes";
/// The drivers of device-private memory that the module refuses, in `src/lazy/drivers.rs`.
const NEVER_LAZY: [&str; 2] = ["nouveau", "test_hmm"];

/// A device of the running system that has, or could have, ZONE_DEVICE memory.
#[derive(Default, Serialize)]
struct Device {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<String>,
    mode: &'static str,
    hook_applies: bool,
    verdict: String,
    reason: &'static str,
    /// What to write to `hook`, for its idle `struct page`s to be given back.
    setting: Option<String>,
    /// The most that this would give back.
    reclaimable_bytes: Option<u64>,
}

/// All that `doctor` found. `Display` gives the text, and `Serialize` the JSON.
#[derive(Serialize)]
struct Report {
    /// Whether no check is [`Status::Missing`].
    ready: bool,
    checks: Vec<Check>,
    devices: Vec<Device>,
    /// Whether the `hook` file is there to be written.
    #[serde(skip)]
    is_loaded: bool,
}

/// Looks at this machine, prints the findings, and returns the exit status.
pub fn run(json: bool) -> Result<u8> {
    // One of pageinit's own guests boots no guests.
    let mut checks = if environment::own_guest() {
        Vec::new()
    } else {
        checks::all()
    };
    let hook = Hook::gather().ok();
    checks.push(module(hook.as_ref()));
    let entries = Entry::list("/sys".as_ref()).into_iter();
    let mut devices = Vec::from_iter(entries.map(|entry| Device::of_entry(entry, hook.as_ref())));
    devices.extend(of_other_drivers(hook.as_ref()));
    let report = Report {
        ready: checks.iter().all(|check| check.status != Status::Missing),
        checks,
        devices,
        is_loaded: is_loaded(),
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

/// Whether `--here` and the hook can work on the running kernel, and have found no mismatch.
fn module(hook: Option<&Hook>) -> Check {
    let Some(hook) = hook else {
        let detail = "loaded; only root can see what the hook has done";
        return Check::new("module", Status::Note, detail).fix("sudo pageinit doctor");
    };
    let detail = if hook.loaded {
        format!("loaded; hook: {}", hook.hook)
    } else {
        "not loaded".to_owned()
    };
    if hook.shows_mismatch || (hook.mismatch && !hook.loaded) {
        let found = "the hook found a mismatch, and the kernel redid that range";
        return Check::new("module", Status::Failed, format!("{found}; {detail}"))
            .fix("leave the hook off on this kernel, and report `dmesg | grep pageinit:`");
    }
    if hook.loaded {
        return Check::new("module", Status::Ok, detail);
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

/// The GPUs and peer-to-peer devices: those whose bind the hook saw, and then the rest.
fn of_other_drivers(hook: Option<&Hook>) -> Vec<Device> {
    let binds = hook.iter().flat_map(|hook| &hook.devices);
    let binds = Vec::from_iter(binds.filter(|it| it.bound != Some(false)));
    // A bind may go by the name of its module.
    let was_seen = |memory: &DeviceMemory| {
        binds.iter().any(|bind| {
            let mut addresses = memory.addresses.iter();
            (bind.device == memory.device && bind.mode == memory.mode)
                || addresses.any(|it| it.contains(&(bind.pfn * page_size())))
        })
    };
    let seen = binds.iter().filter_map(|bind| {
        Device::of_driver(&bind.device, bind.mode, Some(bind.pages), hook, Some(bind))
    });
    let unseen = device_memory::list("/".as_ref()).into_iter();
    let unseen = unseen.filter(|it| !was_seen(it)).filter_map(|memory| {
        let pages = memory.bytes.map(|bytes| bytes / page_size());
        Device::of_driver(&memory.device, memory.mode, pages, hook, None)
    });
    seen.chain(unseen).collect()
}

impl Device {
    fn of_entry(entry: Entry, hook: Option<&Hook>) -> Self {
        let (mode, reason) = entry.usage.describe();
        let mut device = Self {
            block: entry.disk(),
            name: entry.name,
            mode,
            reason,
            verdict: "the hook does not apply".to_owned(),
            ..Self::default()
        };
        if !entry.usage.is_zone_device() {
            return device;
        }
        let Ok(bound) = nvdimm::Device::find(&device.name) else {
            device.judge(None, None);
            return device;
        };
        let mut binds = hook.iter().flat_map(|hook| &hook.devices);
        let bind = binds.find(|it| it.device == bound.name() && it.bound != Some(false));
        device.judge(hook, bind);
        let geometry = bound.geometry;
        if geometry.map == Map::Mem {
            // The kernel itself shares most struct pages of a compound page.
            let is_compound = bound.is_devdax() && geometry.align > page_size();
            let pages = (!is_compound).then_some(geometry.size / page_size());
            let setting = (entry.usage != Usage::Fsdev).then_some(OVERCOMMIT);
            device.advise(setting.map(str::to_owned), pages, bind);
        }
        device
    }

    /// A device of another driver, if `mode` is a type that those have.
    fn of_driver(
        name: &str,
        mode: MemoryType,
        pages: Option<u64>,
        hook: Option<&Hook>,
        bind: Option<&Bind>,
    ) -> Option<Self> {
        let reason = match mode {
            MemoryType::Private => "its driver maps it as device-private memory",
            MemoryType::Coherent => "its driver maps it as device-coherent memory",
            MemoryType::P2pdma => "its driver maps it as peer-to-peer memory",
            MemoryType::Fsdax | MemoryType::Devdax | MemoryType::Unknown => return None,
        };
        let mut device = Self {
            name: name.to_owned(),
            mode: mode.name(),
            reason,
            ..Self::default()
        };
        device.judge(hook, bind);
        // A bind without a device has the name of its module, which `driver=` takes too.
        let driver = device_memory::driver("/".as_ref(), name).unwrap_or(name.to_owned());
        let can_be_lazy = !NEVER_LAZY.contains(&&*driver);
        let setting = can_be_lazy.then(|| format!("{OVERCOMMIT} driver={driver}"));
        device.advise(setting, pages, bind);
        Some(device)
    }

    /// Says what the hook has to do with the present bind.
    fn judge(&mut self, hook: Option<&Hook>, bind: Option<&Bind>) {
        let (applies, verdict) = match (hook, bind) {
            (_, Some(bind)) if bind.ran == Writer::Kernel && !bind.reason.is_empty() => (
                false,
                format!("left to the kernel (reason: {})", bind.reason),
            ),
            (_, Some(_)) => (true, "the hook applies".into()),
            (Some(hook), None) if hook.loaded && hook.hook.starts_with("off") => (
                true,
                "the hook applies from its next bind, once it is on".into(),
            ),
            (Some(hook), None) if hook.loaded => (false, "bound before the hook was on".into()),
            (_, None) => (true, "the hook can serve its next bind".into()),
        };
        (self.hook_applies, self.verdict) = (applies, verdict);
    }

    /// Names the setting that gives its RAM back, unless the module manages that already.
    fn advise(&mut self, setting: Option<String>, pages: Option<u64>, bind: Option<&Bind>) {
        if bind.is_some_and(|bind| bind.ram_bytes.is_some()) || setting.is_none() {
            return;
        }
        self.setting = setting;
        self.reclaimable_bytes = pages.map(|pages| pages * STRUCT_PAGE);
    }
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
            writeln!(
                f,
                "This machine has no pmem, dax, GPU or peer-to-peer memory."
            )?;
        }
        for device in &self.devices {
            let block = device.block.as_ref().map(|block| format!(", {block}"));
            let (name, mode, block) = (&device.name, &device.mode, block.unwrap_or_default());
            let (verdict, reason) = (&device.verdict, device.reason);
            writeln!(f, "{name} ({mode}{block}): {verdict}: {reason}")?;
            if let Some(setting) = &device.setting {
                let ram = match device.reclaimable_bytes {
                    Some(bytes) => format!("up to {} MiB of RAM", bytes.div_ceil(MIB)),
                    None => "its idle struct pages".to_owned(),
                };
                // Parameters would be lost on a module that a driver has loaded meanwhile.
                let load = if self.is_loaded {
                    ""
                } else {
                    "modprobe pageinit && "
                };
                writeln!(
                    f,
                    "  to get back {ram}: {load}echo {setting} > {SYSFS}/hook"
                )?;
            }
        }
        Ok(())
    }
}
