// SPDX-License-Identifier: GPL-2.0

//! `pageinit-rdma BYTES ROUNDS`: registers and releases the file on standard input with the
//! first RDMA device, and prints `pin_ns= unpin_ns=` for each round.
//!
//! This is a program of its own because libibverbs loads its providers at run time, which the
//! statically linked `pageinit` cannot do. It needs nothing but `rustc` and libibverbs.

use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::process::ExitCode;
use std::ptr::{self, NonNull};
use std::time::Instant;

const PROT_READ_WRITE: c_int = 0x3;
const MAP_SHARED: c_int = 0x1;
const IBV_ACCESS_LOCAL_WRITE: c_int = 0x1;

extern "C" {
    fn mmap(
        at: *mut c_void,
        len: usize,
        prot: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
}

#[link(name = "libibverbs.so.1", kind = "dylib", modifiers = "+verbatim")]
extern "C" {
    fn ibv_get_device_list(count: *mut c_int) -> *mut *mut c_void;
    fn ibv_open_device(device: *mut c_void) -> *mut c_void;
    fn ibv_alloc_pd(context: *mut c_void) -> *mut c_void;
    fn ibv_reg_mr(domain: *mut c_void, at: *mut c_void, len: usize, access: c_int) -> *mut c_void;
    fn ibv_dereg_mr(region: *mut c_void) -> c_int;
}

/// `errno`, with the name of the call that set it.
fn failed(call: &str) -> io::Error {
    io::Error::other(format!("{call}: {}", io::Error::last_os_error()))
}

/// A shared, writable mapping of standard input, which lasts until the process ends.
struct Mapping {
    start: *mut c_void,
    bytes: usize,
}

impl Mapping {
    fn of_stdin(bytes: usize) -> io::Result<Self> {
        // SAFETY: The kernel chooses the address, so no existing mapping is replaced.
        let start = unsafe { mmap(ptr::null_mut(), bytes, PROT_READ_WRITE, MAP_SHARED, 0, 0) };
        if start as isize == -1 {
            return Err(failed("mmap"));
        }
        Ok(Self { start, bytes })
    }
}

/// A protection domain, which lasts until the process ends.
struct Domain(NonNull<c_void>);

/// A registered memory region.
struct Region(NonNull<c_void>);

impl Domain {
    fn on_first_device() -> io::Result<Self> {
        // SAFETY: The count is optional.
        let list = NonNull::new(unsafe { ibv_get_device_list(ptr::null_mut()) })
            .ok_or_else(|| failed("ibv_get_device_list"))?;
        // SAFETY: The list ends with a null pointer, so it has a first entry.
        let device = NonNull::new(unsafe { list.read() })
            .ok_or_else(|| io::Error::other("libibverbs finds no RDMA device"))?;
        // SAFETY: The device is from a list that is never freed.
        let context = NonNull::new(unsafe { ibv_open_device(device.as_ptr()) })
            .ok_or_else(|| failed("ibv_open_device"))?;
        // SAFETY: The context is open, and is never closed.
        let domain = unsafe { ibv_alloc_pd(context.as_ptr()) };
        NonNull::new(domain)
            .map(Self)
            .ok_or_else(|| failed("ibv_alloc_pd"))
    }

    fn register(&self, memory: &Mapping) -> io::Result<Region> {
        // SAFETY: The domain and the mapping last as long as the process.
        let region = unsafe {
            ibv_reg_mr(
                self.0.as_ptr(),
                memory.start,
                memory.bytes,
                IBV_ACCESS_LOCAL_WRITE,
            )
        };
        NonNull::new(region)
            .map(Region)
            .ok_or_else(|| failed("ibv_reg_mr"))
    }
}

impl Region {
    fn release(self) -> io::Result<()> {
        // SAFETY: The region is registered, and taking `self` prevents a second release.
        match unsafe { ibv_dereg_mr(self.0.as_ptr()) } {
            0 => Ok(()),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

fn measure(bytes: usize, rounds: usize) -> io::Result<()> {
    let memory = Mapping::of_stdin(bytes)?;
    let domain = Domain::on_first_device()?;
    // The first registration also faults the pages in.
    domain.register(&memory)?.release()?;

    // Printing wakes the reader, so it waits until the timing is over.
    let mut samples = Vec::with_capacity(rounds);
    for _ in 0..rounds {
        let start = Instant::now();
        let region = domain.register(&memory)?;
        let registered = Instant::now();
        region.release()?;
        samples.push((registered - start, registered.elapsed()));
    }
    let mut out = io::stdout().lock();
    for (pin, unpin) in samples {
        writeln!(
            out,
            "pin_ns={} unpin_ns={}",
            pin.as_nanos(),
            unpin.as_nanos()
        )?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let numbers: Result<Vec<usize>, _> = std::env::args().skip(1).map(|a| a.parse()).collect();
    let Ok(&[bytes, rounds]) = numbers.as_deref() else {
        eprintln!("usage: pageinit-rdma BYTES ROUNDS 0<>FILE");
        return ExitCode::from(2);
    };
    match measure(bytes, rounds) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
