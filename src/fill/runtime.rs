// SPDX-License-Identifier: GPL-2.0

//! What the fills need from the kernel or from user space.

use super::{
    instant::Instant,
    offsets::PageOffsets,
    run::{Place, Run},
};
use crate::text::refusal::{refusal, Cause, Refusal};

pub use super::run::RawPage;

/// The work was cut short by a signal to its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

impl From<Stopped> for Refusal {
    fn from(_: Stopped) -> Self {
        refusal!(Stopped, "stopped by a signal")
    }
}

/// A small part of some work. It returns `false` if there was none left to do.
pub type Step<'a> = dyn Fn() -> bool + Sync + 'a;

/// Instructions that not every CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// x86's 32-byte vectors.
    Avx2,
    /// x86's 64-byte vectors.
    Avx512,
    /// AMD's instruction that zeroes a line.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Clzero,
    /// x86's unordered cache flush.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Clflushopt,
    /// arm64's 16-byte vectors.
    Neon,
}

/// The surroundings of a fill.
///
/// # Safety
///
/// - Every field of [`Runtime::OFFSETS`] is aligned and lies within one
///   [`Runtime::RawPage`], and those of its folio within [`LEAD`](super::span::LEAD).
/// - [`Runtime::has`] is true only if the CPU can execute the feature, within
///   [`Runtime::with_vectors`] if it is a vector extension.
/// - [`Runtime::in_parallel`] returns only after all calls of `step` have.
pub unsafe trait Runtime: Sync {
    /// A `struct page`.
    type RawPage: RawPage;

    /// Its fields.
    const OFFSETS: PageOffsets;

    /// A page flag that means nothing on a page that is on no LRU list.
    const POISON_FLAG: u64;

    /// The fewest bytes that repay [`Runtime::with_vectors`].
    const VECTOR_THRESHOLD: u64;

    /// Whether this CPU has `feature`.
    fn has(&self, feature: Feature) -> bool;

    /// Runs `work` with the vector registers at its disposal.
    ///
    /// # Safety
    ///
    /// The caller is a task, and not inside such a call. `work` does not sleep.
    unsafe fn with_vectors(&self, work: impl FnOnce());

    /// Lets other tasks run.
    fn cond_resched(&self);

    /// Whether the calling thread should give up.
    fn stopped(&self) -> bool;

    /// Runs `own`, while up to `helpers` other threads each call `step` until it
    /// returns `false`. Returns how many of them got `true` at least once.
    ///
    /// A helper may start late or never, so `own` must be able to do everything.
    /// `step` must be short and must not sleep.
    fn in_parallel(&self, helpers: u32, step: &Step<'_>, own: &mut dyn FnMut()) -> u32;

    /// Orders this thread's non-temporal stores before whatever it stores next.
    fn fence(&self);

    /// A monotonic clock.
    fn now(&self) -> Instant;

    /// Whether changes of reference counts are being traced.
    fn tracing(&self) -> bool {
        false
    }

    /// Reports that the reference count of `page` was set to `count`.
    ///
    /// # Safety
    ///
    /// `page` points to a `struct page`.
    unsafe fn trace_ref_set(_page: *mut Self::RawPage, _count: i32) {}

    /// Has the user's function copy `from` all over `to`, if there is one.
    fn copy_custom(_to: Run<'_, Self::RawPage>, _from: &Self::RawPage) {}

    /// Copies one `struct page` as the out-of-line `memcpy_flushcache()` does.
    fn copy_flushcache(to: Place<'_, Self::RawPage>, from: &Self::RawPage);
}
