// SPDX-License-Identifier: GPL-2.0

//! The module's files by name, and the state behind them.

use crate::{
    bench::Bench,
    hook::Hook,
    memmap::{text::named, Named, Refusal},
    namespace::Slot,
    pin::Pinner,
    sys::{machine, workers::WorkerPool},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

named! {
    /// The files.
    pub(crate) enum File {
        Info = "info",
        Namespace = "namespace",
        Run = "run",
        Results = "results",
        Summary = "summary",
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
    pub(crate) error: Mutex<Option<(File, Refusal)>>,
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
    pub(crate) fn report(&self, file: File, refusal: Refusal) -> Error {
        let errno = machine::errno(refusal.cause());
        *self.error.lock() = Some((file, refusal));
        errno
    }
}
