// SPDX-License-Identifier: GPL-2.0

//! The few system calls that the standard library lacks.

use std::ffi::CString;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

/// Has the child get `signal` when the spawning thread ends, and inherit the files `keep`.
pub fn tie_to_this_thread(command: &mut Command, signal: libc::c_int, keep: Vec<RawFd>) {
    let parent = std::process::id();
    let prepare = move || {
        // SAFETY: This `prctl` takes only integers.
        check(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal as libc::c_ulong) })?;
        if std::os::unix::process::parent_id() != parent {
            return Err(io::ErrorKind::Interrupted.into());
        }
        // SAFETY: `F_SETFD` takes only integers, and changes only the child's copy.
        let inherit = |&fd| check(unsafe { libc::fcntl(fd, libc::F_SETFD, 0) });
        keep.iter().try_for_each(inherit)
    };
    // SAFETY: `prepare` makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(prepare) };
}

/// Asks a child that has not been waited for to stop.
pub fn terminate(child: &Child) {
    // SAFETY: `kill` takes only integers.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
}

/// The same for the whole process group that the child leads.
pub fn terminate_group(child: &Child) {
    // SAFETY: `killpg` takes only integers.
    unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGTERM) };
}

/// Whether this process ignores `signal`.
pub fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: `sigaction` holds only integers and optional pointers, for which zero is valid.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: With no new action, the call only writes the current one to `action`.
    unsafe { libc::sigaction(signal, std::ptr::null(), &mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

/// Whether reading standard input would stop this process, as a background job's.
pub fn stdin_is_anothers_terminal() -> bool {
    // SAFETY: Both calls take only integers.
    let (foreground, ours) = unsafe { (libc::tcgetpgrp(0), libc::getpgrp()) };
    foreground >= 0 && foreground != ours
}

/// The rows and columns of the terminal on standard input, or zeros.
pub fn terminal_size() -> (u16, u16) {
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: `TIOCGWINSZ` writes one `winsize`, or nothing.
    unsafe { libc::ioctl(0, libc::TIOCGWINSZ, &mut size) };
    (size.ws_row, size.ws_col)
}

/// The bytes that this user can still write to the file system of `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut stats = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: `path` ends in a NUL, and `stats` has room for the answer.
    check(unsafe { libc::statvfs(path.as_ptr(), stats.as_mut_ptr()) })?;
    // SAFETY: The call succeeded, so it filled `stats`.
    let stats = unsafe { stats.assume_init() };
    Ok(stats.f_bavail * stats.f_frsize)
}

fn check(result: libc::c_int) -> io::Result<()> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
