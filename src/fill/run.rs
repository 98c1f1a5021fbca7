// SPDX-License-Identifier: GPL-2.0

//! Adjacent `struct page`s that are one thread's to write.

use core::{marker::PhantomData, ops::Range};

/// The words of one `struct page`.
pub trait RawPage: Copy + Default + Send + Sync + AsRef<[u64]> + AsMut<[u64]> + Sealed {
    /// Its size in words.
    const WORDS: usize = size_of::<Self>() / 8;
    /// Its size in bytes.
    const BYTES: u64 = size_of::<Self>() as u64;

    /// Combines each word with the same word of `other`.
    #[inline(always)]
    fn zip(mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        for (word, &with) in self.as_mut().iter_mut().zip(other.as_ref()) {
            *word = combine(*word, with);
        }
        self
    }

    /// This `struct page` after `times` of `step`.
    #[inline(always)]
    fn advanced(self, step: &Self, times: u64) -> Self {
        self.zip(step, |word, by| word.wrapping_add(by.wrapping_mul(times)))
    }

    /// Whether every word is zero.
    #[inline(always)]
    fn is_zero(&self) -> bool {
        self.as_ref().iter().fold(0, |all, word| all | word) == 0
    }
}

use sealed::Sealed;

mod sealed {
    /// Keeps [`RawPage`](super::RawPage) to arrays of words, as the fills assume.
    pub trait Sealed {}
    impl<const N: usize> Sealed for [u64; N] {}
}

impl<const N: usize> RawPage for [u64; N] where Self: Default {}

/// The `struct page`s of some PFNs, lent for writing.
///
/// Stores to it may bypass the cache. Only [`write`](super::write) starts those, and it fences
/// before it returns.
///
/// # Invariants
///
/// `pfns` is not reversed. `to` is aligned and valid for that many writes during `'a`, and nothing
/// else writes there.
pub struct Run<'a, P> {
    to: *mut P,
    pfns: Range<u64>,
    lent: PhantomData<&'a mut [P]>,
}

impl<'a, P: RawPage> Run<'a, P> {
    /// # Safety
    ///
    /// The invariants hold.
    #[inline(always)]
    pub unsafe fn new(to: *mut P, pfns: Range<u64>) -> Self {
        let lent = PhantomData;
        Self { to, pfns, lent }
    }

    /// A run over ordinary memory, whose first `struct page` is that of `pfn`.
    #[inline(always)]
    pub fn over(memory: &'a mut [P], pfn: u64) -> Self {
        // INVARIANT: The exclusive borrow covers a `struct page` for each PFN.
        Self {
            to: memory.as_mut_ptr(),
            pfns: pfn..pfn + memory.len() as u64,
            lent: PhantomData,
        }
    }

    /// Its PFNs.
    #[inline(always)]
    pub fn pfns(&self) -> Range<u64> {
        self.pfns.clone()
    }

    /// How many those are.
    #[inline(always)]
    pub fn pages(&self) -> u64 {
        self.pfns.end.wrapping_sub(self.pfns.start)
    }

    /// Where its first `struct page` is.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut P {
        self.to
    }

    /// Where the `struct page` of `pfn` is, or would be.
    #[inline(always)]
    pub(super) fn at(&self, pfn: u64) -> *mut P {
        self.to
            .wrapping_add(pfn.wrapping_sub(self.pfns.start) as usize)
    }

    /// Takes the PFNs below `end` off its front.
    #[inline(always)]
    pub fn take_below(&mut self, end: u64) -> Self {
        let end = end.max(self.pfns.start).min(self.pfns.end);
        // INVARIANT: The two parts make up what it was.
        let front = Self {
            pfns: self.pfns.start..end,
            ..*self
        };
        self.to = self.at(end);
        self.pfns.start = end;
        front
    }

    /// The part of it within `pfns`.
    #[inline(always)]
    pub fn part(&mut self, pfns: Range<u64>) -> Run<'_, P> {
        // INVARIANT: It borrows `self`.
        let mut all = Run {
            pfns: self.pfns(),
            ..*self
        };
        all.take_below(pfns.start);
        all.take_below(pfns.end)
    }

    /// Each of its `struct page`s, in order.
    #[inline(always)]
    pub(super) fn places(self) -> impl Iterator<Item = Place<'a, P>> {
        // INVARIANT: Each gets another one of ours.
        (0..self.pages()).map(move |index| {
            let pfn = self.pfns.start.wrapping_add(index);
            Place(Self {
                to: self.to.wrapping_add(index as usize),
                pfns: pfn..pfn.wrapping_add(1),
                lent: PhantomData,
            })
        })
    }

    /// Its word at `index`, if it has one.
    #[inline(always)]
    fn word(&self, index: usize) -> Option<*mut u64> {
        let is_inside = ((index / P::WORDS) as u64) < self.pages();
        is_inside.then_some(self.to.cast::<u64>().wrapping_add(index))
    }

    /// Writes its word at `index` through the cache, if it has one.
    #[inline(always)]
    pub(super) fn set_word(&mut self, index: usize, value: u64) {
        if let Some(word) = self.word(index) {
            // SAFETY: By the invariant.
            unsafe { word.write_volatile(value) };
        }
    }

    /// Inverts `bits` in its byte at `offset`, if it has one.
    pub fn flip(&mut self, offset: usize, bits: u8) {
        if let Some(word) = self.word(offset / 8) {
            let byte = word.cast::<u8>().wrapping_add(offset % 8);
            // SAFETY: By the invariant.
            unsafe { byte.write_volatile(byte.read_volatile() ^ bits) };
        }
    }
}

/// One `struct page`, lent for writing.
///
/// # Invariants
///
/// The run has exactly one.
pub struct Place<'a, P>(Run<'a, P>);

impl<'a, P: RawPage> Place<'a, P> {
    /// Whose it is.
    #[inline(always)]
    pub(super) fn pfn(&self) -> u64 {
        self.0.pfns.start
    }

    /// Where it is.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut P {
        self.0.to
    }

    /// The same as a run.
    #[inline(always)]
    pub(super) fn into_run(self) -> Run<'a, P> {
        self.0
    }

    /// What `memcpy()` of a `struct page` compiles to in the kernel: word-sized moves.
    #[inline(always)]
    pub(super) fn copy(self, from: &P) {
        for (index, &word) in from.as_ref().iter().enumerate() {
            // SAFETY: The word is within the `struct page`. Being volatile keeps a user-space
            // build from using vector registers, which the kernel's cannot.
            unsafe { self.as_ptr().cast::<u64>().add(index).write_volatile(word) };
        }
    }
}
