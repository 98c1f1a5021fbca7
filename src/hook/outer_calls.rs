// SPDX-License-Identifier: GPL-2.0

//! What the outer calls of a bind know, kept for the inner ones that initialize its ranges.

#![forbid(unsafe_code)]

use crate::{report::reason::Reason, request::setting::Setting, sys::mm::owner::Owner};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// One call that maps a pagemap.
#[derive(Clone)]
pub(super) struct OuterCall {
    pub(super) pgmap: usize,
    pub(super) owner: Owner,
    /// The setting that it began with, unless the hook was off.
    pub(super) setting: Option<Arc<Setting>>,
    /// Why it is not lazy, or `None` while it is being made lazily.
    pub(super) not_lazy: Option<Reason>,
}

/// The calls in progress.
#[pin_data]
pub(super) struct OuterCalls {
    #[pin]
    list: Mutex<KVec<OuterCall>>,
}

impl OuterCalls {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { list <- new_mutex!(KVec::new()) })
    }

    /// Runs `work` while `call` is the one that is found for its pagemap. Returns `None` at once if
    /// memory is short.
    pub(super) fn during<T>(&self, call: OuterCall, work: impl FnOnce() -> T) -> Option<T> {
        let pgmap = call.pgmap;
        self.list.lock().push(call, GFP_KERNEL).ok()?;
        let result = work();
        let mut list = self.list.lock();
        if let Some(index) = list.iter().rposition(|it| it.pgmap == pgmap) {
            let _ = list.remove(index);
        }
        Some(result)
    }

    /// The innermost call for `pgmap`.
    pub(super) fn find(&self, pgmap: usize) -> Option<OuterCall> {
        self.list
            .lock()
            .iter()
            .rfind(|it| it.pgmap == pgmap)
            .cloned()
    }
}
