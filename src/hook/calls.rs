// SPDX-License-Identifier: GPL-2.0

//! What the outer call of a bind knows, kept for the inner ones that initialize its ranges.

use super::binds::DeviceName;
use crate::{memmap::request::HookRequest, policy::Reason};
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// One call of `devm_memremap_pages()`.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) pgmap: usize,
    pub(super) device: DeviceName,
    /// The setting that it began with.
    pub(super) request: HookRequest,
    /// Why it is not lazy, if it was asked to be.
    pub(super) not_lazy: Option<Reason>,
}

/// The calls in progress.
#[pin_data]
pub(super) struct Calls {
    #[pin]
    list: Mutex<KVec<Call>>,
}

impl Calls {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { list <- new_mutex!(KVec::new()) })
    }

    /// Runs `work` while `call` can be found. Returns `None` at once if memory is short.
    pub(super) fn during<T>(&self, call: Call, work: impl FnOnce() -> T) -> Option<T> {
        self.list.lock().push(call, GFP_KERNEL).ok()?;
        let result = work();
        self.list.lock().retain(|it| it.pgmap != call.pgmap);
        Some(result)
    }

    pub(super) fn find(&self, pgmap: usize) -> Option<Call> {
        self.list
            .lock()
            .iter()
            .find(|it| it.pgmap == pgmap)
            .copied()
    }
}
