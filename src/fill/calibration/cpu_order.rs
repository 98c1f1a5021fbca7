// SPDX-License-Identifier: GPL-2.0

//! The order in which CPUs are given a share of a fill.
//!
//! Cores that share a last-level cache share its path to memory, and the threads of one core
//! share its store buffers. So each further CPU is the one that shares least.

use super::sort;

/// A CPU that may work, and what it shares with others.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// Its number.
    pub id: u32,
    /// How far its node is from the memory.
    pub distance: u32,
    /// Names its last-level cache.
    pub cache: u32,
    core: u32,
    /// The threads of its core, and the cores of its cache, that come before it.
    behind: (u16, u16),
}

impl Cpu {
    /// `cache` and `core` are any numbers that CPUs have in common if they share one.
    pub fn new(id: u32, distance: u32, cache: u32, core: u32) -> Self {
        Self {
            id,
            distance,
            cache,
            core,
            behind: (0, 0),
        }
    }

    /// Whether it reaches the memory by the same path as `other`.
    pub fn shares_cache_with(&self, other: &Self) -> bool {
        (self.distance, self.cache) == (other.distance, other.cache)
    }
}

/// Sorts `cpus`: the nearest node first, and there one core of each cache, then a second of each,
/// and SMT siblings last. The CPU `caller` works anyway, so it is the first of its equals.
pub fn order(cpus: &mut [Cpu], caller: u32) {
    let own = cpus.iter().find(|cpu| cpu.id == caller);
    let (cache, core) = own.map_or((0, 0), |own| (own.cache, own.core));
    // An exclusive or makes the caller's numbers the lowest.
    sort::by_key(cpus, |it| {
        (
            it.distance,
            it.cache ^ cache,
            it.core ^ core,
            it.id ^ caller,
        )
    });
    for index in 1..cpus.len() {
        let (before, cpu) = (cpus[index - 1], &mut cpus[index]);
        let (threads, cores) = before.behind;
        cpu.behind = match (cpu.shares_cache_with(&before), cpu.core == before.core) {
            (true, true) => (threads + 1, cores),
            (true, false) => (0, cores + 1),
            (false, _) => (0, 0),
        };
    }
    sort::by_key(cpus, |it| (it.distance, it.behind, it.cache ^ cache));
}

/// How many caches the nearest node has, of `cpus` that are in [`order`].
pub fn nearest_caches(cpus: &[Cpu]) -> u32 {
    let is_first = |cpu: &&Cpu| cpu.behind == (0, 0) && cpu.distance == cpus[0].distance;
    cpus.iter().take_while(is_first).count() as u32
}

/// How many caches `cpus` have, which are the first of an [`order`].
pub fn caches(cpus: &[Cpu]) -> u32 {
    cpus.iter().filter(|cpu| cpu.behind == (0, 0)).count() as u32
}
