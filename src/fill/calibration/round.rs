// SPDX-License-Identifier: GPL-2.0

//! One round of a benchmark: prepare, time, verify. The module and `native` both use it.

use crate::{
    fill::{
        instant::Delta,
        method::{Choice, Plan},
        offsets::Identity,
        recipe::Recipe,
        runtime::{Runtime, Stopped},
        span::Span,
        store::{self, Store, LINE},
        verify::{self, Mismatch},
        write,
    },
    text::{named, Named},
};

named! {
    /// What the `struct page`s hold when a round starts.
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
    /// Where the `struct page`s are when a round starts.
    pub enum Cache {
        /// In no cache.
        Cold = "cold",
        /// Just read, and so cached as far as they fit.
        Warm = "warm",
    }
}

/// Poison for a range that has no reference.
const POISON: u64 = store::constant_word(0x5a);

named! {
    /// Why a round proves nothing.
    pub enum Unchecked {
        /// There is nothing to compare with.
        NoReference = "no-reference",
        /// The `struct page`s were right before it.
        Untouched = "untouched",
        /// It wrote no `struct page`s.
        Floor = "floor",
    }
}

/// What verification found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Every byte is right.
    Pass,
    /// This one is not.
    Fail(Mismatch),
    /// It cannot tell.
    Skipped(Unchecked),
}

/// How rounds are run.
#[derive(Clone, Copy)]
pub struct Controls {
    /// What the `struct page`s hold at the start. `None` is memory that was never touched.
    pub before: Option<Before>,
    /// The caches, if they are to be other than the contents leave them.
    pub cache: Option<Cache>,
    /// The stores that write poison.
    pub store: Store,
    /// Whether another thread reads the last `struct page`s as soon as they are written.
    pub reader: bool,
    /// The offset of a byte to flip before verifying.
    pub corrupt: Option<u64>,
}

/// What one round came to.
#[derive(Clone, Copy)]
pub struct Measurement {
    /// The time of the fill.
    pub elapsed: Delta,
    /// The threads that wrote.
    pub threads: u32,
    /// What was found afterwards.
    pub check: Check,
    /// What the reader found before that.
    pub stale: Option<Mismatch>,
}

/// `struct page`s that may be overwritten at will, and what they should hold.
pub struct Round<'a, H: Runtime> {
    /// Where it runs.
    pub runtime: &'a H,
    /// What it overwrites.
    pub span: Span<'a, H::RawPage>,
    /// What `slow` writes there.
    pub identity: Identity,
    /// What should be written there, if that is known.
    pub reference: Option<&'a Recipe<H::RawPage>>,
    /// How it starts and ends.
    pub controls: Controls,
}

impl<H: Runtime> Round<'_, H> {
    /// Runs it with `choice`. Only the fill is timed, with its seed and its fence.
    #[inline(never)]
    pub fn run(&mut self, choice: Choice) -> Result<Measurement, Stopped> {
        self.prepare()?;
        let runtime = self.runtime;
        let identity = &self.identity;
        let is_floor = matches!(choice.plan, Plan::Floor(..));
        // Without the fields there is no slow path to take a seed from.
        let seed = if H::OFFSETS.known {
            None
        } else {
            self.reference
        };
        let write = |span: &mut Span<'_, H::RawPage>| {
            let began = runtime.now();
            let threads = match seed {
                Some(recipe) => write::write(runtime, span, identity, recipe, choice),
                None => write::initialize(runtime, span, identity, choice),
            }?;
            Ok((runtime.now() - began, threads))
        };
        let (timing, stale) = match self.reference {
            Some(reference) if self.controls.reader && !is_floor => {
                verify::watched(runtime, &mut self.span, reference, write)
            }
            _ => (write(&mut self.span), None),
        };
        let (elapsed, threads) = timing?;
        let check = if is_floor {
            Check::Skipped(Unchecked::Floor)
        } else {
            self.check()?
        };
        Ok(Measurement {
            elapsed,
            threads,
            check,
            stale,
        })
    }

    /// Compares every byte with the reference.
    pub fn check(&mut self) -> Result<Check, Stopped> {
        let Some(reference) = self.reference else {
            return Ok(Check::Skipped(Unchecked::NoReference));
        };
        if let Some(offset) = self.controls.corrupt {
            self.span.corrupt(offset);
        }
        if let Some(at) = verify::written(self.runtime, &self.span, reference)? {
            return Ok(Check::Fail(at));
        }
        if self.controls.before == Some(Before::Untouched) {
            return Ok(Check::Skipped(Unchecked::Untouched));
        }
        Ok(Check::Pass)
    }

    /// Puts the `struct page`s into the state in which it starts.
    #[inline(never)]
    pub fn prepare(&mut self) -> Result<(), Stopped> {
        let runtime = self.runtime;
        let span = &mut self.span;
        let Controls {
            before,
            cache,
            store,
            ..
        } = self.controls;
        let contents = match (before, self.reference) {
            (None | Some(Before::Untouched), _) => None,
            (Some(Before::Zero), _) => Some((Recipe::constant(0), Store::CachedGeneral)),
            (_, Some(reference)) => Some((reference.poison(H::POISON_FLAG), store)),
            (_, None) => Some((Recipe::constant(POISON), store)),
        };
        if let Some((recipe, store)) = &contents {
            write::write(
                runtime,
                span,
                &self.identity,
                recipe,
                Plan::Stream(*store).on(1),
            )?;
            store::fence();
        }
        let Some(cache) = cache else {
            return Ok(());
        };
        span.search(runtime, false, |run| {
            let start = span.at(run.start).addr();
            let end = span.at(run.end).addr();
            for line in (start & !(LINE - 1)..end).step_by(LINE) {
                let word = span.at(run.start).cast::<u64>().with_addr(line.max(start));
                match cache {
                    // SAFETY: The word is in a `struct page` of the span, which is readable.
                    Cache::Cold => unsafe { store::evict(runtime, word) },
                    // SAFETY: As above.
                    Cache::Warm => _ = unsafe { word.read_volatile() },
                }
            }
            None::<()>
        })?;
        store::drain();
        Ok(())
    }
}
