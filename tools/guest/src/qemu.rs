// SPDX-License-Identifier: GPL-2.0

//! QEMU's command line.

use std::os::fd::RawFd;
use std::path::Path;
use std::process::Command;

use crate::machine::Machine;
use crate::nvdimm::Image;
use crate::wire::PORT_NAME;
use crate::{Arch, Clock, Kernel};

/// A guest with less RAM than this needs the kernel to be sparing.
const SMALL_MEMORY: u64 = 1 << 30;

/// The open files that QEMU inherits, so that a guest leaves nothing on disk.
#[derive(Clone, Copy)]
pub struct Files {
    pub initramfs: RawFd,
    pub console: RawFd,
    pub agent: RawFd,
}

/// Everything that decides how QEMU is called.
pub struct Qemu<'a> {
    pub kernel: &'a Kernel,
    pub machine: &'a Machine,
    pub clock: Clock,
    /// The host's node to keep the guest's memory on.
    pub host_node: Option<usize>,
    /// Kernel arguments beyond those of every guest.
    pub append: Vec<String>,
    /// The user's words for the end of the command line.
    pub extra: &'a [String],
    /// Connects this process's terminal to the guest's `hvc0`.
    pub terminal: bool,
}

/// Options of QEMU, each with its value.
type Arguments = Vec<(&'static str, String)>;

impl Qemu<'_> {
    /// The command, which runs the build tree's QEMU through the build tree's loader.
    pub fn command(&self, files: Files) -> Command {
        let tree = &self.kernel.tree;
        let name = match self.kernel.arch {
            Arch::X86_64 => "qemu-system-x86_64",
            Arch::Arm64 => "qemu-system-aarch64",
        };
        let libraries = tree.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let mut command = Command::new(tree.join("loaders").join(name));
        command.env("QEMU_MODULE_DIR", libraries.join("qemu"));
        command.arg("--library-path").arg(libraries);
        command.arg(tree.join("usr/bin").join(name));
        command.args(["-nodefaults", "-no-user-config", "-no-reboot"]);
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            command.arg("-L").arg(tree.join(firmware));
        }
        let groups = [
            self.processor(),
            self.memory(),
            self.nvdimms(),
            self.virtio_pmems(),
            self.ports(files),
        ];
        for (option, value) in groups.concat() {
            command.args([option, &value]);
        }
        command.arg("-kernel").arg(&self.kernel.image);
        command.args(["-initrd", &format!("/proc/self/fd/{}", files.initramfs)]);
        command.args(["-append", &self.kernel_arguments()]);
        command.args(self.extra);
        command
    }

    fn processor(&self) -> Arguments {
        // The test namespace needs free addresses above all of the guest's memory.
        let bits = (self.machine.max_memory().ilog2() + 2).max(44);
        let cpu = match (self.clock, self.kernel.arch) {
            (Clock::Kvm, _) => "host".into(),
            (_, Arch::X86_64) => format!("max,phys-bits={bits}"),
            (_, Arch::Arm64) => "max,pauth-impdef=on".into(),
        };
        let mut board = String::from(match self.kernel.arch {
            Arch::X86_64 => "pc",
            Arch::Arm64 => "virt,gic-version=max",
        });
        if !self.machine.nvdimms.is_empty() {
            board += ",nvdimm=on";
        }
        if self.machine.nodes == 1 {
            board += ",memory-backend=ram0";
        }
        let accel = if self.clock == Clock::Kvm {
            "kvm"
        } else {
            "tcg"
        };
        // No socket may span two nodes.
        let Machine { cpus, nodes, .. } = *self.machine;
        let sockets = if cpus % nodes == 0 { nodes } else { cpus };
        let mut options = vec![
            ("-machine", board),
            ("-accel", accel.into()),
            ("-cpu", cpu),
            ("-smp", format!("{cpus},sockets={sockets}")),
        ];
        if self.clock == Clock::Kvm {
            // The vCPUs' threads are pinned by their names.
            options.push(("-name", "pageinit,debug-threads=on".into()));
        }
        if self.clock == Clock::Icount {
            options.push(("-icount", "shift=0,sleep=off".into()));
        }
        options
    }

    fn memory(&self) -> Arguments {
        let machine = self.machine;
        let mut size = format!("{}M", machine.memory() >> 20);
        if let slots @ 1.. = machine.nvdimms.len() {
            size += &format!(",slots={slots}");
        }
        if machine.max_memory() > machine.memory() {
            size += &format!(",maxmem={}M", machine.max_memory() >> 20);
        }
        let mut options = vec![("-m", size)];
        for node in 0..machine.nodes {
            options.push((
                "-object",
                self.sparse_memory(&format!("ram{node}"), machine.node_memory),
            ));
            if machine.nodes > 1 {
                let first_cpu = |node| node * machine.cpus / machine.nodes;
                let cpus = format!("{}-{}", first_cpu(node), first_cpu(node + 1) - 1);
                options.push((
                    "-numa",
                    format!("node,nodeid={node},cpus={cpus},memdev=ram{node}"),
                ));
            }
        }
        options
    }

    fn nvdimms(&self) -> Arguments {
        let machine = self.machine;
        let mut options = Vec::new();
        // Linux numbers the regions from the last NVDIMM that QEMU was given.
        for (slot, nvdimm) in machine.nvdimms.iter().enumerate().rev() {
            let slot = slot as u32;
            let (id, size) = (format!("pmem{slot}"), nvdimm.size + nvdimm.label_size);
            let backend = match &nvdimm.file {
                None => self.sparse_memory(&id, size),
                Some(image) => self.file_memory(&id, image),
            };
            let node = machine.nodes - 1 - slot % machine.nodes;
            let labels = nvdimm.label_size >> 10;
            let device = format!("nvdimm,memdev={id},slot={slot},node={node},label-size={labels}K");
            options.extend([("-object", backend), ("-device", device)]);
        }
        // Only ACPI describes NVDIMMs, and arm64 has ACPI only under UEFI.
        if self.kernel.arch == Arch::Arm64 && !options.is_empty() {
            let firmware = self
                .kernel
                .tree
                .join("usr/share/qemu-efi-aarch64/QEMU_EFI.fd");
            options.push(("-bios", firmware.display().to_string()));
        }
        options
    }

    fn virtio_pmems(&self) -> Arguments {
        let mut options = Vec::new();
        for (number, image) in self.machine.virtio_pmems.iter().enumerate() {
            let id = format!("virtio-pmem{number}");
            // By itself QEMU aligns a file to a page, which is too little for Linux.
            options.push(("-object", self.file_memory(&id, image) + ",align=2M"));
            options.push(("-device", format!("virtio-pmem-pci,memdev={id}")));
        }
        options
    }

    /// Memory that costs the host only what the guest touches.
    fn sparse_memory(&self, id: &str, size: u64) -> String {
        let mut backend = format!(
            "memory-backend-ram,id={id},size={}K,reserve=off",
            size >> 10
        );
        if self.clock == Clock::Kvm {
            // The host would merge poisoned or zeroed pages, and each write would then fault.
            backend += ",merge=off";
        }
        if let Some(node) = self.host_node {
            backend += &format!(",host-nodes={node},policy=preferred");
        }
        backend
    }

    fn file_memory(&self, id: &str, image: &Image) -> String {
        let sharing = if self.machine.overwrite {
            "share=on"
        } else {
            "share=off,readonly=on,rom=off,reserve=off"
        };
        let (size, path) = (image.size >> 10, escape(&image.path));
        format!("memory-backend-file,id={id},size={size}K,mem-path={path},merge=off,{sharing}")
    }

    fn ports(&self, files: Files) -> Arguments {
        let mut options = vec![
            ("-display", "none".into()),
            (
                "-chardev",
                format!("socket,id=console,fd={}", files.console),
            ),
            ("-serial", "chardev:console".into()),
            ("-device", "virtio-serial-pci,max_ports=2".into()),
            ("-chardev", format!("socket,id=agent,fd={}", files.agent)),
            (
                "-device",
                format!("virtserialport,chardev=agent,nr=1,name={PORT_NAME}"),
            ),
        ];
        if self.terminal {
            options.push(("-chardev", "stdio,id=terminal,signal=off".into()));
            // A device of its own, since the agent resets the other after a suspend.
            options.push(("-device", "virtio-serial-pci,id=tty,max_ports=2".into()));
            options.push(("-device", "virtconsole,bus=tty.0,chardev=terminal".into()));
        }
        options
    }

    fn kernel_arguments(&self) -> String {
        let console = match self.kernel.arch {
            Arch::X86_64 => "ttyS0",
            Arch::Arm64 => "ttyAMA0",
        };
        let clock = self.clock.name();
        let mut words = vec![format!(
            "console={console} loglevel=5 panic=-1 pageinit_guest.clock={clock}"
        )];
        // The crypto self-tests outlast the boot, and would share a CPU with the first bind.
        words.push("cryptomgr.notests=1".into());
        if self.clock != Clock::Kvm && self.kernel.arch == Arch::X86_64 {
            // An emulator on a busy host misses the deadline of this early check.
            words.push("no_timer_check".into());
        }
        if self.clock == Clock::Tcg && self.kernel.arch == Arch::X86_64 {
            // All CPUs read the host's counter. Comparing and timing them only spins.
            words.push("tsc=reliable lpj=10000000".into());
        }
        if self.machine.memory() < SMALL_MEMORY {
            // With pmem above 4G the kernel would set 64M aside for bounce buffers, which no
            // virtio device uses. And the root file system would be limited to half of the rest.
            words.push("swiotlb=noforce initramfs_options=size=90%".into());
        }
        if self.kernel.label.split(':').next() == Some("debug") {
            words.push("kunit.enable=1".into());
        }
        words.extend_from_slice(&self.append);
        words.join(" ")
    }
}

/// A path as the value of one of QEMU's comma-separated properties.
fn escape(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}

/// A command as a shell would take it.
pub fn quoted(command: &Command) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let plain = |c: char| c.is_ascii_alphanumeric() || "+,-./:=_".contains(c);
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let quote = |word: &std::ffi::OsStr| match word.to_string_lossy() {
        word if word.chars().all(plain) => word.into_owned(),
        word => quoter.quote(&word).expect("NUL is allowed").into_owned(),
    };
    words.map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Boot, Config, Options};

    fn line(clock: Clock, host_node: Option<usize>) -> String {
        let kernel = Kernel {
            label: "stock".into(),
            release: String::new(),
            arch: Arch::X86_64,
            commit: String::new(),
            config: Config::default(),
            qemu_version: String::new(),
            image: "image".into(),
            tree: "tree".into(),
        };
        let options = Options {
            numa: Some(2),
            pmem: vec![1 << 30],
            ..Options::default()
        };
        let qemu = Qemu {
            kernel: &kernel,
            machine: &Machine::new(&options, &Boot::default()).unwrap(),
            clock,
            host_node,
            append: Vec::new(),
            extra: &[],
            terminal: false,
        };
        quoted(&qemu.command(Files {
            initramfs: 3,
            console: 4,
            agent: 5,
        }))
    }

    #[test]
    fn under_kvm_all_memory_is_unmerged_and_on_one_node() {
        let kvm = line(Clock::Kvm, Some(1));
        assert_eq!(kvm.matches("-object").count(), 3);
        assert_eq!(
            kvm.matches("merge=off,host-nodes=1,policy=preferred")
                .count(),
            3
        );
        assert!(kvm.contains("debug-threads=on"));
        assert!(!line(Clock::Kvm, None).contains("host-nodes"));
    }

    #[test]
    fn no_crypto_self_test_disturbs_a_first_bind() {
        assert!(line(Clock::Icount, None).contains(" cryptomgr.notests=1"));
    }
}
