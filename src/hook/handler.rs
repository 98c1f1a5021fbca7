// SPDX-License-Identifier: GPL-2.0

//! Decides who serves each bind, and records it.

#![forbid(unsafe_code)]

use super::{
    eager_bind::{self, Resources},
    intercepted::{bind::Bind, memremap::Memremap, takeover},
    lazy_bind,
    log::{BindOutcome, BindRecord, Binds},
    outer_calls::{OuterCall, OuterCalls},
    proofs::Proofs,
};
use crate::{
    fill::Method,
    lazy::Lazy,
    methods::{auto_cache::AutoCache, workers::WorkerPool},
    report::reason::Reason,
    request::{setting::Setting, HookRequest, Replacement},
    sys::{machine, mm::owner::Owner, time},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// The hook's setting, or `None` while it is off.
#[derive(Clone, Default)]
pub(super) struct Current {
    pub(super) setting: Option<Arc<Setting>>,
    /// Why it is not what was asked for.
    pub(super) disarmed: Option<Reason>,
    /// Why no bind can be lazy, if the setting is and none can.
    pub(super) obstacle: Option<Reason>,
}

/// What binds in progress share with the files.
#[pin_data]
pub(super) struct Handler {
    #[pin]
    pub(super) current: Mutex<Current>,
    #[pin]
    pub(super) binds: Binds,
    #[pin]
    pub(super) auto_cache: AutoCache,
    #[pin]
    pub(super) lazy: Lazy,
    #[pin]
    proofs: Proofs,
    #[pin]
    calls: OuterCalls,
    pool: Arc<WorkerPool>,
}

impl Handler {
    pub(super) fn new(pool: Arc<WorkerPool>, is_tried: bool) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            current <- new_mutex!(Current::default()),
            binds <- Binds::new(),
            auto_cache <- AutoCache::new(),
            lazy <- Lazy::new(is_tried)?,
            proofs <- Proofs::new(),
            calls <- OuterCalls::new(),
            pool,
        })
    }

    /// The redirection stays, since removing it waits for the caller. It now
    /// passes every call straight on.
    fn disarm(&self) {
        *self.current.lock() = Current {
            setting: None,
            disarmed: Some(Reason::Mismatch),
            obstacle: None,
        };
        self.proofs.forget();
        pr_notice!("hook: off reason=mismatch\n");
    }

    /// The call in progress for `pgmap`, or else a new one. A bind keeps the setting that it began with.
    fn call(&self, pgmap: usize) -> OuterCall {
        if let Some(call) = self.calls.find(pgmap) {
            return call;
        }
        let current = self.current.lock();
        OuterCall {
            pgmap,
            owner: Owner::NONE,
            setting: current.setting.clone(),
            not_lazy: Some(current.obstacle.unwrap_or(Reason::Driver)),
        }
    }

    /// Makes `call` lazily, or says why it is still to be made.
    fn map_lazily(
        &self,
        call: &mut Memremap<'_>,
        owner: &Owner,
        setting: &Setting,
    ) -> Result<(), Reason> {
        let style = self.lazy.style_for(owner, setting)?;
        let ranges = match call.run_lazily(&self.lazy.ranges, owner, style) {
            // The kernel's own way would need far more memory.
            Err(Reason::NoMemory) if style.overcommit && !call.has_altmap() => {
                self.lazy.refuse_bind(owner);
                call.refuse();
                return Ok(());
            }
            result => result?,
        };
        if let Some(how) = setting.lazy() {
            for range in &ranges {
                self.lazy.start_workers(range, how);
            }
        }
        Ok(())
    }

    /// Writes the range now, or has the kernel do so. `not_lazy` is why a lazy bind is not.
    fn serve_at_once(
        &self,
        bind: &mut Bind,
        mut how: Replacement,
        not_lazy: Option<Reason>,
    ) -> BindOutcome {
        let resources = Resources {
            proofs: &self.proofs,
            auto_cache: &self.auto_cache,
            pool: &self.pool,
        };
        if how.method == Method::Lazy {
            how.method = Method::Auto;
        }
        let mut outcome = if not_lazy == Some(Reason::Mismatch) {
            by_kernel(bind, not_lazy)
        } else if how.method == Method::Kernel {
            by_kernel(bind, None)
        } else {
            match eager_bind::serve(resources, bind, &how) {
                Ok(outcome) => outcome,
                Err(reason) => by_kernel(bind, Some(reason)),
            }
        };
        if outcome.reason == Some(Reason::Mismatch) {
            self.disarm();
        } else {
            outcome.reason = not_lazy.or(outcome.reason);
        }
        outcome
    }

    /// Returns `None` if the bind is undone. It is made again then, and that is the one to record.
    fn serve_lazily(&self, bind: &mut Bind, how: &Replacement) -> Option<BindOutcome> {
        let range = self.lazy.ranges.find(bind.asked().all.start)?;
        if !range.is_binding_for(bind.pgmap()) {
            return None;
        }
        match lazy_bind::serve(&self.proofs, bind, &range, how) {
            Ok(outcome) => Some(outcome),
            Err(why) => {
                takeover::abandon(bind, &range, why);
                None
            }
        }
    }

    /// A driver names the device of the pagemap `pgmap`. Unless this runs `map`, which maps it,
    /// that is done afterwards.
    pub(super) fn name(&self, pgmap: usize, owner: Owner, map: &mut dyn FnMut()) {
        self.calls.during(
            OuterCall {
                owner,
                ..self.call(pgmap)
            },
            map,
        );
    }

    /// A pagemap is mapped. Unless this runs the call, that is done afterwards.
    pub(super) fn map(&self, memremap: &mut Memremap<'_>) {
        let mut call = self.call(memremap.id());
        let setting = match &call.setting {
            Some(setting) if setting.lazy().is_some() => setting.clone(),
            _ => return,
        };
        if !call.owner.is_lazy(setting.drivers.iter()) {
            call.owner = memremap.with_module(call.owner);
        }
        call.not_lazy = None;
        let result = self.calls.during(call.clone(), || {
            self.map_lazily(memremap, &call.owner, &setting)
        });
        if let Err(reason) = result.unwrap_or(Err(Reason::NoMemory)) {
            call.not_lazy = Some(reason);
            self.calls.during(call, || memremap.run());
        }
    }

    /// One of its ranges is initialized. Unless this completes the bind, the kernel does the work.
    pub(super) fn initialize(&self, bind: &mut Bind) {
        let OuterCall {
            owner,
            setting,
            not_lazy,
            ..
        } = self.call(bind.pgmap());
        let Some(setting) = setting else { return };
        let device = owner.name();
        let began = time::now();
        let how = match setting.request {
            HookRequest::Replace(how) => Some(how),
            _ => None,
        };
        let work = match how {
            _ if !setting.devices.select(device.as_str()) => by_kernel(bind, Some(Reason::Device)),
            None => by_kernel(bind, None),
            Some(how) if how.method != Method::Lazy => self.serve_at_once(bind, how, None),
            Some(how) if not_lazy.is_some() => self.serve_at_once(bind, how, not_lazy),
            Some(how) => match self.serve_lazily(bind, &how) {
                Some(work) => work,
                None => return,
            },
        };
        self.binds.add(BindRecord {
            asked: bind.asked().clone(),
            method: how.map(|how| how.method),
            work,
            elapsed: time::now() - began,
            seed: bind.pace,
            device,
            time: machine::unix_time(),
        });
    }
}

fn by_kernel(bind: &mut Bind, reason: Option<Reason>) -> BindOutcome {
    bind.run_kernel();
    BindOutcome::kernels(reason)
}
