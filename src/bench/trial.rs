// SPDX-License-Identifier: GPL-2.0

//! The rounds of one request.

#![forbid(unsafe_code)]

use super::{calibrations::Conditions, namespace::Namespace, sample::Outcome};
use crate::{
    fill::{
        calibration::{
            auto::Rules,
            round::{Check, Controls, Measurement},
        },
        Choice, Method, Plan, Runtime, Stopped, Store,
    },
    methods::{self, in_kernel::Kernel, Ran},
    report::reason::Reason,
    request::RunRequest,
    text::refusal::Refusal,
};

/// A method at one thread count.
pub(super) struct Candidate {
    pub(super) method: Method,
    pub(super) rules: Rules,
}

/// A namespace that is lent to a request. Dropping it leaves the `struct page`s valid.
pub(super) struct Trial<'a> {
    runtime: &'a Kernel<'a>,
    namespace: &'a mut Namespace,
    request: &'a RunRequest,
    controls: Controls,
    store: Store,
    /// Whether the `struct page`s are known to be those of the mapping.
    valid: bool,
}

impl<'a> Trial<'a> {
    pub(super) fn new(
        runtime: &'a Kernel<'a>,
        namespace: &'a mut Namespace,
        request: &'a RunRequest,
        bytes: u64,
    ) -> Self {
        Self {
            runtime,
            namespace,
            request,
            controls: Controls {
                before: Some(request.before),
                cache: request.cache,
                store: methods::untimed_store(bytes),
                reader: request.reader,
                corrupt: request.corrupt,
            },
            store: request.store.unwrap_or(Store::widest(runtime, bytes)),
            valid: true,
        }
    }

    /// What is to do the work of `candidate`, and why if that is not its own plan.
    #[inline(never)]
    fn choose(
        &mut self,
        &Candidate { method, rules }: &Candidate,
    ) -> Result<(Choice, Option<Reason>), Refusal> {
        if let Some(reason) = methods::stand_down(method, self.store, self.request.force) {
            methods::check_method(Method::Slow)?;
            let threads = if method == Method::Auto {
                1
            } else {
                rules.threads
            };
            return Ok((Plan::Slow.on(threads), Some(reason)));
        }
        let conditions = Conditions {
            method,
            rules,
            before: self.request.before,
            cache: self.request.cache,
        };
        if let Some(choice) = self.namespace.calibrations.get(conditions) {
            return Ok((choice, None));
        }
        let mut round = self.namespace.round(self.runtime, self.controls)?;
        let choice = round.choose(method, self.store, &rules)?;
        if method.plan(self.store).is_none() {
            self.namespace.calibrations.add(conditions, choice)?;
        }
        Ok((choice, None))
    }

    /// Times the kernel's function.
    fn run_kernel(&mut self) -> Result<Outcome, Refusal> {
        let mut round = self.namespace.round(self.runtime, self.controls)?;
        round.prepare()?;
        // It knows nothing of `layout=shared`, and treats each unit as the first.
        let shape = round.span.shape();
        let struct_pages = (round.span.pages() >> shape.order) * shape.first_depth;
        let began = self.runtime.now();
        self.namespace.run_kernel();
        let elapsed = self.runtime.now() - began;
        let check = self.namespace.round(self.runtime, self.controls)?.check()?;
        Ok(Outcome {
            ran: Ran::Kernel,
            max_threads: 1,
            stood_down: None,
            struct_pages,
            measurement: Measurement {
                elapsed,
                threads: 1,
                check,
                stale: None,
            },
        })
    }

    /// Times one of the module's fills.
    fn run_fill(&mut self, candidate: &Candidate) -> Result<Outcome, Refusal> {
        let (choice, stood_down) = self.choose(candidate)?;
        let mut round = self.namespace.round(self.runtime, self.controls)?;
        let measurement = round.run(choice)?;
        Ok(Outcome {
            ran: Ran::Plan(choice.plan),
            max_threads: choice.threads,
            stood_down,
            struct_pages: round.span.struct_pages(),
            measurement,
        })
    }

    /// Runs one round.
    #[inline(never)]
    pub(super) fn run(&mut self, candidate: &Candidate) -> Result<Outcome, Refusal> {
        if self.runtime.stopped() {
            return Err(Stopped.into());
        }
        self.valid = false;
        let mut outcome = match candidate.method {
            Method::Kernel => self.run_kernel()?,
            _ => self.run_fill(candidate)?,
        };
        let measurement = &mut outcome.measurement;
        let stray = self.namespace.stray_write(self.request.stray)?;
        if let Some(at) = measurement.stale.or(stray) {
            measurement.check = Check::Fail(at);
        }
        self.valid = measurement.check == Check::Pass && self.namespace.is_its_own_reference();
        Ok(outcome)
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if !self.valid {
            self.namespace.restore(self.runtime);
        }
    }
}
