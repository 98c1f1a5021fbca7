// SPDX-License-Identifier: GPL-2.0

//! The user's command in the user's image, under each setting.
//!
//! One guest surveys the image. Then each setting gets a guest of its own, since the host keeps
//! memory that a guest has touched.

mod advice;
mod file;
mod host;
pub mod inside;
mod survey;
mod text;

use std::ffi::OsString;
use std::path::Path;

use pageinit_guest::{Boot, Guest, Kernel, Module, Options};
use pageinit_results::{Clock, Unit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::advice::Advice;
use self::file::{FileSystem, Image};
use self::host::Host;
use self::survey::Survey;
use super::setting::Setting;
use super::{DEFAULT_MEMORY, STEP};
use crate::failure::{Context, Failure, Result};
use crate::print;

/// What the host asks of one guest.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Job {
    task: Task,
    file_system: FileSystem,
    /// The warm runs, which follow the cold one.
    rounds: u32,
    memory: u64,
    free_page_reporting: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Task {
    Survey,
    Measure(Setting),
}

/// Times are on the guest's clock. RAM is that of the whole guest, after the last run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Figures {
    /// The load of the module, the bind, the mount and the command's first `exec()`.
    first_program: u64,
    cold: u64,
    /// The median.
    warm: u64,
    guest_ram_bytes: u64,
    host_ram_bytes: u64,
    /// Not known if the module does not count them.
    refaults: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Measured(Figures),
    DoesNotFit(String),
    /// The status is as a shell gives it.
    CommandFailed {
        status: u8,
        stderr: String,
    },
    Error(String),
}

#[derive(Debug, Serialize)]
struct Row {
    #[serde(skip)]
    setting: Setting,
    name: String,
    /// What was written to the `hook` file.
    hook: String,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Row {
    fn new(setting: Setting, outcome: Outcome) -> Self {
        Self {
            setting,
            name: setting.to_string(),
            hook: setting.request(),
            outcome,
        }
    }

    fn figures(&self) -> Option<&Figures> {
        match &self.outcome {
            Outcome::Measured(figures) => Some(figures),
            _ => None,
        }
    }

    fn failure(&self) -> Option<Failure> {
        let cause = match &self.outcome {
            Outcome::Measured(_) | Outcome::DoesNotFit(_) => return None,
            Outcome::CommandFailed { status, stderr } => {
                format!("the command ended with status {status}\n{stderr}")
            }
            Outcome::Error(cause) => cause.clone(),
        };
        let name = &self.name;
        Some(Failure::unable(format!("{name}: {}", cause.trim_end())))
    }

    /// Whether the command fails by itself. One that a signal ended may only have lacked RAM.
    fn is_hopeless(&self) -> bool {
        let exited = matches!(self.outcome, Outcome::CommandFailed { status: ..128, .. });
        exited && self.setting == Setting::KernelAlone
    }
}

/// What the user asked for.
pub struct Request<'a> {
    pub image: &'a Path,
    pub command: &'a [OsString],
    pub caps: &'a [u64],
    pub rounds: u32,
    pub options: &'a Options,
}

#[derive(Debug, Serialize)]
pub struct ImageScan {
    image: String,
    file_system: FileSystem,
    size: u64,
    files: Survey,
    command: Vec<String>,
    kernel: String,
    built_in: bool,
    memory: u64,
    free_page_reporting: bool,
    clock: Clock,
    unit: Unit,
    rounds: u32,
    rows: Vec<Row>,
    advice: Option<Advice>,
}

/// Boots guests that differ only in their job.
struct Guests<'a> {
    guest: Guest,
    built_in: bool,
    command: &'a [OsString],
}

impl Guests<'_> {
    /// The guest's answer and its RAM on the host. The outer error is the guest's own failure.
    fn ask<T: DeserializeOwned>(&self, job: &Job) -> Result<Option<(Result<T>, u64)>> {
        let host = Host::new()?;
        let json = serde_json::to_string(job).or_cannot("write JSON")?;
        let words = ["pageinit", "scan-image-inside", &json, "--"].map(OsString::from);
        let boot = Boot {
            command: [&words, self.command].concat(),
            // The device is first bound at boot, where its struct pages might not fit.
            append: vec!["pageinit.hook=overcommit".into()],
            qemu: host.qemu_arguments(),
            module: if self.built_in {
                Module::Absent
            } else {
                Module::Loaded
            },
            ..Boot::default()
        };
        let mut heard = None;
        let status = self.guest.run_lines(&boot, |line| {
            match serde_json::from_str::<Result<T>>(line) {
                Ok(answer) => heard = Some((answer, host.resident(job.memory), host.release())),
                Err(_) => print::message(line),
            }
        })?;
        if status != 0 {
            return Err(Failure::unable(format!(
                "the scan in the guest ended with status {status}"
            )));
        }
        let Some((answer, resident, _port)) = heard else {
            return Ok(None);
        };
        Ok(Some((answer, resident?)))
    }

    fn measure(&self, job: &Job) -> Result<Outcome> {
        let heard = self.ask(job)?.ok_or("it gave no answer");
        Ok(match heard.or_cannot("measure in the guest")? {
            (Ok(Outcome::Measured(figures)), host_ram_bytes) => Outcome::Measured(Figures {
                host_ram_bytes,
                ..figures
            }),
            (Ok(outcome), _) => outcome,
            (Err(failure), _) => Outcome::Error(failure.message),
        })
    }
}

fn require_dax(kernel: &Kernel, file_system: FileSystem) -> Result<()> {
    let driver = format!("CONFIG_{}_FS", file_system.name().to_uppercase());
    for option in [&driver, "CONFIG_FS_DAX"] {
        if !kernel.config.enabled(option) {
            return Err(Failure::refused(format!(
                "the kernel {} lacks {option}, which this image needs",
                kernel.label
            )));
        }
    }
    Ok(())
}

impl ImageScan {
    /// Returns what was measured beside how it ended, or nothing after `--dry-run`.
    pub fn measure(request: &Request) -> Result<Option<(Self, Result<()>)>> {
        let mut image = Image::open(request.image)?;
        let file_system = image.file_system;
        let mut options = request.options.clone();
        let memory = *options.memory.get_or_insert(DEFAULT_MEMORY);
        let kernel = options.kernels()?.remove(0);
        require_dax(&kernel, file_system)?;
        // The temporary directory is often in RAM.
        options.virtio_pmem = vec![image.for_qemu(&pageinit_guest::cache())?];
        let guests = Guests {
            guest: Guest::new(&options, &kernel)?,
            built_in: kernel.has_pageinit(),
            command: request.command,
        };
        let mut job = Job {
            task: Task::Survey,
            file_system,
            rounds: request.rounds,
            memory: memory.next_multiple_of(STEP),
            free_page_reporting: kernel.config.enabled("CONFIG_VIRTIO_BALLOON"),
        };

        print::message("looking at the image");
        let Some((survey, _)) = guests.ask::<Survey>(&job)? else {
            return Ok(None);
        };
        let name = image.path.display().to_string();
        let about_image = |it: Failure| Failure::new(it.status, format!("--image {name}: {it}"));
        let files = survey.map_err(about_image)?;
        if let Some(why) = files.obstacle(file_system) {
            return Err(about_image(Failure::refused(why)));
        }

        let mut rows = Vec::<Row>::new();
        let mut crash = None;
        for setting in Setting::all(request.caps) {
            print::message(format_args!("running the command: {setting}"));
            job.task = Task::Measure(setting);
            match guests.measure(&job) {
                Ok(outcome) => rows.push(Row::new(setting, outcome)),
                Err(failure) => crash = Some(failure),
            }
            if crash.is_some() || rows.iter().any(Row::is_hopeless) {
                break;
            }
        }
        if let (Some(failure), []) = (&crash, &rows[..]) {
            return Err(failure.clone());
        }
        let failure = crash.or_else(|| rows.iter().find_map(Row::failure));

        let clock = Clock::from(guests.guest.clock().name());
        let words = request.command.iter();
        let scan = Self {
            advice: Advice::of(&rows, &clock),
            image: name,
            file_system,
            size: image.size,
            files,
            command: words.map(|word| word.to_string_lossy().into()).collect(),
            kernel: kernel.release,
            built_in: guests.built_in,
            memory: job.memory,
            free_page_reporting: job.free_page_reporting,
            unit: clock.unit(),
            clock,
            rounds: job.rounds,
            rows,
        };
        Ok(Some((scan, failure.map_or(Ok(()), Err))))
    }
}
