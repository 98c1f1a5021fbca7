// SPDX-License-Identifier: GPL-2.0

//! Stores on arm64.
//!
//! The vector loops are assembly because the kernel's Rust is compiled with no
//! vector registers at all. Each loads its line and step once, and then runs
//! from registers alone.

use super::{Filler, Lines, Motion, Runtime, Store, LINE};
use core::arch::asm;

/// Orders this CPU's non-temporal stores before its later stores.
#[inline]
pub fn fence() {
    // SAFETY: A barrier has no operands.
    unsafe { asm!("dmb ish", options(nostack, preserves_flags)) }
}

/// Waits until this CPU's stores and cache maintenance are complete.
pub(crate) fn drain() {
    // SAFETY: A barrier has no operands.
    unsafe { asm!("dsb sy", options(nostack, preserves_flags)) }
}

/// Starts to write back and drop the line that holds `word`.
///
/// # Safety
///
/// `word` is readable.
#[inline]
pub(crate) unsafe fn evict(_host: &impl Runtime, word: *const u64) {
    // SAFETY: Cleaning and invalidating a readable line changes no data.
    unsafe { asm!("dc civac, {}", in(reg) word, options(nostack, preserves_flags)) }
}

/// Writes `words` with non-temporal pairs of general registers.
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
            match ($words.get($index), $words.get($index + 1)) {
                (Some(&a), Some(&b)) => asm!(
                    "stnp {a}, {b}, [{to}, #{offset}]",
                    to = in(reg) $to, offset = const 8 * $index, a = in(reg) a, b = in(reg) b,
                    options(nostack, preserves_flags),
                ),
                (Some(&odd), None) => $to.add($index).write_volatile(odd),
                _ => {}
            }
        )+};
    }
    for (index, line) in words.chunks(8).enumerate() {
        // SAFETY: Each store is of words of `words`, at their own offset.
        unsafe {
            let to = to.add(8 * index);
            displaced!(to, line: 0 2 4 6);
        }
    }
}

/// A loop over `$lines` that stores with `$store` and steps the vectors `$add`.
macro_rules! neon {
    ($lines:ident, $store:literal $(, $add:literal + $step:literal)*) => {{
        let (turns, left) = $lines.turns();
        asm!(
            ".arch_extension fp",
            ".arch_extension simd",
            "ld1 {{v0.2d, v1.2d, v2.2d, v3.2d}}, [{first}]",
            "ld1 {{v4.2d, v5.2d, v6.2d, v7.2d}}, [{step}]",
            "cbz {turns}, 3f",
            "2:",
            ".irp at, 0, 64, 128, 192, 256, 320, 384, 448",
            concat!($store, r" q0, q1, [{to}, #\at]"),
            concat!($store, r" q2, q3, [{to}, #\at + 32]"),
            $(concat!("add ", $add, ".2d, ", $add, ".2d, ", $step, ".2d"),)*
            ".endr",
            "add {to}, {to}, #{turn}",
            "subs {turns}, {turns}, #1",
            "b.ne 2b",
            "3:",
            "cbz {left}, 5f",
            "4:",
            concat!($store, " q0, q1, [{to}]"),
            concat!($store, " q2, q3, [{to}, #32]"),
            $(concat!("add ", $add, ".2d, ", $add, ".2d, ", $step, ".2d"),)*
            "add {to}, {to}, {stride}",
            "subs {left}, {left}, #1",
            "b.ne 4b",
            "5:",
            turn = const Lines::UNROLL * LINE,
            to = inout(reg) $lines.to => _, turns = inout(reg) turns => _,
            left = inout(reg) left => _, stride = in(reg) $lines.stride,
            first = in(reg) $lines.first, step = in(reg) $lines.step,
            out("v0") _, out("v1") _, out("v2") _, out("v3") _,
            out("v4") _, out("v5") _, out("v6") _, out("v7") _,
            options(nostack),
        )
    }};
}

/// # Safety
///
/// As for [`Stores::write`](super::Stores::write). `store` is a vector store of this
/// architecture, and may be executed here.
#[inline]
pub(super) unsafe fn write_vectors(store: Store, lines: Lines<'_>) {
    macro_rules! with {
        ($store:literal) => {
            match lines.motion() {
                Motion::Still => neon!(lines, $store),
                Motion::LowHalf => neon!(lines, $store, "v0" + "v4", "v1" + "v5"),
                Motion::Whole => {
                    neon!(
                        lines,
                        $store,
                        "v0" + "v4",
                        "v1" + "v5",
                        "v2" + "v6",
                        "v3" + "v7"
                    )
                }
            }
        };
    }
    // SAFETY: Each loop reads the two lines that it is lent, writes exactly the
    // caller's lines, and declares the registers that it changes.
    unsafe {
        match store {
            Store::CachedNeon => with!("stp"),
            _ => with!("stnp"),
        }
    }
}

fn dczid() -> usize {
    let id;
    // SAFETY: This register can be read at every exception level.
    unsafe { asm!("mrs {}, dczid_el0", out(reg) id, options(nomem, nostack, preserves_flags)) };
    id
}

/// Whether this CPU has `filler`, which is not a [`Store`].
pub(super) fn has_filler(filler: Filler, _host: &impl Runtime) -> bool {
    const PROHIBITED: usize = 1 << 4;
    filler == Filler::DcZva && dczid() & PROHIBITED == 0
}

/// The alignment that [`fill`] needs.
pub(super) fn fill_block() -> usize {
    4 << (dczid() & 0xf)
}

/// # Safety
///
/// The CPU has the filler. These are whole, aligned blocks of a run that the caller holds.
pub(super) unsafe fn fill(_filler: Filler, to: *mut u64, bytes: usize, _byte: u8) {
    for offset in (0..bytes).step_by(fill_block()) {
        // SAFETY: It zeroes one of the caller's blocks.
        unsafe {
            asm!("dc zva, {}", in(reg) to.byte_add(offset), options(nostack, preserves_flags))
        };
    }
}
