// SPDX-License-Identifier: GPL-2.0

//! The debugfs files, and the state behind them.

use crate::{
    bench::Bench,
    hook::Hook,
    info,
    memmap::{text::named, Named, Refusal},
    namespace::Slot,
    pin::Pinner,
    requests::Writer,
    sys::{
        debugfs::{Files, Output},
        machine,
        workers::WorkerPool,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    uaccess::UserSliceReader,
};

named! {
    /// The files.
    pub(crate) enum File {
        Info = "info",
        Namespace = "namespace",
        Run = "run",
        Results = "results",
        Footprint = "footprint",
        Pin = "pin",
        Hook = "hook",
        Binds = "binds",
        Lazy = "lazy",
        Error = "error",
    }
}

/// All that the module holds.
#[pin_data]
pub(crate) struct State {
    #[pin]
    pub(crate) hook: Hook,
    #[pin]
    pub(crate) namespace: Slot,
    #[pin]
    pub(crate) bench: Bench,
    #[pin]
    pub(crate) pinner: Pinner,
    #[pin]
    error: Mutex<Option<(File, Refusal)>>,
}

impl State {
    /// Nothing mapped and nothing hooked.
    pub(crate) fn new(bare_metal: bool, is_tried: bool) -> Result<Arc<Self>> {
        let pool = Arc::new(WorkerPool::new()?, GFP_KERNEL)?;
        let state = try_pin_init!(Self {
            hook <- Hook::new(pool.clone(), is_tried),
            namespace <- Slot::new(bare_metal),
            bench <- Bench::new(pool),
            pinner <- Pinner::new(),
            error <- new_mutex!(None),
        });
        Arc::pin_init(state, GFP_KERNEL)
    }

    /// Leaves the cause of a refusal in the `error` file, and returns its errno.
    fn report(&self, file: File, refusal: Refusal) -> Error {
        let errno = machine::errno(refusal.cause());
        *self.error.lock() = Some((file, refusal));
        errno
    }
}

impl Files for State {
    type File = File;
    type Writer = Writer;

    fn is_writable(file: File) -> bool {
        !matches!(file, File::Info | File::Footprint | File::Error)
    }

    fn records(&self, file: File) -> usize {
        match file {
            File::Results => self.bench.samples.len(),
            File::Pin => self.pinner.samples.len(),
            File::Binds => self.hook.binds().records(),
            _ => 1,
        }
    }

    fn show(&self, file: File, record: usize, out: &Output<'_>) {
        match file {
            File::Info => info::show(self, out),
            File::Namespace => self.namespace.show(out),
            File::Run => self.bench.show_progress(out),
            File::Results => self.bench.samples.show(record, out),
            File::Footprint => self.namespace.show_footprint(out),
            File::Pin => self.pinner.samples.show(record, out),
            File::Hook => self.hook.show(out),
            File::Binds => self.hook.binds().show(record, out),
            File::Lazy => self.hook.lazy().show(out),
            File::Error => {
                if let Some((file, refusal)) = &*self.error.lock() {
                    writeln!(out, "{file}: {refusal}");
                }
            }
        }
    }

    fn write(&self, file: File, writer: &mut Writer, piece: UserSliceReader) -> Result {
        (writer.write(self, file, piece)).map_err(|refusal| self.report(file, refusal))
    }

    fn finish(&self, file: File, writer: Writer) {
        if let Err(refusal) = writer.finish(self) {
            self.report(file, refusal);
        }
    }
}
