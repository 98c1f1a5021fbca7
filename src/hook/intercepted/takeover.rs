// SPDX-License-Identifier: GPL-2.0

//! Writes a bind's range in the kernel's place, now or lazily, once that has been proved right.
//!
//! All of it happens in the range being bound, so it needs no scratch mapping and is the same on
//! bare metal. Nothing is ever poisoned. A bind counts as complete only after [`Takeover::finish`],
//! which takes a [`Proof`]. Otherwise the kernel redoes the whole range.

use super::bind::Bind;
use crate::{
    fill::{verify, write, Choice, Delta, Pfn, Pfns, Plan, Store},
    lazy::vmemmap::{Recipes, Vmemmap},
    methods::in_kernel::Kernel,
    report::reason::Reason,
    sys::{
        mm::{
            frames::{Effort, Frame},
            layout::{Recipe, Span},
            memory_type::MemoryType,
            pageblock::MigrateType,
            pagemaps::DeviceRange,
        },
        time,
    },
};
use core::ops::Range;
use kernel::prelude::*;

/// `struct page`s of each trial that are checked.
const SPOT_CHECK: u64 = 1024;

/// What writes the `struct page`s.
#[derive(Clone, Copy)]
pub(crate) enum Writer<'a> {
    /// One of the module's fills, during the bind.
    Now(Choice),
    /// The range's own vmemmap, when they are first used.
    Lazily(&'a Vmemmap),
}

/// All that decides what the kernel writes to a range.
#[derive(Clone, Copy, PartialEq, Eq)]
struct RangeKind {
    memory: Option<MemoryType>,
    order: u32,
    altmap: bool,
    node: u64,
}

/// All that decides which code writes a range, and what it writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Case {
    kind: RangeKind,
    plan: Plan,
    /// If it is lazy: whether it is overcommitted.
    lazy: Option<bool>,
}

impl Case {
    /// That of a bind.
    pub(crate) fn new(asked: &DeviceRange, writer: Writer<'_>) -> Self {
        let (plan, lazy) = match writer {
            Writer::Now(choice) => (choice.plan, None),
            Writer::Lazily(vmemmap) => (
                Plan::Stream(vmemmap.store()),
                Some(vmemmap.is_overcommitted()),
            ),
        };
        Self {
            kind: RangeKind {
                memory: asked.memory,
                order: asked.order,
                altmap: asked.altmap,
                node: asked.node.id(),
            },
            plan,
            lazy,
        }
    }
}

/// Shows that in one case our bytes have equalled the kernel's. Only [`Takeover::prove`] makes one.
#[derive(Clone, Copy)]
pub(crate) struct Proof {
    case: Case,
    pages: u64,
}

impl Proof {
    /// Whether it is for `case`, and has compared at least `pages`.
    pub(crate) fn covers(&self, case: Case, pages: u64) -> bool {
        self.case == case && self.pages >= pages
    }
}

/// Compares `span` with `recipe`, and logs a difference as `whose`.
fn check(
    runtime: &Kernel<'_>,
    span: &Span<'_>,
    recipe: &Recipe,
    whose: &str,
) -> Result<(), Reason> {
    let found = verify::written(runtime, span, recipe).map_err(|_| Reason::Unsupported)?;
    let Some(at) = found else { return Ok(()) };
    pr_notice!(
        "{}",
        format_args!("hook: {whose} result differs from the template at {at}\n")
    );
    Err(Reason::Mismatch)
}

#[inline(never)]
fn learn(bind: &mut Bind, seed: Range<Pfn>) -> Result<KBox<Recipe>, Reason> {
    let span = bind.span(seed).ok_or(Reason::Unsupported)?;
    Ok(KBox::new(Recipe::learn(&span), GFP_KERNEL)?)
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
    /// The altmap's own pages that the kernel wrote and their recipe, once a vmemmap is armed.
    altmap: Option<(Range<Pfn>, KBox<Recipe>)>,
    /// The vmemmap that has been armed.
    armed: Option<&'a Vmemmap>,
    migrate_type: MigrateType,
    seeded: Pfn,
    next: Pfn,
    has_failed: bool,
    /// The plans that have passed a trial in this bind.
    tried: KVec<Plan>,
    /// The most threads that wrote at once, in the latest part.
    threads: u32,
}

impl<'a> Takeover<'a> {
    /// Has the kernel write the PFNs below `end`, and learns the recipe from them.
    pub(crate) fn seed(
        runtime: &'a Kernel<'a>,
        bind: &'a mut Bind,
        end: Pfn,
    ) -> Result<Self, Reason> {
        let seed = bind.asked().pfns.start..end.min(bind.asked().pfns.end);
        bind.run_kernel_to(end);
        let recipe = learn(bind, seed.clone())?;
        let Some(migrate_type) = bind.pageblocks(seed.clone()).common_type() else {
            return Err(Reason::Unsupported);
        };
        Ok(Self {
            runtime,
            recipe,
            altmap: None,
            armed: None,
            migrate_type,
            bind,
            seeded: seed.end,
            next: seed.end,
            has_failed: false,
            tried: KVec::new(),
            threads: 1,
        })
    }

    /// The PFNs that have not been written.
    pub(crate) fn rest(&self) -> Range<Pfn> {
        self.next..self.bind.asked().pfns.end
    }

    /// Runs `work`, and remembers if it fails.
    fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        let result = work(self);
        self.has_failed |= result.is_err();
        result
    }

    /// Writes `pfns` by `choice`, or zeros with its store. Returns how many `struct page`s those were.
    fn write(
        &mut self,
        pfns: Range<Pfn>,
        choice: Choice,
        zeros: Option<Store>,
    ) -> Result<u64, Reason> {
        let runtime = self.runtime;
        let identity = self.bind.identity();
        let recipe = &self.recipe;
        let mut written = 0;
        let mut most = None;
        self.bind.each_span(pfns, |span| {
            let threads = match zeros {
                Some(store) => write::zero(runtime, span, &identity, store),
                None if matches!(choice.plan, Plan::Floor(..)) => return Err(Reason::Unsupported),
                None => write::write(runtime, span, &identity, recipe, choice),
            };
            most = most.max(Some(threads.map_err(|_| Reason::Unsupported)?));
            written += span.struct_pages();
            Ok(())
        })?;
        self.threads = most.unwrap_or(self.threads);
        Ok(written)
    }

    /// Compares `pfns` with the recipe, and logs a difference as `whose`.
    fn check(&mut self, pfns: Range<Pfn>, whose: &str) -> Result<(), Reason> {
        self.bind
            .each_span(pfns, |span| check(self.runtime, span, &self.recipe, whose))
    }

    /// The same for the altmap's own pages that the kernel wrote.
    fn check_altmap(&mut self, whose: &str) -> Result<(), Reason> {
        let Some((pfns, recipe)) = &self.altmap else {
            return Ok(());
        };
        self.bind.each_span(pfns.clone(), |span| {
            check(self.runtime, span, recipe, whose)
        })
    }

    /// Writes up to `end` by `choice`, and checks the first of it. Returns how many `struct page`s
    /// it wrote, and how long that took.
    pub(crate) fn trial(
        &mut self,
        end: Pfn,
        choice: Choice,
        untimed: Store,
    ) -> Result<(u64, Delta), Reason> {
        let pfns = self.next..end.clamp(self.next, self.rest().end);
        let spot_pages = SPOT_CHECK.next_multiple_of(1 << self.bind.asked().order);
        let spot = pfns.start..pfns.end.min(pfns.start + spot_pages);
        self.attempt(|this| {
            this.write(spot.clone(), choice, Some(untimed))?;
            let began = time::now();
            let written = this.write(pfns.clone(), choice, None)?;
            let elapsed = time::now() - began;
            this.check(spot, "our")?;
            if written > 0 && !this.tried.contains(&choice.plan) {
                this.tried.push(choice.plan, GFP_KERNEL)?;
            }
            this.next = pfns.end;
            Ok((written, elapsed))
        })
    }

    /// Gives the recipes to the range's `vmemmap`, which writes all that is mapped.
    /// `proves` says whether [`Takeover::prove`] is to follow.
    pub(crate) fn arm(&mut self, vmemmap: &'a Vmemmap, proves: bool) -> Result<(), Reason> {
        let asked = self.bind.asked().clone();
        let is_its_own =
            vmemmap.is_binding_for(self.bind.pgmap()) && vmemmap.geometry().pfns == asked.pfns;
        if !is_its_own || self.armed.is_some() || asked.altmap != vmemmap.altmap_seed().is_some() {
            return Err(Reason::Unsupported);
        }
        self.attempt(|this| {
            let copy = |recipe: &Recipe| KBox::new(*recipe, GFP_KERNEL);
            let mut recipes = Recipes {
                altmap: None,
                data: (asked.pfns.clone(), copy(&this.recipe)?),
            };
            if let Some((seed, migrate_type)) = vmemmap.altmap_seed() {
                if migrate_type != this.migrate_type {
                    return Err(Reason::Mismatch);
                }
                let recipe = learn(this.bind, seed.clone())?;
                recipes.altmap = Some((seed.start..asked.pfns.start, copy(&recipe)?));
                this.altmap = Some((seed, recipe));
            }
            this.check_altmap("the kernel's")?;
            this.check(asked.pfns.start..this.seeded, "the kernel's")?;
            // SAFETY: This is its call, and the recipes are for its PFNs.
            unsafe { vmemmap.arm(this.bind.context(), recipes, proves) }?;
            this.armed = Some(vmemmap);
            Ok(())
        })
    }

    fn is_armed(&self, vmemmap: &Vmemmap) -> bool {
        self.armed
            .is_some_and(|armed| core::ptr::eq(armed, vmemmap))
    }

    /// Has `writer` write up to `end`, over zeros. Then has the kernel write the same, and compares
    /// both with the recipe. `corrupt` flips a byte of ours first.
    pub(crate) fn prove(
        &mut self,
        end: Pfn,
        writer: Writer<'_>,
        untimed: Store,
        corrupt: Option<u64>,
    ) -> Result<Proof, Reason> {
        let asked = self.bind.asked().clone();
        let all = asked.pfns.start..end.min(asked.pfns.end);
        self.attempt(|this| {
            // An altmap still holds the last bind's `struct page`s, which could stand in for a store
            // that we forgot.
            let ours = match writer {
                Writer::Now(choice) => {
                    let ours = if all.end > this.seeded {
                        this.seeded..all.end
                    } else {
                        all.clone()
                    };
                    this.write(ours.clone(), choice, Some(untimed))?;
                    this.write(ours.clone(), choice, None)?;
                    ours
                }
                Writer::Lazily(vmemmap) if this.is_armed(vmemmap) && vmemmap.is_proving() => {
                    let context = this.bind.context();
                    if !vmemmap.populate(context, all.clone(), &mut || {
                        Frame::new(context, asked.node, Effort::Reclaim)
                    }) {
                        return Err(Reason::NoMemory);
                    }
                    all.clone()
                }
                Writer::Lazily(_) => return Err(Reason::Unsupported),
            };
            if ours.is_empty() {
                return Err(Reason::Small);
            }
            if let (Some(offset), Some(mut span)) = (corrupt, this.bind.span(ours.clone())) {
                span.corrupt(offset.checked_rem(span.bytes()).unwrap_or(0));
            }
            this.check_altmap("our")?;
            this.check(ours.clone(), "our")?;

            this.bind.run_kernel_to(all.end);
            this.check(all.clone(), "the kernel's")?;
            // Only the kernel has set these so far, so they test our idea of them.
            if !this.bind.pageblocks(all.clone()).all_are(this.migrate_type) {
                return Err(Reason::Mismatch);
            }
            this.next = this.next.max(all.end);
            Ok(Proof {
                case: Case::new(&asked, writer),
                pages: ours.pages(),
            })
        })
    }

    /// Has `writer` take on the rest, and sets the pageblock types. `proof` must be for this kind of
    /// bind, and for the writer unless that has passed a trial. Returns how many threads wrote.
    pub(crate) fn finish(mut self, writer: Writer<'_>, proof: &Proof) -> Result<u32, Reason> {
        let asked = self.bind.asked().clone();
        let case = Case::new(&asked, writer);
        let is_tried =
            case.lazy.is_none() && self.tried.contains(&case.plan) && proof.case.kind == case.kind;
        if !(proof.case == case || is_tried) || self.has_failed {
            return Err(Reason::Mismatch);
        }
        match writer {
            Writer::Now(choice) if self.armed.is_none() => {
                self.write(self.rest(), choice, None)?;
            }
            Writer::Lazily(vmemmap) if self.is_armed(vmemmap) => {}
            _ => return Err(Reason::Unsupported),
        }
        let first = match &self.altmap {
            Some((pfns, _)) => pfns.start,
            None => asked.pfns.start,
        };
        let blocks = self.bind.pageblocks(first..asked.pfns.end);
        blocks.set(self.migrate_type);
        if let Some(vmemmap) = self.armed {
            // SAFETY: It is armed, with recipes that have been proved, and its pageblocks are set.
            unsafe { vmemmap.complete_bind() };
        } else if !blocks.all_are(self.migrate_type) {
            return Err(Reason::Mismatch);
        }
        // INVARIANT: Each `struct page` has been written, or the armed vmemmap will write it.
        self.bind.is_complete = true;
        Ok(self.threads)
    }
}

/// Gives up the bind of a lazy range, which is then undone.
pub(crate) fn abandon(bind: &mut Bind, vmemmap: &Vmemmap, why: Reason) {
    if vmemmap.is_binding_for(bind.pgmap()) && vmemmap.abandon_bind(why) {
        // Undoing the bind finds its zone through the first page.
        bind.run_kernel_to(bind.asked().pfns.start + 1);
        // INVARIANT: `Memremap::run_lazily` undoes a bind with such an outcome.
        bind.is_complete = true;
    }
}
