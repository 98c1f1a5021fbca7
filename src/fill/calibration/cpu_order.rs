// SPDX-License-Identifier: GPL-2.0

//! The order in which CPUs are given a share of a fill.
//!
//! Cores that share a last-level cache share its path to memory, and the threads of one core
//! share its store buffers. So each further CPU is the one that shares least.

#![forbid(unsafe_code)]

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
    behind: Behind,
}

/// What comes before a CPU in the order. The fields are compared from the top.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Behind {
    /// Threads of its core.
    threads: u16,
    /// Cores of its cache.
    cores: u16,
}

impl Behind {
    const NOTHING: Self = Self {
        threads: 0,
        cores: 0,
    };
}

impl Cpu {
    /// `cache` and `core` are any numbers that CPUs have in common if they share one.
    pub fn new(id: u32, distance: u32, cache: u32, core: u32) -> Self {
        Self {
            id,
            distance,
            cache,
            core,
            behind: Behind::NOTHING,
        }
    }

    /// Whether it reaches the memory by the same path as `other`.
    pub fn shares_cache_with(&self, other: &Self) -> bool {
        self.distance == other.distance && self.cache == other.cache
    }
}

/// Sorts `cpus`: the nearest node first, and there one core of each cache, then a second of each,
/// and SMT siblings last. The CPU `caller` works anyway, so it is the first of its equals.
pub fn order(cpus: &mut [Cpu], caller: u32) {
    let own = cpus.iter().find(|cpu| cpu.id == caller);
    let cache = own.map_or(0, |own| own.cache);
    let core = own.map_or(0, |own| own.core);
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
        let before = cpus[index - 1];
        let cpu = &mut cpus[index];
        let Behind { threads, cores } = before.behind;
        cpu.behind = if !cpu.shares_cache_with(&before) {
            Behind::NOTHING
        } else if cpu.core == before.core {
            Behind {
                threads: threads + 1,
                cores,
            }
        } else {
            Behind {
                threads: 0,
                cores: cores + 1,
            }
        };
    }
    sort::by_key(cpus, |it| (it.distance, it.behind, it.cache ^ cache));
}

/// How many caches the nearest node has, of `cpus` that are in [`order`].
pub fn nearest_caches(cpus: &[Cpu]) -> u32 {
    let is_first = |cpu: &&Cpu| cpu.behind == Behind::NOTHING && cpu.distance == cpus[0].distance;
    cpus.iter().take_while(is_first).count() as u32
}

/// How many caches `cpus` have, which are the first of an [`order`].
pub fn caches(cpus: &[Cpu]) -> u32 {
    cpus.iter()
        .filter(|cpu| cpu.behind == Behind::NOTHING)
        .count() as u32
}
