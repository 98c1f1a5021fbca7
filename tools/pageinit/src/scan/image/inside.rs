// SPDX-License-Identifier: GPL-2.0

//! The guest's part. It does one job, prints the answer as a line of JSON, and waits for the host.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use pageinit_results::Record;
use serde::Serialize;

use super::file::FileSystem;
use super::survey::Survey;
use super::{host, Figures, Job, Outcome, Task};
use crate::failure::{Context, Failure, Result};
use crate::print;
use crate::scan::guest::{does_not_fit, execute, require_own_guest, settle};
use crate::scan::setting::{check_lazy, Setting};
use crate::system::kmsg::Log;
use crate::system::module::SYSFS;
use crate::system::nvdimm::Device;
use crate::system::{self, free_memory};
use crate::units::MIB;

const ROOT: &str = "/mnt";
/// A guest whose kernel has pageinit built in lacks this.
const MODULE: &str = "/pageinit.ko";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The bytes that are shown of what a failed command wrote to its standard error.
const ERROR_TAIL: u64 = 2000;

pub fn run(job: &str, command: &[OsString]) -> Result<()> {
    require_own_guest()?;
    let job: Job = serde_json::from_str(job).or_cannot("read the job")?;
    match job.task {
        Task::Survey => answer(survey(job.file_system)),
        Task::Measure(setting) => answer(measure(&job, setting, command)),
    }
}

fn answer(answer: Result<impl Serialize>) -> Result<()> {
    // The port drops what comes before it is open.
    let port = File::open(host::PORT).or_cannot(format_args!("open {}", host::PORT))?;
    print::output(serde_json::to_string(&answer).or_cannot("write JSON")? + "\n")?;
    let released = BufReader::new(port).read_line(&mut String::new());
    released.map(drop).or_cannot("wait for the host")
}

/// The image's writes stay in QEMU's memory.
fn mount(file_system: FileSystem) -> Result<()> {
    let options = match file_system {
        FileSystem::Erofs => "dax=always,ro",
        FileSystem::Ext4 => "dax=always,noatime,noinit_itable",
        FileSystem::Xfs => "dax=always,noatime",
    };
    let name = file_system.name();
    execute("mount", &["-t", name, "-o", options, "/dev/pmem0", ROOT])
}

fn survey(file_system: FileSystem) -> Result<Survey> {
    execute("modprobe", &[file_system.name()])?;
    let mut log = Log::from_now()?;
    if mount(file_system).is_err() {
        let lines = Vec::from_iter(log.drain().into_iter().map(|line| line.text));
        return Err(Failure::refused(format!(
            "the kernel cannot mount it with DAX ({}); if it is not damaged, {}",
            lines.join("; "),
            file_system.remedy()
        )));
    }
    Survey::of(ROOT.as_ref()).map_err(|cause| Failure::refused(format!("it is damaged: {cause}")))
}

fn set_hook(setting: Setting) -> Result<()> {
    let request = setting.request();
    if system::write(format!("{SYSFS}/hook"), &request).is_ok() {
        return Ok(());
    }
    Err(Failure::unable(system::read(format!("{SYSFS}/error"))?))
}

fn records(file: &str) -> Result<Vec<Record>> {
    Ok(Record::all(&system::read(format!("{SYSFS}/{file}"))?))
}

fn measure(job: &Job, setting: Setting, command: &[OsString]) -> Result<Outcome> {
    // Undo what the boot did, so that the clock can see it done again.
    let device = Device::find("pmem0")?;
    let is_module = Path::new(MODULE).exists();
    execute("modprobe", &[job.file_system.name()])?;
    device.unbind()?;
    set_hook(Setting::KernelAlone)?;
    if is_module {
        execute("rmmod", &["pageinit"])?;
    }
    settle()?;
    let uses_pageinit = setting != Setting::KernelAlone;
    if !uses_pageinit {
        if let Some(why) = does_not_fit(&device, free_memory()?) {
            return Ok(Outcome::DoesNotFit(why));
        }
    }

    let start = Instant::now();
    if uses_pageinit {
        if is_module {
            execute("insmod", &[MODULE])?;
        }
        set_hook(setting)?;
    }
    device.bind()?;
    mount(job.file_system)?;
    let mounted = start.elapsed();

    if uses_pageinit {
        let bind = records("binds")?.pop().unwrap_or_default();
        // The figures of an image that is too small to be lazy are still its answer.
        if bind.get("reason") != Some("small") {
            check_lazy(&bind)?;
        }
    }
    mount_the_rest()?;
    let mut runs = Vec::new();
    for _ in 0..=job.rounds {
        match run_command(command)? {
            Ok(run) => runs.push(run),
            Err(failed) => return Ok(failed),
        }
    }
    report_free_pages(job)?;

    let ranges = if uses_pageinit {
        records("lazy")?
    } else {
        Vec::new()
    };
    let refaults = ranges.iter().map(|it| it.number("refaults").ok()).sum();
    let nanoseconds = |time: Duration| time.as_nanos() as u64;
    let mut warm = Vec::from_iter(runs[1..].iter().map(|run| run.ended));
    warm.sort();
    Ok(Outcome::Measured(Figures {
        first_program: nanoseconds(mounted + runs[0].started),
        cold: nanoseconds(runs[0].ended),
        warm: nanoseconds(warm[warm.len() / 2]),
        guest_ram_bytes: job.memory - free_memory()?,
        host_ram_bytes: 0,
        refaults,
    }))
}

/// Mounts what programs expect, where the image has a place for it. No file of the image is hidden.
fn mount_the_rest() -> Result<()> {
    for (name, how) in [
        ("proc", ["--bind", "/proc"]),
        ("sys", ["--bind", "/sys"]),
        ("dev", ["--rbind", "/dev"]),
        ("tmp", ["-ttmpfs", "tmpfs"]),
        ("run", ["-ttmpfs", "tmpfs"]),
    ] {
        let place = format!("{ROOT}/{name}");
        if !fs::symlink_metadata(&place).is_ok_and(|it| it.is_dir()) {
            continue;
        }
        let is_tmpfs = how[1] == "tmpfs";
        if is_tmpfs && !system::entries(&place, "").is_empty() {
            continue;
        }
        execute("mount", &[how[0], how[1], &place])?;
    }
    Ok(())
}

/// One run of the command, timed from before its fork.
struct Run {
    /// Until its `exec()` was done.
    started: Duration,
    ended: Duration,
}

fn enter_root() -> io::Result<()> {
    rustix::process::chroot(ROOT)?;
    Ok(rustix::process::chdir("/")?)
}

/// Runs the command in the image. The inner error is the command's own.
fn run_command(words: &[OsString]) -> Result<Result<Run, Outcome>> {
    let [program, arguments @ ..] = words else {
        return Err(Failure::refused("there is no command"));
    };
    let mut errors = tempfile::tempfile().or_cannot("make a temporary file")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear();
    command.envs([("PATH", PATH), ("HOME", "/root")]);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(errors.try_clone().or_cannot("share a temporary file")?);
    // SAFETY: The function makes two system calls. Paths this short are not allocated.
    unsafe { command.pre_exec(enter_root) };

    let start = Instant::now();
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(cause) => {
            return Ok(Err(Outcome::CommandFailed {
                status: 126 + u8::from(cause.kind() == io::ErrorKind::NotFound),
                stderr: format!("{}: {cause}", program.to_string_lossy()),
            }))
        }
    };
    let started = start.elapsed();
    let status = child.wait().or_cannot("wait for the command")?;
    let ended = start.elapsed();
    if status.success() {
        return Ok(Ok(Run { started, ended }));
    }
    let signal = status.signal().unwrap_or_default();
    Ok(Err(Outcome::CommandFailed {
        status: status.code().unwrap_or(128 + signal) as u8,
        stderr: tail(&mut errors).or_cannot("read the command's errors")?,
    }))
}

fn tail(file: &mut File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(ERROR_TAIL);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(ERROR_TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

/// Lets the host take back the guest's free memory, if the kernel can report it.
fn report_free_pages(job: &Job) -> Result<()> {
    /// The kernel makes a pass this often, and reports at least 256 MiB or a sixteenth in each.
    const PERIOD: Duration = Duration::from_secs(2);
    const COMPACT: &str = "/proc/sys/vm/compact_memory";
    if !job.free_page_reporting {
        return Ok(());
    }
    // Only whole free blocks are reported, and chance decides how many the boot has left.
    if Path::new(COMPACT).exists() {
        system::write(COMPACT, "1").or_cannot("compact memory")?;
    }
    execute("modprobe", &["virtio_balloon"])?;
    let passes = job.memory.div_ceil(256 * MIB).min(16) as u32;
    sleep(PERIOD * (passes + 2) + PERIOD / 2);
    Ok(())
}
