// SPDX-License-Identifier: GPL-2.0

//! The CPUs that may share a fill, in the order in which they should.

use super::{
    constants::{HK_DOMAIN, HK_NOISE},
    machine, shim,
};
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
    /// Its number.
    pub(crate) fn id(self) -> u64 {
        self.0.max(0) as u64
    }
}

/// Whether `cpu` is online and not isolated. That may change at any moment.
pub(super) fn is_usable(cpu: u32) -> bool {
    let _rcu = kernel::sync::rcu::read_lock();
    // SAFETY: It is asked only about a CPU that exists, and RCU keeps the housekeeping masks.
    let does = |work| unsafe { shim::pageinit_housekeeping_cpu(cpu, work as u32) };
    // SAFETY: It too is asked only about a CPU that exists.
    let is_online = || unsafe { shim::pageinit_cpu_online(cpu) };
    cpu < nr_cpu_ids() && is_online() && does(HK_DOMAIN) && does(HK_NOISE)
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
    CACHE_BYTES.max(u64::from(machine::cache_kib()) << 10)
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
            let distance = match node.0 {
                ..0 => 0,
                // SAFETY: The node exists, and a CPU that has been online has one.
                node => unsafe { shim::pageinit_cpu_distance(id, node) },
            };
            // SAFETY: Both read data that every possible CPU has for ever.
            let (cache, core) =
                unsafe { (shim::pageinit_cpu_cache(id), shim::pageinit_cpu_core(id)) };
            let _ = cpus.push_within_capacity(Cpu::new(id, distance as u32, cache, core));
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
    pub(super) fn beside(&self, cpu: &Cpu) -> Result<CpumaskVar> {
        let mut mask = CpumaskVar::new_zero(GFP_KERNEL)?;
        let group = self.0.iter().filter(|other| other.shares_cache_with(cpu));
        group
            .filter_map(|it| CpuId::from_u32(it.id))
            .for_each(|id| mask.set(id));
        Ok(mask)
    }
}
