// SPDX-License-Identifier: GPL-2.0

//! Maps the parts of a lazy range that are asked for.

use super::{held::Source, marks::Marks, Backing, Vmemmap, CACHE};
use crate::{
    fill::{Pfn, Pfns},
    lazy::states::section::MapError,
    sys::{
        context::MaySleep,
        machine,
        mm::{
            frames::{Frame, Reference, Spares},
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

impl Vmemmap {
    /// Maps `pfns`, which lie in one subsection, and moves `pfns.start` past what is mapped.
    #[inline]
    fn map(
        &self,
        pfns: &mut Range<Pfn>,
        stamp: u64,
        spares: &mut Spares<'_>,
    ) -> Result<(), MapError> {
        let stamp = if self.is_overcommitted() {
            Some(stamp)
        } else {
            None
        };
        let supply = &mut || {
            let counted = || spares.take().inspect(|_| _ = self.ram_pages.fetch_add(1));
            self.stock.take().or_else(counted)
        };
        let order = self.geometry.order;
        let tails = pfns.start.align_down(1 << order) + PFNS_IN_PAGE;
        let aliases = tails + PFNS_IN_PAGE;
        if !self.geometry.shares_tails || pfns.end <= aliases {
            return self.hold(pfns.start, |held| {
                held.map(pfns, Source::New, stamp, supply)
            })?;
        }
        // The kernel maps the second page of a compound page's vmemmap for all later ones too.
        let mut own = pfns.start.min(tails)..aliases;
        let frame = self.hold(tails, |held| {
            held.map(&mut own, Source::New, stamp, supply)?;
            let (_, frame, _) = held
                .frames(tails..tails + 1)
                .next()
                .ok_or(MapError::Absent)?;
            Ok(frame.share())
        })??;
        pfns.start = pfns.start.max(aliases);
        let result = self.hold(pfns.start, |held| {
            held.map(pfns, Source::Tails(&frame), stamp, supply)
        });
        self.put(frame);
        result?
    }

    /// Drops a reference to one of its frames. Returns whether that has freed it.
    pub(super) fn put(&self, frame: Reference) -> bool {
        let is_freed = frame.put();
        self.ram_pages.fetch_add(u64::from(is_freed).wrapping_neg());
        is_freed
    }

    /// Maps the `struct page`s of `pfns` with `spares`, in any context.
    /// Only the subsection of the first is looked at.
    #[inline]
    pub(crate) fn touch(
        &self,
        pfns: Range<Pfn>,
        stamp: u64,
        spares: &mut Spares<'_>,
    ) -> Result<(), MapError> {
        let end = pfns.end.min(pfns.start.block(SUBSECTION_PAGES).end);
        self.map(&mut (pfns.start..end), stamp, spares)
    }

    /// Stamps the frames of `pfns` without any lock, if they are all mapped. Returns whether they are.
    ///
    /// # Safety
    ///
    /// `pfns` lie in one subsection of the range, which is overcommitted. The caller is in a read-side
    /// critical section of RCU, and holds `dax_read_lock()` for a live device.
    #[inline]
    pub(crate) unsafe fn restamp(&self, pfns: Range<Pfn>, stamp: u64) -> bool {
        if self
            .section(pfns.start)
            .is_none_or(|(_, section)| section.peek().is_none())
        {
            return false;
        }
        // SAFETY: The unbind waits for the device's lock before it removes a section.
        let first = unsafe { shim::pageinit_mapped_pte(pfn_to_page(pfns.start) as c_ulong) };
        let count = (pfns.end.align_up(PFNS_IN_PAGE) / PFNS_IN_PAGE)
            .wrapping_sub(pfns.start / PFNS_IN_PAGE);
        let cgroup = query::pageinit_memory_cgroup();
        !first.is_null()
            && (0..count as usize).all(|index| {
                // SAFETY: These entries are in one table. A sweep frees that, or a frame, only a grace
                // period after it has changed the entry.
                let page = unsafe { shim::pageinit_writable_page(first.add(index)) };
                if !page.is_null() {
                    // SAFETY: As above.
                    let marks = unsafe { Marks::of(page.cast()) };
                    marks.stamp.raise(stamp);
                    marks.note(cgroup);
                }
                !page.is_null()
            })
    }

    /// `pfns`, widened to whole compound pages.
    #[inline]
    pub(crate) fn units(&self, pfns: Range<Pfn>) -> Range<Pfn> {
        let unit = 1 << self.geometry.order;
        pfns.start.align_down(unit)..pfns.end.align_up(unit)
    }

    /// Maps the `struct page`s of `pfns`, for a task. `allocate` may sleep. Returns `false` if it
    /// gave no frame. Sections that are the kernel's are passed over.
    pub(crate) fn populate(
        &self,
        context: MaySleep<'_>,
        pfns: Range<Pfn>,
        stamp: u64,
        allocate: &mut dyn FnMut() -> Option<Frame>,
    ) -> bool {
        let (mut pfn, end) = (
            pfns.start.max(self.geometry.all.start),
            pfns.end.min(self.geometry.all.end),
        );
        let mut spares = Spares::default();
        while pfn < end {
            if self.backing == Backing::Huge {
                self.populate_huge(context, pfn);
                pfn = pfn.block(SECTION_PAGES).end;
            } else {
                let mut part = pfn..end.min(pfn.block(SUBSECTION_PAGES).end);
                match self.map(&mut part, stamp, &mut spares) {
                    Err(MapError::NoMemory) => {
                        let Some(frame) = allocate() else {
                            return false;
                        };
                        spares.add(frame);
                        pfn = part.start;
                    }
                    Err(MapError::SharedPage) => self.unmap_shared(pfn),
                    // A task has interrupted nobody, so an error means that the section is absent.
                    _ => pfn = part.end,
                }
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
        let _ = if self.zeros.as_ref().is_some() && self.is_binding() {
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
    fn unmap_shared(&self, pfn: Pfn) {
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
    pub(crate) fn unmap_all_shared(&self) {
        for (pfns, section) in self.each_section() {
            if section.peek().is_some_and(|state| state.shows_shared) {
                self.unmap_shared(pfns.start);
            }
        }
    }

    /// Keeps all frames from now on, if nothing is unwritten. Returns whether the range is
    /// finished, and has let the module go.
    pub(crate) fn seal(&self) -> bool {
        let _sweeping = self.sweeping.lock();
        if self.is_cache() && self.unwritten() == 0 && self.clear(CACHE) {
            self.log_finished();
        }
        !self.holds_module()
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
        struct Race(*const u64, Atomic<u32>);

        /// # Safety
        ///
        /// `race` points to a `Race`, whose address is that of a `struct page`.
        unsafe extern "C" fn read(race: *mut c_void) {
            const PATIENCE: usize = 1 << 20;
            // SAFETY: It is such a pointer, until all CPUs have returned.
            let Race(page, arrived) = unsafe { &*race.cast() };
            arrived.add(1, Relaxed);
            let waiting = (0..PATIENCE).take_while(|_| arrived.load(Relaxed) < machine::cpus());
            waiting.for_each(|_| cpu_relax());
            // SAFETY: Its pagemap is held, so it is mapped or the fault maps it.
            unsafe { page.read_volatile() };
        }

        let Some(_bound) = Bound::at(self.geometry.pfns.start).filter(|_| !self.is_binding())
        else {
            return;
        };
        let Some(pfn) = self.first_unwritten(self.geometry.all.start) else {
            return;
        };
        let shared = Race(
            pfn_to_page(pfn).cast(),
            Atomic::new(if race { 0 } else { u32::MAX / 2 }),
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
