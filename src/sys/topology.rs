// SPDX-License-Identifier: GPL-2.0

//! The CPUs that may share a fill, in the order in which they should.

use super::{live::types::LiveZone, query};
use crate::memmap::placement::{self, Cpu};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    cpumask::CpumaskVar,
    prelude::*,
};

/// A last-level cache is taken to hold at least this much. Modules are not told its size.
const CACHE_BYTES: u64 = 32 << 20;

/// A NUMA node that has a zone, or none in particular.
#[derive(Clone, Copy)]
pub(crate) struct Node(pub(super) c_int);

impl Node {
    /// No node in particular.
    pub(crate) const ANY: Self = Self(kernel::bindings::NUMA_NO_NODE);

    /// That of `zone`.
    pub(super) fn of(zone: LiveZone<'_>) -> Self {
        Self(query::pageinit_zone_to_nid(zone))
    }

    /// Its number.
    pub(crate) fn id(self) -> u64 {
        self.0.max(0) as u64
    }
}

/// The zone numbered `index` of each online node. Zones last for ever.
pub(super) fn zones(index: u64) -> impl Iterator<Item = LiveZone<'static>> {
    let nodes = 0..query::pageinit_nr_node_ids();
    nodes.filter_map(move |node| query::pageinit_node_zone(node, index as u32))
}

/// Whether `cpu` is online and not isolated. That may change at any moment.
pub(super) fn is_usable(cpu: u32) -> bool {
    cpu < nr_cpu_ids() && query::pageinit_cpu_online(cpu) && !query::pageinit_cpu_is_isolated(cpu)
}

fn usable() -> impl Iterator<Item = u32> {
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

/// The CPUs that were usable when it was made, in [`placement::order`] for one node.
#[derive(Default)]
pub(crate) struct Placement(KVec<Cpu>);

impl Placement {
    /// For the caller and the memory of `node`. Without the memory for it, it is empty.
    pub(crate) fn near(node: Node) -> Self {
        let mut cpus = KVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL | __GFP_NOWARN)
            .unwrap_or_default();
        for id in usable() {
            let distance = query::pageinit_cpu_distance(id, node.0 as u32) as u32;
            let (cache, core) = (query::pageinit_cpu_cache(id), query::pageinit_cpu_core(id));
            let _ = cpus.push_within_capacity(Cpu::new(id, distance, cache, core));
        }
        placement::order(&mut cpus, CpuId::current().as_u32());
        Self(cpus)
    }

    /// All of them.
    pub(crate) fn cpus(&self) -> &[Cpu] {
        &self.0
    }

    /// The bytes that the last-level caches of the first `threads` hold.
    pub(crate) fn cache_bytes(&self, threads: u32) -> u64 {
        let first = &self.0[..self.0.len().min(threads as usize)];
        cache_bytes() * u64::from(placement::caches(first).max(1))
    }

    /// Those that share their cache with `cpu`.
    pub(crate) fn beside(&self, cpu: &Cpu) -> Result<CpumaskVar> {
        let mut mask = CpumaskVar::new_zero(GFP_KERNEL)?;
        let group = self.0.iter().filter(|other| other.shares_cache_with(cpu));
        group
            .filter_map(|it| CpuId::from_u32(it.id))
            .for_each(|id| mask.set(id));
        Ok(mask)
    }
}
