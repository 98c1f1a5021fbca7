// SPDX-License-Identifier: GPL-2.0

//! Carries out what is written to the files, in one `write()` or in several.
//!
//! A shell sends each line as its own `write()`, and expects the answer to a request of
//! one line from that very call. So each piece is carried out as if it were the last. If
//! more follows, the whole request takes the place of what the earlier pieces did. The one
//! thing that cannot be undone, overwriting a range whose size is not named yet, waits.

use crate::{
    memmap::{
        pieces,
        refusal::{ensure, refusal},
        request::{
            parse_clear, HookRequest, LazyRequest, NamespaceRequest, PinRequest, RunRequest,
        },
        text::{Words, MAX_REQUEST},
        Cause, Map, Refusal,
    },
    state::{File, State},
    sys::{layout::PAGE_SIZE, machine},
};
use kernel::{prelude::*, uaccess::UserSliceReader};

/// What the pieces of a request have done so far.
#[derive(Clone, Copy, Default)]
enum Effect {
    #[default]
    Nothing,
    /// One of them was refused.
    Refused,
    /// They replaced this namespace.
    Namespace(Option<NamespaceRequest>),
    /// They replaced this setting of the hook.
    Hook(HookRequest),
}

/// The request in progress on one open file.
#[derive(Default)]
pub(crate) struct Writer {
    text: KVec<u8>,
    effect: Effect,
    /// The number of the run that it made.
    run: Option<u32>,
    /// Whether it waits in the namespace's slot.
    deferred: bool,
    /// Whether the kernel is about to repeat the last `write()`.
    restarting: bool,
}

impl Writer {
    /// Takes one `write()`.
    pub(crate) fn write(
        &mut self,
        state: &State,
        file: File,
        piece: UserSliceReader,
    ) -> Result<(), Refusal> {
        if core::mem::take(&mut self.deferred) {
            state.namespace.take_deferred();
        }
        let earlier = self
            .append(piece)
            .inspect_err(|_| self.effect = Effect::Refused)?;
        ensure!(
            !matches!(self.effect, Effect::Refused),
            Invalid,
            "this continues a request whose beginning was refused; send a request in one write()"
        );
        self.discard_samples(state, file);
        let Err(refusal) = self.serve(state, file) else {
            return Ok(());
        };
        if machine::errno(refusal.cause()) == ERESTARTNOINTR {
            self.text.truncate(earlier);
            self.restarting = true;
            return Err(refusal);
        }
        // The refusal of the whole is the one to report.
        let _ = match core::mem::replace(&mut self.effect, Effect::Refused) {
            Effect::Namespace(old) => state.namespace.replace(old).map(drop),
            Effect::Hook(old) => state.hook.set(old).map(drop),
            Effect::Nothing | Effect::Refused => Ok(()),
        };
        Err(refusal)
    }

    /// Ends the request, since its file is being read or closed.
    pub(crate) fn finish(self, state: &State) -> Result<(), Refusal> {
        if !self.deferred {
            return Ok(());
        }
        state.namespace.map_deferred()
    }

    /// Adds `piece` to the request, or begins a new one with it. Returns how many
    /// bytes come before it.
    fn append(&mut self, piece: UserSliceReader) -> Result<usize, Refusal> {
        // debugfs checks at `open()`, and the file may have been open since before.
        ensure!(
            !machine::debugfs_locked_down(),
            Forbidden,
            "the kernel is locked down"
        );
        Words::check_length(piece.len())?;
        // A request this long has been refused, so the rest of it is of no use.
        self.text.truncate(MAX_REQUEST + 1);
        let earlier = self.text.len();
        self.text.reserve(piece.len(), GFP_KERNEL)?;
        (piece.read_all(&mut self.text, GFP_KERNEL))
            .map_err(|_| refusal!(Fault, "the request is not in readable memory"))?;
        let (before, piece) = self.text.split_at(earlier);
        if core::mem::take(&mut self.restarting) || pieces::continues(before, piece) {
            return Ok(earlier);
        }
        self.text.copy_within(earlier.., 0);
        self.text.truncate(self.text.len() - earlier);
        (self.effect, self.run) = (Effect::Nothing, None);
        Ok(0)
    }

    fn discard_samples(&self, state: &State, file: File) {
        match (file, self.run) {
            (File::Run, Some(run)) => state.bench.samples.discard(run),
            (File::Pin, Some(run)) => state.pinner.samples.discard(run),
            _ => {}
        }
    }

    fn serve(&mut self, state: &State, file: File) -> Result<(), Refusal> {
        let text = &self.text;
        let replaced = match file {
            File::Namespace => match NamespaceRequest::parse(text, PAGE_SIZE)? {
                Some(new) if new.geometry.map == Map::Dev && !pieces::has_key(text, b"size") => {
                    state.namespace.defer(new)?;
                    self.deferred = true;
                    Effect::Nothing
                }
                new => Effect::Namespace(state.namespace.replace(new)?),
            },
            File::Hook => Effect::Hook(state.hook.set(HookRequest::parse(text)?)?),
            File::Run => {
                let request = RunRequest::parse(text)?;
                state.namespace.map_deferred()?;
                let run = &mut self.run;
                return (state.namespace)
                    .with(|namespace| state.bench.run(namespace, &request, run));
            }
            File::Pin => {
                return (state.pinner).serve(PinRequest::parse(text, PAGE_SIZE)?, &mut self.run)
            }
            File::Results => return parse_clear(text).map(|()| state.bench.samples.clear()),
            File::Lazy => return state.hook.lazy().serve(LazyRequest::from_text(text)?),
            File::Binds => return parse_clear(text).map(|()| state.hook.binds().clear()),
            File::Info | File::Summary | File::Footprint | File::Error => {
                return Err(refusal!(Invalid, "this file is read-only"))
            }
        };
        if matches!(self.effect, Effect::Nothing) {
            self.effect = replaced;
        }
        Ok(())
    }
}
