// SPDX-License-Identifier: GPL-2.0

//! One round of one method: prepare, time, verify.

use super::sample::{Check, Outcome};
use crate::{
    memmap::{
        auto::{Rehearsal, Rules},
        fill,
        request::RunRequest,
        round::{Before, Start},
        verify::{self, Mismatch},
        Choice, Host, Method, Plan, Refusal, Stopped, Store,
    },
    namespace::{Namespace, Subject},
    policy::{self, Ran, Reason},
    sys::{
        ftrace::Original,
        host::Kernel,
        layout::{Page, Recipe, Span},
    },
};

/// A method at one thread count.
pub(super) struct Entrant {
    pub(super) method: Method,
    pub(super) rules: Rules,
    original: Option<Original>,
}

impl Entrant {
    pub(super) fn ours(method: Method, rules: Rules) -> Self {
        Self {
            method,
            rules,
            original: None,
        }
    }

    pub(super) fn kernel(original: Original) -> Self {
        Self {
            original: Some(original),
            ..Self::ours(Method::Kernel, policy::rules(Some(1), false))
        }
    }
}

/// The rounds of one request. Dropping it leaves the descriptors valid.
pub(super) struct Trial<'a> {
    host: &'a Kernel<'a>,
    namespace: &'a mut Namespace,
    request: &'a RunRequest,
    bytes: u64,
    /// Whether the descriptors are known to be those of the mapping.
    valid: bool,
}

impl<'a> Trial<'a> {
    pub(super) fn new(
        host: &'a Kernel<'a>,
        namespace: &'a mut Namespace,
        request: &'a RunRequest,
        bytes: u64,
    ) -> Self {
        Self {
            host,
            namespace,
            request,
            bytes,
            valid: true,
        }
    }

    fn start<'r>(
        request: &RunRequest,
        bytes: u64,
        reference: Option<&'r Recipe>,
    ) -> Start<'r, Page> {
        Start {
            before: request.before,
            cache: request.cache,
            store: policy::housekeeping(bytes),
            reference,
        }
    }

    /// What is to do the work of `entrant`, and why if that is not its own plan.
    #[inline(never)]
    fn choose(&mut self, entrant: &Entrant) -> Result<(Choice, Option<Reason>), Refusal> {
        let (method, rules) = (entrant.method, entrant.rules);
        let store = (self.request.store).unwrap_or_else(|| Store::widest(self.host, self.bytes));
        if let Some(reason) = policy::stand_down(method, store, self.request.force) {
            let threads = if method == Method::Auto {
                1
            } else {
                rules.threads
            };
            return Ok((Plan::Slow.on(threads), Some(reason)));
        }
        let conditions = (method, rules, self.request.before, self.request.cache);
        let fixed = method.plan(store).map(|plan| plan.on(rules.threads));
        if let Some(choice) = fixed.or_else(|| self.namespace.rehearsed.get(conditions)) {
            return Ok((choice, None));
        }
        let Subject {
            mut span,
            identity,
            reference,
        } = self.namespace.subject()?;
        let mut rehearsal = Rehearsal {
            host: self.host,
            span: &mut span,
            identity: &identity,
            start: &Self::start(self.request, self.bytes, reference),
        };
        let choice = match method.floor() {
            Some(byte) => rehearsal.floor(&rules, byte)?,
            None => rehearsal.auto(&rules)?,
        };
        self.namespace.rehearsed.add(conditions, choice)?;
        Ok((choice, None))
    }

    /// Runs one round.
    #[inline(never)]
    pub(super) fn run(&mut self, entrant: &Entrant) -> Result<Outcome, Refusal> {
        if self.host.stopped() {
            return Err(Stopped.into());
        }
        self.valid = false;
        let (choice, stood_down) = match entrant.original {
            Some(_) => (Plan::Slow.on(1), None),
            None => self.choose(entrant)?,
        };
        let host = self.host;
        let Subject {
            mut span,
            identity,
            reference,
        } = self.namespace.subject()?;
        Self::start(self.request, self.bytes, reference).prepare(host, &mut span, &identity)?;
        let (mut descriptors, shape) = (span.descriptors(), span.shape());

        let (ran, ns, threads, stale) = if let Some(original) = entrant.original {
            // It knows nothing of `layout=shared`, and treats each unit as the first.
            descriptors = (span.pages() >> shape.order) * shape.first_depth;
            let began = host.now();
            self.namespace.run_kernel(original);
            (Ran::Kernel, host.now() - began, 1, None)
        } else {
            let watch =
                reference.filter(|_| entrant.method.floor().is_none() && self.request.reader);
            let subject = Subject {
                span,
                identity,
                reference,
            };
            let ((ns, threads), stale) = timed(host, subject, choice, watch)?;
            (Ran::Plan(choice.plan), ns, threads, stale)
        };
        let check = match stale {
            Some(at) => Check::Fail(at),
            None => self.check(entrant.method)?,
        };
        self.valid = matches!(check, Check::Pass) && self.namespace.is_its_own_reference();
        Ok(Outcome {
            ran,
            threads,
            max_threads: choice.threads,
            stood_down,
            descriptors,
            ns,
            check,
        })
    }

    fn check(&mut self, method: Method) -> Result<Check, Refusal> {
        if let Some(at) = self.namespace.stray_write(self.request.stray)? {
            return Ok(Check::Fail(at));
        }
        let Subject {
            mut span,
            reference,
            ..
        } = self.namespace.subject()?;
        let reference = match reference {
            _ if method.floor().is_some() => return Ok(Check::Skipped(Reason::Floor)),
            None => return Ok(Check::Skipped(Reason::NoReference)),
            Some(reference) => reference,
        };
        if let Some(offset) = self.request.corrupt {
            span.corrupt(offset);
        }
        Ok(match verify::written(self.host, &span, reference)? {
            Some(at) => Check::Fail(at),
            None if self.request.before == Before::Untouched => Check::Skipped(Reason::Untouched),
            None => Check::Pass,
        })
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if !self.valid {
            self.namespace.restore();
        }
    }
}

/// Times one fill. With `watch`, also returns what another CPU found stale.
fn timed(
    host: &Kernel<'_>,
    mut subject: Subject<'_>,
    choice: Choice,
    watch: Option<&Recipe>,
) -> Result<((u64, u32), Option<Mismatch>), Stopped> {
    let write = |span: &mut Span<'_>| {
        let began = host.now();
        let threads = fill::initialize(host, span, &subject.identity, choice)?;
        Ok((host.now() - began, threads))
    };
    let (timing, stale) = match watch {
        Some(reference) => verify::watched(host, &mut subject.span, reference, write),
        None => (write(&mut subject.span), None),
    };
    Ok((timing?, stale))
}
