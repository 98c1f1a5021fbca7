// SPDX-License-Identifier: GPL-2.0

//! What the benchmark's files show, and where their requests go.
//!
//! The one thing that a later piece of a request cannot undo, overwriting a range whose size is
//! not named yet, waits until the request has ended.

#![forbid(unsafe_code)]

use super::{
    namespace::{self, Slot},
    pin::Pinner,
    raw::pagemap::HAS_PRIVATE,
    rounds::Bench,
    samples::MAX_SAMPLES,
};
use crate::{
    control::{
        info::{self, MoreInfo},
        writer::{LastError, Writer},
    },
    methods::workers::WorkerPool,
    report::output::Output,
    request::{
        geometry::{Map, MAX_SIZE},
        parse_clear, pieces, NamespaceRequest, PinRequest, RunRequest, MAX_PIN, MAX_ROUNDS,
    },
    sys::{context::MaySleep, fs::Files, mm::layout::PAGE_SIZE},
    text::{
        named,
        refusal::{refusal, Cause, Refusal},
        Named,
    },
};
use kernel::{prelude::*, sync::Arc, uaccess::UserSliceReader};

named! {
    /// The files.
    pub(crate) enum File {
        Namespace = "namespace",
        Run = "run",
        Results = "results",
        Summary = "summary",
        Footprint = "footprint",
        Pin = "pin",
    }
}

/// What the pieces of a request have done so far.
#[derive(Default)]
pub(crate) struct Effect {
    /// The namespace that they replaced.
    replaced: Option<Option<NamespaceRequest>>,
    /// The number of the run that they made.
    run: Option<u32>,
    /// Whether the request waits in the namespace's slot.
    is_deferred: bool,
}

/// The state behind the files.
#[pin_data]
pub(crate) struct BenchFiles {
    #[pin]
    namespace: Slot,
    #[pin]
    bench: Bench,
    #[pin]
    pinner: Pinner,
    error: Arc<LastError>,
}

impl BenchFiles {
    /// With nothing mapped.
    pub(crate) fn new(pool: Arc<WorkerPool>, error: Arc<LastError>) -> Result<Arc<Self>> {
        let files = pin_init!(Self {
            namespace <- Slot::new(info::is_bare_metal()),
            bench <- Bench::new(pool),
            pinner <- Pinner::new(),
            error,
        });
        Arc::pin_init(files, GFP_KERNEL)
    }

    fn set_namespace(
        &self,
        context: MaySleep<'_>,
        text: &[u8],
        effect: &mut Effect,
    ) -> Result<(), Refusal> {
        match NamespaceRequest::parse(text, PAGE_SIZE)? {
            Some(new) if new.geometry.map == Map::Dev && !pieces::has_key(text, b"size") => {
                self.namespace.defer(new)?;
                effect.is_deferred = true;
            }
            new => {
                let old = self.namespace.replace(context, new)?;
                effect.replaced.get_or_insert(old);
            }
        }
        Ok(())
    }

    fn carry_out(
        &self,
        context: MaySleep<'_>,
        file: File,
        text: &[u8],
        effect: &mut Effect,
    ) -> Result<(), Refusal> {
        match (file, effect.run) {
            (File::Run, Some(run)) => self.bench.samples.discard(run),
            (File::Pin, Some(run)) => self.pinner.samples.discard(run),
            _ => {}
        }
        match file {
            File::Namespace => self.set_namespace(context, text, effect),
            File::Run => {
                let request = RunRequest::parse(text)?;
                self.namespace.map_deferred(context)?;
                self.namespace.with(|namespace| {
                    self.bench
                        .run(context, namespace, &request, &mut effect.run)
                })
            }
            File::Pin => {
                let request = PinRequest::parse(text, PAGE_SIZE)?;
                self.pinner.serve(context, request, &mut effect.run)
            }
            File::Results => {
                parse_clear(text)?;
                self.bench.samples.clear();
                Ok(())
            }
            File::Summary | File::Footprint => Err(refusal!(Invalid, "this file is read-only")),
        }
    }
}

impl Files for BenchFiles {
    type File = File;
    type Writer = Writer<Effect>;

    fn is_writable(file: File) -> bool {
        !matches!(file, File::Summary | File::Footprint)
    }

    fn records(&self, file: File) -> usize {
        match file {
            File::Results => self.bench.samples.len(),
            File::Pin => self.pinner.samples.len(),
            _ => 1,
        }
    }

    fn show(&self, file: File, record: usize, out: &Output<'_>) -> Result {
        match file {
            File::Namespace => self.namespace.show(out),
            File::Run => self.bench.show_progress(out),
            File::Results => self.bench.samples.show(record, out),
            File::Summary => self.bench.show_summary(out)?,
            File::Footprint => self.namespace.show_footprint(out),
            File::Pin => self.pinner.samples.show(record, out),
        }
        Ok(())
    }

    fn write(
        &self,
        context: MaySleep<'_>,
        file: File,
        writer: &mut Self::Writer,
        piece: UserSliceReader,
    ) -> Result {
        if core::mem::take(&mut writer.effect.is_deferred) {
            self.namespace.take_deferred();
        }
        let undo = |effect: Effect| {
            if let Some(old) = effect.replaced {
                // The refusal of the whole is the one to report.
                let _ = self.namespace.replace(context, old);
            }
        };
        let result = writer.write(
            piece,
            pieces::continues,
            |text, effect| self.carry_out(context, file, text, effect),
            undo,
        );
        result.map_err(|refusal| self.error.report(file, refusal))
    }

    fn finish(&self, context: MaySleep<'_>, file: File, writer: Self::Writer) {
        if !writer.effect.is_deferred {
            return;
        }
        if let Err(refusal) = self.namespace.map_deferred(context) {
            self.error.report(file, refusal);
        }
    }
}

impl MoreInfo for BenchFiles {
    fn show(&self, out: &Output<'_>) {
        info::offer(
            out,
            "feature",
            "shared-layout",
            namespace::no_shared_layout().map(|obstacle| obstacle.token),
        );
        info::offer(
            out,
            "feature",
            "private",
            if HAS_PRIVATE {
                None
            } else {
                Some("no-device-private")
            },
        );
        self.bench.auto_cache.show("bench", out);
    }

    fn show_limits(&self, out: &Output<'_>) {
        write!(out, " max_size={MAX_SIZE} max_rounds={MAX_ROUNDS} max_samples={MAX_SAMPLES} max_pin={MAX_PIN}");
    }
}
