// SPDX-License-Identifier: GPL-2.0

//! Which kinds of bind the hook has shown that it gets right on this kernel.

use crate::{
    memmap::Plan,
    sys::{bind::BindArgs, memory_type::MemoryType},
};
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// Kinds that are remembered. A forgotten one is simply proved again.
const KEPT: usize = 32;

/// All that decides which code writes a range, and what it writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Case {
    memory: Option<MemoryType>,
    order: u32,
    altmap: bool,
    node: u64,
    plan: Plan,
    is_lazy: bool,
}

impl Case {
    pub(super) fn new(asked: &BindArgs, plan: Plan) -> Self {
        Self {
            memory: asked.memory,
            order: asked.order,
            altmap: asked.altmap,
            node: asked.node.id(),
            plan,
            is_lazy: false,
        }
    }

    /// The same kind of bind, written lazily.
    pub(super) fn lazy(self) -> Self {
        Self {
            is_lazy: true,
            ..self
        }
    }
}

/// Proved cases, the latest first, each with the pages that its proof covered.
#[pin_data]
pub(super) struct Proofs {
    #[pin]
    cases: Mutex<[Option<(Case, u64)>; KEPT]>,
}

impl Proofs {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { cases <- new_mutex!([None; KEPT]) })
    }

    /// Whether `case` has been proved over at least `pages`.
    pub(super) fn cover(&self, case: Case, pages: u64) -> bool {
        (self.cases.lock().iter().flatten()).any(|&(proved, over)| proved == case && over >= pages)
    }

    pub(super) fn add(&self, case: Case, pages: u64) {
        if !self.cover(case, pages) {
            let mut cases = self.cases.lock();
            cases.rotate_right(1);
            cases[0] = Some((case, pages));
        }
    }

    pub(super) fn forget(&self) {
        self.cases.lock().fill(None);
    }
}
