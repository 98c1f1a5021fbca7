// SPDX-License-Identifier: GPL-2.0

//! Which pmem and dax devices have their descriptors written by `memmap_init_zone_device()`.

use std::fs;
use std::path::{Path, PathBuf};

use super::{read, Device};

/// The devices under a sysfs root, by name.
pub fn list(sys: &Path) -> Vec<Device> {
    let nd = sys.join("bus/nd/devices");
    let namespaces = entries(&nd).filter_map(|dir| namespace(&nd, &dir));
    let mut devices: Vec<_> = namespaces.collect();
    devices.extend(entries(&sys.join("bus/dax/devices")).map(|dir| dax(&dir)));
    devices.sort_by(|a, b| a.name.cmp(&b.name));
    devices
}

fn namespace(bus: &Path, dir: &Path) -> Option<Device> {
    // Each region keeps an empty namespace from which to make the next.
    if !name(dir).starts_with("namespace") || read(dir.join("size")) == "0" {
        return None;
    }
    let (mode, hook_applies, reason) = match read(dir.join("mode")).as_str() {
        "memory" => ("fsdax", true, "nd_pmem maps it as ZONE_DEVICE memory"),
        // Its dax device is listed instead, since that one's driver decides.
        "dax" if entries(&bus.join(read(dir.join("holder")))).any(is_dax) => return None,
        "dax" => (
            "devdax",
            true,
            "once enabled, device_dax maps it as ZONE_DEVICE memory",
        ),
        "safe" => (
            "sector",
            false,
            "a sector namespace has no page descriptors",
        ),
        _ => ("raw", false, "a raw namespace has no page descriptors"),
    };
    let disk_owner = match read(dir.join("holder")).as_str() {
        "" => dir.to_owned(),
        holder => bus.join(holder),
    };
    Some(Device {
        name: name(dir),
        block: entries(&disk_owner.join("block"))
            .next()
            .map(|disk| name(&disk)),
        mode: mode.into(),
        hook_applies,
        reason,
    })
}

fn is_dax(dir: PathBuf) -> bool {
    name(&dir).starts_with("dax") && dir.join("size").exists()
}

fn dax(dir: &Path) -> Device {
    let driver = fs::read_link(dir.join("driver")).unwrap_or_default();
    let (mode, hook_applies, reason) = match name(&driver).as_str() {
        "device_dax" => ("devdax", true, "device_dax maps it as ZONE_DEVICE memory"),
        "fsdev_dax" => ("fsdev", true, "fsdev_dax maps it as ZONE_DEVICE memory"),
        "kmem" => (
            "system-ram",
            false,
            "dax_kmem onlines it as ordinary memory, without memmap_init_zone_device()",
        ),
        "" => (
            "disabled",
            false,
            "no driver is bound; it would apply under device_dax",
        ),
        _ => ("unknown", false, "pageinit does not know its driver"),
    };
    Device {
        name: name(dir),
        block: None,
        mode: mode.into(),
        hook_applies,
        reason,
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mode_or_the_driver_decides() {
        let sys = tempfile::tempdir().unwrap();
        let make = |path: String| {
            let dir = sys.path().join(path);
            fs::create_dir_all(&dir).unwrap();
            dir
        };
        for (n, mode, size) in [(0, "memory", "9"), (1, "raw", "9"), (2, "raw", "0")] {
            let dir = make(format!("bus/nd/devices/namespace0.{n}"));
            fs::write(dir.join("mode"), mode).unwrap();
            fs::write(dir.join("size"), size).unwrap();
        }
        for (n, driver) in [(0, "../device_dax"), (1, "../kmem")] {
            let dir = make(format!("bus/dax/devices/dax1.{n}"));
            std::os::unix::fs::symlink(driver, dir.join("driver")).unwrap();
        }
        let devices = list(sys.path());
        let found: Vec<_> = devices
            .iter()
            .map(|d| (d.mode.as_str(), d.hook_applies))
            .collect();
        assert_eq!(
            found,
            [
                ("devdax", true),
                ("system-ram", false),
                ("fsdax", true),
                ("raw", false)
            ]
        );
    }
}
