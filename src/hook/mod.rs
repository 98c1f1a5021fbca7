// SPDX-License-Identifier: GPL-2.0

//! Observes or replaces `memmap_init_zone_device()` on a running kernel.

mod binds;
mod proofs;
mod schedule;
mod takeover;

pub(crate) use binds::MAX_BINDS;

use crate::{
    auto_cache::AutoCache,
    memmap::{
        request::{HookRequest, Replacement, MAX_THREADS},
        Method, Refusal,
    },
    policy::{self, Reason, ReasonSuffix},
    sys::{
        bind::{self, Bind, Handler},
        debugfs::Output,
        ftrace::Redirects,
        machine,
        workers::WorkerPool,
    },
};
use binds::{BindOutcome, BindRecord, Binds};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use proofs::Proofs;

#[derive(Clone, Copy)]
struct Setting {
    request: HookRequest,
    /// Why it is not what was asked for.
    disarmed: Option<Reason>,
}

/// What binds in progress share with the files.
#[pin_data]
struct Shared {
    #[pin]
    setting: Mutex<Setting>,
    #[pin]
    binds: Binds,
    #[pin]
    proofs: Proofs,
    #[pin]
    auto_cache: AutoCache,
    pool: Arc<WorkerPool>,
}

impl Shared {
    /// The redirection stays, since removing it waits for the caller. It now
    /// passes every call straight on.
    fn disarm(&self) {
        *self.setting.lock() = Setting {
            request: HookRequest::Off,
            disarmed: Some(Reason::Mismatch),
        };
        self.proofs.forget();
        pr_notice!("hook: off reason=mismatch\n");
    }
}

impl Handler for Shared {
    fn handle(&self, bind: &mut Bind) {
        // A bind keeps the setting that it began with.
        let request = self.setting.lock().request;
        let began = machine::now();
        let (method, work) = match request {
            HookRequest::Off => return,
            HookRequest::Observe => (None, Err(None)),
            HookRequest::Replace(how) if how.method == Method::Kernel => {
                (Some(how.method), Err(None))
            }
            HookRequest::Replace(how) => (
                Some(how.method),
                takeover::attempt(self, bind, &how).map_err(Some),
            ),
        };
        let work = work.unwrap_or_else(|reason| {
            bind.run_kernel();
            BindOutcome::kernels(reason)
        });
        let ns = machine::now() - began;
        if work.reason == Some(Reason::Mismatch) {
            self.disarm();
        }
        self.binds.add(BindRecord {
            asked: bind.asked().clone(),
            method,
            work,
            ns,
        });
    }
}

/// The `hook` and `binds` files.
#[pin_data]
pub(crate) struct Hook {
    /// Held across a change of setting. Binds never take it.
    #[pin]
    redirect: Mutex<Option<Redirects<Shared>>>,
    shared: Arc<Shared>,
}

impl Hook {
    /// Off.
    pub(crate) fn new(pool: Arc<WorkerPool>) -> impl PinInit<Self, Error> {
        let shared = pin_init!(Shared {
            setting <- new_mutex!(Setting { request: HookRequest::Off, disarmed: None }),
            binds <- Binds::new(),
            proofs <- Proofs::new(),
            auto_cache <- AutoCache::new(),
            pool,
        });
        try_pin_init!(Self {
            redirect <- new_mutex!(None),
            shared: Arc::pin_init(shared, GFP_KERNEL)?,
        })
    }

    /// Changes the setting, and returns the old one. `off` waits for binds in progress.
    #[inline(never)]
    pub(crate) fn set(&self, request: HookRequest) -> Result<HookRequest, Refusal> {
        if let HookRequest::Replace(how) = request {
            policy::check_store(how.store)?;
            policy::check_method(how.method)?;
        }
        let mut redirect = self.redirect.lock();
        if request != HookRequest::Off && redirect.is_none() {
            self.shared.binds.allocate()?;
            let new = bind::redirect(self.shared.clone());
            *redirect =
                Some(new.map_err(|ftrace_error| policy::needs_ftrace("the hook", ftrace_error))?);
        }
        let setting = Setting {
            request,
            disarmed: None,
        };
        let old = core::mem::replace(&mut *self.shared.setting.lock(), setting);
        if request == HookRequest::Off {
            *redirect = None;
        }
        if old.request != request {
            pr_info!("{}", format_args!("hook: {request}\n"));
        }
        Ok(old.request)
    }

    /// Applies the module parameters. A wrong value fails the load. A kernel that
    /// cannot be hooked does not, since the rest of the module works there.
    pub(crate) fn arm_at_load(&self, hook: u32, threads: u32, tried: bool) -> Result {
        if threads > MAX_THREADS {
            pr_err!(
                "hook_threads={} is above the limit of {}\n",
                threads,
                MAX_THREADS
            );
            return Err(ERANGE);
        }
        let replace = |method| {
            HookRequest::Replace(Replacement {
                threads: (threads > 0).then_some(threads),
                ..Replacement::new(method)
            })
        };
        let request = match hook {
            0 => return Ok(()),
            1 => replace(Method::Auto),
            2 => HookRequest::Observe,
            3 => replace(Method::Stream),
            _ => {
                pr_err!(
                    "hook={} is not 0 (off), 1 (auto), 2 (observe) or 3 (stream)\n",
                    hook
                );
                return Err(EINVAL);
            }
        };
        // Nobody watches a load at boot, and a new series may have changed what a bind does.
        let untried = !tried && request != HookRequest::Observe;
        if let Err(why) = self.set(if untried {
            HookRequest::Observe
        } else {
            request
        }) {
            pr_notice!("{}", format_args!("hook: off: {why}\n"));
        } else if untried {
            self.shared.setting.lock().disarmed = Some(Reason::UntriedKernel);
            pr_notice!(
                "hook: observe reason=untried-kernel: pageinit has not been tested on this series of Linux; \
                 to replace the kernel's work anyway, write a method to the hook file\n"
            );
        }
        Ok(())
    }

    /// Prints the `hook` file.
    pub(crate) fn show(&self, out: &Output<'_>) {
        let Setting { request, disarmed } = *self.shared.setting.lock();
        writeln!(out, "{request}{}", ReasonSuffix(disarmed));
    }

    /// The calls that it has seen.
    pub(crate) fn binds(&self) -> &Binds {
        &self.shared.binds
    }

    /// What `auto` has chosen for them.
    pub(crate) fn auto_cache(&self) -> &AutoCache {
        &self.shared.auto_cache
    }
}
