// SPDX-License-Identifier: GPL-2.0

//! Whether a bind that the hook once saw still stands. The module records no unbinds.

use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::system::{entries, name, page_size, read_number};

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether `device` still has `pfns`, as far as the sysfs at `sys` tells.
pub fn is_bound(sys: &Path, device: &str, pfns: &Range<u64>) -> Option<bool> {
    let on = |bus: &str| sys.join("bus").join(bus).join("devices").join(device);
    let driver = |directory: &Path| fs::read_link(directory.join("driver")).unwrap_or_default();
    // The nd bus has devices named dax too, which stay bound while these are not.
    let (directory, drivers) = if device.starts_with("dax") {
        (on("dax"), &["device_dax", "fsdev_dax"][..])
    } else if device.starts_with("pfn") || device.starts_with("namespace") {
        (on("nd"), &["nd_pmem"][..])
    } else {
        return other_is_bound(sys, device);
    };
    if !drivers.contains(&name(&driver(&directory))) {
        return Some(false);
    }
    // The name may have gone to a new namespace since.
    Some(extents(&directory).is_none_or(|all| all.iter().any(|it| overlap(it, pfns))))
}

/// The same for a bind of another driver, which may go by the name of a module, or by none.
fn other_is_bound(sys: &Path, device: &str) -> Option<bool> {
    let buses = entries(sys.join("bus"), "");
    let mut on_buses = buses.iter().map(|bus| bus.join("devices").join(device));
    if let Some(directory) = on_buses.find(|it| it.exists()) {
        return Some(directory.join("driver").is_symlink());
    }
    let mut elsewhere = entries(sys.join("class"), "");
    elsewhere.push(sys.join("module"));
    let is_gone = device != "unknown" && elsewhere.iter().all(|it| !it.join(device).exists());
    is_gone.then_some(false)
}

/// The PFNs of a namespace or a dax device, which only root can read.
fn extents(device: &Path) -> Option<Vec<Range<u64>>> {
    let pfn = |directory: &Path, file| Some(read_number(directory.join(file)).ok()? / page_size());
    let mut mappings = entries(device, "mapping");
    mappings.retain(|path| path.is_dir());
    let mut extents = Vec::new();
    for mapping in &mappings {
        extents.push(pfn(mapping, "start")?..pfn(mapping, "end")? + 1);
    }
    if mappings.is_empty() {
        let start = pfn(device, "resource")?;
        extents.push(start..start + pfn(device, "size")?);
    }
    Some(extents)
}
