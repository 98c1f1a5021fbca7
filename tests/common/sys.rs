// SPDX-License-Identifier: GPL-2.0

//! The system calls that `std` lacks.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{ptr, slice};

fn check(result: libc::c_long) -> io::Result<()> {
    match result {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Signals a process, or with a negative `id` a process group, if it still exists.
pub fn kill(id: i32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(id, signal) };
}

/// The size of a base page, in bytes.
pub fn page_size() -> u64 {
    // SAFETY: `sysconf` takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs()
}

/// Keeps the calling thread on one CPU.
pub fn pin_to_cpu(cpu: u32) {
    let mask = 1u64 << cpu;
    // SAFETY: The mask has the stated size, and outlives the call.
    let result = unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, 8, &raw const mask) };
    check(result).expect("sched_setaffinity");
}

/// Puts the calling thread before all ordinary ones.
pub fn become_real_time() {
    let priority = libc::sched_param { sched_priority: 50 };
    // SAFETY: The parameter outlives the call.
    let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) };
    check(result.into()).expect("sched_setscheduler");
}

/// Denies `command` and its children transparent huge pages.
pub fn without_huge_pages(command: &mut Command) -> &mut Command {
    // SAFETY: This `prctl` takes no pointers.
    let deny = || check(unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0) }.into());
    // SAFETY: `deny` makes one system call, and takes no lock.
    unsafe { command.pre_exec(deny) }
}

/// How many pages of `file` `cachestat()` takes for evicted.
pub fn evicted_pages(file: &File) -> io::Result<u64> {
    const CACHESTAT: libc::c_long = 451;
    let (whole, mut counts) = ([0u64; 2], [0u64; 5]);
    let file = file.as_raw_fd();
    // SAFETY: The arrays have the sizes of its two structures, and outlive the call.
    check(unsafe { libc::syscall(CACHESTAT, file, &raw const whole, &raw mut counts, 0) })?;
    Ok(counts[3])
}

/// Loads the module in `file`.
pub fn load_module(file: &File, parameters: &str) -> io::Result<()> {
    let parameters = CString::new(parameters)?;
    // SAFETY: `parameters` is a C string that outlives the call.
    check(unsafe {
        libc::syscall(
            libc::SYS_finit_module,
            file.as_raw_fd(),
            parameters.as_ptr(),
            0,
        )
    })
}

/// Unloads a module, as `rmmod` does.
pub fn unload_module(name: &str) -> io::Result<()> {
    let name = CString::new(name)?;
    // SAFETY: `name` is a C string that outlives the call.
    check(unsafe { libc::syscall(libc::SYS_delete_module, name.as_ptr(), libc::O_NONBLOCK) })
}

/// A memory mapping.
///
/// # Invariants
///
/// `length` bytes at `start` are mapped, and only this value unmaps them.
pub struct Mapping {
    start: *mut u8,
    length: usize,
    protection: i32,
}

impl Mapping {
    const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;

    /// Maps the start of `file`, shared and writable. Nothing else may change it meanwhile.
    pub fn of(file: &File, length: u64) -> Self {
        Self::new(length, Self::WRITABLE, libc::MAP_SHARED, file.as_raw_fd())
    }

    /// Maps fresh memory, with these further `MAP_` flags.
    pub fn anonymous(length: u64, flags: i32) -> Self {
        Self::new(
            length,
            Self::WRITABLE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags,
            -1,
        )
    }

    /// Maps zeroes that cannot be written.
    pub fn read_only(length: u64) -> Self {
        Self::new(
            length,
            libc::PROT_READ,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
        )
    }

    fn new(length: u64, protection: i32, flags: i32, fd: i32) -> Self {
        let length = length.try_into().unwrap();
        // SAFETY: With a null address, the kernel replaces no existing mapping.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, fd, 0) };
        assert!(
            start != libc::MAP_FAILED,
            "mmap: {}",
            io::Error::last_os_error()
        );
        // INVARIANT: `mmap` succeeded.
        Self {
            start: start.cast(),
            length,
            protection,
        }
    }

    /// Keeps khugepaged away from it.
    pub fn keep_pages_small(&self) {
        // SAFETY: The range is ours by the invariant, and this advice changes none of its bytes.
        let result =
            unsafe { libc::madvise(self.start.cast(), self.length, libc::MADV_NOHUGEPAGE) };
        check(result.into()).expect("madvise");
    }

    /// Where it starts.
    pub fn address(&self) -> usize {
        self.start.addr()
    }

    /// Its contents.
    pub fn bytes(&mut self) -> &mut [u8] {
        assert_eq!(self.protection, Self::WRITABLE);
        // SAFETY: The bytes are mapped by the invariant, and writable as just checked. The
        // slice borrows `self` exclusively, and tests do not change a file that they have mapped.
        unsafe { slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant the range is ours to unmap, and no borrow of it is left.
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}

/// The bytes that one PMD entry maps.
pub fn huge_page_size() -> u64 {
    page_size() * page_size() / 8
}
