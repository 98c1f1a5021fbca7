// SPDX-License-Identifier: GPL-2.0

//! What the module knows about drivers that map device memory. A new driver is one row.

#![forbid(unsafe_code)]

use super::vmemmap::Users;
use crate::sys::{
    mm::{
        memory_type::MemoryType,
        owner::{Name, Owner},
    },
    redirect::attach,
};

/// When a driver's binds are lazy.
#[derive(Clone, Copy)]
enum Laziness {
    /// Unasked, if the memory is of this type.
    Always(MemoryType, Users),
    /// If it is named, but not under overcommit, for this reason.
    Reserved(&'static str),
    /// Never, for this reason.
    Never(&'static str),
}

const UNDER_A_LOCK: &str = "touches every struct page at once, under a spinlock";
const UNDER_THE_PTL: &str =
    "writes to struct pages under the page-table lock, so use it without overcommit";
const AT_ONCE: &str = "touches every struct page at once";

/// By the name of the driver or of its module. Any other driver is lazy if it is named.
const DRIVERS: &[(&str, Laziness)] = &[
    ("nd_pmem", Laziness::Always(MemoryType::Fsdax, Users::Files)),
    (
        "device_dax",
        Laziness::Always(MemoryType::Devdax, Users::DeviceDax),
    ),
    ("mshv_vtl", Laziness::Reserved(UNDER_THE_PTL)),
    ("fsdev_dax", Laziness::Never(AT_ONCE)),
    ("nouveau", Laziness::Never(UNDER_A_LOCK)),
    ("test_hmm", Laziness::Never(UNDER_A_LOCK)),
    ("xen_gntdev", Laziness::Never(AT_ONCE)),
    ("xen_privcmd", Laziness::Never(AT_ONCE)),
    ("xen_blkback", Laziness::Never(AT_ONCE)),
    ("xen_netback", Laziness::Never(AT_ONCE)),
    ("drm_xen_front", Laziness::Never(AT_ONCE)),
    ("pageinit", Laziness::Never(AT_ONCE)),
];

/// Why the driver `name` must not be lazy, with `overcommit` or without, if that is known.
pub(crate) fn objection(name: &str, overcommit: bool) -> Option<&'static str> {
    let name = Name::new(name.as_bytes());
    DRIVERS.iter().find_map(|row| match row {
        (driver, Laziness::Never(why)) if name.is(driver) => Some(*why),
        (driver, Laziness::Reserved(why)) if overcommit && name.is(driver) => Some(*why),
        _ => None,
    })
}

/// Whether a target of device-mapper is loaded that takes all pages of a device when it starts, and
/// leaves no trace in them. A module can look for one, and built-in code can only expect it.
pub(super) fn may_keep_pages() -> bool {
    if cfg!(not(MODULE)) {
        return cfg!(any(CONFIG_DM_WRITECACHE, CONFIG_DM_PCACHE));
    }
    [c"writecache_ctr", c"dm_pcache_ctr"]
        .iter()
        .any(|name| attach::address(name).is_ok())
}

impl Owner {
    fn laziness(&self) -> Option<Laziness> {
        DRIVERS.iter().find(|row| self.is(row.0)).map(|row| row.1)
    }

    /// Whether its binds may be lazy, given the drivers that the user has `named`.
    pub(crate) fn is_lazy<'a>(&self, mut named: impl Iterator<Item = &'a str>) -> bool {
        match self.laziness() {
            Some(Laziness::Always(..)) => true,
            Some(Laziness::Never(_)) => false,
            Some(Laziness::Reserved(_)) | None => named.any(|name| self.is(name)),
        }
    }

    /// Who uses its pages, if they are of type `memory`.
    pub(crate) fn users(&self, memory: MemoryType) -> Users {
        match self.laziness() {
            Some(Laziness::Always(expected, users)) if memory == expected => users,
            _ if memory == MemoryType::Fsdax => Users::Files,
            _ => Users::Driver,
        }
    }
}
