// SPDX-License-Identifier: GPL-2.0

//! The kernel, as the surroundings of a fill.

use super::{
    layout::{Page, LAYOUT},
    machine, shim,
    workers::{Cpu, Crew, Queue},
};
use crate::memmap::{store::Feature, Host, Layout, Stopped};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Relaxed, Release},
};

/// A NUMA node that has a zone, or none in particular.
#[derive(Clone, Copy)]
pub(crate) struct Node(pub(super) c_int);

impl Node {
    /// Its number.
    pub(crate) fn id(self) -> u64 {
        self.0.max(0) as u64
    }
}

/// Runs fills for the task that made it, and is not `Send`, so it cannot outlive it.
pub(crate) struct Kernel<'a> {
    /// The task whose fatal signal stops the work, or null.
    watched: *mut c_void,
    crew: Option<(Crew<'a>, Node)>,
    task: PhantomData<*mut ()>,
}

// SAFETY: `watched` is only asked for its signals, which any thread may do.
unsafe impl Sync for Kernel<'_> {}

impl<'a> Kernel<'a> {
    /// One thread, which finishes whatever happens to its task.
    pub(crate) fn steadfast() -> Self {
        Self {
            watched: core::ptr::null_mut(),
            crew: None,
            task: PhantomData,
        }
    }

    /// One thread, which stops on a fatal signal.
    pub(crate) fn killable() -> Self {
        Self {
            // SAFETY: It may be called from any task.
            watched: unsafe { shim::pageinit_current() },
            ..Self::steadfast()
        }
    }

    /// Allows up to `threads` threads, on CPUs near `node`.
    pub(crate) fn with_threads(self, queue: &'a Queue, node: Node, threads: u32) -> Result<Self> {
        if threads < 2 {
            return Ok(self);
        }
        Ok(Self {
            crew: Some((Crew::new(queue, threads)?, node)),
            ..self
        })
    }

    /// Runs `write`, and `read` on another CPU the moment that it has finished.
    ///
    /// Nothing but a release store and an acquire load lies between them.
    /// Without a crew or a second CPU, `read` runs in the caller afterwards.
    pub(crate) fn then_elsewhere<T>(
        &self,
        write: impl FnOnce() -> T,
        read: &(dyn Fn() + Sync),
    ) -> T {
        const WAITING: u32 = 1;
        const WRITTEN: u32 = 2;
        let stage = Atomic::new(0);
        let await_stage = |wanted| {
            while stage.load(Acquire) != wanted {
                machine::spin();
                machine::relax();
            }
        };
        let reader = || {
            stage.store(WAITING, Release);
            await_stage(WRITTEN);
            read();
        };
        let writer = |readers| {
            if readers > 0 {
                await_stage(WAITING);
            }
            let result = write();
            stage.store(WRITTEN, Release);
            if readers == 0 {
                read();
            }
            result
        };
        let Some((crew, node)) = &self.crew else {
            return writer(0);
        };
        let here = Cpu::current();
        let other = Cpu::near(node.0, 2).find(|&cpu| cpu != here);
        crew.run(other.into_iter(), &reader, writer)
    }
}

// SAFETY:
// - The offsets are the compiler's, of `struct page` and `struct folio`, and
//   `layout` asserts that a folio is no larger than `LEAD` descriptors.
// - `has` asks the kernel, and `with_vectors` takes the FPU from user space.
// - In `spread`, an atomic counter deals each index once, and `Crew::run` waits.
unsafe impl Host for Kernel<'_> {
    type Page = Page;

    const LAYOUT: Layout = LAYOUT;

    // Saving and restoring a task's vector state costs about what a few hundred
    // descriptors do.
    const VECTOR_THRESHOLD: u64 = 64 << 10;

    fn has(&self, feature: Feature) -> bool {
        machine::has(feature)
    }

    #[inline]
    fn with_vectors(&self, work: impl FnOnce()) {
        // SAFETY: Fills run in task context, outside any other FPU section.
        unsafe { shim::pageinit_fpu_begin() };
        work();
        // SAFETY: It pairs with the call above.
        unsafe { shim::pageinit_fpu_end() };
    }

    fn relax(&self) {
        machine::relax();
    }

    fn stopped(&self) -> bool {
        // SAFETY: The watched task owns `self`, so it is alive.
        !self.watched.is_null() && unsafe { shim::pageinit_fatal_signal_pending(self.watched) }
    }

    fn spread(&self, threads: u32, count: u64, work: &(dyn Fn(u64) + Sync)) -> Result<(), Stopped> {
        let next = Atomic::new(0u64);
        let job = || {
            while !self.stopped() {
                match next.fetch_add(1, Relaxed) {
                    index if index < count => work(index),
                    _ => break,
                }
            }
        };
        let threads = count.min(threads.into()) as u32;
        match &self.crew {
            Some((crew, node)) if threads > 1 => {
                // The caller takes its own CPU's place, if that is among the nearest.
                let mut here = Some(Cpu::current());
                let others = Cpu::near(node.0, threads);
                let others = others.filter(|cpu| here.take_if(|here| here == cpu).is_none());
                crew.run(others, &job, |started| {
                    if started < threads as usize {
                        job();
                    }
                });
            }
            _ => job(),
        }
        (next.load(Relaxed) >= count).then_some(()).ok_or(Stopped)
    }

    fn now(&self) -> u64 {
        machine::now()
    }

    #[inline]
    fn tracing(&self) -> bool {
        cfg!(CONFIG_DEBUG_PAGE_REF) && machine::tracing()
    }

    unsafe fn trace_ref_set(page: *mut Page, count: i32) {
        // SAFETY: The caller passes a descriptor, which the tracepoint only reads.
        unsafe { shim::pageinit_trace_ref_set(page.cast(), count) }
    }

    #[inline]
    unsafe fn copy_flushcache(to: *mut Page, from: &Page) {
        // SAFETY: Both are valid for one descriptor.
        unsafe {
            shim::pageinit_memcpy_flushcache(to.cast(), from.as_ptr().cast(), size_of::<Page>())
        }
    }
}
