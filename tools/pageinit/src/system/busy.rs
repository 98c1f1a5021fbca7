// SPDX-License-Identifier: GPL-2.0

//! Whether anything uses a device, since unbinding takes it away without asking.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{major, minor, Mode, OFlags};
use rustix::io::Errno;

use super::nvdimm::Device;
use super::{entries, name, read};
use crate::failure::{Failure, Result};

/// udev opens each new disk for a moment, so only a user that outlasts these looks counts.
const LOOKS: u32 = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Refuses a device that is in use, and names the user.
pub fn check_idle(device: &Device) -> Result<()> {
    let nodes = device.nodes();
    let nodes: Vec<_> = nodes.iter().map(|path| Node::new(path)).collect();
    let mut looks = 0;
    loop {
        let Some(user) = first_user(&nodes) else {
            return Ok(());
        };
        looks += 1;
        if looks == LOOKS {
            return Err(Failure::refused(format!(
                "{user}; unbinding would take it away"
            )));
        }
        std::thread::sleep(BETWEEN_LOOKS);
    }
}

fn first_user(nodes: &[Node<'_>]) -> Option<String> {
    let checks = [
        Node::mounted,
        Node::held,
        Node::swap,
        Node::looped,
        Node::open,
        Node::claimed,
    ];
    checks.iter().find_map(|check| {
        nodes
            .iter()
            .find_map(|node| Some(format!("{} is {}", node.path, check(node)?)))
    })
}

/// A disk, a partition or a character device.
struct Node<'a> {
    sysfs: &'a Path,
    path: String,
    /// `major:minor`.
    number: String,
    block: bool,
}

impl<'a> Node<'a> {
    fn new(sysfs: &'a Path) -> Self {
        let number = read(sysfs.join("dev")).unwrap_or_default();
        Self {
            sysfs,
            path: format!("/dev/{}", name(sysfs)),
            number,
            block: sysfs.join("ro").exists(),
        }
    }

    /// Whether `path` leads to this device, under whatever name.
    fn is(&self, path: impl AsRef<Path>) -> bool {
        fs::metadata(path).is_ok_and(|file| {
            let kind = file.file_type();
            (if self.block {
                kind.is_block_device()
            } else {
                kind.is_char_device()
            }) && format!("{}:{}", major(file.rdev()), minor(file.rdev())) == self.number
        })
    }

    fn mounted(&self) -> Option<String> {
        let mounts = read("/proc/self/mountinfo").ok()?;
        // A file system on a dax device has a number of its own, and names the device as its source.
        let is_ours = |number: &str, source: &str| {
            (self.block && number == self.number)
                || (source.starts_with("/dev/") && self.is(source))
        };
        mount_point(&mounts, is_ours).map(|place| format!("mounted on {place}"))
    }

    fn held(&self) -> Option<String> {
        let holder = entries(self.sysfs.join("holders"), "").pop()?;
        let holder = name(&holder);
        let driver = if holder.starts_with("dm-") {
            "device-mapper device "
        } else {
            ""
        };
        Some(format!("held by {driver}{holder}"))
    }

    fn swap(&self) -> Option<String> {
        let swaps = read("/proc/swaps").ok()?;
        let mut files = swaps
            .lines()
            .filter_map(|line| line.split_whitespace().next());
        files
            .any(|file| self.is(file))
            .then(|| "in use as swap".to_owned())
    }

    fn looped(&self) -> Option<String> {
        let backed = |disk: &Path| read(disk.join("loop/backing_file")).is_ok_and(|f| self.is(f));
        let disk = entries("/sys/block", "loop")
            .into_iter()
            .find(|disk| backed(disk))?;
        Some(format!("held by {}", name(&disk)))
    }

    fn open(&self) -> Option<String> {
        let uses = |process: &Path| {
            let mut files = ["fd", "map_files"]
                .iter()
                .flat_map(|d| entries(process.join(d), ""));
            files.any(|file| self.is(file))
        };
        let processes = entries("/proc", "").into_iter();
        let process = processes
            .filter(|p| name(p).parse::<u32>().is_ok())
            .find(|p| uses(p))?;
        let program = read(process.join("comm")).unwrap_or_default();
        Some(format!("open in process {} ({program})", name(&process)))
    }

    /// Catches the kernel's other users, and mounts that this process cannot see.
    fn claimed(&self) -> Option<String> {
        let flags = OFlags::RDONLY | OFlags::EXCL | OFlags::CLOEXEC;
        if !self.block {
            return None;
        }
        match rustix::fs::open(&self.path, flags, Mode::empty()) {
            Ok(_) => None,
            Err(Errno::BUSY) => Some("mounted elsewhere, or held by the kernel".to_owned()),
            Err(error) => Some(format!("not known to be idle ({error})")),
        }
    }
}

/// Where the first file system is mounted whose device number and source are `wanted`.
fn mount_point(mountinfo: &str, wanted: impl Fn(&str, &str) -> bool) -> Option<&str> {
    mountinfo.lines().find_map(|line| {
        let (mount, file_system) = line.split_once(" - ")?;
        let mut fields = mount.split(' ');
        let (number, place) = (fields.nth(2)?, fields.nth(1)?);
        Some(place).filter(|_| wanted(number, file_system.split(' ').nth(1).unwrap_or_default()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_mount_by_device_number_or_source() {
        let mounts = "21 1 259:10 / /a rw - ext4 /dev/x rw\n22 1 259:1 / /mnt rw - xfs /dev/y rw";
        assert_eq!(
            mount_point(mounts, |number, _| number == "259:1"),
            Some("/mnt")
        );
        assert_eq!(
            mount_point(mounts, |_, source| source == "/dev/x"),
            Some("/a")
        );
        assert_eq!(mount_point(mounts, |number, _| number == "259:0"), None);
    }

    #[test]
    fn sees_an_open_device() {
        let node = |number: &str| Node {
            sysfs: Path::new(""),
            path: String::new(),
            number: number.to_owned(),
            block: false,
        };
        let _full = fs::File::open("/dev/full").unwrap();
        assert!(node("1:7").open().unwrap().starts_with("open in process "));
        assert_eq!(node("4000:4000").open(), None);
    }
}
