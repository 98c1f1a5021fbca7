// SPDX-License-Identifier: GPL-2.0

//! The running kernel: its devices, its log, and the module's files.

pub mod busy;
pub mod device_memory;
pub mod environment;
pub mod kmsg;
pub mod memory_type;
pub mod module;
pub mod nvdimm;
pub mod provision;
mod settings;
pub mod tracing;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::failure::{Context, Result};

/// The only size of `struct page` with which a range can be lazy.
pub const STRUCT_PAGE: u64 = 64;

/// The running kernel's page size.
pub fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

/// The text of a kernel file, without the white space around it.
pub fn read(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let bytes = fs::read(path).or_cannot(format_args!("read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// The number that a kernel file holds.
pub fn read_number(path: impl AsRef<Path>) -> Result<u64> {
    let path = path.as_ref();
    crate::units::number(&read(path)?).or_cannot(format_args!("read {}", path.display()))
}

/// Free bytes, with the pages that wait on the CPUs' own lists.
pub fn free_memory() -> Result<u64> {
    write("/proc/sys/vm/stat_refresh", "1").or_cannot("refresh the kernel's counters")?;
    let zones = read("/proc/zoneinfo")?;
    let counts = zones.lines().map(str::trim_start).filter_map(|line| {
        let count = line
            .strip_prefix("pages free")
            .or(line.strip_prefix("count:"))?;
        count.trim().parse::<u64>().ok()
    });
    Ok(counts.sum::<u64>() * page_size())
}

/// Writes a request to a kernel file, which must exist.
pub fn write(path: impl AsRef<Path>, request: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).open(path)?;
    // Unlike `write_all`, this never repeats a request that a signal cut short.
    file.write(request.as_bytes()).map(drop)
}

/// The entries of `directory` whose names begin with `prefix`, sorted; none if it is missing.
pub fn entries(directory: impl AsRef<Path>, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut paths: Vec<_> = all.filter(|path| name(path).starts_with(prefix)).collect();
    paths.sort();
    paths
}

/// The last component of `path`.
pub fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}
