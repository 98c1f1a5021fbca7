// SPDX-License-Identifier: GPL-2.0

//! Runs a borrowed closure on several CPUs at once.

use super::{machine, shim};
use core::{cell::UnsafeCell, ptr::NonNull};
use kernel::{
    bindings,
    prelude::*,
    sync::atomic::{Acquire, Atomic, Release},
    types::Opaque,
};

/// A per-CPU workqueue for work that keeps a CPU busy.
///
/// # Invariants
///
/// The pointer is a workqueue that this value owns.
pub(crate) struct Queue(NonNull<bindings::workqueue_struct>);

// SAFETY: A workqueue may be used and destroyed from any task.
unsafe impl Send for Queue {}
// SAFETY: Queueing work does its own locking.
unsafe impl Sync for Queue {}

impl Queue {
    /// Allocates one.
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: It may be called from any task.
        let queue = unsafe { shim::pageinit_alloc_workqueue() };
        // INVARIANT: It has just been allocated.
        NonNull::new(queue.cast()).map(Self).ok_or(ENOMEM)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: We own it, and every `Crew` that borrowed it has flushed its work.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) };
    }
}

type Job<'a> = &'a (dyn Fn() + Sync);

#[repr(C)]
struct Worker {
    /// First, so that its address is the worker's.
    work: Opaque<bindings::work_struct>,
    /// A `*const Job`, set while the work is queued.
    job: UnsafeCell<*const c_void>,
}

/// # Safety
///
/// `work` belongs to a [`Worker`] that [`Crew::run`] has queued and not yet flushed.
unsafe extern "C" fn run_job(work: *mut bindings::work_struct) {
    // SAFETY: `Crew::run` set `job` before queueing, and keeps it alive until it
    // has flushed this work.
    let job = unsafe { *(*(*work.cast::<Worker>()).job.get()).cast::<Job<'_>>() };
    job();
}

/// Work items, allocated ahead so that using them cannot fail.
///
/// # Invariants
///
/// Only the holder of `busy` touches `workers`, and none is queued without it.
pub(crate) struct Crew<'a> {
    queue: &'a Queue,
    workers: KVec<Worker>,
    busy: Atomic<u32>,
}

// SAFETY: By the invariant, `busy` makes access to the workers exclusive.
unsafe impl Sync for Crew<'_> {}

impl<'a> Crew<'a> {
    /// A crew for up to `size` other CPUs.
    pub(crate) fn new(queue: &'a Queue, size: u32) -> Result<Self> {
        let mut workers = KVec::with_capacity(size as usize, GFP_KERNEL)?;
        for _ in 0..size {
            let worker = Worker {
                work: Opaque::uninit(),
                job: UnsafeCell::new(core::ptr::null()),
            };
            workers.push(worker, GFP_KERNEL)?;
        }
        Ok(Self {
            queue,
            workers,
            busy: Atomic::new(0),
        })
    }

    /// Runs `job` on each of `cpus` and `own` in the caller, and waits for all.
    ///
    /// `own` is told how many jobs were started: none if the crew is at work, and
    /// no more than its size. If a CPU goes offline, its job runs on another.
    pub(crate) fn run<T>(
        &self,
        cpus: impl Iterator<Item = Cpu>,
        job: Job<'_>,
        own: impl FnOnce(usize) -> T,
    ) -> T {
        if self.busy.cmpxchg(0, 1, Acquire).is_err() {
            return own(0);
        }
        let mut started = 0;
        for (worker, Cpu(cpu)) in self.workers.iter().zip(cpus) {
            // SAFETY: We hold `busy`, so the worker is ours and idle. It does not
            // move, and `job` lives, until the flush below. The CPU has been online.
            unsafe {
                *worker.job.get() = (&raw const job).cast();
                shim::pageinit_init_work(worker.work.get().cast(), run_job as *mut c_void);
                bindings::queue_work_on(cpu as c_int, self.queue.0.as_ptr(), worker.work.get());
            }
            started += 1;
        }
        let result = own(started);
        for worker in &self.workers[..started] {
            // SAFETY: It was initialized above.
            unsafe { bindings::flush_work(worker.work.get()) };
        }
        self.busy.store(0, Release);
        result
    }
}

/// A CPU that has been online.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cpu(u32);

impl Cpu {
    /// The one that the caller was just on.
    pub(crate) fn current() -> Self {
        Self(machine::this_cpu())
    }

    /// The first `count` online CPUs by distance from `node`, going round again
    /// if there are fewer.
    pub(super) fn near(node: c_int, count: u32) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| {
            // SAFETY: Callers pass the node of a zone, or `NUMA_NO_NODE`.
            let cpu = unsafe { shim::pageinit_nth_cpu(index, node) };
            u32::try_from(cpu).map_or_else(|_| Self::current(), Self)
        })
    }
}

#[kunit_tests(pageinit_workers)]
mod tests {
    use super::*;
    use kernel::sync::atomic::Relaxed;

    #[test]
    fn every_job_has_run_on_return() -> Result {
        let queue = Queue::new()?;
        let crew = Crew::new(&queue, 3)?;
        let ran = Atomic::new(0u32);
        let started = crew.run(Cpu::near(-1, 5), &|| ran.add(1, Relaxed), |started| started);
        assert_eq!(started, 3);
        assert_eq!(ran.load(Relaxed), 3);
        Ok(())
    }

    #[test]
    fn a_busy_crew_starts_nothing() -> Result {
        let queue = Queue::new()?;
        let crew = Crew::new(&queue, 1)?;
        let nested = |_| crew.run(Cpu::near(-1, 1), &|| (), |started| started);
        assert_eq!(crew.run(Cpu::near(-1, 1), &|| (), nested), 0);
        Ok(())
    }
}
