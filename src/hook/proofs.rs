// SPDX-License-Identifier: GPL-2.0

//! Which kinds of bind the hook has shown that it gets right on this kernel.

#![forbid(unsafe_code)]

use super::intercepted::takeover::{Case, Proof};
use crate::request::setting::Replacement;
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// Proofs that are remembered. A forgotten case is simply proved again.
const KEPT: usize = 32;

/// The proofs, the latest first.
#[pin_data]
pub(super) struct Proofs {
    #[pin]
    kept: Mutex<KVec<Proof>>,
}

impl Proofs {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { kept <- new_mutex!(KVec::new()) })
    }

    /// A proof of `case` over at least `pages`, unless `how` asks for a new one.
    pub(super) fn find(&self, how: &Replacement, case: Case, pages: u64) -> Option<Proof> {
        if how.verify || how.corrupt.is_some() {
            return None;
        }
        self.kept
            .lock()
            .iter()
            .copied()
            .find(|it| it.covers(case, pages))
    }

    pub(super) fn add(&self, proof: Proof) {
        let mut kept = self.kept.lock();
        kept.truncate(KEPT - 1);
        if kept.push(proof, GFP_KERNEL).is_ok() {
            kept.rotate_right(1);
        }
    }

    pub(super) fn forget(&self) {
        self.kept.lock().clear();
    }
}
