// SPDX-License-Identifier: GPL-2.0

//! Nodes, zones and CPUs.

use super::{live::types::LiveZone, query};
use kernel::prelude::*;

pub(crate) use query::{pageinit_current_cpu as current_cpu, pageinit_nr_cpu_ids as nr_cpu_ids};

/// A last-level cache is taken to hold at least this much. Modules are not told its size.
const CACHE_BYTES: u64 = 32 << 20;

/// A NUMA node that has a zone, or none in particular.
#[derive(Clone, Copy)]
pub(crate) struct Node(c_int);

impl Node {
    /// No node in particular.
    pub(crate) const ANY: Self = Self(kernel::bindings::NUMA_NO_NODE);

    /// That of `zone`.
    pub(crate) fn of(zone: LiveZone<'_>) -> Self {
        Self(query::zone_to_nid(zone))
    }

    /// # Safety
    ///
    /// It is `NUMA_NO_NODE`, or a node that the kernel's allocators accept.
    pub(crate) unsafe fn from_raw(node: c_int) -> Self {
        Self(node)
    }

    /// Its number for C.
    #[inline]
    pub(crate) fn raw(self) -> c_int {
        self.0
    }

    /// Its number.
    pub(crate) fn id(self) -> u64 {
        self.0.max(0) as u64
    }
}

/// The zone numbered `index` of each online node. Zones last for ever.
pub(crate) fn zones(index: u64) -> impl Iterator<Item = LiveZone<'static>> {
    let nodes = 0..query::pageinit_nr_node_ids();
    nodes.filter_map(move |node| query::node_zone(node, index as u32))
}

/// Whether `cpu` is online and not isolated. That may change at any moment.
pub(crate) fn is_usable(cpu: u32) -> bool {
    cpu < nr_cpu_ids() && query::pageinit_cpu_online(cpu) && !query::pageinit_cpu_is_isolated(cpu)
}

/// The CPUs for which that holds.
pub(crate) fn usable() -> impl Iterator<Item = u32> {
    (0..nr_cpu_ids()).filter(|&cpu| is_usable(cpu))
}

/// How many CPUs can share a fill.
pub(crate) fn usable_cpus() -> u32 {
    usable().count().max(1) as u32
}

/// The bytes that one last-level cache holds.
pub(crate) fn cache_bytes() -> u64 {
    CACHE_BYTES.max(u64::from(query::pageinit_cache_kib()) << 10)
}
