// SPDX-License-Identifier: GPL-2.0

//! User space, as the surroundings of a fill.

use crate::model;
use pageinit_memmap::{
    request::MAX_THREADS,
    runtime::{Feature, RawPage, Step},
    store, Instant, PageOffsets, Place, Runtime,
};
use std::{
    sync::atomic::{AtomicU32, Ordering},
    time,
};

/// The CPUs that this process may use.
pub(crate) fn cpus() -> u32 {
    std::thread::available_parallelism()
        .map_or(1, |cpus| cpus.get() as u32)
        .min(MAX_THREADS)
}

/// Runs fills over `struct page`s of `WORDS` words, whose tails hold a mask if `MASK`.
pub struct User<const WORDS: usize = 8, const MASK: bool = true> {
    epoch: time::Instant,
    fenced: bool,
    has_clzero: bool,
    has_clflushopt: bool,
}

impl<const WORDS: usize, const MASK: bool> User<WORDS, MASK> {
    /// Without `fenced`, non-temporal stores are left unfenced, to see what happens.
    pub fn new(fenced: bool) -> Self {
        const { assert!(WORDS >= 7) };
        Self {
            epoch: time::Instant::now(),
            fenced,
            has_clzero: cpuid_ebx(0x8000_0008, 0),
            has_clflushopt: cpuid_ebx(7, 23),
        }
    }
}

/// A feature bit that the standard library does not detect.
#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe)] // Later compilers declare `cpuid` safe.
fn cpuid_ebx(leaf: u32, bit: u32) -> bool {
    use std::arch::x86_64::__cpuid_count as cpuid;
    // SAFETY: Every x86-64 CPU has the instruction.
    unsafe { cpuid(leaf & 0x8000_0000, 0).eax >= leaf && (cpuid(leaf, 0).ebx >> bit) & 1 == 1 }
}

#[cfg(not(target_arch = "x86_64"))]
fn cpuid_ebx(_leaf: u32, _bit: u32) -> bool {
    false
}

/// Like the kernel's `memcpy_flushcache()`, it is out of line and takes any length.
///
/// # Safety
///
/// `to` is aligned and valid for the words of `from`.
#[inline(never)]
unsafe fn copy_any_length(to: *mut u64, from: &[u64]) {
    for (index, words) in from.chunks(4).enumerate() {
        // SAFETY: These words are within the caller's.
        unsafe { store::stream_words(to.add(4 * index), words) };
    }
}

// SAFETY:
// - The model's fields lie within the seven words that `new` insists on, but for
//   those that it only has with more.
// - `has` asks the CPU, and user space may always use the vector registers.
// - In `in_parallel`, the scope waits for its threads.
unsafe impl<const WORDS: usize, const MASK: bool> Runtime for User<WORDS, MASK>
where
    [u64; WORDS]: RawPage,
{
    type RawPage = [u64; WORDS];

    const OFFSETS: PageOffsets = model::layout(WORDS, MASK);

    const POISON_FLAG: u64 = 1 << 2;

    const VECTOR_THRESHOLD: u64 = 0;

    fn has(&self, feature: Feature) -> bool {
        match feature {
            #[cfg(target_arch = "x86_64")]
            Feature::Avx2 => is_x86_feature_detected!("avx2"),
            #[cfg(target_arch = "x86_64")]
            Feature::Avx512 => is_x86_feature_detected!("avx512f"),
            Feature::Clzero => self.has_clzero,
            Feature::Clflushopt => self.has_clflushopt,
            _ => feature == Feature::Neon && cfg!(target_arch = "aarch64"),
        }
    }

    #[inline(always)]
    unsafe fn with_vectors(&self, work: impl FnOnce()) {
        work();
    }

    fn cond_resched(&self) {}

    fn stopped(&self) -> bool {
        false
    }

    fn in_parallel(&self, helpers: u32, step: &Step<'_>, own: &mut dyn FnMut()) -> u32 {
        let worked = AtomicU32::new(0);
        let help = || {
            if step() {
                worked.fetch_add(1, Ordering::Relaxed);
                while step() {}
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(help);
            }
            own();
        });
        worked.into_inner()
    }

    fn fence(&self) {
        if self.fenced {
            store::fence();
        }
    }

    fn now(&self) -> Instant {
        Instant::from_nanos(self.epoch.elapsed().as_nanos() as u64)
    }

    #[inline(always)]
    fn copy_flushcache(to: Place<'_, Self::RawPage>, from: &Self::RawPage) {
        // SAFETY: `to` is valid for one `struct page`.
        unsafe { copy_any_length(to.as_ptr().cast(), std::hint::black_box(from.as_slice())) }
    }
}
