// SPDX-License-Identifier: GPL-2.0

//! Maps the parts of a lazy range that are asked for.

use super::{
    held::{Held, Source},
    marks::{Hold, FAULTED, KEPT, REFERENCED},
    subsections, Backing, Vmemmap,
};
use crate::{
    fill::{Pfn, Pfns},
    lazy::states::section::MapError,
    sys::{
        compat,
        compat::dax_page,
        context::MaySleep,
        machine,
        mm::{
            frames::{Frame, Spares},
            layout::{pfn_to_page, PFNS_IN_PAGE, SECTION_PAGES, SUBSECTION_PAGES},
            pagemaps::Bound,
            tables,
        },
        query, shim,
    },
};
use core::{ops::Range, ptr};
use kernel::{
    prelude::*,
    processor::cpu_relax,
    sync::atomic::{Atomic, Relaxed},
};

/// What it takes to map some pages.
#[derive(Clone, Copy)]
pub(crate) struct Missing {
    pub(crate) frames: u64,
    pub(crate) tables: u64,
}

impl Vmemmap {
    /// Maps `pfns`, which lie in one subsection, and moves `pfns.start` past what is mapped.
    fn map(&self, pfns: &mut Range<Pfn>, spares: &mut Spares<'_>) -> Result<(), MapError> {
        let mut taken = 0;
        let result = self.map_from(pfns, &mut || {
            if self.backing == Backing::Stock {
                if let Some(frame) = self.stock.take() {
                    return Some(frame);
                }
            }
            let frame = spares.take()?;
            taken += 1;
            Some(frame)
        });
        if taken > 0 {
            self.count_ram(taken);
        }
        result
    }

    #[inline]
    fn map_from(
        &self,
        pfns: &mut Range<Pfn>,
        supply: &mut dyn FnMut() -> Option<Frame>,
    ) -> Result<(), MapError> {
        if self.without_aliases(pfns.clone()).end == pfns.end {
            return self.hold(pfns.start, |held| held.map(pfns, Source::New, supply))?;
        }
        let tails = self.units(pfns.clone()).start + PFNS_IN_PAGE;
        let mut own = pfns.start.min(tails)..tails + PFNS_IN_PAGE;
        // The PTE keeps the frame while we have this reference, so that is never the last.
        let frame = self.hold(tails, |held| {
            held.map(&mut own, Source::New, supply)?;
            Ok(held.frame(tails).ok_or(MapError::Absent)?.share())
        })??;
        pfns.start = pfns.start.max(own.end);
        self.hold(pfns.start, |held| {
            held.map(pfns, Source::Tails(&frame), supply)
        })?
    }

    /// Maps the `struct page`s of `pfns` with `spares`, in any context.
    /// Only the subsection of the first is looked at.
    pub(crate) fn touch(&self, pfns: Range<Pfn>, spares: &mut Spares<'_>) -> Result<(), MapError> {
        self.map(
            &mut pfns.start.block(SUBSECTION_PAGES).within(&pfns),
            spares,
        )
    }

    /// What `pfns` lack, which lie in the subsection of `held`, unless they are mapped.
    #[cold]
    fn missing(&self, held: &Held<'_>, pfns: Range<Pfn>) -> Option<Missing> {
        if held.is_mapped(pfns.clone()) {
            return None;
        }
        let own = self.without_aliases(pfns);
        let pages = (own.start.align_down(PFNS_IN_PAGE)..own.end).every(PFNS_IN_PAGE);
        Some(Missing {
            frames: pages.count().saturating_sub(held.frames(own).count()) as u64,
            tables: held.table().is_none().into(),
        })
    }

    /// Keeps `pfns`, which lie in one subsection, from reclaim for a DAX fault, if they are mapped.
    /// There is no hold if they are not in a cache. `is_old` says that they were there before the fault.
    #[inline(always)]
    pub(crate) fn hold_frames(
        &self,
        pfns: Range<Pfn>,
        is_old: bool,
    ) -> Result<Option<Hold>, Missing> {
        let cgroup = if compat::CAN_RECLAIM {
            query::pageinit_memory_cgroup()
        } else {
            0
        };
        let result = self.hold(pfns.start, |held| {
            let Some(frame) = held.first_if_mapped(&pfns) else {
                return self.missing(held, pfns).map_or(Ok(None), Err);
            };
            let Some(marks) = frame.marks() else {
                return Ok(None);
            };
            if is_old {
                marks.change(0, REFERENCED);
            }
            if !dax_page::HAS_FOLIOS {
                marks.change(0, FAULTED);
            }
            if cgroup != 0 && cgroup != marks.cgroup() {
                let frames = held.frames(pfns).filter_map(|(_, frame, _)| frame.marks());
                for marks in frames {
                    marks.set_cgroup(cgroup.try_into().unwrap_or(0));
                }
            }
            // SAFETY: It is the first of those frames, and has marks.
            Ok(Some(unsafe { Hold::new(frame.share()) }))
        });
        result.unwrap_or(Ok(None))
    }

    /// Sets `flag` in the marks of the frames for `pfns`.
    pub(super) fn mark_frames(&self, pfns: Range<Pfn>, flag: u64) {
        for part in subsections(pfns) {
            let _ = self.hold(part.start, |held| {
                for marks in held.frames(part).filter_map(|(_, frame, _)| frame.marks()) {
                    marks.change(0, flag);
                    if flag == KEPT {
                        marks.set_cgroup(0);
                    }
                }
            });
        }
    }

    /// Keeps the frames that `pfns` have now until the unbind. Nobody is charged for them.
    pub(crate) fn keep(&self, pfns: Range<Pfn>) {
        self.mark_frames(pfns, KEPT);
    }

    /// Maps the `struct page`s of `pfns`, for a task. `allocate` may sleep. Returns `false` if it
    /// gave no frame. Sections that are the kernel's are passed over.
    pub(crate) fn populate(
        &self,
        context: MaySleep<'_>,
        pfns: Range<Pfn>,
        allocate: &mut dyn FnMut() -> Option<Frame>,
    ) -> bool {
        let Range {
            start: mut pfn,
            end,
        } = pfns.within(&self.geometry.all);
        let mut spares = Spares::default();
        while pfn < end {
            if self.backing == Backing::Huge {
                self.populate_huge(context, pfn);
                pfn = pfn.block(SECTION_PAGES).end;
            } else {
                let mut part = pfn..end.min(pfn.block(SUBSECTION_PAGES).end);
                match self.map(&mut part, &mut spares) {
                    Err(MapError::NoMemory) => {
                        let Some(frame) = allocate() else {
                            return false;
                        };
                        spares.add(frame);
                        pfn = part.start;
                    }
                    Err(MapError::SharedPage) => self.unmap_shared(context, pfn),
                    // A task has interrupted nobody, so an error means that the section is absent.
                    _ => pfn = part.end,
                }
            }
            if let Some(lru) = &self.contents.lru {
                lru.drain_if_full(context);
            }
            machine::cond_resched();
        }
        true
    }

    fn populate_huge(&self, context: MaySleep<'_>, pfn: Pfn) {
        let state = self.section(pfn).and_then(|(_, section)| section.peek());
        if state.is_none_or(|state| state.mapped > 0) {
            return;
        }
        // Arming has used the stores of a task, so a proof goes on with those of a fault.
        let _ = if self.is_proving() {
            self.hold(pfn, |held| held.map_huge())
        } else {
            self.hold_in_task(context, pfn, |held| held.map_huge())
        };
    }

    /// Lets the `struct page` of `pfn` be read without any memory, in any context.
    /// Returns whether it can be.
    pub(crate) fn map_shared(&self, pfn: Pfn) -> bool {
        self.hold(pfn, |held| held.map_shared(pfn)) == Ok(true)
    }

    /// Unmaps the shared page in the section of `pfn`, for a task.
    pub(crate) fn unmap_shared(&self, _: MaySleep<'_>, pfn: Pfn) {
        let cleared = self.hold(pfn, |held| {
            held.unmap_shared();
            held.state()
        });
        if let Ok(cleared) = cleared {
            tables::flush_tlbs();
            // SAFETY: They have just been flushed.
            let _ = self.hold(pfn, |held| unsafe { held.shared_is_flushed(cleared) });
        }
    }

    /// The same for the whole range.
    pub(crate) fn unmap_all_shared(&self, context: MaySleep<'_>) {
        for (pfns, section) in self.each_section() {
            if section.peek().is_some_and(|state| state.shows_shared) {
                self.unmap_shared(context, pfns.start);
            }
        }
    }

    /// The first PFN from `from` on whose `struct page` is not mapped.
    pub(crate) fn first_unwritten(&self, from: Pfn) -> Option<Pfn> {
        let mut sections = self.each_section().filter(|(pfns, _)| pfns.end > from);
        sections.find_map(|(pfns, section)| {
            if section.peek()?.mapped * PFNS_IN_PAGE == pfns.pages() {
                return None;
            }
            let first = pfns.start.max(from.align_down(PFNS_IN_PAGE));
            let gap = self.hold(first, |held| {
                let mapped = held
                    .frames(first..pfns.end)
                    .zip((first..pfns.end).every(PFNS_IN_PAGE));
                first
                    + mapped.take_while(|((pfn, ..), next)| pfn == next).count() as u64
                        * PFNS_IN_PAGE
            });
            gap.ok().filter(|&gap| gap < pfns.end)
        })
    }

    /// Reads one unwritten `struct page`, through the fault. With `race`, every CPU reads it at the
    /// same moment, with interrupts off.
    pub(crate) fn provoke_fault(&self, race: bool) {
        struct Race(*const u64, Atomic<u64>);

        /// # Safety
        ///
        /// `race` points to a `Race`, whose address is that of a `struct page`.
        unsafe extern "C" fn read(race: *mut c_void) {
            const PATIENCE: usize = 1 << 20;
            // SAFETY: It is such a pointer, until all CPUs have returned.
            let Race(page, arrived) = unsafe { &*race.cast() };
            arrived.add(1, Relaxed);
            let waiting =
                (0..PATIENCE).take_while(|_| arrived.load(Relaxed) < machine::cpus().into());
            waiting.for_each(|_| cpu_relax());
            // SAFETY: Its pagemap is held, so it is mapped or the fault maps it.
            unsafe { page.read_volatile() };
        }

        let (Some(_bound), false) = (Bound::at(self.geometry.pfns.start), self.is_binding()) else {
            return;
        };
        let Some(pfn) = self.first_unwritten(self.geometry.all.start) else {
            return;
        };
        let shared = Race(
            pfn_to_page(pfn).cast(),
            Atomic::new(if race { 0 } else { u64::MAX / 2 }),
        );
        let shared = ptr::from_ref(&shared).cast_mut().cast();
        // SAFETY: It is a `Race`, and this waits for every CPU.
        unsafe {
            if race {
                shim::pageinit_on_each_cpu(Some(read), shared);
            } else {
                read(shared);
            }
        }
    }
}
