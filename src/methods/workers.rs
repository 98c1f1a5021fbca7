// SPDX-License-Identifier: GPL-2.0

//! Lends a borrowed closure to other CPUs, without ever waiting for one to start.
//!
//! A helper runs each step with preemption off, and holds nothing between steps.
//! So a helper that a real-time task keeps from its CPU delays nobody.

use crate::{
    fill::runtime::Step,
    sys::{machine, query, shim},
};
use core::ptr::{self, NonNull};
use kernel::{
    bindings,
    prelude::*,
    processor::cpu_relax,
    sync::atomic::{Acquire, Atomic, Relaxed, Release},
    types::Opaque,
};

/// In [`Helper::offer`]: the helper is inside a step.
const INSIDE: usize = 1;
/// In [`Helper::offer`]: one of its steps has done something.
const WORKED: usize = 2;
const FLAGS: usize = INSIDE | WORKED;

/// The work item of one CPU.
///
/// # Invariants
///
/// `offer` is zero, or the address of a `&Step` plus flags. Whoever put the address
/// there keeps it valid until it has taken it back, which it cannot while `INSIDE`.
#[repr(C)]
struct Helper {
    /// First, so that its address is the helper's.
    work: Opaque<bindings::work_struct>,
    offer: Atomic<usize>,
}

impl Helper {
    /// Runs one step of what is offered, and returns whether it did something.
    fn step(&self) -> bool {
        let offer = self.offer.load(Relaxed) & !INSIDE;
        if offer == 0 || self.offer.cmpxchg(offer, offer | INSIDE, Acquire).is_err() {
            return false;
        }
        // SAFETY: By the invariant, the address is valid while `INSIDE` is set.
        let step = unsafe { *((offer & !FLAGS) as *const &Step<'_>) };
        let worked = step();
        let flag = if worked { WORKED } else { 0 };
        self.offer.store(offer | flag, Release);
        worked
    }

    /// Takes `address` back, if it is on offer here. Returns whether it was worked on.
    fn withdraw(&self, address: usize) -> bool {
        loop {
            let offer = self.offer.load(Relaxed) & !INSIDE;
            if offer & !FLAGS != address {
                return false;
            }
            if self.offer.cmpxchg(offer, 0, Acquire).is_ok() {
                return offer & WORKED != 0;
            }
            cpu_relax();
        }
    }
}

/// # Safety
///
/// `work` belongs to a [`Helper`].
unsafe extern "C" fn help(work: *mut bindings::work_struct) {
    // SAFETY: It is the helper's first field, and the pool frees its helpers only
    // after draining the queue.
    let helper = unsafe { &*work.cast::<Helper>() };
    while machine::without_preemption(|| helper.step()) {
        machine::cond_resched();
    }
}

/// A helper for each CPU, and the per-CPU workqueue that runs them.
///
/// # Invariants
///
/// `queue` is ours. Each helper's work is initialized to call [`help`], and never moves.
pub(crate) struct WorkerPool {
    queue: NonNull<bindings::workqueue_struct>,
    helpers: KVVec<Helper>,
}

// SAFETY: A workqueue may be used and destroyed from any task.
unsafe impl Send for WorkerPool {}
// SAFETY: Queueing work does its own locking, and offers are atomic.
unsafe impl Sync for WorkerPool {}

impl WorkerPool {
    /// Allocates all that it will ever need.
    pub(crate) fn new() -> Result<Self> {
        let mut helpers = KVVec::with_capacity(query::pageinit_nr_cpu_ids() as usize, GFP_KERNEL)?;
        for _ in 0..query::pageinit_nr_cpu_ids() {
            let helper = Helper {
                work: Opaque::uninit(),
                offer: Atomic::new(0),
            };
            helpers.push(helper, GFP_KERNEL)?;
        }
        for helper in &helpers {
            // SAFETY: The work is unused, and the vector does not grow again.
            unsafe { shim::pageinit_init_work(helper.work.get(), Some(help)) };
        }
        let queue = NonNull::new(query::pageinit_alloc_workqueue());
        // INVARIANT: As set up above.
        Ok(Self {
            queue: queue.ok_or(ENOMEM)?,
            helpers,
        })
    }

    /// Runs `own`, while `step` is on offer to the first `count` of `cpus` that
    /// serve nobody else. Returns how many of them worked.
    pub(crate) fn run(
        &self,
        cpus: impl Iterator<Item = u32>,
        count: u32,
        step: &Step<'_>,
        own: &mut dyn FnMut(),
    ) -> u32 {
        let address = ptr::from_ref(&step) as usize;
        let mut offers = 0;
        for cpu in cpus {
            if offers == count {
                break;
            }
            let Some(helper) = self.helpers.get(cpu as usize) else {
                continue;
            };
            // INVARIANT: Every offer is withdrawn below, while `step` is still alive.
            if helper.offer.cmpxchg(0, address, Release).is_err() {
                continue;
            }
            // SAFETY: By the invariants. If the CPU goes offline, another runs the work.
            unsafe {
                bindings::queue_work_on(cpu as c_int, self.queue.as_ptr(), helper.work.get())
            };
            offers += 1;
        }
        own();
        let mut worked = 0;
        for helper in &self.helpers {
            if helper.withdraw(address) {
                worked += 1;
            }
        }
        worked
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        for helper in &self.helpers {
            // SAFETY: The work is initialized. One that never started is not waited for.
            unsafe { bindings::cancel_work_sync(helper.work.get()) };
        }
        // SAFETY: The queue is ours, and nothing can add to it any more.
        unsafe { bindings::destroy_workqueue(self.queue.as_ptr()) };
    }
}

#[cfg(has_kunit_tests)]
#[kunit_tests(pageinit_workers)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_works_and_is_counted() -> Result {
        let pool = WorkerPool::new()?;
        let calls = Atomic::new(0u64);
        let step = || calls.fetch_add(1, Relaxed) == 0;
        let mut wait = || {
            while calls.load(Relaxed) == 0 {
                query::pageinit_sleep(1000);
            }
        };
        assert_eq!(pool.run(0..1, 1, &step, &mut wait), 1);
        Ok(())
    }

    #[test]
    fn a_helper_with_nothing_to_do_is_not_counted() -> Result {
        assert_eq!(WorkerPool::new()?.run(0..1, 2, &|| false, &mut || ()), 0);
        Ok(())
    }
}
