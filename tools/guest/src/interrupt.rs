// SPDX-License-Identifier: GPL-2.0

//! One record of Ctrl-C and its like, for the whole process, and children that end with it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use rustix::io::{fcntl_setfd, FdFlags};
use rustix::process::{getpid, getppid, set_parent_process_death_signal, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::{Failure, Result};

static SIGNAL: OnceLock<Arc<AtomicUsize>> = OnceLock::new();

/// From now on `SIGINT`, `SIGTERM` and `SIGHUP` only make [`requested`] true.
/// Set-up and guests call this themselves.
pub fn install() {
    SIGNAL.get_or_init(|| {
        let latest = Arc::default();
        // A run under nohup must outlive its terminal.
        let hangup = Some(SIGHUP).filter(|&signal| !is_ignored(signal));
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register_usize(signal, Arc::clone(&latest), signal as usize)
                .expect("these signals can be caught");
        }
        latest
    });
}

/// Whether one of those signals has come.
pub fn requested() -> bool {
    signal().is_some()
}

/// Fails if one has, with the status that a shell gives to a process killed by that signal.
pub fn check() -> Result<()> {
    signal().map_or(Ok(()), |number| {
        Err(Failure::new(128 + number, "interrupted"))
    })
}

fn signal() -> Option<u8> {
    let number = SIGNAL.get()?.load(Ordering::Relaxed);
    (number != 0).then_some(number as u8)
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}

/// Has the child get `signal` when the spawning thread ends, and inherit the files `keep`.
pub(crate) fn tie_to_this_thread(command: &mut Command, signal: Signal, keep: Vec<OwnedFd>) {
    let parent = getpid();
    let prepare = move || {
        set_parent_process_death_signal(Some(signal))?;
        if getppid() != Some(parent) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(keep
            .iter()
            .try_for_each(|file| fcntl_setfd(file, FdFlags::empty()))?)
    };
    // SAFETY: `prepare` makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(prepare) };
}
