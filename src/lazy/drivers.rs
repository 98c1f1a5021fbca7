// SPDX-License-Identifier: GPL-2.0

//! What the module knows about drivers that map device memory. A new driver is one row.

use crate::sys::mm::{
    memory_type::MemoryType,
    owner::{Name, Owner},
};

/// The way by which a driver's pages come into use. It decides which hooks a range needs, and
/// what reclaim may take for idle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Users {
    /// The faults of `fs/dax.c`, through `dax_direct_access()`.
    Files,
    /// The faults of device-dax, through `dax_pgoff_to_phys()`.
    DeviceDax,
    /// The driver touches its `struct page`s unannounced.
    Driver,
}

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
