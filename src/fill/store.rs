// SPDX-License-Identifier: GPL-2.0

//! The CPU's ways to write a cache line.

use super::{
    run::{Place, Run},
    runtime::{Feature, RawPage, Runtime},
};
use crate::text::{named, Named};
use core::{fmt, marker::PhantomData, ops::Range};

#[cfg_attr(target_arch = "x86_64", path = "store/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "store/arm64.rs")]
mod arch;

#[cfg(pageinit_bench)]
pub(super) use arch::{drain, evict};
pub use arch::{fence, stream_words};

/// Bytes in a line.
pub const LINE: usize = 64;

/// The words of a line.
pub type Line = [u64; LINE / 8];

named! {
    /// A kind of store, from the widest down. The first four bypass the cache.
    pub enum Store {
        /// One 64-byte store a line.
        Avx512 = "avx512",
        /// Two 32-byte stores.
        Avx2 = "avx2",
        /// Two pairs of 16-byte stores.
        Neon = "neon",
        /// General registers: `movnti` or `stnp`.
        General = "general",
        /// [`Store::Avx512`] through the cache.
        CachedAvx512 = "cached-avx512",
        /// [`Store::Avx2`] through the cache.
        CachedAvx2 = "cached-avx2",
        /// [`Store::Neon`] through the cache.
        CachedNeon = "cached-neon",
        /// The compiler's own stores.
        CachedGeneral = "cached-general",
    }
}

/// A sequence of lines, each `step` more than the one before, word by word.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    /// The first line's place.
    pub(super) to: *mut Line,
    /// How many.
    pub(super) count: usize,
    /// Bytes from one to the next: a multiple of [`LINE`].
    pub(super) stride: usize,
    /// The first line's words.
    pub(super) first: &'a Line,
    /// What they gain.
    pub(super) step: &'a Line,
}

/// Which words of a sequence change. Each has a loop with no needless addition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Motion {
    Still,
    LowHalf,
    Whole,
}

impl Lines<'_> {
    /// Lines in one turn of an unrolled loop.
    const UNROLL: usize = 8;

    #[inline(always)]
    fn motion(&self) -> Motion {
        let [a, b, c, d, e, f, g, h] = *self.step;
        match (a | b | c | d, e | f | g | h) {
            (0, 0) => Motion::Still,
            (_, 0) => Motion::LowHalf,
            _ => Motion::Whole,
        }
    }

    /// Turns of the unrolled loop, which takes only adjacent lines, and lines left.
    #[inline(always)]
    fn turns(&self) -> (usize, usize) {
        match self.stride {
            LINE => (self.count / Self::UNROLL, self.count % Self::UNROLL),
            _ => (0, self.count),
        }
    }

    /// Calls `put` with each line's place and words, held in general registers.
    #[inline(always)]
    fn each(&self, put: impl Fn(*mut u64, &Line)) {
        match self.motion() {
            Motion::Still => self.each_moving(0..0, put),
            // A list head, which is all that moves in known kernels.
            Motion::LowHalf if self.step[0] | self.step[3] == 0 => self.each_moving(1..3, put),
            _ => self.each_moving(0..8, put),
        }
    }

    #[inline(always)]
    fn each_moving(&self, words: Range<usize>, put: impl Fn(*mut u64, &Line)) {
        let mut to = self.to;
        let mut line = *self.first;
        let step = *self.step;
        // The compiler does not unroll a loop that has assembly in it.
        macro_rules! put_lines {
            ($($index:literal)+) => {$(
                put(to.wrapping_add($index).cast(), &line);
                for word in words.clone() {
                    line[word] = line[word].wrapping_add(step[word]);
                }
            )+};
        }
        let (turns, left) = self.turns();
        for _ in 0..turns {
            put_lines!(0 1 2 3 4 5 6 7);
            to = to.wrapping_add(Self::UNROLL);
        }
        for _ in 0..left {
            put_lines!(0);
            to = to.wrapping_byte_add(self.stride);
        }
    }
}

impl Store {
    fn feature(self) -> Option<Feature> {
        match self {
            Self::Avx512 | Self::CachedAvx512 => Some(Feature::Avx512),
            Self::Avx2 | Self::CachedAvx2 => Some(Feature::Avx2),
            Self::Neon | Self::CachedNeon => Some(Feature::Neon),
            Self::General | Self::CachedGeneral => None,
        }
    }

    /// Whether it goes through the cache.
    pub fn is_cached(self) -> bool {
        matches!(
            self,
            Self::CachedAvx512 | Self::CachedAvx2 | Self::CachedNeon | Self::CachedGeneral
        )
    }

    /// Whether it needs the vector registers.
    pub fn is_vector(self) -> bool {
        self.feature().is_some()
    }

    /// Whether this CPU has it.
    pub fn is_available(self, runtime: &impl Runtime) -> bool {
        self.feature().is_none_or(|feature| runtime.has(feature))
    }

    /// The widest non-temporal store that repays its set-up on a fill of `bytes`.
    pub fn widest<H: Runtime>(runtime: &H, bytes: u64) -> Self {
        let widest = Self::ALL.iter().find(|store| store.is_available(runtime));
        match widest {
            Some(&store) if bytes >= H::VECTOR_THRESHOLD => store,
            _ => Self::General,
        }
    }
}

/// The word of a constant fill. Its top, where a page's flags have its node and zone, is
/// zero: `memory_failure()` looks that node up for any PFN.
pub const fn constant_word(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8]) >> 16
}

/// A way to write one [`constant_word`] over and over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filler {
    /// The stores of `stream`.
    Store(Store),
    /// x86's `rep stosb`, for zeros only.
    RepStosb,
    /// AMD's `clzero`, for zeros only.
    Clzero,
    /// arm64's `dc zva`, for zeros only.
    DcZva,
}

impl Filler {
    /// Every one, on any architecture.
    pub fn all() -> impl Iterator<Item = Self> {
        let stores = Store::ALL.iter().map(|&store| Self::Store(store));
        stores.chain([Self::RepStosb, Self::Clzero, Self::DcZva])
    }

    /// Whether this CPU can write `byte` with it.
    pub fn can_write(self, byte: u8, runtime: &impl Runtime) -> bool {
        match self {
            Self::Store(store) => store.is_available(runtime),
            _ if byte != 0 => false,
            _ => arch::has_filler(self, runtime),
        }
    }
}

/// The right to use one kind of store.
///
/// # Invariants
///
/// This thread may execute the filler during `'a`.
#[derive(Clone, Copy)]
pub struct Stores<'a>(Filler, PhantomData<&'a *mut ()>);

impl Stores<'_> {
    /// Stores from general registers, which any CPU has in any context.
    #[inline]
    pub fn general(bypass_cache: bool) -> Self {
        let store = if bypass_cache {
            Store::General
        } else {
            Store::CachedGeneral
        };
        Self(Filler::Store(store), PhantomData)
    }

    /// Lends `filler` to `work`, with the registers that it needs. If the CPU lacks it, `work` gets
    /// general stores.
    ///
    /// # Safety
    ///
    /// As for [`Runtime::with_vectors`].
    #[inline]
    pub unsafe fn lend(runtime: &impl Runtime, filler: Filler, work: impl FnOnce(Stores<'_>)) {
        let stores = if filler.can_write(0, runtime) {
            Stores(filler, PhantomData)
        } else {
            Stores::general(true)
        };
        if stores.store().is_vector() {
            // SAFETY: The caller vouches for it.
            unsafe { runtime.with_vectors(|| work(stores)) }
        } else {
            work(stores);
        }
    }

    /// The store that [`Stores::write`] uses.
    #[inline]
    pub(super) fn store(self) -> Store {
        match self.0 {
            Filler::Store(store) => store,
            _ => Store::General,
        }
    }

    /// # Safety
    ///
    /// The lines are aligned, and lie in a [`Run`] that the caller holds.
    #[inline]
    pub(super) unsafe fn write(self, lines: Lines<'_>) {
        match self.store() {
            // SAFETY: `to` is one of the lines, and whoever lends a run fences.
            Store::General => lines.each(|to, line| unsafe { stream_words(to, line) }),
            Store::CachedGeneral => lines.each(|to, line| {
                for (index, &word) in line.iter().enumerate() {
                    // SAFETY: The word is in one of the lines.
                    unsafe { to.add(index).write_volatile(word) };
                }
            }),
            // SAFETY: It is a vector store that may be executed, and so of this architecture.
            store => unsafe { arch::write_vectors(store, lines) },
        }
    }

    /// Writes the [`constant_word`] of `byte` all over `run`.
    pub(super) fn fill<P: RawPage>(self, mut run: Run<'_, P>, byte: u8) {
        let to = run.as_ptr().cast::<u64>();
        let bytes = (run.pages() * P::BYTES) as usize;
        let word = constant_word(byte);
        let block = match self.0 {
            Filler::Store(_) => LINE,
            _ => arch::fill_block(),
        };
        let ragged = ((to as usize).wrapping_neg() % block).min(bytes);
        let whole = (bytes - ragged) / block * block;
        let middle = to.wrapping_byte_add(ragged);
        let lines = Lines {
            to: middle.cast(),
            count: whole / LINE,
            stride: LINE,
            first: &[word; 8],
            step: &[0; 8],
        };
        for index in (0..ragged / 8).chain((ragged + whole) / 8..bytes / 8) {
            run.set_word(index, word);
        }
        match self.0 {
            // SAFETY: The middle is whole, aligned lines of the run.
            Filler::Store(_) => unsafe { self.write(lines) },
            // SAFETY: The middle is whole, aligned blocks of the run, and the CPU has the filler.
            filler => unsafe { arch::fill(filler, middle, whole, byte) },
        }
    }
}

impl<P: RawPage> Place<'_, P> {
    /// Copies `from` with the narrowest non-temporal stores.
    #[inline(always)]
    pub(super) fn copy_nt(self, from: &P) {
        // SAFETY: `from` has exactly the words of the `struct page`, and whoever lends a run fences.
        unsafe { stream_words(self.as_ptr().cast(), from.as_ref()) }
    }
}

impl fmt::Display for Filler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Store(store) => store.name(),
            Self::RepStosb => "rep-stosb",
            Self::Clzero => "clzero",
            Self::DcZva => "dc-zva",
        })
    }
}
