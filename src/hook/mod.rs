// SPDX-License-Identifier: GPL-2.0

//! Observes or replaces `memmap_init_zone_device()` on a running kernel.

mod binds;
mod calls;
mod handler;
mod proofs;
mod schedule;
mod takeover;

pub(crate) use binds::MAX_BINDS;

use crate::{
    auto_cache::AutoCache,
    lazy::Lazy,
    memmap::{
        request::{HookRequest, Replacement, MAX_THREADS},
        Method, Refusal,
    },
    policy::{self, Reason, ReasonSuffix},
    sys::{bind, debugfs::Output, ftrace::Redirects, workers::WorkerPool},
};
use binds::Binds;
use calls::Calls;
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
    #[pin]
    calls: Calls,
    #[pin]
    lazy: Lazy,
    pool: Arc<WorkerPool>,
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
    pub(crate) fn new(pool: Arc<WorkerPool>, is_tried: bool) -> impl PinInit<Self, Error> {
        let shared = try_pin_init!(Shared {
            setting <- new_mutex!(Setting { request: HookRequest::Off, disarmed: None }),
            binds <- Binds::new(),
            proofs <- Proofs::new(),
            auto_cache <- AutoCache::new(),
            calls <- Calls::new(),
            lazy <- Lazy::new(is_tried),
            pool,
        });
        try_pin_init!(Self {
            redirect <- new_mutex!(None),
            shared: Arc::pin_init(shared, GFP_KERNEL)?,
        })
    }

    /// Changes the setting, and returns the old one. `off` waits for binds in progress,
    /// and any but `lazy` finishes the lazy ranges first.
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
        // This can fail, so it comes while the setting is still the old one.
        let is_lazy = matches!(request, HookRequest::Replace(how) if how.method == Method::Lazy);
        self.shared.lazy.set_enabled(is_lazy)?;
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

    /// What the module parameters ask for. A wrong value fails the load.
    pub(crate) fn request_at_load(hook: u32, threads: u32) -> Result<HookRequest> {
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
                overcommit: hook == 5,
                ..Replacement::new(method)
            })
        };
        match hook {
            0 => Ok(HookRequest::Off),
            1 => Ok(replace(Method::Auto)),
            2 => Ok(HookRequest::Observe),
            3 => Ok(replace(Method::Stream)),
            4 | 5 => Ok(replace(Method::Lazy)),
            _ => {
                pr_err!("hook={} is not 0 (off), 1 (auto), 2 (observe), 3 (stream), 4 (lazy) or 5 (lazy with overcommit)\n", hook);
                Err(EINVAL)
            }
        }
    }

    /// Applies that. A kernel that cannot be hooked does not fail the load, since the rest
    /// of the module works there.
    pub(crate) fn arm_at_load(&self, request: HookRequest) {
        // Nobody watches a load at boot, and a new series may have changed what a bind does.
        let untried = !self.shared.lazy.is_tried && matches!(request, HookRequest::Replace(_));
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

    /// The ranges that it has left unwritten.
    pub(crate) fn lazy(&self) -> &Lazy {
        &self.shared.lazy
    }

    /// What `auto` has chosen for them.
    pub(crate) fn auto_cache(&self) -> &AutoCache {
        &self.shared.auto_cache
    }
}
