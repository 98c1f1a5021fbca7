// SPDX-License-Identifier: GPL-2.0

//! Runs methods over the namespace, in interleaved rounds.

mod sample;
mod trial;

use crate::{
    memmap::{
        auto,
        refusal::{ensure, refusal},
        request::RunRequest,
        verify::Mismatch,
        Cause, Method, Refusal,
    },
    namespace::Namespace,
    policy::{self, Ran},
    samples::Samples,
    sys::{
        debugfs::Output,
        ftrace::{self, Obstacle, Original},
        host::Kernel,
        layout::DESCRIPTOR_SIZE,
        machine,
        workers::WorkerPool,
    },
    verdicts::Verdicts,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use sample::{Check, Sample};
use trial::{Entrant, Trial};

#[derive(Clone, Copy)]
struct Progress {
    run: u32,
    done: usize,
    total: usize,
}

/// The `run` and `results` files.
#[pin_data]
pub(crate) struct Bench {
    /// Every sample since the last `clear`.
    #[pin]
    pub(crate) samples: Samples<Sample>,
    /// What `auto` last chose.
    #[pin]
    pub(crate) verdicts: Verdicts,
    #[pin]
    progress: Mutex<Option<Progress>>,
    pool: Arc<WorkerPool>,
}

impl Bench {
    /// With no samples.
    pub(crate) fn new(pool: Arc<WorkerPool>) -> impl PinInit<Self> {
        pin_init!(Self {
            samples <- Samples::new(),
            verdicts <- Verdicts::new(),
            progress <- new_mutex!(None),
            pool,
        })
    }

    /// Carries out one request.
    #[inline(never)]
    pub(crate) fn run(
        &self,
        namespace: &mut Namespace,
        request: &RunRequest,
        number: &mut Option<u32>,
    ) -> Result<(), Refusal> {
        let summary = namespace.summary()?;
        let bytes = summary.descriptors * DESCRIPTOR_SIZE;
        policy::check_store(request.store)?;
        ensure!(
            request.corrupt.is_none_or(|offset| offset < bytes),
            Range,
            "corrupt lies beyond the {bytes} bytes of descriptors"
        );
        ensure!(
            !request.reader || machine::cpus() > 1,
            Unsupported,
            "reader=yes needs a second CPU"
        );
        let entrants = entrants(namespace, request)?;
        let host = Kernel::killable().with_helpers(&self.pool, namespace.node());
        let total = entrants.len() * request.rounds as usize;
        let mut run = self.samples.begin(total, number)?;

        let mut progress = Progress {
            run: run.number,
            done: 0,
            total,
        };
        *self.progress.lock() = Some(progress);
        let mut trial = Trial::new(&host, namespace, request, bytes);
        let result = (1..=request.rounds).try_for_each(|round| {
            entrants.iter().try_for_each(|entrant| {
                let outcome = trial.run(entrant)?;
                if let (Method::Auto, None, 1) = (entrant.method, outcome.stood_down, round) {
                    self.verdicts.record(
                        auto::class(bytes),
                        entrant.rules,
                        outcome.ran,
                        outcome.max_threads,
                    );
                }
                run.push(Sample::new(round, &summary, entrant.method, outcome));
                progress.done += 1;
                *self.progress.lock() = Some(progress);
                match outcome.check {
                    Check::Fail(at) => Err(mismatch(outcome.ran, at)),
                    _ => Ok(()),
                }
            })
        });
        drop(trial);
        *self.progress.lock() = None;
        result
    }

    /// Prints the `run` file.
    pub(crate) fn show_progress(&self, out: &Output<'_>) {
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

/// The kernel's routine, if it can initialize `namespace`.
fn original(namespace: &Namespace) -> Result<Original, Refusal> {
    let mode = namespace.geometry().mode;
    ensure!(
        mode.is_device(),
        Unsupported,
        "method kernel does not apply to mode={mode}: the kernel's routine for it cannot be called after boot"
    );
    Original::get().ok_or_else(|| {
        policy::needs_ftrace(
            "method kernel",
            ftrace::obstacle().unwrap_or(Obstacle::Busy),
        )
    })
}

/// Each method at each thread count.
fn entrants(namespace: &Namespace, request: &RunRequest) -> Result<KVec<Entrant>, Refusal> {
    let mut entrants = KVec::new();
    for &method in request.methods.as_deref().unwrap_or(&Method::DEFAULT) {
        if method == Method::Kernel {
            match (original(namespace), request.methods) {
                (Ok(original), _) => entrants.push(Entrant::kernel(original), GFP_KERNEL)?,
                (Err(why), Some(_)) => return Err(why),
                (Err(_), None) => {}
            }
            continue;
        }
        let unnamed = request
            .threads
            .is_none()
            .then_some((method != Method::Auto).then_some(1));
        let named = request
            .threads
            .as_deref()
            .unwrap_or_default()
            .iter()
            .copied()
            .map(Some);
        for threads in Iterator::chain(named, unnamed) {
            entrants.push(
                Entrant::ours(method, policy::rules(threads, request.force)),
                GFP_KERNEL,
            )?;
        }
    }
    Ok(entrants)
}
