// SPDX-License-Identifier: GPL-2.0

//! What the running kernel tells about itself, and which clock it has.

use std::collections::BTreeMap;

use pageinit_guest::Config;
use pageinit_results::{Clock, Environment};

use super::{entries, page_size, read};

fn text(path: &str) -> String {
    read(path).unwrap_or_default()
}

/// The value after `name` in a file like `/proc/cpuinfo`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

/// The clock that the host named, if this is one of pageinit's guests.
fn named_clock(cmdline: &str) -> Option<Clock> {
    let mut words = cmdline.split_whitespace();
    words
        .find_map(|word| word.strip_prefix("pageinit_guest.clock="))
        .map(Clock::from)
}

/// Whether this is one of pageinit's guests, whose devices hold nothing of value.
pub fn own_guest() -> bool {
    named_clock(&text("/proc/cmdline")).is_some()
}

/// The clock of the running kernel.
pub fn clock() -> Clock {
    named_clock(&text("/proc/cmdline")).unwrap_or_else(detect_clock)
}

#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe)] // Later compilers declare `cpuid` safe.
fn detect_clock() -> Clock {
    const HYPERVISOR_BIT: u32 = 1 << 31;
    const HYPERVISOR_LEAF: u32 = 0x4000_0000;
    // SAFETY: Every x86-64 CPU has CPUID, and it answers any leaf.
    let cpuid = |leaf| unsafe { std::arch::x86_64::__cpuid(leaf) };

    if cpuid(1).ecx & HYPERVISOR_BIT == 0 {
        return Clock::Metal;
    }
    let vendor = cpuid(HYPERVISOR_LEAF);
    match [vendor.ebx, vendor.ecx, vendor.edx]
        .map(u32::to_le_bytes)
        .as_flattened()
    {
        b"TCGTCGTCGTCG" => Clock::Tcg,
        _ => Clock::Kvm,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn detect_clock() -> Clock {
    let firmware =
        ["sys_vendor", "product_name"].map(|id| text(&format!("/sys/class/dmi/id/{id}")));
    let machine = firmware.join(" ") + &text("/proc/device-tree/compatible");
    let log = super::kmsg::Log::from_boot()
        .map(|mut log| log.drain())
        .unwrap_or_default();
    let has = |names: &[&str]| names.iter().any(|name| machine.contains(name));

    if has(&["KVM"])
        || log
            .iter()
            .any(|line| line.text.contains("KVM: hypervisor services"))
    {
        Clock::Kvm
    } else if has(&["QEMU", "dummy-virt"]) {
        Clock::Tcg
    } else if has(&["Virtual", "VMware", "Xen", "Google Compute"]) {
        Clock::Kvm
    } else {
        Clock::Metal
    }
}

/// The model of this machine's CPU.
pub fn cpu() -> String {
    let cpuinfo = text("/proc/cpuinfo");
    let part = || {
        let (maker, part) = (
            field(&cpuinfo, "CPU implementer")?,
            field(&cpuinfo, "CPU part")?,
        );
        Some(format!("implementer {maker} part {part}"))
    };
    field(&cpuinfo, "model name")
        .map(str::to_owned)
        .or_else(part)
        .unwrap_or_default()
}

/// Describes this machine, as far as that bears on a program in user space.
pub fn machine() -> Environment {
    let kilobytes = field(&text("/proc/meminfo"), "MemTotal")
        .and_then(|total| total.trim_end_matches(" kB").parse::<u64>().ok());
    let nodes = entries("/sys/devices/system/node", "node").len().max(1);
    let cpus = text("/proc/cpuinfo")
        .lines()
        .filter(|line| line.starts_with("processor"))
        .count();
    Environment {
        kernel: text("/proc/sys/kernel/osrelease"),
        arch: std::env::consts::ARCH.replace("aarch64", "arm64"),
        cpu: cpu(),
        cpus: cpus as u64,
        memory: kilobytes.unwrap_or(0) * 1024,
        pageinit: env!("CARGO_PKG_VERSION").to_owned(),
        details: BTreeMap::from([
            ("page_size".to_owned(), page_size().to_string()),
            ("nodes".to_owned(), nodes.to_string()),
        ]),
        ..Environment::default()
    }
}

/// Describes the running kernel and its machine.
pub fn describe() -> Environment {
    let mut environment = Environment {
        cmdline: text("/proc/cmdline"),
        ..machine()
    };
    if let Some(config) = running_config(&environment.kernel) {
        add_config(&mut environment, &Config::parse(&config));
    }
    environment
}

fn running_config(release: &str) -> Option<String> {
    let compressed = || {
        let output = std::process::Command::new("zcat")
            .arg("/proc/config.gz")
            .output()
            .ok()?;
        output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let files = [
        format!("/boot/config-{release}"),
        format!("/lib/modules/{release}/build/.config"),
    ];
    files
        .iter()
        .find_map(|path| read(path).ok())
        .or_else(compressed)
}

/// Records a kernel's configuration: its hash, its compiler and the options that matter.
pub fn add_config(environment: &mut Environment, config: &Config) {
    environment.config_hash = config.hash();
    environment.config = config.relevant();
    let compilers = ["CONFIG_CC_VERSION_TEXT", "CONFIG_RUSTC_VERSION_TEXT"].into_iter();
    let compilers = compilers.filter_map(|name| environment.config.remove(name));
    environment.compiler = compilers
        .filter(|text| text != "n")
        .collect::<Vec<_>>()
        .join(", ");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_names_a_guests_clock() {
        assert_eq!(
            named_clock("quiet pageinit_guest.clock=icount x"),
            Some(Clock::Icount)
        );
        assert_eq!(named_clock("quiet notpageinit_guest.clock=kvm"), None);
    }
}
