// SPDX-License-Identifier: GPL-2.0

//! The hook's race and placement, against modelled machines. `--nocapture` prints the figures.

use pageinit_memmap::cpu_order::{self, Cpu};
use pageinit_memmap::race::{Course, Race};
use pageinit_memmap::request::MAX_THREADS;
use pageinit_memmap::{span, Choice, Plan, Store};

const MIB: f64 = (1 << 20) as f64;

/// Nanoseconds until the first helper runs, and between one helper and the next.
const WAKE: (f64, f64) = (50_000.0, 2_000.0);

const STORES: [Store; 6] = [
    Store::Avx512,
    Store::Avx2,
    Store::General,
    Store::CachedAvx512,
    Store::CachedAvx2,
    Store::CachedGeneral,
];

/// Bandwidths are in bytes a nanosecond, which is GB/s. The memory is on node 0.
#[derive(Clone, Copy)]
struct Machine {
    name: &'static str,
    /// Nodes, caches in a node, cores in a cache, threads in a core.
    shape: [u32; 4],
    cache_mib: f64,
    /// Of one core: past the caches, and through them once they are full.
    core: (f64, f64),
    cache: f64,
    node: f64,
}

#[rustfmt::skip]
const MACHINES: [Machine; 9] = [
    Machine { name: "one core fills the path", shape: [1, 1, 2, 1], cache_mib: 32.0, core: (22.0, 15.0), cache: 22.0, node: 40.0 },
    Machine { name: "cached stores lead", shape: [1, 1, 2, 1], cache_mib: 32.0, core: (7.0, 10.0), cache: 90.0, node: 90.0 },
    Machine { name: "desktop", shape: [1, 1, 4, 2], cache_mib: 16.0, core: (14.0, 11.0), cache: 60.0, node: 35.0 },
    Machine { name: "two chiplets", shape: [1, 2, 8, 2], cache_mib: 32.0, core: (20.0, 14.0), cache: 26.0, node: 70.0 },
    Machine { name: "two dies", shape: [2, 1, 16, 2], cache_mib: 22.0, core: (7.0, 10.0), cache: 200.0, node: 100.0 },
    Machine { name: "large cache", shape: [2, 1, 32, 2], cache_mib: 105.0, core: (9.0, 8.0), cache: 400.0, node: 230.0 },
    Machine { name: "narrow chiplets", shape: [2, 4, 8, 2], cache_mib: 32.0, core: (20.0, 14.0), cache: 22.0, node: 160.0 },
    Machine { name: "no SMT", shape: [1, 4, 64, 1], cache_mib: 32.0, core: (5.0, 4.0), cache: 120.0, node: 300.0 },
    Machine { name: "sixteen chiplets", shape: [2, 16, 8, 2], cache_mib: 32.0, core: (20.0, 14.0), cache: 30.0, node: 400.0 },
];

impl Machine {
    /// Numbered as Linux does on x86: neighbours share a cache, and siblings come after all cores.
    fn cpus(&self, caller: u32) -> Vec<Cpu> {
        let [nodes, caches, cores, threads] = self.shape;
        let all = nodes * caches * cores;
        let cpu = |id| {
            let (core, cache) = (id % all, id % all / cores);
            Cpu::new(id, if cache < caches { 10 } else { 21 }, cache, core)
        };
        let mut cpus = Vec::from_iter((0..all * threads).map(cpu));
        cpu_order::order(&mut cpus, caller);
        cpus
    }

    /// What `cpus` write together. Through `full` caches, each line is both read and written.
    fn bandwidth(&self, cpus: &[Cpu], store: Store, full: bool, pmem: bool) -> f64 {
        let [nodes, caches, cores, _] = self.shape.map(|count| count as usize);
        let narrow = match store {
            Store::General | Store::CachedGeneral => 0.85,
            _ => 1.0,
        };
        let (core, shared) = match (Plan::Stream(store).is_cached(), full) {
            (false, _) => (self.core.0, 1.0),
            (true, true) => (self.core.1, 0.55),
            (true, false) => (self.core.1 * 1.6, 1.2),
        };
        let core = narrow * if pmem { core / self.core.0 * 2.2 } else { core };
        let mut demand = vec![0.0f64; nodes * caches];
        let mut busy = vec![false; nodes * caches * cores];
        for cpu in cpus {
            let index = cpu.id as usize % busy.len();
            let is_sibling = std::mem::replace(&mut busy[index], true);
            demand[cpu.cache as usize] += if is_sibling { core / 10.0 } else { core };
        }
        let sum = |part: &[f64]| {
            part.iter()
                .map(|it| it.min(self.cache * shared))
                .sum::<f64>()
        };
        // Persistent memory loses some of its bandwidth with each writer past the sixth.
        let node = match pmem {
            true => 12.0 / (1.0 + 0.06 * cpus.len().saturating_sub(6) as f64),
            false => self.node,
        };
        let remote = (sum(&demand[caches..]) * 0.6).min(node * shared / 3.0);
        (sum(&demand[..caches]) + remote).min(node * shared)
    }
}

/// One bind.
struct Bind<'a> {
    machine: &'a Machine,
    cpus: &'a [Cpu],
    pmem: bool,
    /// Bytes that have gone through the caches.
    dirty: f64,
}

impl Bind<'_> {
    fn caches(&self, threads: u32) -> f64 {
        f64::from(cpu_order::caches(&self.cpus[..threads as usize])) * self.machine.cache_mib * MIB
    }

    /// The nanoseconds of a fill. Helpers join one by one, and the last batches end unevenly.
    fn write(&mut self, choice: Choice, bytes: u64) -> f64 {
        let Plan::Stream(store) = choice.plan else {
            unreachable!()
        };
        let batch = span::batch(bytes / 64, choice.threads) * 64;
        let threads = u64::from(choice.threads).min(bytes.div_ceil(batch)) as usize;
        let (mut now, mut left, mut active) = (0.0, bytes as f64, 1);
        loop {
            let space = match choice.plan.is_cached() {
                true => self.caches(threads as u32) - self.dirty,
                false => 0.0,
            };
            let full = space < 1.0;
            let rate = self
                .machine
                .bandwidth(&self.cpus[..active], store, full, self.pmem);
            let joins = if active < threads {
                WAKE.0 + WAKE.1 * active as f64
            } else {
                f64::MAX
            };
            let written = left
                .min((joins - now) * rate)
                .min(if full { left } else { space });
            (now, left) = (now + written / rate, left - written);
            self.dirty += if full { 0.0 } else { written };
            if left < 1.0 {
                let alone = self
                    .machine
                    .bandwidth(&self.cpus[..1], store, full, self.pmem);
                return now
                    + if active > 1 {
                        batch as f64 / alone / 2.0
                    } else {
                        0.0
                    };
            }
            active += usize::from(now >= joins - 1.0);
        }
    }
}

/// What a race chose; its time over the best fixed choice's; and the racing bind's over that of
/// one thread of `stream`.
fn race(machine: &Machine, pmem: bool, gib: u64) -> (Choice, f64, f64) {
    let (cpus, bytes) = (&machine.cpus(0), (gib << 30) / 64);
    let bind = || Bind {
        machine,
        cpus,
        pmem,
        dirty: 0.0,
    };
    let threads = MAX_THREADS.min(cpus.len() as u32);
    // As the module does, it takes a cache to hold at least 32 MiB.
    let caches = |count| (bind().caches(count) * (32.0 / machine.cache_mib).max(1.0)) as u64;
    let course = Course {
        bytes,
        room: bytes - (2 << 20),
        unit: 64,
        threads,
        tries: 3,
        caches: &caches,
    };
    let (mut racing, mut spent, mut left, mut noise) = (bind(), 0.0, bytes, gib);
    let mut trial = |choice, length| {
        let ns = racing.write(choice, length);
        (spent, left) = (spent + ns, left.checked_sub(length).unwrap());
        // The clock is off by up to 2%.
        noise = noise
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        let error = 0.98 + (noise >> 54) as f64 / 1024.0 * 0.04;
        Ok::<_, ()>(Some((ns * error * 2.0 * MIB / length as f64) as u64))
    };
    let winner = Race::new(course, &mut trial).run(STORES.map(Plan::Stream).into_iter());
    let choice = winner.unwrap().unwrap().choice;
    spent += racing.write(choice, left);

    let fixed = |choice| bind().write(choice, bytes);
    let widest = [Store::Avx512, Store::CachedAvx512].map(Plan::Stream);
    let all = (1..=threads).flat_map(|count| widest.map(|plan| plan.on(count)));
    let best = all.map(fixed).fold(f64::MAX, f64::min);
    (choice, fixed(choice) / best, spent / fixed(widest[0].on(1)))
}

#[test]
fn the_choice_is_near_the_best_and_the_race_repays_itself() {
    let mut misses = Vec::new();
    for (machine, pmem) in MACHINES.iter().flat_map(|it| [(it, false), (it, true)]) {
        for gib in [16, 32, 100, 1024, 4096] {
            let (Choice { plan, threads }, over_best, over_stream) = race(machine, pmem, gib);
            let line = format!(
                "{}, pmem={pmem}, {gib}G: {plan} on {threads}, {over_best:.3} of the best, \
                 racing {over_stream:.3} of one thread",
                machine.name
            );
            println!("{line}");
            // Where one thread of `stream` is best, finding that out cannot be free.
            let limit = if threads == 1 { 1.02 } else { 1.0 };
            misses.extend((over_best > 1.1 || over_stream > limit).then_some(line));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn threads_take_caches_then_cores_then_siblings_then_other_nodes() {
    let machine = Machine {
        shape: [2, 2, 2, 2],
        ..MACHINES[0]
    };
    let order = |caller| Vec::from_iter(machine.cpus(caller).iter().map(|cpu| cpu.id));
    assert_eq!(order(0)[..10], [0, 2, 1, 3, 8, 10, 9, 11, 4, 6]);
    assert_eq!(order(11)[..4], [11, 9, 10, 8]);
    assert_eq!(order(5)[..2].iter().filter(|&&id| id < 4).count(), 2);
    let cpus = machine.cpus(0);
    assert_eq!(
        (cpu_order::nearest_caches(&cpus), cpu_order::caches(&cpus)),
        (2, 4)
    );
}
