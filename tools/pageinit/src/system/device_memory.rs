// SPDX-License-Identifier: GPL-2.0

//! The memory of GPUs and peer-to-peer devices, as the kernel shows it without the module.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use super::memory_type::MemoryType;
use super::{entries, name, read, read_number};
use crate::units::MIB;

/// Device-private memory is in whole sections, and none is smaller.
const SECTION: u64 = 128 * MIB;

/// What one device has mapped as ZONE_DEVICE memory of one type.
#[derive(Debug, PartialEq, Eq)]
pub struct DeviceMemory {
    pub device: String,
    pub mode: MemoryType,
    /// Only root can see this for device-private memory.
    pub bytes: Option<u64>,
    /// Where device-private memory lies.
    pub addresses: Vec<Range<u64>>,
}

/// The name of the driver of a PCI or platform device, in the file systems under `root`.
pub fn driver(root: &Path, device: &str) -> Option<String> {
    let link = |bus| fs::read_link(root.join(format!("sys/bus/{bus}/devices/{device}/driver")));
    let driver = link("pci").or_else(|_| link("platform")).ok()?;
    Some(name(&driver).to_owned())
}

/// A line of `/proc/iomem`, unless it is indented and so a part of another.
fn top_region(line: &str) -> Option<(Range<u64>, &str)> {
    let (span, name) = line.split_once(" : ")?;
    let (first, last) = span.split_once('-')?;
    let [first, last] = [first, last].map(|hex| u64::from_str_radix(hex, 16).ok());
    Some((first?..last?.checked_add(1)?, name))
}

/// `devm_request_free_mem_region()` takes the highest free sections, in the device's name.
fn private(root: &Path) -> impl Iterator<Item = DeviceMemory> {
    let text = read(root.join("proc/iomem")).unwrap_or_default();
    let regions = Vec::from_iter(text.lines().filter_map(top_region));
    let ram = regions.iter().filter(|it| it.1.starts_with("System RAM"));
    let ram_end = ram.map(|it| it.0.end).max().unwrap_or_default();
    // Others than root read zeros. A platform device's registers look the same to them.
    let is_hidden = ram_end <= 1;
    let mut devices = BTreeMap::<String, Vec<_>>::new();
    for (range, device) in regions {
        let is_private = if is_hidden {
            root.join("sys/bus/pci/devices").join(device).exists()
        } else {
            range.start >= ram_end && (range.start | range.end) % SECTION == 0
        };
        if is_private && driver(root, device).is_some() {
            devices.entry(device.to_owned()).or_default().push(range);
        }
    }
    devices.into_iter().map(move |(device, addresses)| {
        let bytes = addresses.iter().map(|it| it.end - it.start).sum();
        DeviceMemory {
            device,
            mode: MemoryType::Private,
            bytes: Some(bytes).filter(|_| !is_hidden),
            addresses,
        }
    })
}

fn peer_to_peer(device: &Path) -> Option<DeviceMemory> {
    let bytes = read_number(device.join("p2pmem/size")).ok()?;
    (bytes > 0).then(|| DeviceMemory {
        device: name(device).to_owned(),
        mode: MemoryType::P2pdma,
        bytes: Some(bytes),
        addresses: Vec::new(),
    })
}

/// All that is bound, by the procfs and sysfs under `root`. Neither shows coherent memory.
pub fn list(root: &Path) -> Vec<DeviceMemory> {
    let pci = entries(root.join("sys/bus/pci/devices"), "");
    Vec::from_iter(private(root).chain(pci.iter().filter_map(|it| peer_to_peer(it))))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const IOMEM: &str = "\
        40000000-4fffffff : 40000000.pcie\n\
        100000000-13fffffff : System RAM\n\
        4010000000-4010000fff : 4010000000.uart\n\
        e0000000000-e007fffffff : PCI Bus 0000:00\n  \
          e0000000000-e003fffffff : 0000:03:00.0\n\
        f0000000000-f003fffffff : nouveau_dmem\n\
        ff800000000-ffbffffffff : 0000:03:00.0\n\
        ffc00000000-fffffffffff : 0000:03:00.0\n";

    fn found(iomem: &str) -> Vec<(String, &'static str, Option<u64>)> {
        let root = tempfile::tempdir().unwrap();
        let put = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        put("proc/iomem", iomem);
        for (bus, device, peer_bytes) in [
            ("pci", "0000:03:00.0", "0"),
            ("pci", "0000:04:00.0", "4096"),
            ("platform", "40000000.pcie", ""),
            ("platform", "4010000000.uart", ""),
        ] {
            let directory = format!("sys/bus/{bus}/devices/{device}");
            put(&format!("{directory}/p2pmem/size"), peer_bytes);
            symlink("../xe", root.path().join(directory).join("driver")).unwrap();
        }
        let all = list(root.path()).into_iter();
        Vec::from_iter(all.map(|it| (it.device, it.mode.name(), it.bytes)))
    }

    #[test]
    fn tiles_add_up_and_registers_are_left_out() {
        let gpu = ("0000:03:00.0".to_owned(), "private", Some(32 << 30));
        let peer = ("0000:04:00.0".to_owned(), "p2pdma", Some(4096));
        assert_eq!(found(IOMEM), [gpu, peer]);
    }

    #[test]
    fn others_than_root_see_the_gpu_without_its_size() {
        let names = ["40000000.pcie", "System RAM", "0000:03:00.0"];
        let zeros = names.map(|name| format!("00000000-00000000 : {name}\n"));
        let gpu = ("0000:03:00.0".to_owned(), "private", None);
        assert_eq!(found(&zeros.concat())[0], gpu);
    }
}
