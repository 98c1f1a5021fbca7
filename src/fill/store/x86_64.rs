// SPDX-License-Identifier: GPL-2.0

//! Stores on x86-64.
//!
//! The vector loops are assembly because the kernel's Rust is compiled with no
//! vector registers at all. Each loads its line and step once, and then runs
//! from registers alone.

use super::{Feature, Filler, Lines, Motion, Runtime, Store, LINE};
use core::arch::asm;

/// Orders this CPU's non-temporal stores before its later stores.
#[inline]
pub fn fence() {
    // SAFETY: A fence has no operands.
    unsafe { asm!("sfence", options(nostack, preserves_flags)) }
}

/// Waits until this CPU's stores and cache flushes are complete.
pub(crate) fn drain() {
    // SAFETY: A fence has no operands.
    unsafe { asm!("mfence", options(nostack, preserves_flags)) }
}

/// Starts to write back and drop the line that holds `word`.
///
/// # Safety
///
/// `word` is readable.
#[inline]
pub(crate) unsafe fn evict(runtime: &impl Runtime, word: *const u64) {
    if runtime.has(Feature::Clflushopt) {
        // SAFETY: The CPU has it, and flushing a readable line changes no data.
        unsafe { asm!("clflushopt [{}]", in(reg) word, options(nostack, preserves_flags)) }
    } else {
        // SAFETY: Flushing a readable line changes no data.
        unsafe { asm!("clflush [{}]", in(reg) word, options(nostack, preserves_flags)) }
    }
}

/// Writes `words` with non-temporal stores from general registers.
///
/// # Safety
///
/// `to` is aligned and valid for that many words. The caller fences before they
/// are read.
#[inline(always)]
pub unsafe fn stream_words(to: *mut u64, words: &[u64]) {
    // Constant displacements spare an address computation for each store.
    macro_rules! displaced {
        ($to:ident, $words:ident: $($index:literal)+) => {$(
            if let Some(&word) = $words.get($index) {
                asm!(
                    "movnti [{to} + {offset}], {word}",
                    to = in(reg) $to, offset = const 8 * $index, word = in(reg) word,
                    options(nostack, preserves_flags),
                );
            }
        )+};
    }
    for (index, line) in words.chunks(8).enumerate() {
        // SAFETY: Each store is of a word of `words`, at its own offset.
        unsafe {
            let to = to.add(8 * index);
            displaced!(to, line: 0 1 2 3 4 5 6 7);
        }
    }
}

/// A loop over `$lines`. `$load` takes the line from `rsi` and the step from
/// `rdx`; `$line` stores at `rdi + \at`, and then adds the step.
macro_rules! vector_loop {
    ($lines:ident, [$($load:literal),+], [$($line:expr),+]) => {{
        let (turns, left) = $lines.turns();
        asm!(
            $($load,)+
            "test rcx, rcx",
            "jz 3f",
            "2:",
            ".irp at, 0, 64, 128, 192, 256, 320, 384, 448",
            $($line,)+
            ".endr",
            "add rdi, {turn}",
            "dec rcx",
            "jnz 2b",
            "3:",
            "test rax, rax",
            "jz 5f",
            "4:",
            ".irp at, 0",
            $($line,)+
            ".endr",
            "add rdi, r8",
            "dec rax",
            "jnz 4b",
            "5:",
            "vzeroupper",
            turn = const Lines::UNROLL * LINE,
            in("rdi") $lines.to, in("rsi") $lines.first, in("rdx") $lines.step,
            in("rcx") turns, in("rax") left, in("r8") $lines.stride,
            clobber_abi("C"),
            options(nostack),
        )
    }};
}

macro_rules! avx2 {
    ($lines:ident, $store:literal $(, $add:literal)*) => {
        vector_loop!(
            $lines,
            [
                "vmovdqu ymm0, [rsi]", "vmovdqu ymm1, [rsi + 32]",
                "vmovdqu ymm2, [rdx]", "vmovdqu ymm3, [rdx + 32]"
            ],
            [
                concat!($store, r" [rdi + \at], ymm0"),
                concat!($store, r" [rdi + \at + 32], ymm1")
                $(, $add)*
            ]
        )
    };
}

macro_rules! avx512 {
    ($lines:ident, $store:literal $(, $add:literal)*) => {
        vector_loop!(
            $lines,
            ["vmovdqu64 zmm0, [rsi]", "vmovdqu64 zmm2, [rdx]"],
            [concat!($store, r" [rdi + \at], zmm0") $(, $add)*]
        )
    };
}

/// # Safety
///
/// As for [`Stores::write`](super::Stores::write). `store` is a vector store of this
/// architecture, and may be executed here.
#[inline]
pub(super) unsafe fn write_vectors(store: Store, lines: Lines<'_>) {
    macro_rules! with_avx2 {
        ($store:literal) => {
            match lines.motion() {
                Motion::Still => avx2!(lines, $store),
                Motion::LowHalf => avx2!(lines, $store, "vpaddq ymm0, ymm0, ymm2"),
                Motion::Whole => {
                    avx2!(
                        lines,
                        $store,
                        "vpaddq ymm0, ymm0, ymm2",
                        "vpaddq ymm1, ymm1, ymm3"
                    )
                }
            }
        };
    }
    macro_rules! with_avx512 {
        ($store:literal) => {
            match lines.motion() {
                Motion::Still => avx512!(lines, $store),
                _ => avx512!(lines, $store, "vpaddq zmm0, zmm0, zmm2"),
            }
        };
    }
    // SAFETY: Each loop reads the two lines that it is lent, writes exactly the
    // caller's lines, and changes only registers that a call may change.
    unsafe {
        match store {
            Store::Avx512 => with_avx512!("vmovntdq"),
            Store::CachedAvx512 => with_avx512!("vmovdqa64"),
            Store::CachedAvx2 => with_avx2!("vmovdqa"),
            _ => with_avx2!("vmovntdq"),
        }
    }
}

/// Whether this CPU has `filler`, which is not a [`Store`].
pub(super) fn has_filler(filler: Filler, runtime: &impl Runtime) -> bool {
    filler == Filler::RepStosb || (filler == Filler::Clzero && runtime.has(Feature::Clzero))
}

/// The alignment that [`fill`] needs.
pub(super) fn fill_block() -> usize {
    LINE
}

/// # Safety
///
/// The CPU has the filler. These are whole, aligned blocks of a run that the caller holds.
pub(super) unsafe fn fill(filler: Filler, to: *mut u64, bytes: usize, byte: u8) {
    if filler == Filler::Clzero {
        for line in (0..bytes).step_by(LINE).map(|at| to.wrapping_byte_add(at)) {
            // SAFETY: It zeroes one of the caller's lines.
            unsafe { asm!("clzero", in("rax") line, options(nostack, preserves_flags)) };
        }
        return;
    }
    // SAFETY: It writes exactly `bytes` from `to` on.
    unsafe {
        asm!("rep stosb", inout("rdi") to => _, inout("rcx") bytes => _, in("al") byte,
            options(nostack, preserves_flags))
    };
}
