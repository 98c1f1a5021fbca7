// SPDX-License-Identifier: GPL-2.0

//! The untimed work before a round, the same for every method.

use super::{
    fill,
    host::{Host, Page, Stopped},
    layout::Identity,
    method::Plan,
    recipe::Recipe,
    span::Span,
    store::{self, Store, LINE},
    text::{named, Named},
};

named! {
    /// What the descriptors hold when a round starts.
    pub enum Before {
        /// Something else than what is due, in every word.
        Poison = "poison",
        /// Zeros, freshly written through the cache, as an allocator leaves them.
        Zero = "zero",
        /// Whatever the previous round left.
        Untouched = "untouched",
    }
}

named! {
    /// Where the descriptors are when a round starts.
    pub enum Cache {
        /// In no cache.
        Cold = "cold",
        /// Just read, and so cached as far as they fit.
        Warm = "warm",
    }
}

/// Poison for a range that has no reference.
const POISON: u64 = 0x5a5a_5a5a_5a5a_5a5a;

/// The state in which every round starts.
#[derive(Clone, Copy)]
pub struct Start<'a, P> {
    /// The contents.
    pub before: Before,
    /// The caches, if they are to be other than the contents leave them.
    pub cache: Option<Cache>,
    /// The stores that write poison.
    pub store: Store,
    /// What the round should write, if that is known.
    pub reference: Option<&'a Recipe<P>>,
}

impl<P: Page> Start<'_, P> {
    /// Puts `span` into this state.
    #[inline(never)]
    pub fn prepare<H: Host<Page = P>>(
        &self,
        host: &H,
        span: &mut Span<'_, P>,
        identity: &Identity,
    ) -> Result<(), Stopped> {
        if self.before != Before::Untouched {
            let (recipe, store) = match (self.before, self.reference) {
                (Before::Zero, _) => (Recipe::constant(0), Store::CachedGeneral),
                (_, Some(reference)) => (reference.poison(H::POISON_FLAG), self.store),
                (_, None) => (Recipe::constant(POISON), self.store),
            };
            fill::write(host, span, identity, &recipe, Plan::Stream(store).on(1))?;
        }
        let Some(cache) = self.cache else {
            return Ok(());
        };
        span.search(host, false, |run| {
            let (start, end) = (span.at(run.start) as usize, span.at(run.end) as usize);
            for line in (start & !(LINE - 1)..end).step_by(LINE) {
                let word = span.at(run.start).cast::<u64>().with_addr(line.max(start));
                // SAFETY: The word is in a descriptor of the span, which is readable.
                unsafe {
                    match cache {
                        Cache::Cold => store::evict(host, word),
                        Cache::Warm => _ = word.read_volatile(),
                    }
                }
            }
            None::<()>
        })?;
        store::drain();
        Ok(())
    }
}
