// SPDX-License-Identifier: GPL-2.0

//! The kernel, as the surroundings of a fill.

use super::{
    constants,
    layout::{RawPage, OFFSETS},
    machine, shim,
    workers::{self, WorkerPool},
};
use crate::memmap::{
    runtime::{Feature, Step},
    store, PageOffsets, Runtime,
};
use kernel::{prelude::*, sync::aref::ARef, task::Task};

/// A NUMA node that has a zone, or none in particular.
#[derive(Clone, Copy)]
pub(crate) struct Node(pub(super) c_int);

impl Node {
    /// Its number.
    pub(crate) fn id(self) -> u64 {
        self.0.max(0) as u64
    }
}

/// Runs fills for one task.
pub(crate) struct Kernel<'a> {
    /// The task whose signals stop the work.
    watched: Option<ARef<Task>>,
    helpers: Option<(&'a WorkerPool, Node)>,
}

impl<'a> Kernel<'a> {
    /// One thread, which finishes whatever happens to its task.
    pub(crate) fn uninterruptible() -> Self {
        Self {
            watched: None,
            helpers: None,
        }
    }

    /// One thread, which stops when its task is told to end, or has to freeze.
    pub(crate) fn interruptible() -> Self {
        let task: &Task = current!();
        Self {
            watched: Some(task.into()),
            helpers: None,
        }
    }

    /// Allows more threads, on CPUs near `node`.
    pub(crate) fn with_helpers(self, pool: &'a WorkerPool, node: Node) -> Self {
        Self {
            helpers: Some((pool, node)),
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
        self.watched.as_deref().is_some_and(|task| {
            task.signal_pending() && (machine::is_told_to_end(task) || machine::is_freezing(task))
        })
    }

    fn in_parallel(&self, helpers: u32, step: &Step<'_>, own: &mut dyn FnMut()) -> u32 {
        let (Some((pool, node)), 1..) = (self.helpers, helpers) else {
            own();
            return 0;
        };
        let here = kernel::cpu::CpuId::current().as_u32();
        let others = workers::cpus_near(node.0).filter(|&cpu| cpu != here);
        pool.run(others, helpers, step, own)
    }

    #[inline]
    fn fence(&self) {
        store::fence();
    }

    fn now(&self) -> u64 {
        machine::now()
    }

    #[inline]
    fn tracing(&self) -> bool {
        cfg!(CONFIG_DEBUG_PAGE_REF) && machine::tracing()
    }

    unsafe fn trace_ref_set(page: *mut RawPage, count: i32) {
        // SAFETY: The caller passes a `struct page`, which the tracepoint only reads.
        unsafe { shim::pageinit_trace_ref_set(page.cast(), count) }
    }

    #[inline]
    unsafe fn copy_flushcache(to: *mut RawPage, from: &RawPage) {
        // SAFETY: Both are valid for one `struct page`.
        unsafe {
            shim::pageinit_memcpy_flushcache(to.cast(), from.as_ptr().cast(), size_of::<RawPage>())
        }
    }
}
