// SPDX-License-Identifier: GPL-2.0

//! Runs methods over the namespace, in interleaved rounds.

#![forbid(unsafe_code)]

use super::{
    namespace::Namespace,
    sample::RunSample,
    samples::Samples,
    summary,
    trial::{Candidate, Trial},
};
use crate::{
    fill::{
        calibration::{auto, round::Check},
        verify::Mismatch,
        Method,
    },
    hook::intercepted::bind,
    methods::{
        self,
        auto_cache::{AutoCache, Target},
        in_kernel::Kernel,
        placement::Placement,
        workers::WorkerPool,
        Ran,
    },
    report::output::Output,
    request::RunRequest,
    sys::{context::MaySleep, machine, mm::layout::STRUCT_PAGE_SIZE},
    text::refusal::{ensure, refusal, Cause, Refusal},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

#[derive(Clone, Copy)]
struct Progress {
    run: u32,
    done: usize,
    total: usize,
}

/// The `run`, `results` and `summary` files.
#[pin_data]
pub(super) struct Bench {
    /// Every sample since the last `clear`.
    #[pin]
    pub(super) samples: Samples<RunSample>,
    /// What `auto` last chose.
    #[pin]
    pub(super) auto_cache: AutoCache,
    #[pin]
    progress: Mutex<Option<Progress>>,
    pool: Arc<WorkerPool>,
}

impl Bench {
    /// With no samples.
    pub(super) fn new(pool: Arc<WorkerPool>) -> impl PinInit<Self> {
        pin_init!(Self {
            samples <- Samples::new(),
            auto_cache <- AutoCache::new(),
            progress <- new_mutex!(None),
            pool,
        })
    }

    /// Carries out one request.
    #[inline(never)]
    pub(super) fn run(
        &self,
        context: MaySleep<'_>,
        namespace: &mut Namespace,
        request: &RunRequest,
        number: &mut Option<u32>,
    ) -> Result<(), Refusal> {
        let summary = namespace.summary()?;
        let bytes = summary.struct_pages * STRUCT_PAGE_SIZE;
        check(request, bytes)?;
        let candidates = candidates(namespace, request)?;
        let target = Target {
            class: auto::class(bytes),
            node: namespace.node().id(),
            map: summary.geometry.map,
        };
        let placement = Placement::near(namespace.node());
        let runtime = Kernel::interruptible(context).with_helpers(&self.pool, &placement);
        let total = candidates.len() * request.rounds as usize;
        let mut run = self.samples.begin(total, number)?;

        let mut progress = Progress {
            run: run.number,
            done: 0,
            total,
        };
        *self.progress.lock() = Some(progress);
        let mut trial = Trial::new(&runtime, namespace, request, bytes);
        let mut run_rounds = || {
            for round in 1..=request.rounds {
                for candidate in &candidates {
                    let outcome = trial.run(candidate)?;
                    if round == 1
                        && candidate.method == Method::Auto
                        && outcome.stood_down.is_none()
                    {
                        self.auto_cache.record(
                            target,
                            candidate.rules,
                            outcome.ran,
                            outcome.max_threads,
                        );
                    }
                    run.push(RunSample {
                        round,
                        geometry: summary.geometry,
                        before: request.before,
                        cache: request.cache,
                        pages: summary.pages,
                        method: candidate.method,
                        outcome,
                    });
                    progress.done += 1;
                    *self.progress.lock() = Some(progress);
                    if let Check::Fail(at) = outcome.measurement.check {
                        return Err(mismatch(outcome.ran, at));
                    }
                }
            }
            Ok(())
        };
        let result = run_rounds();
        drop(trial);
        *self.progress.lock() = None;
        result
    }

    /// Prints the `summary` file.
    pub(super) fn show_summary(&self, out: &Output<'_>) -> Result {
        self.samples.with(|samples| summary::show(samples, out))
    }

    /// Prints the `run` file.
    pub(super) fn show_progress(&self, out: &Output<'_>) {
        match *self.progress.lock() {
            Some(Progress { run, done, total }) => {
                writeln!(out, "state=running run={run} done={done} total={total}")
            }
            None => writeln!(out, "state=idle"),
        }
    }
}

fn mismatch(ran: Ran, at: Mismatch) -> Refusal {
    refusal!(
        Mismatch,
        "verification failed: after {ran}, the byte at {at} differs from the kernel's"
    )
}

/// Refuses a method that cannot initialize `namespace`.
fn check_method(method: Method, namespace: &Namespace) -> Result<(), Refusal> {
    if method != Method::Kernel {
        return methods::check_method(method);
    }
    let mode = namespace.geometry().mode;
    ensure!(
        mode.is_device(),
        Unsupported,
        "method kernel does not apply to mode={mode}: the kernel's routine for it cannot be called after boot"
    );
    if let Some(reason) = bind::obstacle() {
        return Err(methods::needs_ftrace("method kernel", reason));
    }
    Ok(())
}

/// Refuses options that do not suit this machine, or `bytes` of `struct page`s.
fn check(request: &RunRequest, bytes: u64) -> Result<(), Refusal> {
    methods::check_store(request.store)?;
    ensure!(
        request.corrupt.is_none_or(|offset| offset < bytes),
        Range,
        "corrupt lies beyond the {bytes} bytes of struct pages"
    );
    ensure!(
        !request.reader || machine::cpus() > 1,
        Unsupported,
        "reader=yes needs a second CPU"
    );
    Ok(())
}

/// Each method at each thread count.
fn candidates(namespace: &Namespace, request: &RunRequest) -> Result<KVec<Candidate>, Refusal> {
    let mut candidates = KVec::new();
    for &method in request.methods.as_deref().unwrap_or(&Method::DEFAULT) {
        match check_method(method, namespace) {
            Err(_) if request.methods.is_none() => continue,
            result => result?,
        }
        let mut add = |threads| {
            let rules = methods::rules(threads, request.force);
            candidates.push(Candidate { method, rules }, GFP_KERNEL)
        };
        match (method, request.threads) {
            (Method::Auto, None) => add(None)?,
            (Method::Kernel, _) | (_, None) => add(Some(1))?,
            (_, Some(counts)) => {
                for &count in counts.iter() {
                    add(Some(count))?;
                }
            }
        }
    }
    Ok(candidates)
}
