// SPDX-License-Identifier: GPL-2.0

//! The hardware of one guest: the job's needs, overridden by the user's options.

use crate::nvdimm::{Image, Nvdimm};
use crate::{Accel, Boot, Failure, Options, Result};

const DEFAULT_MEMORY: u64 = 2 << 30;
const MEMORY_RANGE: std::ops::RangeInclusive<u64> = 256 << 20..=8 << 40;
/// Each node's RAM is a whole number of these.
const MEMORY_UNIT: u64 = 2 << 20;
/// The least that a kernel takes for itself.
const KERNEL_MEMORY: u64 = 16 << 20;
const MAX_NVDIMMS: usize = 64;
/// Each takes one of the PCI bus's 32 slots.
const MAX_VIRTIO_PMEMS: usize = 24;

/// A checked description of a guest's hardware.
#[derive(Debug)]
pub struct Machine {
    pub cpus: u32,
    pub nodes: u32,
    /// The bytes of RAM in each node.
    pub node_memory: u64,
    pub nvdimms: Vec<Nvdimm>,
    pub virtio_pmems: Vec<Image>,
    /// Whether writes reach the files of those two.
    pub overwrite: bool,
}

impl Machine {
    /// Sizes a guest for `boot`.
    pub fn new(options: &Options, boot: &Boot) -> Result<Self> {
        let nodes = options.numa.unwrap_or(1);
        // The instruction clock counts the work of every CPU, so a second one only adds noise.
        let usual = if options.accel == Accel::Icount { 1 } else { 2 };
        let cpus = options
            .cpus
            .unwrap_or(boot.cpus.max(nodes).clamp(usual, 255));
        if cpus < nodes {
            return Err(Failure::refused(format!(
                "--numa {nodes} needs at least as many --cpus"
            )));
        }
        let memory = options.memory.unwrap_or(boot.memory.max(DEFAULT_MEMORY));
        if !MEMORY_RANGE.contains(&memory) {
            return Err(Failure::refused(format!(
                "a guest's --memory must be from 256M to 8T, not {memory} bytes"
            )));
        }
        let empty = boot.pmem.iter().chain(&options.pmem);
        let on_file = |path: &std::path::PathBuf| Nvdimm::on_file(path, options.overwrite);
        let nvdimms = (empty.map(|&size| Nvdimm::empty(size)))
            .chain(options.pmem_file.iter().map(on_file))
            .collect::<Result<Vec<_>>>()?;
        let virtio_pmems = (options.virtio_pmem.iter())
            .map(|path| Image::open("--virtio-pmem", path, MEMORY_UNIT, options.overwrite))
            .collect::<Result<Vec<_>>>()?;
        if nvdimms.len() > MAX_NVDIMMS || virtio_pmems.len() > MAX_VIRTIO_PMEMS {
            return Err(Failure::refused(format!(
                "a guest takes at most {MAX_NVDIMMS} NVDIMMs and {MAX_VIRTIO_PMEMS} of --virtio-pmem"
            )));
        }
        Ok(Self {
            cpus,
            nodes,
            node_memory: memory.div_ceil(nodes.into()).next_multiple_of(MEMORY_UNIT),
            nvdimms,
            virtio_pmems,
            overwrite: options.overwrite,
        })
    }

    /// The bytes of RAM.
    pub fn memory(&self) -> u64 {
        self.node_memory * u64::from(self.nodes)
    }

    /// Refuses RAM that cannot hold an initramfs of `size` bytes both packed and unpacked.
    pub fn check_initramfs(&self, size: u64) -> Result<()> {
        if 2 * size + KERNEL_MEMORY > self.memory() {
            return Err(self.too_small(&format!(
                "its files take {}M, and twice that while the kernel unpacks them",
                size >> 20
            )));
        }
        Ok(())
    }

    /// The refusal of a guest that has too little RAM to boot.
    pub fn too_small(&self, why: &str) -> Failure {
        Failure::refused(format!(
            "a guest of {}M is too small: {why}; give it more --memory",
            self.memory() >> 20
        ))
    }

    /// The address space for RAM and pmem, with room to align each of them.
    pub fn max_memory(&self) -> u64 {
        let nvdimms = self.nvdimms.iter().map(|nvdimm| nvdimm.size);
        let sizes = nvdimms.chain(self.virtio_pmems.iter().map(|image| image.size));
        self.memory() + sizes.map(|size| size + (1 << 30)).sum::<u64>()
    }

    /// Refuses a guest that, with `free` bytes of addresses to spare, lies beyond the reach of
    /// the CPU in `cpuinfo`. Under KVM a guest has only the host's address bits.
    pub fn check_addresses(&self, free: u64, cpuinfo: &str) -> Result<()> {
        let before = cpuinfo.split_once(" bits physical").unwrap_or_default().0;
        let Some(Ok(bits @ ..64)) = before.rsplit(' ').next().map(str::parse::<u32>) else {
            return Ok(());
        };
        // In GiB: the holes for PCI below 4G and at the top, alignment, and one for each slot.
        let devices = (self.nvdimms.len() + self.virtio_pmems.len()) as u64;
        let overhead = self.memory().div_ceil(1 << 30) + 7 + devices + self.nvdimms.len() as u64;
        let mut room = 1u64 << bits >> 30;
        if cpuinfo.contains("AuthenticAMD") {
            // QEMU moves a large guest above the addresses that AMD reserves just below 1T.
            room = room.saturating_sub(1024).max(room.min(1012));
        }
        let largest = room.saturating_sub(overhead);
        let wanted = (self.max_memory() - self.memory() + free).div_ceil(1 << 30) - devices;
        if wanted <= largest {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "this CPU has {bits} address bits, so under KVM the largest size beside {}M of RAM \
             is {largest}G, not {wanted}G; --accel tcg and icount have no such limit",
            self.memory() >> 20
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_few_address_bits_name_the_largest_size() {
        let check = |pmem: u64, free: u64, cpuinfo: &str| {
            let options = Options {
                pmem: vec![pmem << 30],
                ..Options::default()
            };
            let machine = Machine::new(&options, &Boot::default()).unwrap();
            machine.check_addresses(free << 30, cpuinfo)
        };
        let laptop = "GenuineIntel\naddress sizes\t: 39 bits physical, 48 bits virtual";
        let failure = check(512, 0, laptop).unwrap_err();
        assert_eq!(failure.status, Failure::REFUSED);
        assert!(failure.message.contains("is 501G, not 512G"), "{failure}");
        assert!(check(501, 0, laptop).is_ok() && check(502, 0, laptop).is_err());
        assert!(check(1, 1024, laptop).is_err());
        let amd = "AuthenticAMD\naddress sizes\t: 43 bits physical, 48 bits virtual";
        assert!(check(7157, 0, amd).is_ok() && check(7158, 0, amd).is_err());
        assert!(check(8192, 0, "CPU part\t: 0xd0c").is_ok());
    }

    #[test]
    fn the_user_overrides_the_job() {
        let mut options = Options::default();
        let boot = Boot {
            memory: 8 << 30,
            cpus: 4,
            ..Boot::default()
        };
        let shape = |options: &Options| Machine::new(options, &boot).map(|m| (m.cpus, m.memory()));
        assert_eq!(shape(&options).unwrap(), (4, 8 << 30));
        (options.cpus, options.memory) = (Some(1), Some(1 << 30));
        assert_eq!(shape(&options).unwrap(), (1, 1 << 30));
        options.numa = Some(2);
        assert_eq!(
            shape(&options).err().map(|it| it.status),
            Some(Failure::REFUSED)
        );
    }
}
