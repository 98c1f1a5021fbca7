// SPDX-License-Identifier: GPL-2.0

//! Kernel threads, and a way to wake one from any context.

use super::{context::MaySleep, query, shim, topology::Node};
use core::ptr;
use kernel::{
    bindings,
    error::from_err_ptr,
    prelude::*,
    sync::{aref::ARef, Arc},
    task::{Task, MAX_SCHEDULE_TIMEOUT},
    time::Jiffies,
    types::Opaque,
};

/// For the body of a thread: whether its owner is waiting for it to end.
pub(crate) use query::pageinit_kthread_should_stop as should_stop;
/// For the body of a thread: sleeps for some milliseconds, or until it should stop.
pub(crate) use query::pageinit_sleep_interruptible as sleep;

type Body = Arc<dyn Fn(MaySleep<'_>) + Send + Sync>;

/// A thread. Dropping this tells it to stop, and waits.
///
/// # Invariants
///
/// `task` is a kernel thread that runs `*_body`, and has not been stopped.
pub(crate) struct Thread {
    task: ARef<Task>,
    _body: KBox<Body>,
}

/// # Safety
///
/// `body` points to a [`Body`] that outlives the call.
unsafe extern "C" fn run(body: *mut c_void) -> c_int {
    // SAFETY: It is such a pointer, and is only shared. A new thread may sleep.
    unsafe { (*body.cast::<Body>())(MaySleep::new()) };
    0
}

impl Thread {
    /// Starts `body`, with its stack on `node`. With `idle_on`, it runs on those CPUs, and only
    /// when they have nothing else to do.
    pub(crate) fn spawn(
        name: &'static CStr,
        node: Node,
        idle_on: Option<&[u32]>,
        body: impl Fn(MaySleep<'_>) + Send + Sync + 'static,
    ) -> Result<Self> {
        let body: KBox<Body> = KBox::new(Arc::new(body, GFP_KERNEL)? as Body, GFP_KERNEL)?;
        let (data, format) = (ptr::from_ref(&*body).cast_mut().cast(), c"%s".as_char_ptr());
        // SAFETY: `data` is freed only after the thread has been stopped.
        let raw = from_err_ptr(unsafe {
            bindings::kthread_create_on_node(
                Some(run),
                data,
                node.raw(),
                format,
                name.as_char_ptr(),
            )
        })?;
        // SAFETY: A new thread cannot end before it is woken, and `Task` wraps a `task_struct`.
        let task = ARef::from(unsafe { &*raw.cast::<Task>() });
        if let Some(cpus) = idle_on {
            // If either of these fails, it runs as any other thread.
            query::make_idle(&task);
            // SAFETY: The thread has never run, and the helper bounds each of these numbers.
            unsafe { shim::pageinit_prefer_cpus(raw, cpus.as_ptr(), cpus.len()) };
        }
        task.wake_up();
        // INVARIANT: As created above.
        Ok(Self { task, _body: body })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // At idle priority, or on CPUs that real-time tasks keep busy, it could keep us waiting for long.
        query::make_normal(&self.task);
        // SAFETY: By the invariant, and our reference lets it have ended already.
        unsafe { bindings::kthread_stop(ptr::from_ref(&*self.task).cast_mut().cast()) };
    }
}

/// Wakes a thread. Even an NMI, or a task that holds the scheduler's locks, may use it.
///
/// # Invariants
///
/// `work` is initialized to call [`wake_thread`], and `woken` is initialized.
#[repr(C)]
#[pin_data(PinnedDrop)]
pub(crate) struct Wakeup {
    /// First, so that its address is ours.
    #[pin]
    work: Opaque<shim::irq_work>,
    #[pin]
    woken: Opaque<bindings::completion>,
}

// SAFETY: Both parts do their own locking, and care for no particular task.
unsafe impl Send for Wakeup {}
// SAFETY: As above.
unsafe impl Sync for Wakeup {}

/// # Safety
///
/// `work` belongs to a [`Wakeup`].
unsafe extern "C" fn wake_thread(work: *mut shim::irq_work) {
    // SAFETY: It is the wakeup's first field, and dropping the wakeup waits for this call.
    unsafe { bindings::complete((*work.cast::<Wakeup>()).woken.get()) };
}

impl Wakeup {
    /// One that has not been woken.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: The slot is valid and does not move.
            work <- Opaque::ffi_init(|slot| unsafe { shim::pageinit_init_irq_work(slot, Some(wake_thread)) }),
            // SAFETY: As above.
            woken <- Opaque::ffi_init(|slot| unsafe { shim::pageinit_init_completion(slot) }),
        })
    }

    /// Makes one [`Wakeup::wait`] return.
    pub(crate) fn wake(&self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_irq_work_queue(self.work.get()) };
    }

    /// For the body of a thread: sleeps until it is woken. Returns `false` if the thread should stop.
    pub(crate) fn wait(&self) -> bool {
        self.wait_at_most(MAX_SCHEDULE_TIMEOUT as Jiffies)
    }

    /// The same, with a limit.
    pub(crate) fn wait_at_most(&self, time: Jiffies) -> bool {
        // SAFETY: It is initialized. `kthread_stop()` ends an interruptible sleep.
        unsafe { bindings::wait_for_completion_interruptible_timeout(self.woken.get(), time) };
        !should_stop()
    }
}

#[pinned_drop]
impl PinnedDrop for Wakeup {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_irq_work_sync(self.work.get()) };
    }
}
