// SPDX-License-Identifier: GPL-2.0

//! A range of `struct page`s, and the pieces in which it is walked.
//!
//! A *unit* is a compound page, or a single one at order 0. Threads take whole
//! *batches*. A batch is cut into *bursts*, between which the vector registers are
//! given back, and a burst into *runs* of adjacent `struct page`s within one unit.

use super::{
    run::Run,
    runtime::{RawPage, Runtime, Stopped},
};
use crate::base::AtomicWord;
use core::{marker::PhantomData, ops::Range};

/// `struct page`s at the start of a compound page that hold folio fields.
pub const LEAD: u64 = 4;

/// `struct page`s of a compound page that a recipe is learned from.
pub const SEED: u64 = LEAD + 2;

/// The most `struct page`s in a batch. A power of two.
pub const BATCH: u64 = 32768;

/// `struct page`s written in one burst: some tens of microseconds. They fill whole pages of
/// any size, and no batch is shorter, so batches never share a vmemmap page.
const BURST: u64 = 8192;

/// The `struct page`s in each batch of a fill. Several threads need a few batches each, so that
/// they end together.
pub fn batch(struct_pages: u64, threads: u32) -> u64 {
    match threads {
        0 | 1 => BATCH,
        _ => {
            1 << (struct_pages / 4 / u64::from(threads))
                .clamp(BURST, BATCH)
                .ilog2()
        }
    }
}

/// Which `struct page`s of each unit have memory of their own and are to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// A unit has `1 << order` pages.
    pub order: u32,
    /// The first `struct page` to write: 1 leaves heads alone.
    pub first: u64,
    /// The end of those to write. The rest are aliases.
    pub depth: u64,
    /// The same for the first unit, which may hold a page that all others share.
    pub first_depth: u64,
}

impl Shape {
    /// Every `struct page` of units of this order.
    pub const fn whole(order: u32) -> Self {
        Self::shared(order, 1 << order)
    }

    /// The first `depth` `struct page`s of units of this order.
    pub const fn shared(order: u32, depth: u64) -> Self {
        Self {
            order,
            first: 0,
            depth,
            first_depth: depth,
        }
    }

    /// Only the tails of units of this order.
    pub const fn tails(order: u32) -> Self {
        Self {
            first: 1,
            ..Self::whole(order)
        }
    }

    /// Pages in a unit.
    pub const fn unit(&self) -> u64 {
        1 << self.order
    }

    /// How many pages, in whole units, have about this many `struct page`s to write.
    pub fn pages_for(&self, struct_pages: u64) -> u64 {
        (struct_pages >> self.depth.trailing_zeros()).max(1) << self.order
    }

    fn holds(&self, pfns: &Range<u64>) -> bool {
        let depths = match self.order {
            0 => self.first == 0 && self.depth == 1 && pfns.start + 2 <= pfns.end,
            _ => self.first <= LEAD && SEED <= self.depth && pfns.start < pfns.end,
        };
        depths
            && self.depth.is_power_of_two()
            && (self.depth..=self.unit()).contains(&self.first_depth)
            && (pfns.start | pfns.end) % self.unit() == 0
    }
}

/// The `struct page`s of a range of PFNs, lent for the lifetime `'a`.
///
/// # Invariants
///
/// - `shape.holds(&pfns)`: whole, aligned units, enough to seed a recipe from.
/// - `base` is the `struct page` of `pfns.start`. All `struct page`s are readable for
///   `'a`, and those that `shape` selects are writable and distinct.
/// - Nothing but this span and spans borrowed from it writes them.
pub struct Span<'a, P> {
    base: *mut P,
    pfns: Range<u64>,
    shape: Shape,
    lent: PhantomData<&'a mut [P]>,
}

// SAFETY: A span is a borrow of plain words. Writing takes `&mut self`, or is
// `unsafe` and left to callers that keep to disjoint runs.
unsafe impl<P: RawPage> Sync for Span<'_, P> {}

impl<P: RawPage> Span<'_, P> {
    /// Returns `None` unless `pfns` are whole, aligned units of a sound `shape`.
    ///
    /// # Safety
    ///
    /// The second and third invariants of the type hold. If the span is only
    /// ever used through shared references, being readable is enough.
    pub unsafe fn new(base: *mut P, pfns: Range<u64>, shape: Shape) -> Option<Self> {
        // INVARIANT: The first is checked here, and the caller vouches for the rest.
        shape.holds(&pfns).then_some(Self {
            base,
            pfns,
            shape,
            lent: PhantomData,
        })
    }

    /// The part of this span within `pfns`, if that is whole units.
    pub fn part(&mut self, pfns: Range<u64>) -> Option<Span<'_, P>> {
        let pfns = pfns.start.max(self.pfns.start)..pfns.end.min(self.pfns.end);
        let shape = Shape {
            first_depth: self.depth(pfns.start),
            ..self.shape
        };
        // SAFETY: It selects a subset of our `struct page`s, and borrows `self`.
        unsafe { Span::new(self.at(pfns.start), pfns, shape) }
    }

    /// Its PFNs.
    pub fn pfns(&self) -> Range<u64> {
        self.pfns.clone()
    }

    /// Its shape.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// How many PFNs it covers.
    pub fn pages(&self) -> u64 {
        self.pfns.end - self.pfns.start
    }

    /// How many `struct page`s a fill writes.
    pub fn struct_pages(&self) -> u64 {
        let shape = &self.shape;
        (self.pages() >> shape.order) * (shape.depth - shape.first) + shape.first_depth
            - shape.depth
    }

    /// How many bytes a fill writes.
    pub fn bytes(&self) -> u64 {
        self.struct_pages() * P::BYTES
    }

    /// Where the `struct page` of `pfn` is.
    pub(super) fn at(&self, pfn: u64) -> *mut P {
        self.base
            .wrapping_add(pfn.wrapping_sub(self.pfns.start) as usize)
    }

    /// The `struct page` of `pfn`, if that is in the span.
    pub fn read(&self, pfn: u64) -> Option<P> {
        if !self.pfns.contains(&pfn) {
            return None;
        }
        // SAFETY: By the invariants, all of the span is readable.
        Some(unsafe { self.at(pfn).read_volatile() })
    }

    /// Inverts one byte, counting only those that a fill writes. Returns whether
    /// there is one at `offset`.
    pub fn corrupt(&mut self, mut offset: u64) -> bool {
        for mut run in self.all_runs() {
            let bytes = run.pages() * P::BYTES;
            if offset < bytes {
                run.flip(offset as usize, !0);
                return true;
            }
            offset -= bytes;
        }
        false
    }

    /// Lends the runs among `pfns`.
    ///
    /// # Safety
    ///
    /// The span was lent for writing. `pfns` are in it, and no other run of them exists meanwhile.
    #[inline]
    pub(super) unsafe fn lend(&self, pfns: Range<u64>) -> impl Iterator<Item = Run<'_, P>> {
        self.runs(pfns).map(|run| {
            // SAFETY: By the invariants runs are writable and distinct, and these are the caller's.
            unsafe { Run::new(self.at(run.start), run) }
        })
    }

    /// Lends all of its runs.
    pub(super) fn all_runs(&mut self) -> impl Iterator<Item = Run<'_, P>> {
        // SAFETY: They borrow the span exclusively.
        unsafe { self.lend(self.pfns()) }
    }

    fn depth(&self, head: u64) -> u64 {
        if head == self.pfns.start {
            self.shape.first_depth
        } else {
            self.shape.depth
        }
    }

    /// The runs of `struct page`s to write among `pfns`, which are in the span.
    #[inline]
    pub(super) fn runs(&self, pfns: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let Range { mut start, end } = pfns;
        core::iter::from_fn(move || {
            while start < end {
                if self.shape.order == 0 {
                    return Some(core::mem::replace(&mut start, end)..end);
                }
                let head = start & !(self.shape.unit() - 1);
                let run = start.max(head + self.shape.first)..end.min(head + self.depth(head));
                start = head + self.shape.unit();
                if !run.is_empty() {
                    return Some(run);
                }
            }
            None
        })
    }

    /// The run that a fill on one thread writes last.
    pub(super) fn last_run(&self) -> Range<u64> {
        let from = match self.shape.order {
            0 => self.pfns.start,
            order => self.pfns.end - (1 << order),
        };
        self.runs(from..self.pfns.end).next().unwrap_or(from..from)
    }

    /// Cuts `pfns` into bursts. Only a unit larger than a burst is ever split.
    pub(super) fn bursts(&self, pfns: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let step = match self.shape.depth {
            depth if depth > BURST => BURST,
            _ => self.shape.pages_for(BURST),
        };
        let end = pfns.end;
        pfns.step_by(step as usize)
            .map(move |start| start..end.min(start + step))
    }

    /// Calls `work` once for each batch, on up to `threads` threads. Returns how
    /// many threads took a batch.
    pub(super) fn spread<H: Runtime>(
        &self,
        runtime: &H,
        threads: u32,
        work: impl Fn(Range<u64>) + Sync,
    ) -> Result<u32, Stopped> {
        let batch = batch(self.struct_pages(), threads);
        let shift = self.shape.pages_for(batch).trailing_zeros();
        let first = self.pfns.start >> shift;
        let count = ((self.pfns.end - 1) >> shift) - first + 1;
        let taken = AtomicWord::default();
        let step = || {
            if runtime.stopped() {
                return false;
            }
            let index = taken.fetch_add(1);
            if index < count {
                let start = (first + index) << shift;
                work(start.max(self.pfns.start)..self.pfns.end.min(start + (1 << shift)));
            }
            index < count
        };
        let mut caller = 0;
        let mut own = || {
            while step() {
                caller = 1;
                runtime.cond_resched();
            }
        };
        let helpers = threads.min(count.try_into().unwrap_or(u32::MAX)) - 1;
        let helpers = runtime.in_parallel(helpers, &step, &mut own);
        if taken.load() < count {
            return Err(Stopped);
        }
        Ok(caller + helpers)
    }

    /// Calls `visit` for each run in order, rescheduling between bursts, until it
    /// finds something. With `aliases`, the runs cover every `struct page`.
    pub(super) fn search<H: Runtime, T>(
        &self,
        runtime: &H,
        aliases: bool,
        mut visit: impl FnMut(Range<u64>) -> Option<T>,
    ) -> Result<Option<T>, Stopped> {
        let every = Shape {
            first: self.shape.first,
            ..Shape::whole(self.shape.order)
        };
        // Only its geometry is used: the aliases that it selects are not written.
        let walk = Self {
            shape: if aliases { every } else { self.shape },
            pfns: self.pfns(),
            ..*self
        };
        for burst in walk.bursts(walk.pfns()) {
            if let Some(found) = walk.runs(burst).find_map(&mut visit) {
                return Ok(Some(found));
            }
            runtime.cond_resched();
            if runtime.stopped() {
                return Err(Stopped);
            }
        }
        Ok(None)
    }
}
