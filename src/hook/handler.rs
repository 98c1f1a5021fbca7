// SPDX-License-Identifier: GPL-2.0

//! Decides who serves each bind, and records it.

use super::{
    binds::{BindOutcome, BindRecord, DeviceName, Proved},
    calls::Call,
    proofs::Case,
    takeover, Setting, Shared,
};
use crate::{
    lazy,
    memmap::{
        request::{HookRequest, Replacement},
        Method, Plan,
    },
    policy::{Ran, Reason},
    sys::{
        bind::{Bind, Handler},
        lazy::{LazyRange, Proof},
        machine,
        memremap::Memremap,
    },
};
use kernel::prelude::*;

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

    /// Serves a bind that [`Lazy::map`] has begun.
    fn serve_lazily(
        &self,
        range: &LazyRange,
        bind: &mut Bind,
        how: &Replacement,
    ) -> Result<BindOutcome, Reason> {
        let case = Case::new(bind.asked(), Plan::Stream(lazy::stores(how).bulk)).lazy();
        let (proof, proved) = if how.verify {
            (Proof::Everything, Proved::This)
        } else if how.corrupt.is_none() && self.proofs.cover(case, 0) {
            (Proof::None, Proved::Earlier)
        } else {
            (Proof::Sample, Proved::This)
        };
        range.serve(bind, proof, how.corrupt)?;
        self.proofs.add(case, 0);
        Ok(BindOutcome {
            ran: Ran::Lazy,
            threads: 1,
            verified: how.verify,
            proof: proved,
            reason: None,
        })
    }

    /// Writes the range now, or has the kernel do so. `not_lazy` is why a lazy bind is not.
    fn serve_at_once(
        &self,
        bind: &mut Bind,
        request: HookRequest,
        not_lazy: Option<Reason>,
    ) -> BindOutcome {
        let attempt = match request {
            HookRequest::Replace(_) if not_lazy == Some(Reason::Mismatch) => Err(not_lazy),
            HookRequest::Replace(how) if how.method != Method::Kernel => {
                let method = if how.method == Method::Lazy {
                    Method::Auto
                } else {
                    how.method
                };
                takeover::attempt(self, bind, &Replacement { method, ..how }).map_err(Some)
            }
            _ => Err(None),
        };
        let mut outcome = attempt.unwrap_or_else(|reason| {
            bind.run_kernel();
            BindOutcome::kernels(reason)
        });
        if outcome.reason == Some(Reason::Mismatch) {
            self.disarm();
        } else {
            outcome.reason = not_lazy.or(outcome.reason);
        }
        outcome
    }
}

impl Handler for Shared {
    fn surround(&self, memremap: &mut Memremap) {
        let mut call = Call {
            pgmap: memremap.id(),
            device: DeviceName::new(memremap.device()),
            request: self.setting.lock().request,
            not_lazy: None,
        };
        if let HookRequest::Replace(
            how @ Replacement {
                method: Method::Lazy,
                ..
            },
        ) = call.request
        {
            let result = self.calls.during(call, || self.lazy.map(memremap, &how));
            let Err(reason) = result.unwrap_or(Err(Reason::NoMemory)) else {
                return;
            };
            call.not_lazy = Some(reason);
        }
        self.calls.during(call, || memremap.run());
    }

    fn handle(&self, bind: &mut Bind) {
        // A bind keeps the setting that it began with.
        let call = self.calls.find(bind.pgmap());
        let request = call.map_or_else(|| self.setting.lock().request, |call| call.request);
        let began = machine::now();
        let (method, work) = match request {
            HookRequest::Off => return,
            HookRequest::Observe => (None, self.serve_at_once(bind, request, None)),
            HookRequest::Replace(how) if how.method != Method::Lazy => {
                (Some(how.method), self.serve_at_once(bind, request, None))
            }
            HookRequest::Replace(how) => {
                match self.lazy.range_of(bind).filter(|_| call.is_some()) {
                    Some(range) => match self.serve_lazily(&range, bind, &how) {
                        Ok(work) => (Some(how.method), work),
                        // The bind is undone and made again, and that is the one to record.
                        Err(_) => return,
                    },
                    None => {
                        let why = call
                            .and_then(|call| call.not_lazy)
                            .unwrap_or(Reason::Driver);
                        (
                            Some(how.method),
                            self.serve_at_once(bind, request, Some(why)),
                        )
                    }
                }
            }
        };
        self.binds.add(BindRecord {
            asked: bind.asked().clone(),
            method,
            work,
            ns: machine::now() - began,
            seed: bind.pace,
            device: call.map(|call| call.device),
            time: machine::unix_time(),
        });
    }
}
