// SPDX-License-Identifier: GPL-2.0

//! The text of a refusal. It is on the heap to keep `Result`s, and so stack
//! frames, small.

use core::fmt;
use kernel::prelude::*;

/// A string whose growth can fail.
#[derive(Default)]
pub(crate) struct Message(KVec<u8>);

impl Message {
    /// What has been written.
    pub(crate) fn as_str(&self) -> &str {
        core::str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl fmt::Write for Message {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const USUAL: usize = 128;
        let room = USUAL.saturating_sub(self.0.len());
        (self.0.reserve(room, GFP_KERNEL))
            .and_then(|()| self.0.extend_from_slice(text.as_bytes(), GFP_KERNEL))
            .map_err(|_| fmt::Error)
    }
}
