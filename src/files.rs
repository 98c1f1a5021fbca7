// SPDX-License-Identifier: GPL-2.0

//! The debugfs files, and the state behind them.

use crate::{
    bench::Bench,
    hook::Hook,
    info,
    memmap::{
        refusal::{ensure, refusal},
        request::{parse_clear, HookRequest, NamespaceRequest, PinRequest, RunRequest},
        text::{named, Words},
        Cause, Named, Refusal,
    },
    namespace::Slot,
    pin::Pinner,
    sys::{
        debugfs::{Files, Output},
        layout::PAGE_SIZE,
        machine,
        workers::Queue,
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
    pinner: Pinner,
    #[pin]
    error: Mutex<Option<(File, Refusal)>>,
}

impl State {
    /// Nothing mapped and nothing hooked.
    pub(crate) fn new(bare_metal: bool) -> Result<Arc<Self>> {
        let queue = Arc::new(Queue::new()?, GFP_KERNEL)?;
        let state = try_pin_init!(Self {
            hook <- Hook::new(queue.clone()),
            namespace <- Slot::new(bare_metal),
            bench <- Bench::new(queue),
            pinner <- Pinner::new(),
            error <- new_mutex!(None),
        });
        Arc::pin_init(state, GFP_KERNEL)
    }

    fn serve(&self, file: File, request: UserSliceReader) -> Result<(), Refusal> {
        // debugfs checks at `open()`, and the file may have been open since before.
        ensure!(
            !machine::debugfs_locked_down(),
            Forbidden,
            "the kernel is locked down"
        );
        Words::check_length(request.len())?;
        let mut text = KVec::with_capacity(request.len(), GFP_KERNEL)?;
        (request.read_all(&mut text, GFP_KERNEL))
            .map_err(|_| refusal!(Fault, "the request is not in readable memory"))?;
        match file {
            File::Namespace => self
                .namespace
                .replace(NamespaceRequest::parse(&text, PAGE_SIZE)?),
            File::Run => {
                let request = RunRequest::parse(&text)?;
                self.namespace
                    .with(|namespace| self.bench.run(namespace, &request))
            }
            File::Results => parse_clear(&text).map(|()| self.bench.samples.clear()),
            File::Pin => self.pinner.serve(PinRequest::parse(&text, PAGE_SIZE)?),
            File::Hook => self.hook.set(HookRequest::parse(&text)?),
            File::Binds => parse_clear(&text).map(|()| self.hook.binds().clear()),
            File::Info | File::Footprint | File::Error => {
                Err(refusal!(Invalid, "this file is read-only"))
            }
        }
    }
}

impl Files for State {
    type File = File;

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
            File::Error => {
                if let Some((file, refusal)) = &*self.error.lock() {
                    writeln!(out, "{file}: {refusal}");
                }
            }
        }
    }

    fn write(&self, file: File, request: UserSliceReader) -> Result {
        self.serve(file, request).map_err(|refusal| {
            let errno = machine::errno(refusal.cause());
            *self.error.lock() = Some((file, refusal));
            errno
        })
    }
}
