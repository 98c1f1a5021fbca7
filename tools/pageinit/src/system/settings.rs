// SPDX-License-Identifier: GPL-2.0

//! What an administrator has set on a device. An unbind deletes a disk, and all that with it.

use std::ffi::c_int;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{chown, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::XattrFlags;
use rustix::ioctl::{self, opcode, Opcode, Setter};

use super::{entries, name, page_size, read, read_number, write};
use crate::failure::{Context, Failure, Result};

/// The directories of a disk or a partition whose writable attributes are settings.
const GROUPS: [&str; 6] = ["", "queue", "bdi", "dax", "integrity", "power"];
/// Writable, but no settings of their own. The limits in bytes follow the ratios.
const DERIVED: [&str; 3] = ["uevent", "min_bytes", "max_bytes"];
/// The most that an extended attribute, or the list of their names, can hold.
const XATTR_LIMIT: usize = 1 << 16;

/// The settings of a device's nodes: a character device, or a disk and its partitions.
#[derive(Debug)]
pub struct Settings {
    nodes: Vec<Node>,
    partitions: Vec<Partition>,
}

impl Settings {
    /// Reads them from these sysfs directories, or refuses what could not be put back.
    pub fn save(nodes: &[PathBuf]) -> Result<Self> {
        Ok(Self {
            nodes: nodes
                .iter()
                .map(|dir| Node::save(dir))
                .collect::<Result<_>>()?,
            partitions: nodes.iter().filter_map(|dir| Partition::at(dir)).collect(),
        })
    }

    /// Puts back all that differs. One failure does not stop the rest.
    pub fn restore(&self) -> Result<()> {
        let Some(disk) = self.nodes.first() else {
            return Ok(());
        };
        // udev, where there is one, gives a new node its defaults.
        Command::new("udevadm").arg("settle").output().ok();
        let partitions = self.restore_partitions(disk).or_cannot(format_args!(
            "restore the partitions of {}",
            disk.file.display()
        ));
        let nodes = self.nodes.iter().flat_map(Node::restore);
        nodes.fold(partitions, Result::and)
    }

    /// The kernel reads the table again, and so forgets what `partx` added or deleted.
    fn restore_partitions(&self, disk: &Node) -> io::Result<()> {
        let found = entries(&disk.sysfs, name(&disk.sysfs));
        let found: Vec<_> = found.iter().filter_map(|dir| Partition::at(dir)).collect();
        for extra in found.iter().filter(|one| !self.partitions.contains(one)) {
            extra.change(&disk.file, Partition::DELETE)?;
        }
        let mut missing = self.partitions.iter().filter(|one| !found.contains(one));
        missing.try_for_each(|one| one.change(&disk.file, Partition::ADD))
    }
}

#[derive(Debug)]
struct Node {
    sysfs: PathBuf,
    /// Its file in `/dev`, unless that was removed.
    file: PathBuf,
    access: Option<Access>,
    read_only: bool,
    attributes: Vec<(PathBuf, String)>,
}

impl Node {
    fn save(sysfs: &Path) -> Result<Self> {
        let file = Path::new("/dev").join(name(sysfs));
        let refuse = |what: String| {
            let file = file.display();
            Err(Failure::refused(format!(
                "{file} has {what}, which unbinding would drop"
            )))
        };
        let bad_blocks = read(sysfs.join("badblocks")).unwrap_or_default();
        // The list is cut at a page, and lost its final newline.
        if bad_blocks.len() as u64 + 2 >= page_size() {
            return refuse("more bad blocks than sysfs can list".into());
        }
        let is_block = sysfs.join("ro").exists();
        let number = read(sysfs.join("dev"))? + " ";
        if let Some(limit) = io_limit("/sys/fs/cgroup".as_ref(), &number).filter(|_| is_block) {
            return refuse(format!("a limit in {}", limit.display()));
        }
        let is_setting = |path: &PathBuf| {
            let writable = |file: fs::Metadata| file.is_file() && file.mode() & 0o200 != 0;
            !DERIVED.contains(&name(path)) && fs::metadata(path).is_ok_and(writable)
        };
        let attributes = GROUPS
            .iter()
            .flat_map(|group| entries(sysfs.join(group), ""))
            .filter(is_setting)
            .filter_map(|path| read(&path).ok().map(|value| (path, value)));
        Ok(Self {
            sysfs: sysfs.into(),
            access: Access::of(&file).ok(),
            read_only: is_read_only(sysfs),
            attributes: attributes.collect(),
            file,
        })
    }

    fn restore(&self) -> Vec<Result<()>> {
        let file = self.file.display();
        let mut outcomes = Vec::new();
        if self.read_only != is_read_only(&self.sysfs) {
            let set = set_read_only(&self.file, self.read_only);
            outcomes.push(set.or_cannot(format_args!("restore the read-only flag of {file}")));
        }
        if let Some(access) = &self.access {
            let set = access.apply(&self.file);
            outcomes.push(set.or_cannot(format_args!("restore the permissions of {file}")));
        }
        // Each line of `badblocks` is a request of its own. The others have one line.
        for (path, saved) in &self.attributes {
            let now = read(path).unwrap_or_default();
            for line in saved
                .lines()
                .filter(|&line| !now.lines().any(|l| l == line))
            {
                let set = write(path, line);
                outcomes.push(set.or_cannot(format_args!("restore {line} in {}", path.display())));
            }
        }
        outcomes
    }
}

/// A file under `cgroup` that limits the I/O of the device whose number begins `prefix`.
fn io_limit(cgroup: &Path, prefix: &str) -> Option<PathBuf> {
    entries(cgroup, "").into_iter().find_map(|path| {
        let file = name(&path);
        if ["io.max", "io.latency", "io.weight"].contains(&file) || file.ends_with("ps_device") {
            let limits = read(&path).ok()?;
            return limits
                .lines()
                .any(|line| line.starts_with(prefix))
                .then_some(path);
        }
        io_limit(&path, prefix)
    })
}

/// Who may use a file.
#[derive(Debug, PartialEq)]
struct Access {
    owner: u32,
    group: u32,
    mode: u32,
    /// These hold its ACL and its security label.
    xattrs: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Access {
    fn of(file: &Path) -> io::Result<Self> {
        let (mut names, mut value) = (vec![0; XATTR_LIMIT], vec![0; XATTR_LIMIT]);
        let length = rustix::fs::listxattr(file, &mut names[..]).unwrap_or(0);
        let mut xattrs = Vec::new();
        for name in names[..length].split(|&byte| byte == 0) {
            if let Ok(length) = rustix::fs::getxattr(file, name, &mut value[..]) {
                xattrs.push((name.to_vec(), value[..length].to_vec()));
            }
        }
        let metadata = fs::metadata(file)?;
        Ok(Self {
            owner: metadata.uid(),
            group: metadata.gid(),
            mode: metadata.mode(),
            xattrs,
        })
    }

    fn apply(&self, file: &Path) -> io::Result<()> {
        if Self::of(file)? == *self {
            return Ok(());
        }
        chown(file, Some(self.owner), Some(self.group))?;
        fs::set_permissions(file, Permissions::from_mode(self.mode))?;
        for (name, value) in &self.xattrs {
            rustix::fs::setxattr(file, &name[..], value, XattrFlags::empty())?;
        }
        Ok(())
    }
}

fn is_read_only(sysfs: &Path) -> bool {
    read_number(sysfs.join("ro")).is_ok_and(|flag| flag != 0)
}

fn set_read_only(file: &Path, read_only: bool) -> io::Result<()> {
    const BLKROSET: Opcode = opcode::none(0x12, 93);
    // SAFETY: `BLKROSET` reads one `int`.
    let request = unsafe { Setter::<BLKROSET, c_int>::new(read_only.into()) };
    // SAFETY: The request changes no memory of this process.
    Ok(unsafe { ioctl::ioctl(File::open(file)?, request) }?)
}

/// The kernel's `struct blkpg_partition`.
#[derive(Debug, PartialEq)]
#[repr(C)]
struct Partition {
    start: u64,
    length: u64,
    number: c_int,
    unused_names: [u8; 128],
}

impl Partition {
    const ADD: c_int = 1;
    const DELETE: c_int = 2;

    fn at(sysfs: &Path) -> Option<Self> {
        let number = |file| read_number(sysfs.join(file)).ok();
        Some(Self {
            number: number("partition")?.try_into().ok()?,
            start: number("start")? * 512,
            length: number("size")? * 512,
            unused_names: [0; 128],
        })
    }

    /// Adds it to the kernel's view of `disk`, or deletes it from that. The table is not written.
    fn change(&self, disk: &Path, operation: c_int) -> io::Result<()> {
        const BLKPG: Opcode = opcode::none(0x12, 105);
        /// The kernel's `struct blkpg_ioctl_arg`: the operation, flags, a length and the data.
        #[repr(C)]
        struct Argument<'a>(c_int, c_int, c_int, &'a Partition);

        let argument = Argument(operation, 0, size_of::<Self>() as c_int, self);
        // SAFETY: `BLKPG` reads one `Argument`, and the `Partition` that it points to.
        let request = unsafe { Setter::<BLKPG, Argument<'_>>::new(argument) };
        // SAFETY: The request changes no memory of this process.
        Ok(unsafe { ioctl::ioctl(File::open(disk)?, request) }?)
    }
}
