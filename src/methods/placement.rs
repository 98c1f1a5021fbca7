// SPDX-License-Identifier: GPL-2.0

//! The CPUs that may share a fill, in the order in which they should.

#![forbid(unsafe_code)]

use crate::{
    fill::calibration::cpu_order::{self, Cpu},
    sys::{
        query,
        topology::{cache_bytes, current_cpu, nr_cpu_ids, usable, Node},
    },
};
use kernel::prelude::*;

/// The CPUs that were usable when it was made, in [`cpu_order::order`] for one node.
#[derive(Default)]
pub(crate) struct Placement(KVec<Cpu>);

impl Placement {
    /// For the caller and the memory of `node`. Without the memory for it, it is empty.
    pub(crate) fn near(node: Node) -> Self {
        let mut cpus = KVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL | __GFP_NOWARN)
            .unwrap_or_default();
        for id in usable() {
            let distance = query::pageinit_cpu_distance(id, node.raw() as u32) as u32;
            let cache = query::pageinit_cpu_cache(id);
            let core = query::pageinit_cpu_core(id);
            let _ = cpus.push_within_capacity(Cpu::new(id, distance, cache, core));
        }
        cpu_order::order(&mut cpus, current_cpu());
        Self(cpus)
    }

    /// All of them.
    pub(crate) fn cpus(&self) -> &[Cpu] {
        &self.0
    }

    /// The bytes that the last-level caches of the first `threads` hold.
    pub(crate) fn cache_bytes(&self, threads: u32) -> u64 {
        let first = &self.0[..self.0.len().min(threads as usize)];
        cache_bytes() * u64::from(cpu_order::caches(first).max(1))
    }

    /// Those that share their cache with `cpu`.
    pub(crate) fn beside(&self, cpu: &Cpu) -> Result<KVec<u32>> {
        let mut cpus = KVec::new();
        for other in self.0.iter().filter(|it| it.shares_cache_with(cpu)) {
            cpus.push(other.id, GFP_KERNEL)?;
        }
        Ok(cpus)
    }
}
