// SPDX-License-Identifier: GPL-2.0

//! The kernel, as the surroundings of a fill.

use super::{placement::Placement, workers::WorkerPool};
use crate::{
    fill::{
        runtime::{Feature, Step},
        store, Instant, PageOffsets, Place, Run, Runtime, Store,
    },
    sys::{
        constants,
        context::MaySleep,
        machine,
        mm::layout::{RawPage, OFFSETS},
        shim, time, topology,
    },
};
use kernel::{prelude::*, sync::aref::ARef, task::Task};

/// Runs fills for one task.
pub(crate) struct Kernel<'a> {
    /// The task whose signals stop the work.
    watched: Option<ARef<Task>>,
    helpers: Option<(&'a WorkerPool, &'a Placement)>,
}

/// Whether this CPU has `store`.
pub(crate) fn has_store(store: Store) -> bool {
    store.is_available(&Kernel::PLAIN)
}

/// See [`Store::widest`].
pub(crate) fn widest_store(bytes: u64) -> Store {
    Store::widest(&Kernel::PLAIN, bytes)
}

impl<'a> Kernel<'a> {
    /// A runtime lends vector registers, so only a task that may sleep gets one.
    const PLAIN: Self = Self {
        watched: None,
        helpers: None,
    };

    /// One thread, which finishes whatever happens to its task.
    pub(crate) fn uninterruptible(_: MaySleep<'_>) -> Self {
        Self::PLAIN
    }

    /// The same for a caller that has a runtime already.
    #[cfg(pageinit_bench)]
    pub(crate) fn to_the_end(&self) -> Self {
        Self::PLAIN
    }

    /// One thread, which stops when its task is told to end, or has to freeze.
    pub(crate) fn interruptible(_: MaySleep<'_>) -> Self {
        let task: &Task = current!();
        Self {
            watched: Some(task.into()),
            helpers: None,
        }
    }

    /// Allows more threads, on the CPUs of `placement`.
    pub(crate) fn with_helpers(self, pool: &'a WorkerPool, placement: &'a Placement) -> Self {
        Self {
            helpers: Some((pool, placement)),
            ..self
        }
    }
}

// SAFETY:
// - The offsets are the compiler's, of `struct page` and `struct folio`, and
//   `layout` asserts that a folio is no larger than `LEAD` `struct page`s.
// - `has` asks the kernel, and `with_vectors` takes the FPU from user space.
// - `WorkerPool::run` waits for every step that has begun.
unsafe impl Runtime for Kernel<'_> {
    type RawPage = RawPage;

    const OFFSETS: PageOffsets = OFFSETS;

    const POISON_FLAG: u64 = 1 << constants::REFERENCED_BIT;

    // Saving and restoring a task's vector state costs about what a few hundred
    // `struct page`s do.
    const VECTOR_THRESHOLD: u64 = 64 << 10;

    fn has(&self, feature: Feature) -> bool {
        machine::has(feature)
    }

    #[inline]
    unsafe fn with_vectors(&self, work: impl FnOnce()) {
        // SAFETY: The caller is in task context, outside any other FPU section.
        unsafe { shim::pageinit_kernel_fpu_begin() };
        work();
        // SAFETY: It pairs with the call above, and `work` did not sleep.
        unsafe { shim::pageinit_kernel_fpu_end() };
    }

    fn cond_resched(&self) {
        machine::cond_resched();
    }

    fn stopped(&self) -> bool {
        let Some(task) = self.watched.as_deref() else {
            return false;
        };
        task.signal_pending() && (machine::is_told_to_end(task) || machine::is_freezing(task))
    }

    fn in_parallel(&self, helpers: u32, step: &Step<'_>, own: &mut dyn FnMut()) -> u32 {
        let (pool, placement) = match self.helpers {
            Some(available) if helpers > 0 => available,
            _ => {
                own();
                return 0;
            }
        };
        let here = topology::current_cpu();
        let cpus = placement.cpus().iter().map(|cpu| cpu.id);
        let others = cpus.filter(|&cpu| cpu != here && topology::is_usable(cpu));
        pool.run(others, helpers, step, own)
    }

    #[inline]
    fn fence(&self) {
        store::fence();
    }

    fn now(&self) -> Instant {
        time::now()
    }

    #[inline]
    fn tracing(&self) -> bool {
        cfg!(CONFIG_DEBUG_PAGE_REF) && machine::tracing()
    }

    unsafe fn trace_ref_set(page: *mut RawPage, count: i32) {
        // SAFETY: The caller passes a `struct page`, which the tracepoint only reads.
        unsafe { shim::pageinit_trace_ref_set(page.cast(), count) }
    }

    fn copy_custom(to: Run<'_, RawPage>, from: &RawPage) {
        let count = to.pages() as c_ulong;
        let to = to.as_ptr();
        // SAFETY: These are valid `struct page`s. The function is part of the module, and whoever
        // builds it in answers for its writing no others.
        unsafe { shim::pageinit_copy(to.cast(), from.as_ptr().cast(), count) }
    }

    #[inline]
    fn copy_flushcache(to: Place<'_, RawPage>, from: &RawPage) {
        let to = to.as_ptr().cast();
        let from = from.as_ptr().cast();
        // SAFETY: Both are valid for one `struct page`.
        unsafe { shim::pageinit_memcpy_flushcache(to, from, size_of::<RawPage>()) }
    }
}
