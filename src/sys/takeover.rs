// SPDX-License-Identifier: GPL-2.0

//! Writes a bind's range in the kernel's place.
//!
//! All of it happens in the range being bound, so it needs no scratch mapping and is
//! the same on bare metal. Nothing is ever poisoned. The bind counts as complete only
//! after [`Takeover::finish`]; otherwise the kernel redoes the whole range.

use super::{
    bind::{Bind, Failure},
    layout::{Recipe, Span},
    pageblock::MigrateType,
    runtime::Kernel,
};
use crate::memmap::{fill, verify, Choice, Plan, Store};
use core::ops::Range;
use kernel::prelude::*;

/// Compares `span` with `recipe`, and logs a difference as `whose`.
pub(super) fn check(
    runtime: &Kernel<'_>,
    span: &Span<'_>,
    recipe: &Recipe,
    whose: &str,
) -> Result<(), Failure> {
    let found = verify::written(runtime, span, recipe).map_err(|_| Failure::Unsupported)?;
    let Some(at) = found else { return Ok(()) };
    pr_notice!(
        "{}",
        format_args!("hook: {whose} result differs from the template at {at}\n")
    );
    Err(Failure::Mismatch)
}

/// A bind whose first pages the kernel has written.
///
/// # Invariants
///
/// Unless a method has failed, the `struct page`s below `next` follow `recipe`.
pub(crate) struct Takeover<'a> {
    runtime: &'a Kernel<'a>,
    bind: &'a mut Bind,
    recipe: KBox<Recipe>,
    migrate_type: MigrateType,
    next: u64,
    has_failed: bool,
    /// The most threads that wrote at once, in the latest part.
    threads: u32,
}

impl<'a> Takeover<'a> {
    /// Has the kernel write the PFNs below `end`, and learns the recipe from them.
    #[inline(never)]
    pub(crate) fn seed(
        runtime: &'a Kernel<'a>,
        bind: &'a mut Bind,
        end: u64,
    ) -> Result<Self, Failure> {
        let seed = bind.asked().pfns.start..end;
        bind.run_kernel_to(end);
        let recipe = Recipe::learn(&bind.span(seed.clone()).ok_or(Failure::Unsupported)?);
        Ok(Self {
            runtime,
            recipe: KBox::new(recipe, GFP_KERNEL).map_err(|_| Failure::NoMemory)?,
            migrate_type: (bind.pageblocks(seed).common_type()).ok_or(Failure::Unsupported)?,
            bind,
            next: end,
            has_failed: false,
            threads: 1,
        })
    }

    /// The PFNs that have not been written.
    pub(crate) fn rest(&self) -> Range<u64> {
        self.next..self.bind.asked().pfns.end
    }

    /// Calls `visit` for the spans that make up `pfns`.
    fn each(
        &mut self,
        pfns: Range<u64>,
        mut visit: impl FnMut(&mut Span<'_>, &Recipe) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let had_failed = core::mem::replace(&mut self.has_failed, true);
        self.bind
            .each_span(pfns, |span| visit(span, &self.recipe))?;
        self.has_failed = had_failed;
        Ok(())
    }

    /// Writes the `struct page`s up to `end`, and returns how many those were.
    pub(crate) fn write_to(&mut self, end: u64, choice: Choice) -> Result<u64, Failure> {
        let (runtime, identity) = (self.runtime, self.bind.identity());
        let (mut written, mut most) = (0, None);
        self.each(self.next..end, |span, recipe| {
            if matches!(choice.plan, Plan::Floor(..)) {
                return Err(Failure::Unsupported);
            }
            let threads = fill::write(runtime, span, &identity, recipe, choice);
            most = most.max(Some(threads.map_err(|_| Failure::Unsupported)?));
            written += span.struct_pages();
            Ok(())
        })?;
        (self.next, self.threads) = (end.max(self.next), most.unwrap_or(self.threads));
        Ok(written)
    }

    /// Compares `pfns` with the recipe, and logs a difference as `whose`.
    pub(crate) fn check(&mut self, pfns: Range<u64>, whose: &str) -> Result<(), Failure> {
        let runtime = self.runtime;
        self.each(pfns, |span, recipe| check(runtime, span, recipe, whose))
    }

    /// Writes up to `end`, has the kernel do the same, and compares both with the recipe.
    pub(crate) fn prove(
        &mut self,
        end: u64,
        choice: Choice,
        untimed: Store,
        corrupt: Option<u64>,
    ) -> Result<(), Failure> {
        // An altmap still holds the last bind's `struct page`s, which could stand in
        // for a store that we forgot. Zeros are what new vmemmap holds anyway.
        let (runtime, identity, pfns) = (self.runtime, self.bind.identity(), self.next..end);
        self.each(pfns.clone(), |span, _| {
            let zeroed = fill::zero(runtime, span, &identity, untimed);
            zeroed.map(drop).map_err(|_| Failure::Unsupported)
        })?;
        self.write_to(end, choice)?;
        if let (Some(offset), Some(mut span)) = (corrupt, self.bind.span(pfns.clone())) {
            span.corrupt(offset.checked_rem(span.bytes()).unwrap_or(0));
        }
        self.check(pfns, "our")?;

        self.bind.run_kernel_to(end);
        let all = self.bind.asked().pfns.start..end;
        self.check(all.clone(), "the kernel's")?;
        // Only the kernel has set these so far, so they test our idea of them.
        if !self.bind.pageblocks(all).all_are(self.migrate_type) {
            self.has_failed = true;
            return Err(Failure::Mismatch);
        }
        Ok(())
    }

    /// Writes the rest and the pageblock types. Returns the number of threads that wrote.
    pub(crate) fn finish(mut self, choice: Choice) -> Result<u32, Failure> {
        let pfns = self.bind.asked().pfns.clone();
        self.write_to(pfns.end, choice)?;
        let blocks = self.bind.pageblocks(pfns);
        blocks.set(self.migrate_type);
        if self.has_failed || !blocks.all_are(self.migrate_type) {
            return Err(Failure::Mismatch);
        }
        // INVARIANT: By ours, now that `next` is the end.
        self.bind.is_complete = true;
        Ok(self.threads)
    }
}
