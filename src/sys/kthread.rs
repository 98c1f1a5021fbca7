// SPDX-License-Identifier: GPL-2.0

//! A kernel thread that runs only when its CPU has nothing else to do.

use super::{shim, topology::Node};
use core::ptr;
use kernel::{
    bindings, cpumask::Cpumask, error::from_err_ptr, prelude::*, sync::aref::ARef, task::Task,
};

type Body = KBox<dyn Fn(&Running) + Send + Sync>;

/// Lent to the body of a thread, and of no use to another task.
pub(crate) struct Running(kernel::types::NotThreadSafe);

impl Running {
    /// Whether the thread's owner is waiting for it to end.
    pub(crate) fn should_stop(&self) -> bool {
        // SAFETY: The caller is a kernel thread.
        unsafe { bindings::kthread_should_stop() }
    }

    /// Sleeps for `ms` milliseconds, or until it should stop.
    pub(crate) fn sleep(&self, ms: u32) {
        // SAFETY: A task may sleep here. `kthread_stop()` ends an interruptible sleep.
        unsafe { bindings::msleep_interruptible(ms) };
    }
}

/// The thread. Dropping this tells it to stop, and waits.
///
/// # Invariants
///
/// `task` is a kernel thread that runs `*_body`, and has not been stopped.
pub(crate) struct IdleThread {
    task: ARef<Task>,
    _body: KBox<Body>,
}

/// # Safety
///
/// `body` points to a [`Body`] that outlives the call, which a kernel thread makes.
unsafe extern "C" fn run(body: *mut c_void) -> c_int {
    // SAFETY: It is such a pointer, and is only shared.
    (unsafe { &*body.cast::<Body>() })(&Running(kernel::types::NotThreadSafe));
    0
}

impl IdleThread {
    /// Starts `body` on `cpus`, with its stack on `node`.
    pub(crate) fn spawn(
        node: Node,
        cpus: &Cpumask,
        body: impl Fn(&Running) + Send + Sync + 'static,
    ) -> Result<Self> {
        let body: *mut (dyn Fn(&Running) + Send + Sync) =
            KBox::into_raw(KBox::new(body, GFP_KERNEL)?);
        // SAFETY: It has just come from `into_raw`.
        let body: KBox<Body> = KBox::new(unsafe { KBox::from_raw(body) }, GFP_KERNEL)?;
        let (data, name) = (
            ptr::from_ref(&*body).cast_mut().cast(),
            c"pageinit-lazy".as_char_ptr(),
        );
        // SAFETY: `data` is freed only after the thread has been stopped.
        let task = from_err_ptr(unsafe {
            bindings::kthread_create_on_node(Some(run), data, node.0, name)
        })?;
        // SAFETY: A new thread cannot end before it is woken, and `Task` wraps a `task_struct`.
        let task = ARef::from(unsafe { &*task.cast::<Task>() });
        // SAFETY: The task is alive. If this fails, it runs at the usual priority.
        unsafe { shim::pageinit_set_idle_policy(task.as_ptr()) };
        // SAFETY: The thread has never run. If this fails, it runs on any CPU of the node.
        unsafe { bindings::kthread_affine_preferred(task.as_ptr(), cpus.as_raw()) };
        task.wake_up();
        // INVARIANT: As created above.
        Ok(Self { task, _body: body })
    }
}

impl Drop for IdleThread {
    fn drop(&mut self) {
        // SAFETY: The task is alive. At idle priority it could keep us waiting for long.
        unsafe { bindings::sched_set_normal(self.task.as_ptr(), 0) };
        // SAFETY: The task is alive. Real-time tasks could keep it from all of its own CPUs.
        unsafe { shim::pageinit_allow_all_cpus(self.task.as_ptr()) };
        // SAFETY: By the invariant, and our reference lets it have ended already.
        unsafe { bindings::kthread_stop(self.task.as_ptr()) };
    }
}
