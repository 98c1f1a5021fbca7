// SPDX-License-Identifier: GPL-2.0

//! `reclaim-cost JOB PATH COUNT [COMMAND...]`: does one job of `benchmarks/reclaim-cost.sh`, and prints
//! its milliseconds.

use std::error::Error;
use std::fs::{self, File, OpenOptions};
use std::hint::black_box;
use std::process::Command;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use memmap2::{MmapOptions, MmapRaw};

const WINDOW: usize = 2 << 20;
const GIB: usize = 1 << 30;

fn map(path: &str, length: usize, writes: bool) -> io::Result<MmapRaw> {
    let file = OpenOptions::new().read(true).write(writes).open(path)?;
    let mut options = MmapOptions::new();
    match writes {
        true => options.len(length).map_raw(&file),
        false => options.len(length).map_raw_read_only(&file),
    }
}

fn read(mapping: &MmapRaw, window: usize) {
    assert!(window * WINDOW < mapping.len());
    // SAFETY: The byte is mapped, and no reference to it exists.
    black_box(unsafe { mapping.as_ptr().add(window * WINDOW).read_volatile() });
}

/// Each of `count` threads reads four windows of its own.
fn threads(path: &str, count: usize) -> io::Result<Duration> {
    let (mapping, barrier) = (
        &map(path, count * 4 * WINDOW, false)?,
        &Barrier::new(count + 1),
    );
    thread::scope(|scope| {
        for number in 0..count {
            let work = move || {
                barrier.wait();
                barrier.wait();
                (4 * number..4 * number + 4).for_each(|window| read(mapping, window));
                barrier.wait();
                barrier.wait();
            };
            thread::Builder::new()
                .stack_size(32 << 10)
                .spawn_scoped(scope, work)?;
        }
        barrier.wait();
        let began = Instant::now();
        barrier.wait();
        barrier.wait();
        let time = began.elapsed();
        barrier.wait();
        Ok(time)
    })
}

/// Registers `gib` with io_uring, which pins them.
fn pin(path: &str, gib: usize) -> io::Result<Duration> {
    const REGISTER_BUFFERS: u32 = 0;
    const UNREGISTER_BUFFERS: u32 = 1;
    let mapping = map(path, gib * GIB, true)?;
    let buffers = Vec::from_iter((0..gib).map(|index| libc::iovec {
        iov_base: mapping.as_mut_ptr().wrapping_add(index * GIB).cast(),
        iov_len: GIB,
    }));
    let mut parameters = [0u32; 30];
    // SAFETY: The array is a zeroed `io_uring_params`, and the kernel only pins the buffers.
    unsafe {
        let ring = libc::syscall(libc::SYS_io_uring_setup, 4, parameters.as_mut_ptr());
        let began = Instant::now();
        if libc::syscall(
            libc::SYS_io_uring_register,
            ring,
            REGISTER_BUFFERS,
            buffers.as_ptr(),
            gib,
        ) != 0
        {
            return Err(io::Error::last_os_error());
        }
        let time = began.elapsed();
        libc::syscall(
            libc::SYS_io_uring_register,
            ring,
            UNREGISTER_BUFFERS,
            0usize,
            0,
        );
        Ok(time)
    }
}

/// Writes to each window of `mib`.
fn write(path: &str, mib: usize) -> io::Result<Duration> {
    let (mapping, began) = (map(path, mib << 20, true)?, Instant::now());
    for offset in (0..mapping.len()).step_by(WINDOW) {
        // SAFETY: The byte is mapped for writing, and no reference to it exists.
        unsafe { mapping.as_mut_ptr().add(offset).write_volatile(1) };
    }
    Ok(began.elapsed())
}

/// Makes `count` empty files.
fn create(directory: &str, count: usize) -> io::Result<Duration> {
    let began = Instant::now();
    for number in 0..count {
        let directory = format!("{directory}/{}", number / 100);
        if number % 100 == 0 {
            fs::create_dir(&directory)?;
        }
        File::create(format!("{directory}/{number}"))?;
    }
    Ok(began.elapsed())
}

/// Runs a command while `mib` are mapped.
fn beside(path: &str, mib: usize, program: &str, arguments: &[String]) -> io::Result<Duration> {
    let mapping = map(path, mib << 20, false)?;
    (0..mapping.len() / WINDOW).for_each(|window| read(&mapping, window));
    let began = Instant::now();
    if !Command::new(program).args(arguments).status()?.success() {
        return Err(io::Error::other(format!("{program} has failed")));
    }
    Ok(began.elapsed())
}

fn main() -> Result<(), Box<dyn Error>> {
    const USAGE: &str =
        "usage: reclaim-cost threads|pin|write|create|beside PATH COUNT [COMMAND...]";
    let words = Vec::from_iter(env::args().skip(1));
    let [job, path, count, command @ ..] = &words[..] else {
        return Err(USAGE.into());
    };
    let count = count.parse()?;
    let time = match (job.as_str(), command) {
        ("threads", []) => threads(path, count),
        ("pin", []) => pin(path, count),
        ("write", []) => write(path, count),
        ("create", []) => create(path, count),
        ("beside", [program, arguments @ ..]) => beside(path, count, program, arguments),
        _ => return Err(USAGE.into()),
    }?;
    println!("{:.1}", time.as_secs_f64() * 1000.0);
    Ok(())
}
