// SPDX-License-Identifier: GPL-2.0

//! What `auto` may choose from.

#![forbid(unsafe_code)]

use crate::{
    fill::{instant::Delta, method::Plan, runtime::Runtime, span::BATCH, store::Store},
    text::Named,
};

/// The size class of a fill of `bytes`: the power of two at or below it.
pub fn class(bytes: u64) -> u32 {
    bytes.max(1).ilog2()
}

/// What may enter a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// The most threads.
    pub threads: u32,
    /// Whether only stores that a sanitizer sees are allowed.
    pub instrumented: bool,
}

impl Rules {
    fn allow<H: Runtime>(&self, plan: Plan, bytes: u64) -> bool {
        (plan.is_instrumented() || !self.instrumented)
            && (bytes >= H::VECTOR_THRESHOLD || !plan.uses_vectors())
    }

    /// The kinds of `stream` that may fill `bytes`.
    pub fn streams<'a, H: Runtime>(
        &'a self,
        runtime: &'a H,
        bytes: u64,
    ) -> impl Iterator<Item = Plan> + 'a {
        Store::ALL
            .iter()
            .filter(|store| store.is_available(runtime))
            .map(|&store| Plan::Stream(store))
            .filter(move |&plan| self.allow::<H>(plan, bytes))
    }
}

/// The cost of a trial: nanoseconds for a batch of `struct page`s.
pub fn cost(elapsed: Delta, struct_pages: u64) -> u64 {
    let scaled = elapsed.as_nanos().saturating_mul(BATCH);
    scaled.checked_div(struct_pages).unwrap_or(scaled)
}
