// SPDX-License-Identifier: GPL-2.0

//! Boots a kernel to run one command.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Once, OnceLock};
use std::time::Duration;

use rustix::process::getpgrp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

use crate::initramfs::{self, Initramfs};
use crate::kvm::{self, Trials};
use crate::machine::Machine;
use crate::placement::Placement;
use crate::qemu::{self, Files, Qemu};
use crate::session::{self, Settings};
use crate::wire::Message;
use crate::{
    agent, project, Accel, Arch, Boot, Clock, Context, Failure, Kernel, Module, Need, Options,
    Result,
};

/// How long, and how often, a guest may try to reach its command.
#[derive(Clone, Copy)]
struct Patience {
    boot_time: Duration,
    boots: usize,
}

const USUAL: Patience = Patience {
    boot_time: Duration::from_secs(900),
    boots: 3,
};
/// The stock kernel reaches init in a few seconds, and in a minute on a very busy host.
const STALL_TIME: Duration = Duration::from_secs(120);
/// The limit for the trial of KVM, under which a boot takes a second or two.
const TRIAL_TIME: Duration = Duration::from_secs(15);
/// The same for `--accel kvm`, which has nothing to fall back on.
const PATIENT_TRIAL_TIME: Duration = STALL_TIME;

impl Options {
    /// Refuses bad options, before any time goes into set-up.
    pub fn check(&self) -> Result<()> {
        Machine::new(self, &Boot::default())?;
        self.arch.map_or(Ok(()), |arch| self.check_devices(arch))?;
        self.open_console()?;
        self.copy.iter().try_for_each(initramfs::check)
    }

    fn check_devices(&self, arch: Arch) -> Result<()> {
        if arch == Arch::Arm64 && !self.virtio_pmem.is_empty() {
            return Err(Failure::refused("QEMU has --virtio-pmem only for x86_64"));
        }
        Ok(())
    }

    fn open_console(&self) -> Result<Option<File>> {
        let open = |path: &PathBuf| {
            let file = File::options().create(true).append(true).open(path);
            file.map_err(|cause| Failure::refused(format!("--console {}: {cause}", path.display())))
        };
        let path = self.console.as_ref().filter(|_| !self.dry_run);
        path.map(open).transpose()
    }

    /// Each `--kernel` in order, or the stock kernel. Downloads and builds what is missing.
    pub fn kernels(&self) -> Result<Vec<Kernel>> {
        self.check()?;
        if self.kernel.is_empty() {
            return Ok(vec![Kernel::resolve("stock", self.arch)?]);
        }
        let resolve = |name: &String| Kernel::resolve(name, self.arch);
        self.kernel.iter().map(resolve).collect()
    }
}

/// A kernel with the user's options and a settled clock, ready to boot any number of times.
#[derive(Clone, Debug)]
pub struct Guest {
    options: Options,
    kernel: Kernel,
    clock: Clock,
    host: RefCell<BTreeMap<String, String>>,
}

impl Guest {
    /// Settles the clock. Until a guest has booted under KVM here, that may take a trial boot.
    pub fn new(options: &Options, kernel: &Kernel) -> Result<Self> {
        static EXPLAINED: Once = Once::new();
        let clock = match options.accel {
            Accel::Tcg => Clock::Tcg,
            Accel::Icount => Clock::Icount,
            Accel::Kvm if options.dry_run => Clock::Kvm,
            accel => match kvm_status(options, kernel)? {
                Ok(()) => Clock::Kvm,
                Err(why) if accel == Accel::Kvm => {
                    return Err(Failure::unable(format!(
                        "KVM cannot be used: {why}; see `pageinit doctor`, or use --accel tcg"
                    )));
                }
                Err(why) => {
                    EXPLAINED.call_once(|| explain_fallback(&why));
                    Clock::Tcg
                }
            },
        };
        Ok(Self {
            options: options.clone(),
            kernel: kernel.clone(),
            clock,
            host: RefCell::default(),
        })
    }

    /// The kernel that this boots.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// What the guest's nanosecond means.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The state of the host at the latest boot under KVM, for the results.
    pub fn host_facts(&self) -> BTreeMap<String, String> {
        self.host.borrow().clone()
    }

    /// Under KVM, refuses a guest that the host cannot address, and chooses the host's CPUs.
    fn place(&self, machine: &Machine, boot: &Boot) -> Result<Placement> {
        static EXPLAINED: Once = Once::new();
        if self.clock != Clock::Kvm {
            return Ok(Placement::default());
        }
        machine.check_addresses(boot.free_addresses, &project::read("/proc/cpuinfo"))?;
        let placement = Placement::new(machine.cpus);
        if placement.is_empty() {
            EXPLAINED.call_once(|| {
                eprintln!(
                "pageinit: no {} free cores of one kind on one node, so the vCPUs are not pinned",
                machine.cpus
            )
            });
        }
        self.host.replace(placement.facts());
        Ok(placement)
    }

    /// Boots once, writes the command's output as it comes, and returns its exit status.
    ///
    /// With `--dry-run` it prints QEMU's command line on this process's standard output
    /// instead, and returns 0.
    pub fn run(&self, boot: &Boot, stdout: &mut dyn Write, stderr: &mut dyn Write) -> Result<u8> {
        self.start(boot, USUAL, &mut |message| match message {
            Message::Stdout(data) => stdout.write_all(&data).and_then(|()| stdout.flush()),
            Message::Stderr(data) => stderr.write_all(&data).and_then(|()| stderr.flush()),
            _ => Ok(()),
        })
    }

    /// Like [`Self::run`], but calls `line` for each whole line of standard output, and
    /// passes standard error on.
    pub fn run_lines(&self, boot: &Boot, mut line: impl FnMut(&str)) -> Result<u8> {
        let mut pending = Vec::new();
        self.start(boot, USUAL, &mut |message| match message {
            Message::Stdout(data) => {
                for piece in data.split_inclusive(|&byte| byte == b'\n') {
                    pending.extend_from_slice(piece);
                    if let Some(whole) = pending.strip_suffix(b"\n") {
                        line(&String::from_utf8_lossy(whole));
                        pending.clear();
                    }
                }
                Ok(())
            }
            Message::Stderr(data) => io::stderr().write_all(&data),
            _ => Ok(()),
        })
    }

    fn start(
        &self,
        boot: &Boot,
        patience: Patience,
        output: &mut dyn FnMut(Message) -> io::Result<()>,
    ) -> Result<u8> {
        let options = &self.options;
        let machine = Machine::new(options, boot)?;
        let needs = [
            (Need::Module, self.module(boot) != Module::Absent),
            (Need::Pmem, !machine.nvdimms.is_empty()),
            (Need::VirtioPmem, !machine.virtio_pmems.is_empty()),
        ];
        let needs: Vec<_> = needs.iter().filter(|it| it.1).map(|it| it.0).collect();
        options.check_devices(self.kernel.arch)?;
        self.kernel.require(&needs)?;
        let mut append = [&boot.append[..], &options.append].concat();
        if self.kernel.has_pageinit() {
            let words = options
                .module_args
                .iter()
                .flat_map(|it| it.split_whitespace());
            append.extend(words.map(|word| format!("pageinit.{word}")));
        } else if self.module(boot) != Module::Loaded && !options.module_args.is_empty() {
            static EXPLAINED: Once = Once::new();
            EXPLAINED.call_once(|| {
                eprintln!(
                    "pageinit: warning: --module-args has no effect: this guest loads no module"
                );
            });
        }
        let placement = self.place(&machine, boot)?;
        // A background job that reads its terminal is stopped.
        let stdin = boot.stdin && !tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp());
        let extra = [&boot.qemu[..], &options.qemu_arg].concat();
        let qemu = Qemu {
            kernel: &self.kernel,
            machine: &machine,
            clock: self.clock,
            host_node: placement.node(),
            append,
            extra: &extra,
            terminal: stdin && boot.command.is_empty() && io::stdin().is_terminal(),
        };
        if options.dry_run {
            let command = qemu.command(Files {
                initramfs: 3,
                console: 4,
                agent: 5,
            });
            writeln!(io::stdout(), "{}", qemu::quoted(&command)).or_cannot("print")?;
            return Ok(0);
        }
        // Emulated CPUs on a busy host can hang as they start. Debian's kernel is not at fault.
        let may_stall = self.clock == Clock::Tcg && self.kernel.label.starts_with("stock");
        let settings = Settings {
            boots: patience.boots,
            boot_time: patience.boot_time,
            stall_time: may_stall.then_some(STALL_TIME),
            timeout: options.timeout,
            stdin: stdin && !qemu.terminal,
            placement,
            log: options.open_console()?,
        };
        let initramfs = self.initramfs(boot, &qemu)?;
        let metadata = initramfs.metadata().or_cannot("read the initramfs")?;
        machine.check_initramfs(metadata.len())?;
        session::run(&qemu, &initramfs, settings, output)
    }

    fn module(&self, boot: &Boot) -> Module {
        match boot.module {
            _ if self.options.no_module || self.kernel.has_pageinit() => Module::Absent,
            Module::Loaded if self.options.no_load => Module::Present,
            module => module,
        }
    }

    /// Builds what is out of date, and gathers the guest's files.
    fn initramfs(&self, boot: &Boot, qemu: &Qemu) -> Result<File> {
        let (arch, label) = (self.kernel.arch, self.kernel.label.as_str());
        let mut parameters = self.options.module_args.iter().flat_map(|it| it.split(' '));
        let plants_faults = parameters.any(|word| word.starts_with("fault="));
        let verb = match self.module(boot) {
            Module::Absent => "files",
            _ if boot.custom.is_some() => "files",
            _ if plants_faults => "files-with-faults",
            _ => "files-with-module",
        };
        let files = project::set_up(&[verb, arch.name(), label])?;
        let archives = [files.get("userland")?, files.get("modules")?];
        // A static build of this very program saves asking cargo.
        let pageinit: PathBuf = if arch == Arch::HOST && cfg!(target_feature = "crt-static") {
            "/proc/self/exe".into()
        } else {
            project::set_up(&["command", arch.name()])?.get("pageinit")?
        };
        let mut programs = vec![
            (files.get("init")?, "/init"),
            (files.get("rdma")?, "/usr/bin/pageinit-rdma"),
            (pageinit, "/usr/bin/pageinit"),
        ];
        if let Some(file) = boot.custom.as_ref().map(|path| path.to_string_lossy()) {
            let built = project::set_up(&["custom", arch.name(), label, &file]);
            let built = built.map_err(|failure| match failure.status {
                Failure::REFUSED => Failure::refused(format!("cannot use --custom {file}")),
                _ => failure,
            });
            programs.push((built?.get("module")?, "/pageinit.ko"));
        }
        let gather = || {
            let mut initramfs = Initramfs::new(&archives)?;
            for (host, guest) in &programs {
                initramfs.copy(host, guest.as_ref())?;
            }
            initramfs.add(agent::COMMAND, &command_line(boot, qemu.terminal))?;
            initramfs.add(agent::SETTINGS, self.settings(boot, qemu).as_bytes())?;
            io::Result::Ok(initramfs)
        };
        let mut initramfs = gather().or_cannot("write the guest's initramfs")?;
        for copy in &self.options.copy {
            let copied = initramfs.copy(&copy.host, &copy.guest);
            copied.or_cannot(format_args!("copy {}", copy.host.display()))?;
        }
        initramfs.finish().or_cannot("write the guest's initramfs")
    }

    /// The shell variables that `qemu/init` reads.
    fn settings(&self, boot: &Boot, qemu: &Qemu) -> String {
        let nvdimms = &qemu.machine.nvdimms;
        // An NVDIMM's ACPI handle is its slot plus one.
        let blank = (1..).zip(nvdimms).filter(|(_, nvdimm)| nvdimm.blank);
        let blank: Vec<_> = blank.map(|(handle, _)| format!("{handle:#x}")).collect();
        let (rows, columns) = tcgetwinsize(io::stdin()).map_or((0, 0), |it| (it.ws_row, it.ws_col));
        let quoter = shlex::Quoter::new().allow_nul(true);
        [
            ("LOAD", (self.module(boot) == Module::Loaded).to_string()),
            ("MODULE_ARGS", self.options.module_args.join(" ")),
            ("NVDIMMS", nvdimms.len().to_string()),
            ("VIRTIO_PMEMS", qemu.machine.virtio_pmems.len().to_string()),
            ("BLANK_HANDLES", blank.join(" ")),
            ("TERMINAL", qemu.terminal.to_string()),
            ("TERMINAL_ROWS", rows.to_string()),
            ("TERMINAL_COLUMNS", columns.to_string()),
        ]
        .map(|(name, value)| format!("{name}={}\n", quoter.quote(&value).expect("NUL is allowed")))
        .concat()
    }
}

/// The job's words, each ended by a NUL.
fn command_line(boot: &Boot, terminal: bool) -> Vec<u8> {
    let shell = if terminal {
        "sh\0-c\0exec setsid -wc bash -i <>/dev/hvc0 >&0 2>&0\0"
    } else {
        "bash\0"
    };
    if boot.command.is_empty() {
        return shell.into();
    }
    let words = boot.command.iter();
    words
        .flat_map(|word| [word.as_bytes(), b"\0"].concat())
        .collect()
}

/// Judges KVM by a boot, since `/dev/kvm` may open on a machine where no guest survives.
fn kvm_status(options: &Options, kernel: &Kernel) -> Result<kvm::Status> {
    // One answer for the whole process, so that all of its guests have the same clock.
    static SETTLED: OnceLock<kvm::Status> = OnceLock::new();
    if let Err(why) = kvm::is_possible(kernel.arch) {
        return Ok(Err(why));
    }
    if let Some(status) = SETTLED.get() {
        return Ok(status.clone());
    }
    let status = match (Trials::cached().verdict(), options.accel) {
        (Some(Ok(())), _) => Ok(()),
        (_, Accel::Kvm) => try_kvm(kernel, options.timeout.unwrap_or(PATIENT_TRIAL_TIME))?,
        (Some(failed), _) => failed,
        (None, _) => try_kvm(kernel, TRIAL_TIME)?,
    };
    Ok(SETTLED.get_or_init(|| status).clone())
}

fn try_kvm(kernel: &Kernel, limit: Duration) -> Result<kvm::Status> {
    let limit = limit.min(USUAL.boot_time);
    // A failed set-up says nothing about KVM.
    project::set_up(&["files", kernel.arch.name(), &kernel.label])?;
    eprintln!("pageinit: trying whether a guest boots under KVM, for up to {limit:?}");
    let guest = Guest {
        options: Options::default(),
        kernel: kernel.clone(),
        clock: Clock::Kvm,
        host: RefCell::default(),
    };
    let boot = Boot {
        command: vec!["true".into()],
        module: Module::Absent,
        ..Boot::default()
    };
    // Trials have their own rule for trying again.
    let once = Patience {
        boot_time: limit,
        boots: 1,
    };
    let status = match guest.start(&boot, once, &mut |_| Ok(())) {
        Ok(_) => Ok(()),
        Err(error) if crate::interrupt::requested() => return Err(error),
        Err(error) => {
            let cause = error.message.lines().next().unwrap_or_default();
            Err(format!("its trial failed: {cause}"))
        }
    };
    // Nor does a kernel under development that may boot nowhere.
    if status.is_ok() || kernel.label.starts_with("stock") {
        Trials::cached().record(&status);
    }
    Ok(status)
}

fn explain_fallback(why: &str) {
    eprintln!(
        "pageinit: no KVM ({why}), so guests are emulated (tcg).\n\
         pageinit: Emulated times show the work saved, not a hardware speed-up."
    );
}

/// `pageinit vm`: runs `command`, or a shell if it is empty, on this process's own streams.
pub fn vm(options: &Options, command: &[OsString]) -> Result<u8> {
    if options.kernel.len() > 1 {
        return Err(Failure::refused("vm boots one kernel; give --kernel once"));
    }
    let boot = Boot {
        stdin: true,
        command: command.to_vec(),
        ..Boot::default()
    };
    let guest = Guest::new(options, &options.kernels()?[0])?;
    guest.run(&boot, &mut io::stdout(), &mut io::stderr())
}
