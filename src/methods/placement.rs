// SPDX-License-Identifier: GPL-2.0

//! The CPUs that may share a fill, in the order in which they should.

#![forbid(unsafe_code)]

use crate::{
    fill::calibration::cpu_order::{self, Cpu},
    sys::{
        query,
        topology::{cache_bytes, usable, Node},
    },
};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    cpumask::CpumaskVar,
    prelude::*,
};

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
        cpu_order::order(&mut cpus, CpuId::current().as_u32());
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
    pub(crate) fn beside(&self, cpu: &Cpu) -> Result<CpumaskVar> {
        let mut mask = CpumaskVar::new_zero(GFP_KERNEL)?;
        for other in &self.0 {
            if !other.shares_cache_with(cpu) {
                continue;
            }
            if let Some(id) = CpuId::from_u32(other.id) {
                mask.set(id);
            }
        }
        Ok(mask)
    }
}
