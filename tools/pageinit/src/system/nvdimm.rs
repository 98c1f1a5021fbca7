// SPDX-License-Identifier: GPL-2.0

//! Real namespaces, as sysfs shows them, and their drivers' `bind` and `unbind` files.

use std::cell::OnceCell;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pageinit_memmap::{Geometry, Map, Mode, Sharing};

use super::settings::Settings;
use super::{entries, name, read, read_number};
use crate::failure::{Context, Failure, Result};

/// What a namespace or a dax device is used as. Its driver decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Fsdax,
    Devdax,
    Fsdev,
    SystemRam,
    Sector,
    Raw,
    Disabled,
    Unknown,
}

impl Usage {
    fn of(device: &Path) -> Self {
        let driver = fs::read_link(device.join("driver")).unwrap_or_default();
        let mode = read(device.join("mode")).unwrap_or_default();
        match (name(&driver), mode.as_str()) {
            ("nd_pmem", "pmem" | "ram" | "memory") => Self::Fsdax,
            ("nd_pmem", _) if name(device).starts_with("btt") => Self::Sector,
            ("nd_pmem", _) => Self::Raw,
            ("device_dax", _) => Self::Devdax,
            ("fsdev_dax", _) => Self::Fsdev,
            ("kmem", _) => Self::SystemRam,
            ("", _) => Self::Disabled,
            _ => Self::Unknown,
        }
    }

    /// Whether its driver calls `memmap_init_zone_device()` when it binds.
    pub fn is_zone_device(self) -> bool {
        matches!(self, Self::Fsdax | Self::Devdax | Self::Fsdev)
    }

    /// Its name, in ndctl's and daxctl's words, and why it is ZONE_DEVICE memory or not.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Fsdax => ("fsdax", "nd_pmem maps it as ZONE_DEVICE memory"),
            Self::Devdax => ("devdax", "device_dax maps it as ZONE_DEVICE memory"),
            Self::Fsdev => ("fsdev", "fsdev_dax maps it as ZONE_DEVICE memory"),
            Self::SystemRam => ("system-ram", "dax_kmem onlines it as system RAM"),
            Self::Sector => ("sector", "a sector namespace has no struct pages"),
            Self::Raw => ("raw", "a raw namespace has no struct pages"),
            Self::Disabled => ("disabled", "it is disabled; ndctl or daxctl enables it"),
            Self::Unknown => ("unknown", "pageinit does not know its driver"),
        }
    }
}

/// A namespace or a dax device, followed to the device that a driver binds.
#[derive(Debug)]
pub struct Entry {
    /// Its name on its bus.
    pub name: String,
    pub usage: Usage,
    bound: PathBuf,
}

impl Entry {
    /// Every one under the sysfs at `sys`. A namespace with a dax device goes by the latter.
    pub fn list(sys: &Path) -> Vec<Self> {
        // Each region keeps an empty namespace from which to make the next.
        let namespaces = entries(sys.join("bus/nd/devices"), "namespace").into_iter();
        let namespaces = namespaces
            .filter(|path| read_number(path.join("size")).is_ok_and(|size| size > 0))
            .filter_map(|path| Self::at(&path))
            .filter(|entry| !is_dax_device(&entry.bound));
        let dax = entries(sys.join("bus/dax/devices"), "dax");
        let dax = dax.iter().filter_map(|path| Self::at(path));
        dax.chain(namespaces).collect()
    }

    fn at(path: &Path) -> Option<Self> {
        let mut bound = path.canonicalize().ok()?;
        // A namespace is claimed by a pfn, btt or dax device. The last has the real one below it.
        let holder = read(bound.join("holder")).unwrap_or_default();
        if !holder.is_empty() {
            bound.set_file_name(holder);
        }
        let mut children = entries(&bound, "dax").into_iter();
        let bound = children.find(|dir| is_dax_device(dir)).unwrap_or(bound);
        Some(Self {
            name: name(path).to_owned(),
            usage: Usage::of(&bound),
            bound,
        })
    }

    /// The name of its disk.
    pub fn disk(&self) -> Option<String> {
        let disk = entries(self.bound.join("block"), "").pop()?;
        Some(name(&disk).to_owned())
    }
}

fn is_dax_device(directory: &Path) -> bool {
    directory.join("dev").exists()
}

/// A bound device whose driver initializes `struct page`s.
#[derive(Debug)]
pub struct Device {
    /// Its directory in sysfs.
    pub directory: PathBuf,
    /// The directory of its driver.
    driver: PathBuf,
    /// Its geometry.
    pub geometry: Geometry,
    /// What it had before its first unbind.
    settings: OnceCell<Settings>,
}

impl Device {
    /// Finds the bound device behind `namespaceX.Y`, `pfnX.Y`, `pmemN` or `daxX.Y`.
    pub fn find(given: &str) -> Result<Self> {
        Self::find_in(Path::new("/sys"), given)
    }

    fn find_in(sys: &Path, given: &str) -> Result<Self> {
        let node = fs::canonicalize(given)
            .ok()
            .filter(|path| path.starts_with("/dev"));
        let wanted = node
            .as_deref()
            .map_or(given.trim_start_matches("/dev/"), name);
        let places = [
            format!("bus/dax/devices/{wanted}"),
            format!("block/{wanted}/device"),
            format!("bus/nd/devices/{wanted}"),
        ];
        let found = places.iter().find_map(|place| Entry::at(&sys.join(place)));
        let Some(entry) = found.filter(|_| !wanted.is_empty() && !wanted.contains('/')) else {
            let names: Vec<_> = Entry::list(sys).into_iter().map(|it| it.name).collect();
            let names = names.join(", ");
            let names = if names.is_empty() { "none" } else { &names };
            return Err(Failure::refused(format!(
                "{given} is no namespace or dax device; this machine has {names}"
            )));
        };
        let directory = entry.bound;
        let claim = directory.parent().unwrap_or(&directory);
        let geometry = match entry.usage {
            Usage::Fsdax => geometry(Mode::Fsdax, &directory, &directory)?,
            Usage::Devdax => geometry(Mode::Devdax, &directory, claim)?,
            // Its pages are those of fsdax, on a character device.
            Usage::Fsdev => geometry(Mode::Fsdax, &directory, claim)?,
            other => return Err(Failure::refused(format!("{given}: {}", other.describe().1))),
        };
        let driver = directory.join("driver").canonicalize();
        Ok(Self {
            directory,
            driver: driver.or_cannot(format_args!("find the driver of {given}"))?,
            geometry,
            settings: OnceCell::new(),
        })
    }

    /// The name by which its driver knows it.
    pub fn name(&self) -> &str {
        name(&self.directory)
    }

    /// Whether device_dax drives it.
    pub fn is_devdax(&self) -> bool {
        self.geometry.mode == Mode::Devdax
    }

    /// The sysfs directories of its device nodes: itself, or its disk and then the partitions.
    pub fn nodes(&self) -> Vec<PathBuf> {
        if is_dax_device(&self.directory) {
            return vec![self.directory.clone()];
        }
        let disks = entries(self.directory.join("block"), "pmem");
        disks
            .iter()
            .flat_map(|disk| [vec![disk.clone()], entries(disk, "pmem")].concat())
            .collect()
    }

    /// The PFNs that it covers, where sysfs tells.
    pub fn pfns(&self) -> Option<std::ops::Range<u64>> {
        if entries(&self.directory, "mapping").len() > 1 {
            return None;
        }
        let pages = |file| Some(read_number(self.directory.join(file)).ok()? / super::page_size());
        let start = pages("resource")?;
        Some(start..start + pages("size")?)
    }

    /// Whether a driver is bound to it.
    pub fn is_bound(&self) -> bool {
        self.directory.join("driver").exists()
    }

    /// Binds it, puts its settings back, and returns how long the `write()` took.
    pub fn bind(&self) -> Result<Duration> {
        let time = self.tell_driver("bind").or_else(|failure| {
            // A dax device that is not its driver's by default binds only while the driver has
            // its name, and daxctl takes the name away again.
            let time = self.tell_driver("new_id").ok();
            self.tell_driver("remove_id").ok();
            time.filter(|_| self.is_bound()).ok_or(failure)
        })?;
        self.settings.get().map_or(Ok(()), Settings::restore)?;
        Ok(time)
    }

    /// Unbinds it, and returns how long the `write()` took.
    pub fn unbind(&self) -> Result<Duration> {
        if self.settings.get().is_none() {
            self.settings.set(Settings::save(&self.nodes())?).ok();
        }
        self.tell_driver("unbind")
    }

    fn tell_driver(&self, action: &str) -> Result<Duration> {
        let device = self.name();
        let timed = || {
            let mut file = OpenOptions::new()
                .write(true)
                .open(self.driver.join(action))?;
            let start = Instant::now();
            file.write_all(device.as_bytes()).map(|()| start.elapsed())
        };
        timed().or_cannot(format_args!("{action} {device}"))
    }
}

/// The geometry of `device`, whose `struct page`s are placed as `claim` says.
fn geometry(mode: Mode, device: &Path, claim: &Path) -> Result<Geometry> {
    let namespace = read(claim.join("namespace"))
        .ok()
        .map(|name| claim.with_file_name(name));
    let on_device = read(claim.join("mode")).is_ok_and(|place| place == "pmem");
    Ok(Geometry {
        mode,
        size: read_number(namespace.as_deref().unwrap_or(device).join("size"))?,
        align: read_number(device.join("align")).unwrap_or(super::page_size()),
        map: if on_device { Map::Dev } else { Map::Mem },
        layout: Sharing::Kernel,
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// A sysfs with an fsdax, a devdax, a system RAM and a raw namespace.
    fn sysfs() -> tempfile::TempDir {
        let sys = tempfile::tempdir().unwrap();
        let add = |bus: &str, path: &str, driver: &str, files: &[(&str, &str)]| {
            let directory = sys.path().join("devices").join(path);
            let (devices, driver_path) = (
                sys.path().join(format!("bus/{bus}/devices")),
                sys.path().join("drivers").join(driver),
            );
            for path in [&directory, &devices, &driver_path] {
                fs::create_dir_all(path).unwrap();
            }
            symlink(&directory, devices.join(name(&directory))).unwrap();
            if !driver.is_empty() {
                symlink(driver_path, directory.join("driver")).unwrap();
            }
            for (file, text) in files {
                fs::write(directory.join(file), text).unwrap();
            }
        };
        let claimed = |holder, size| [("holder", holder), ("size", size)];
        let claim = |namespace, mode| [("namespace", namespace), ("mode", mode)];
        let dax = [("dev", "252:0"), ("align", "2097152")];
        add("nd", "namespace0.0", "", &claimed("pfn0.1", "4096"));
        add("nd", "pfn0.1", "nd_pmem", &claim("namespace0.0", "pmem"));
        add("nd", "namespace1.0", "", &claimed("dax1.1", "8192"));
        add("nd", "dax1.1", "dax_pmem", &claim("namespace1.0", "ram"));
        add("dax", "dax1.1/dax1.0", "device_dax", &dax);
        add("dax", "dax2.0", "kmem", &dax);
        add(
            "dax",
            "dax2.1",
            "fsdev_dax",
            &[("dev", "252:1"), ("size", "4096")],
        );
        add("nd", "namespace3.0", "nd_pmem", &claimed("\n", "4096"));
        add("nd", "namespace4.0", "", &claimed("", "4096"));
        add("nd", "namespace4.1", "", &claimed("", "0"));
        sys
    }

    #[test]
    fn follows_a_namespace_to_the_device_that_binds() {
        let sys = sysfs();
        let find = |name| Device::find_in(sys.path(), name).unwrap();
        let fsdax = find("namespace0.0");
        assert_eq!(
            (fsdax.name(), fsdax.geometry.map, fsdax.geometry.size),
            ("pfn0.1", Map::Dev, 4096)
        );
        for devdax in ["namespace1.0", "dax1.0", "/dev/dax1.0"].map(find) {
            assert_eq!((devdax.name(), devdax.geometry.map), ("dax1.0", Map::Mem));
            assert_eq!(
                (devdax.geometry.size, devdax.geometry.align),
                (8192, 2 << 20)
            );
        }
    }

    #[test]
    fn finds_just_those_that_it_lists_as_zone_device() {
        let sys = sysfs();
        let entries = Entry::list(sys.path());
        let modes: Vec<_> = entries.iter().map(|it| it.usage.describe().0).collect();
        assert_eq!(
            modes,
            ["devdax", "system-ram", "fsdev", "fsdax", "raw", "disabled"]
        );
        for entry in entries {
            let found = Device::find_in(sys.path(), &entry.name);
            assert_eq!(found.is_ok(), entry.usage.is_zone_device(), "{entry:?}");
        }
    }

    #[test]
    fn names_the_cause_of_a_refusal() {
        let sys = sysfs();
        for (device, cause) in [
            ("dax2.0", "system RAM"),
            ("namespace3.0", "raw"),
            ("namespace4.0", "disabled"),
            ("pmem9", "has dax1.0, dax2.0, dax2.1, namespace0.0"),
            ("../devices/pfn0.1", "is no namespace"),
        ] {
            let failure = Device::find_in(sys.path(), device).unwrap_err();
            assert_eq!(failure.status, Failure::REFUSED);
            assert!(failure.message.contains(cause), "{failure}");
        }
    }
}
