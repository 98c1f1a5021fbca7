// SPDX-License-Identifier: GPL-2.0

//! Redirects kernel functions, exported or not, and calls them past the redirection.
//!
//! To hook one more, implement [`Target`] for it, and add an [`Entry`] to a set.

use super::{constants::PATCH_SITE_SIZE, machine};
use crate::memmap::text::{named, Named};
use core::ptr::null_mut;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed, Release},
        Arc,
    },
    time::{delay::fsleep, Delta},
};

named! {
    /// Why ftrace cannot be used.
    pub(crate) enum FtraceError {
        Absent = "no-ftrace",
        NotTraceable = "not-traceable",
        Busy = "ftrace-busy",
        Lockdown = "lockdown",
        NoMemory = "no-memory",
    }
}

/// The arguments of a call, as machine words. Those that the function lacks, and the
/// upper bits of narrow ones, are junk.
pub(super) type Arguments = [usize; 9];

/// A kernel function of up to nine integer or pointer arguments.
///
/// # Invariants
///
/// `site` is zero or the function's ftrace site. `context` is null, or the context of
/// the one [`Redirects`] that has the function, which outlives `running` calls.
pub(super) struct Function {
    name: &'static CStr,
    /// Its symbol's address, once it has been looked up.
    address: Atomic<usize>,
    site: Atomic<usize>,
    context: Atomic<*mut c_void>,
    running: Atomic<usize>,
}

// SAFETY: All that changes is atomic, and contexts are `Sync`.
unsafe impl Sync for Function {}

impl Function {
    pub(super) const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: Atomic::new(0),
            site: Atomic::new(0),
            context: Atomic::new(null_mut()),
            running: Atomic::new(0),
        }
    }

    /// A way to call it, if a call of it has been seen.
    pub(super) fn original(&self) -> Option<Original> {
        match self.site.load(Relaxed) {
            0 => None,
            // INVARIANT: By that of `site`.
            site => Some(Original(site + PATCH_SITE_SIZE as usize)),
        }
    }
}

/// A function, entered past its ftrace site and so past any redirection.
///
/// # Invariants
///
/// The address follows the site in the function's text.
#[derive(Clone, Copy)]
pub(crate) struct Original(usize);

impl Original {
    /// # Safety
    ///
    /// `arguments` are what the function requires, and it may be called here.
    pub(super) unsafe fn call(self, arguments: &[usize]) -> usize {
        #[rustfmt::skip]
        extern "C" {
            fn pageinit_enter(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
                g: usize, h: usize, i: usize, address: usize) -> usize;
        }
        let [a, b, c, d, e, f, g, h, i] =
            core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: The site precedes the prologue, so entering after it is a call. The
        // caller cleans up the stack, so arguments that the function lacks do no harm.
        unsafe { pageinit_enter(a, b, c, d, e, f, g, h, i, self.0) }
    }
}

/// Whether to replace the call that has these first six arguments. If not, it goes on as
/// if nothing were hooked. This runs in any context, and must not sleep.
pub(super) type Filter<C> = fn(&C, [usize; 6]) -> bool;

/// What runs in place of one function.
///
/// # Safety
///
/// [`Target::replace`] does all that the function's callers rely on.
pub(super) unsafe trait Target {
    /// What the targets of a set share.
    type Context: Send + Sync;

    /// The function.
    fn function() -> &'static Function;

    /// Decides which calls are replaced, unless all are.
    const WANTS: Option<Filter<Self::Context>> = None;

    /// Does the function's work, and returns its value if it has one.
    ///
    /// # Safety
    ///
    /// It is called in place of the function, with that call's arguments.
    unsafe fn replace(context: &Self::Context, original: Original, arguments: Arguments) -> usize;
}

/// Gives a [`Target`] its context, and its function by name.
macro_rules! redirects {
    ($context:ty, $name:expr) => {
        type Context = $context;

        fn function() -> &'static $crate::sys::ftrace::Function {
            use $crate::sys::ftrace::Function;
            static FUNCTION: Function = Function::new($name);
            &FUNCTION
        }
    };
}

pub(super) use redirects;

/// One [`Target`] in a set whose context is a `C`.
pub(super) struct Entry<C> {
    function: fn() -> &'static Function,
    wants: Option<Filter<C>>,
    #[rustfmt::skip]
    replacement: unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize) -> usize,
}

impl<C> Entry<C> {
    pub(super) const fn of<T: Target<Context = C>>() -> Self {
        Self {
            function: T::function,
            wants: T::WANTS,
            replacement: replacement::<T>,
        }
    }
}

/// # Safety
///
/// It runs in place of `T`'s function, and has been counted in its `running`.
#[rustfmt::skip]
unsafe extern "C" fn replacement<T: Target>(
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize,
) -> usize {
    let function = T::function();
    // INVARIANT: The callback that sent us here has stored the site.
    let original = Original(function.site.load(Relaxed) + PATCH_SITE_SIZE as usize);
    // SAFETY: By the function's invariant, since this call is still counted.
    let context = unsafe { &*function.context.load(Relaxed).cast() };
    // SAFETY: These are the arguments of the call that was redirected.
    let result = unsafe { T::replace(context, original, [a, b, c, d, e, f, g, h, i]) };
    function.running.fetch_sub(1, Release);
    result
}

/// Redirects a set of functions, all or none, until it is dropped.
///
/// # Invariants
///
/// The functions of `claimed` point to `*_context`. `ops` traces only those.
pub(crate) struct Redirects<C: 'static> {
    ops: Option<ops::Ops>,
    claimed: &'static [Entry<C>],
    _context: Arc<C>,
}

impl<C> Redirects<C> {
    pub(super) fn new(set: &'static [Entry<C>], context: Arc<C>) -> Result<Self, FtraceError> {
        let pointer = Arc::as_ptr(&context).cast_mut().cast();
        let claim = |it: &&Entry<C>| {
            (it.function)()
                .context
                .cmpxchg(null_mut(), pointer, Full)
                .is_ok()
        };
        // INVARIANT: Each is claimed here.
        let mut this = Self {
            ops: None,
            claimed: &set[..set.iter().take_while(claim).count()],
            _context: context,
        };
        if this.claimed.len() < set.len() {
            return Err(FtraceError::Busy);
        }
        this.ops = Some(ops::Ops::new(set, true)?.register()?);
        Ok(this)
    }
}

impl<C> Drop for Redirects<C> {
    fn drop(&mut self) {
        // This waits for callbacks, so no replacement starts afterwards.
        let was_registered = self.ops.take().is_some();
        for function in self.claimed.iter().map(|entry| (entry.function)()) {
            while function.running.load(Acquire) != 0 {
                fsleep(Delta::from_millis(1));
            }
            function.context.store(null_mut(), Release);
        }
        if was_registered {
            // The last replacement may have counted itself out and not yet returned.
            synchronize_rcu_tasks();
        }
    }
}

pub(super) use ops::synchronize_rcu_tasks;

/// What stands in the way of tracing `set`, if anything does.
pub(super) fn ftrace_error<C>(set: &'static [Entry<C>]) -> Option<FtraceError> {
    ops::Ops::new(set, false).err()
}

/// Runs `work`, after which the functions of `set` that it called have an [`Original`].
pub(super) fn locate_during<C, T>(set: &'static [Entry<C>], work: impl FnOnce() -> T) -> T {
    if set.iter().all(|it| (it.function)().original().is_some()) {
        return work();
    }
    let _watch = ops::Ops::new(set, false).and_then(ops::Ops::register);
    work()
}

#[cfg(CONFIG_DYNAMIC_FTRACE_WITH_ARGS)]
mod ops {
    use super::*;
    use crate::sys::{constants, shim};
    use kernel::{bindings, types::Opaque};

    /// The furthest that an ftrace site lies from its symbol.
    const SITE_REACH: usize = 16;

    /// Finds the addresses of `set`, as far as kprobes can. Given only a name, ftrace looks
    /// up every traceable function, which takes as long as a large bind.
    fn look_up<C>(set: &[Entry<C>]) -> Result<(), kernel::alloc::AllocError> {
        const WORDS: usize = constants::KPROBE_SIZE.div_ceil(8) as usize;
        let mut rooms = KVec::from_elem([0u64; WORDS], set.len(), GFP_KERNEL)?;
        let mut probes = KVec::with_capacity(set.len(), GFP_KERNEL)?;
        let functions = set.iter().map(|entry| (entry.function)());
        // A probe that is never armed is the exported way to ask kallsyms.
        for (function, room) in functions
            .filter(|it| it.address.load(Relaxed) == 0)
            .zip(&mut rooms)
        {
            let probe = room.as_mut_ptr().cast();
            // SAFETY: There is room for a `struct kprobe`, and the name is static.
            unsafe { shim::pageinit_init_kprobe(probe, function.name.as_char_ptr()) };
            // SAFETY: It is initialized, and unregistered below, since `probes` has room for it.
            if unsafe { shim::pageinit_register_kprobe(probe) } == 0 {
                let _ = probes.push_within_capacity(probe);
                // SAFETY: Registering has filled it in.
                let address = unsafe { shim::pageinit_kprobe_address(probe) };
                function.address.store(address, Relaxed);
            }
        }
        // SAFETY: These are registered. Together they wait for one grace period, not one each.
        unsafe { shim::pageinit_unregister_kprobes(probes.as_mut_ptr(), probes.len() as c_int) };
        Ok(())
    }

    #[repr(C)]
    struct Raw {
        /// First, so that its address is ours.
        ops: Opaque<bindings::ftrace_ops>,
        /// A `&'static [Entry<C>]`, for the `C` of its callback.
        set: (*const c_void, usize),
        redirects: bool,
    }

    /// # Safety
    ///
    /// Only ftrace calls it, for an [`Ops`] that was made from a set of `Entry<C>`.
    unsafe extern "C" fn callback<C: 'static>(
        site: c_ulong,
        _: c_ulong,
        ops: *mut bindings::ftrace_ops,
        regs: *mut bindings::ftrace_regs,
    ) {
        // SAFETY: `ops` is the first field of a `Raw`, which outlives its callbacks.
        let raw = unsafe { &*ops.cast::<Raw>() };
        // SAFETY: These are the parts of such a slice.
        let set = unsafe { core::slice::from_raw_parts(raw.set.0.cast::<Entry<C>>(), raw.set.1) };
        let is_hit = |it: &&Entry<C>| {
            set.len() == 1 || site.wrapping_sub((it.function)().address.load(Relaxed)) < SITE_REACH
        };
        let Some(entry) = set.iter().find(is_hit) else {
            return;
        };
        let function = (entry.function)();
        // INVARIANT: The callback runs only at the sites of the set.
        function.site.store(site, Relaxed);
        if !raw.redirects {
            return;
        }
        // SAFETY: Both architectures pass six arguments in registers, which `regs` hold.
        let argument = |index| unsafe { shim::pageinit_get_argument(regs, index as u32) };
        // SAFETY: The `Redirects` of this `Ops` has claimed the function for its `C`.
        let context = || unsafe { &*function.context.load(Relaxed).cast() };
        if entry
            .wants
            .is_none_or(|wants| wants(context(), core::array::from_fn(argument)))
        {
            function.running.add(1, Relaxed);
            // SAFETY: The `Ops` may redirect, and the replacement takes any arguments.
            unsafe { shim::pageinit_set_instruction_pointer(regs, entry.replacement as usize) };
        }
    }

    /// An `ftrace_ops` that is filtered to a set.
    ///
    /// # Invariants
    ///
    /// It is registered exactly if `registered`.
    pub(super) struct Ops {
        raw: KBox<Raw>,
        registered: bool,
    }

    // SAFETY: ftrace does its own locking, and cares for no particular task.
    unsafe impl Send for Ops {}

    fn check(status: c_int, otherwise: FtraceError) -> Result<(), FtraceError> {
        match status {
            0 => Ok(()),
            _ if status == ENOMEM.to_errno() => Err(FtraceError::NoMemory),
            _ => Err(otherwise),
        }
    }

    impl Ops {
        pub(super) fn new<C>(
            set: &'static [Entry<C>],
            redirects: bool,
        ) -> Result<Self, FtraceError> {
            if machine::tracing_locked_down() {
                return Err(FtraceError::Lockdown);
            }
            look_up(set).map_err(|_| FtraceError::NoMemory)?;
            let modify = if redirects {
                constants::FTRACE_IPMODIFY
            } else {
                0
            };
            let ops = Opaque::new(bindings::ftrace_ops {
                func: Some(callback::<C>),
                flags: (constants::FTRACE_PERMANENT | modify) as c_ulong,
                ..Default::default()
            });
            let raw = Raw {
                ops,
                set: (set.as_ptr().cast(), set.len()),
                redirects,
            };
            let this = Self {
                raw: KBox::new(raw, GFP_KERNEL).map_err(|_| FtraceError::NoMemory)?,
                registered: false,
            };
            let ops = this.raw.ops.get();
            for function in set.iter().map(|entry| (entry.function)()) {
                // ftrace parses a name in place.
                let (mut name, text) = ([0; 64], function.name.to_bytes());
                name[..text.len()].copy_from_slice(text);
                let status = match function.address.load(Relaxed) {
                    0 if set.len() > 1 => return Err(FtraceError::NotTraceable),
                    // SAFETY: The `ftrace_ops` is idle and ours, and the name has this length.
                    0 => unsafe {
                        bindings::ftrace_set_filter(ops, name.as_mut_ptr(), text.len() as c_int, 0)
                    },
                    // SAFETY: The `ftrace_ops` is idle and ours, and ftrace checks the address.
                    address => unsafe { bindings::ftrace_set_filter_ip(ops, address, 0, 0) },
                };
                check(status, FtraceError::NotTraceable)?;
            }
            Ok(this)
        }

        /// It is busy if `kernel.ftrace_enabled` is off, or a live patch has a function.
        pub(super) fn register(mut self) -> Result<Self, FtraceError> {
            // SAFETY: It is filtered and idle, and unregistered before it is freed.
            let status = unsafe { bindings::register_ftrace_function(self.raw.ops.get()) };
            check(status, FtraceError::Busy)?;
            self.registered = true;
            Ok(self)
        }
    }

    impl Drop for Ops {
        fn drop(&mut self) {
            if self.registered {
                // SAFETY: By the invariant. For one on the heap, this waits for callbacks.
                unsafe { bindings::unregister_ftrace_function(self.raw.ops.get()) };
            }
            // SAFETY: It is idle.
            unsafe { bindings::ftrace_free_filter(self.raw.ops.get()) };
        }
    }

    /// Waits until every task has slept or been in user space.
    pub(crate) fn synchronize_rcu_tasks() {
        // SAFETY: A task may sleep here.
        unsafe { shim::pageinit_synchronize_rcu_tasks() }
    }
}

/// Without ftrace there can be no `Ops`, and so no callback runs.
#[cfg(not(CONFIG_DYNAMIC_FTRACE_WITH_ARGS))]
mod ops {
    use super::*;

    pub(super) enum Ops {}

    impl Ops {
        pub(super) fn new<C>(_: &[Entry<C>], _: bool) -> Result<Self, FtraceError> {
            if machine::tracing_locked_down() {
                return Err(FtraceError::Lockdown);
            }
            Err(FtraceError::Absent)
        }

        pub(super) fn register(self) -> Result<Self, FtraceError> {
            match self {}
        }
    }

    pub(crate) fn synchronize_rcu_tasks() {}
}
