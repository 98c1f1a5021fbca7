// SPDX-License-Identifier: GPL-2.0

//! Puts together a request that comes in several `write()`s, and keeps the latest refusal.
//!
//! A shell sends each line as its own `write()`, and expects the answer to a request of
//! one line from that very call. So each piece acts immediately. If more follows, the whole
//! request takes the place of what the earlier pieces did.

#![forbid(unsafe_code)]

use crate::{
    report::output::Output,
    request::pieces,
    sys::machine,
    text::{
        refusal::{ensure, refusal, Cause, Refusal},
        Named, Words, MAX_REQUEST,
    },
};
use kernel::{new_mutex, prelude::*, sync::Mutex, uaccess::UserSliceReader};

/// The `error` file.
#[pin_data]
pub(crate) struct LastError {
    #[pin]
    latest: Mutex<Option<(&'static str, Refusal)>>,
}

impl LastError {
    /// With none so far.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { latest <- new_mutex!(None) })
    }

    /// Keeps the cause of a refusal by `file`, and returns its errno.
    pub(crate) fn report(&self, file: impl Named, refusal: Refusal) -> Error {
        let errno = machine::errno(refusal.cause());
        *self.latest.lock() = Some((file.name(), refusal));
        errno
    }

    /// Prints the file.
    pub(crate) fn show(&self, out: &Output<'_>) {
        if let Some((file, refusal)) = &*self.latest.lock() {
            writeln!(out, "{file}: {refusal}");
        }
    }
}

/// The request in progress on one open file. `E` is what its pieces have done so far.
#[derive(Default)]
pub(crate) struct Writer<E> {
    text: KVec<u8>,
    /// What they have done.
    pub(crate) effect: E,
    is_refused: bool,
    /// Whether the kernel is about to repeat the last `write()`.
    restarting: bool,
}

impl<E: Default> Writer<E> {
    /// Takes one `write()`, and has `serve` carry out the request so far. If that is refused,
    /// `undo` takes back what earlier pieces did. `continues` tells where a new request begins.
    pub(crate) fn write(
        &mut self,
        piece: UserSliceReader,
        continues: pieces::Rule,
        serve: impl FnOnce(&[u8], &mut E) -> Result<(), Refusal>,
        undo: impl FnOnce(E),
    ) -> Result<(), Refusal> {
        let earlier = match self.append(piece, continues) {
            Ok(earlier) => earlier,
            Err(refusal) => {
                self.is_refused = true;
                return Err(refusal);
            }
        };
        ensure!(
            !self.is_refused,
            Invalid,
            "this continues a request whose beginning was refused; send a request in one write()"
        );
        let Err(refusal) = serve(&self.text, &mut self.effect) else {
            return Ok(());
        };
        if machine::errno(refusal.cause()) == ERESTARTNOINTR {
            self.text.truncate(earlier);
            self.restarting = true;
        } else {
            self.is_refused = true;
            undo(core::mem::take(&mut self.effect));
        }
        Err(refusal)
    }

    /// Adds `piece` to the request, or begins a new one with it. Returns how many
    /// bytes come before it.
    fn append(
        &mut self,
        piece: UserSliceReader,
        continues: pieces::Rule,
    ) -> Result<usize, Refusal> {
        // debugfs checks at `open()`, and the file may have been open since before.
        ensure!(
            !machine::is_locked_down(),
            Forbidden,
            "the kernel is locked down"
        );
        Words::check_length(piece.len())?;
        // A request this long has been refused, so the rest of it is of no use.
        self.text.truncate(MAX_REQUEST + 1);
        let earlier = self.text.len();
        self.text.reserve(piece.len(), GFP_KERNEL)?;
        piece
            .read_all(&mut self.text, GFP_KERNEL)
            .map_err(|_| refusal!(Fault, "the request is not in readable memory"))?;
        let (before, piece) = self.text.split_at(earlier);
        if core::mem::take(&mut self.restarting) || continues(before, piece) {
            return Ok(earlier);
        }
        self.text.copy_within(earlier.., 0);
        self.text.truncate(self.text.len() - earlier);
        self.effect = E::default();
        self.is_refused = false;
        Ok(0)
    }
}
