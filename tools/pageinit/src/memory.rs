// SPDX-License-Identifier: GPL-2.0

//! The bound on the memory that a result file can make this process take.
//!
//! A report can be far larger than its file, in more ways than a limit on each part would catch.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{getrlimit, setrlimit, Resource};

use crate::failure::{Context, Failure, Result};

/// With the program's text and stack, this stays under 1 GiB.
const LIMIT: u64 = 960 << 20;
const REFUSAL: &[u8] = b"pageinit: the results are too large: they need over 960 MiB of memory, \
    or more than this process may have\n";

static BOUNDED: AtomicBool = AtomicBool::new(false);

/// From now on, a need for more than [`LIMIT`] ends the process as refused input does.
pub fn bound() -> Result<()> {
    let mut data = getrlimit(Resource::Data);
    data.current = Some(data.current.unwrap_or(LIMIT).min(LIMIT));
    BOUNDED.store(true, Ordering::Relaxed);
    setrlimit(Resource::Data, data).or_cannot("limit the use of memory")
}

fn granted(memory: *mut u8) -> *mut u8 {
    if memory.is_null() && BOUNDED.swap(false, Ordering::Relaxed) {
        std::io::stderr().write_all(REFUSAL).ok();
        std::process::exit(Failure::REFUSED.into());
    }
    memory
}

/// The system's allocator, whose failure would otherwise abort the process.
pub struct Allocator;

// SAFETY: Each call goes to `System` unchanged, and its result comes back unless the process ends.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc::alloc` is never called with a size of zero.
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: Every block of this allocator is one of `System`'s, with the same layout, and
        // both allocators have the same bounds on `size`.
        granted(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: Every block of this allocator is one of `System`'s, with the same layout.
        unsafe { System.dealloc(memory, layout) }
    }
}
