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

/// A device whose driver initializes descriptors when it binds.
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
        let refuse = |why: &str| Err(Failure::refused(format!("{given} {why}")));
        let places = [
            format!("bus/dax/devices/{wanted}"),
            format!("block/{wanted}/device"),
            format!("bus/nd/devices/{wanted}"),
        ];
        let mut found = places
            .iter()
            .filter_map(|place| sys.join(place).canonicalize().ok());
        let Some(mut directory) = found
            .next()
            .filter(|_| !wanted.is_empty() && !wanted.contains('/'))
        else {
            let all = entries(sys.join("bus/nd/devices"), "namespace").into_iter();
            let all = all.chain(entries(sys.join("bus/dax/devices"), "dax"));
            let used = all.filter(|path| read_number(path.join("size")).is_ok_and(|size| size > 0));
            let names: Vec<_> = used.map(|path| name(&path).to_owned()).collect();
            let names = if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            };
            return refuse(&format!(
                "is no namespace or dax device; this machine has {names}"
            ));
        };

        // A namespace is claimed by a pfn or dax device, and the latter has the real one below it.
        let holder = read(directory.join("holder")).unwrap_or_default();
        if !holder.is_empty() {
            directory.set_file_name(holder);
        }
        if let Some(child) = entries(&directory, "dax")
            .into_iter()
            .find(|p| p.join("dev").exists())
        {
            directory = child;
        }

        let Ok(driver) = directory.join("driver").canonicalize() else {
            return refuse("is disabled: enable it with ndctl or daxctl first");
        };
        let has_pages =
            || read(directory.join("mode")).is_ok_and(|m| ["pmem", "ram", "memory"].contains(&&*m));
        let geometry = match name(&driver) {
            "kmem" => return refuse("is in use as system RAM"),
            "device_dax" => geometry(
                Mode::Devdax,
                &directory,
                directory.parent().unwrap_or(&directory),
            )?,
            "nd_pmem" if has_pages() => geometry(Mode::Fsdax, &directory, &directory)?,
            "nd_pmem" => return refuse("is in raw or sector mode, which has no page descriptors"),
            other => {
                return refuse(&format!(
                    "is driven by {other}, not by nd_pmem or device_dax"
                ))
            }
        };
        Ok(Self {
            directory,
            driver,
            geometry,
            settings: OnceCell::new(),
        })
    }

    /// The name by which its driver knows it.
    pub fn name(&self) -> &str {
        name(&self.directory)
    }

    /// Whether it is a device-dax character device, not a block device.
    pub fn is_devdax(&self) -> bool {
        self.geometry.mode == Mode::Devdax
    }

    /// The sysfs directories of its device nodes: itself, or its disk and then the partitions.
    pub fn nodes(&self) -> Vec<PathBuf> {
        if self.is_devdax() {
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
        let time = self.tell_driver("bind")?;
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

/// The geometry of `device`, whose descriptors are placed as `claim` says.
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
        add(
            "nd",
            "namespace0.0",
            "",
            &[("holder", "pfn0.1"), ("size", "4096")],
        );
        add(
            "nd",
            "pfn0.1",
            "nd_pmem",
            &[("namespace", "namespace0.0"), ("mode", "pmem")],
        );
        add(
            "nd",
            "namespace1.0",
            "",
            &[("holder", "dax1.1"), ("size", "8192")],
        );
        add(
            "nd",
            "dax1.1",
            "dax_pmem",
            &[("namespace", "namespace1.0"), ("mode", "ram")],
        );
        add(
            "dax",
            "dax1.1/dax1.0",
            "device_dax",
            &[("dev", "252:0"), ("align", "2097152")],
        );
        add("dax", "dax2.0", "kmem", &[]);
        add(
            "nd",
            "namespace3.0",
            "nd_pmem",
            &[("holder", "\n"), ("mode", "raw")],
        );
        add("nd", "namespace4.0", "", &[]);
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
    fn names_the_cause_of_a_refusal() {
        let sys = sysfs();
        for (device, cause) in [
            ("dax2.0", "system RAM"),
            ("namespace3.0", "raw"),
            ("namespace4.0", "disabled"),
            ("pmem9", "has namespace0.0, namespace1.0"),
            ("../devices/pfn0.1", "is no namespace"),
        ] {
            let failure = Device::find_in(sys.path(), device).unwrap_err();
            assert_eq!(failure.status, Failure::REFUSED);
            assert!(failure.message.contains(cause), "{failure}");
        }
    }
}
