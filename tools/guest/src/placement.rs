// SPDX-License-Identifier: GPL-2.0

//! Where on the host a KVM guest runs, and what else about the host bears on its figures.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

use rustix::fs::{flock, FlockOperation};
use rustix::process::Pid;
use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};

use crate::project::{self, read};

const CPUS: &str = "/sys/devices/system/cpu";

/// One of the host's CPUs.
#[derive(Clone, Debug)]
struct Cpu {
    number: usize,
    /// The list of its SMT siblings, which names its core.
    core: String,
    node: usize,
    /// Its capacity and its highest frequency, or zero where the host does not tell.
    speed: [u64; 2],
}

impl Cpu {
    fn at(number: usize) -> Self {
        let directory = Path::new(CPUS).join(format!("cpu{number}"));
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        let mut nodes = entries.filter_map(|entry| {
            entry
                .file_name()
                .to_str()?
                .strip_prefix("node")?
                .parse()
                .ok()
        });
        Self {
            number,
            core: read(directory.join("topology/thread_siblings_list")),
            node: nodes.next().unwrap_or(0),
            speed: ["cpu_capacity", "cpufreq/cpuinfo_max_freq"]
                .map(|file| read(directory.join(file)).parse().unwrap_or(0)),
        }
    }

    /// Cores of one kind differ by a few percent, and the kinds of a hybrid CPU by far more.
    fn is_like(&self, other: &Self) -> bool {
        let close = |(a, b): (&u64, &u64)| a.min(b) * 10 >= a.max(b) * 9;
        self.node == other.node && self.speed.iter().zip(&other.speed).all(close)
    }
}

/// `count` CPUs on distinct cores of one kind and node, each with what `claim` gave for it.
/// The fastest kind comes first, and in it the highest numbers, which see fewest interrupts.
fn choose<T>(
    mut cpus: Vec<Cpu>,
    count: usize,
    claim: impl Fn(&Cpu) -> Option<T>,
) -> Option<Vec<(Cpu, T)>> {
    cpus.sort_by_key(|cpu| std::cmp::Reverse((cpu.speed, cpu.number)));
    let mut cores = BTreeSet::new();
    cpus.retain(|cpu| cores.insert(cpu.core.clone()));
    (0..cpus.len()).find_map(|first| {
        let alike = cpus[first..].iter().filter(|cpu| cpu.is_like(&cpus[first]));
        let claimed = alike.filter_map(|cpu| Some((cpu.clone(), claim(cpu)?)));
        Some(claimed.take(count).collect::<Vec<_>>()).filter(|chosen| chosen.len() == count)
    })
}

/// The host's CPUs for one guest's vCPUs. No other guest is given their cores while this exists.
#[derive(Debug, Default)]
pub struct Placement(Vec<(Cpu, File)>);

impl Placement {
    /// Chooses among the CPUs that this process may use. Empty if there are too few.
    pub fn new(vcpus: u32) -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let numbers = (0..CpuSet::MAX_CPU).filter(|&number| allowed.is_set(number));
        let lock = |cpu: &Cpu| {
            let file = File::create(project::cache().join(format!("locks/core-{}", cpu.core)));
            let exclusive = FlockOperation::NonBlockingLockExclusive;
            file.ok().filter(|file| flock(file, exclusive).is_ok())
        };
        Self(choose(numbers.map(Cpu::at).collect(), vcpus as usize, lock).unwrap_or_default())
    }

    /// Whether the vCPUs run wherever the host likes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The node to keep the guest's memory on, if the host has a choice.
    pub fn node(&self) -> Option<usize> {
        let node = self.0.first()?.0.node;
        Some(node).filter(|_| is_one_of_several(node, &read("/sys/devices/system/node/has_memory")))
    }

    /// Pins the vCPU threads that `process` has so far, and says whether those were all.
    pub fn pin(&self, process: u32) -> std::io::Result<bool> {
        let mut pinned = 0;
        for thread in fs::read_dir(format!("/proc/{process}/task"))?.flatten() {
            let Some((id, cpu)) = self.vcpu(&thread.path()) else {
                continue;
            };
            let mut set = CpuSet::new();
            set.set(cpu.number);
            sched_setaffinity(Some(id), &set)?;
            pinned += 1;
        }
        Ok(pinned == self.0.len())
    }

    /// QEMU names a vCPU's thread like `CPU 0/KVM`.
    fn vcpu(&self, thread: &Path) -> Option<(Pid, &Cpu)> {
        let name = read(thread.join("comm"));
        let index: usize = name.strip_prefix("CPU ")?.split_once('/')?.0.parse().ok()?;
        let id = thread.file_name()?.to_str()?.parse().ok()?;
        Some((Pid::from_raw(id)?, &self.0.get(index)?.0))
    }

    /// What a result records about the host.
    pub fn facts(&self) -> BTreeMap<String, String> {
        let cpus: Vec<_> = self.0.iter().map(|it| it.0.number.to_string()).collect();
        let first = cpus.first().map_or("0", String::as_str);
        let thp = read("/sys/kernel/mm/transparent_hugepage/enabled");
        let load = read("/proc/loadavg");
        // Whole tasks, so that two quiet boots agree.
        let load = load.split('.').next().unwrap_or_default();
        [
            (
                "host_governor",
                read(format!("{CPUS}/cpu{first}/cpufreq/scaling_governor")),
            ),
            (
                "host_thp",
                thp.split(['[', ']']).nth(1).unwrap_or_default().into(),
            ),
            ("host_load", load.into()),
            (
                "host_cpus",
                if cpus.is_empty() {
                    "unpinned".into()
                } else {
                    cpus.join(",")
                },
            ),
        ]
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
    }
}

/// Whether a list such as `0-1,4` holds `node` and another.
fn is_one_of_several(node: usize, list: &str) -> bool {
    let holds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse().ok()?..=last.parse().ok()?).contains(&node))
    };
    list.contains(['-', ',']) && list.split(',').any(|range| holds(range) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The choice on a host whose CPUs have these cores, nodes and frequencies.
    fn chosen(host: &[(u32, usize, u64)], count: usize, busy: &[&str]) -> Option<Vec<usize>> {
        let cpu = |(number, &(core, node, frequency)): (usize, &(u32, usize, u64))| Cpu {
            number,
            core: core.to_string(),
            node,
            speed: [1024, frequency],
        };
        let claim = |cpu: &Cpu| Some(()).filter(|()| !busy.contains(&cpu.core.as_str()));
        let chosen = choose(host.iter().enumerate().map(cpu).collect(), count, claim)?;
        Some(chosen.iter().map(|it| it.0.number).collect())
    }

    #[test]
    fn cores_are_distinct_free_and_of_one_kind() {
        // Two fast cores with SMT, one of them favoured, and three slow ones.
        let fast = [(0, 0, 5200), (0, 0, 5200), (1, 0, 5000), (1, 0, 5000)];
        let hybrid = [&fast[..], &[(2, 0, 3900), (3, 0, 3900), (4, 0, 3900)]].concat();
        assert_eq!(chosen(&hybrid, 2, &[]), Some(vec![1, 3]));
        assert_eq!(chosen(&hybrid, 3, &[]), Some(vec![6, 5, 4]));
        assert_eq!(chosen(&hybrid, 2, &["0"]), Some(vec![6, 5]));
        assert_eq!(chosen(&hybrid, 4, &[]), None);
    }

    #[test]
    fn cores_and_memory_share_a_node() {
        let interleaved = [(0, 0, 0), (1, 1, 0), (2, 0, 0), (3, 1, 0)];
        assert_eq!(chosen(&interleaved, 2, &[]), Some(vec![3, 1]));
        assert_eq!(chosen(&interleaved, 2, &["1"]), Some(vec![2, 0]));
        assert_eq!(chosen(&interleaved, 3, &[]), None);
        assert!(is_one_of_several(1, "0-3") && is_one_of_several(4, "0,4"));
        assert!(!is_one_of_several(0, "0") && !is_one_of_several(2, "0-1,4"));
    }

    #[test]
    fn a_vcpus_thread_is_pinned() {
        let allowed = sched_getaffinity(None).unwrap();
        let number = (0..CpuSet::MAX_CPU).find(|&n| allowed.is_set(n)).unwrap();
        let placement = Placement(vec![(Cpu::at(number), tempfile::tempfile().unwrap())]);
        assert_eq!(placement.facts()["host_cpus"], number.to_string());
        assert!(placement.facts().contains_key("host_load"));
        assert!(!placement.pin(std::process::id()).unwrap());
        let vcpu = std::thread::Builder::new().name("CPU 0/KVM".into());
        let vcpu = vcpu.spawn(move || {
            assert!(placement.pin(std::process::id()).unwrap());
            sched_getaffinity(None).unwrap()
        });
        let after = vcpu.unwrap().join().unwrap();
        assert!(after.count() == 1 && after.is_set(number));
    }
}
