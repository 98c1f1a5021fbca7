// SPDX-License-Identifier: GPL-2.0

//! The steps by which a cache gives a frame back. The caller holds the lists for all of them.
//!
//! A frame that looks idle is frozen. Once every TLB has been flushed, one that is still frozen is
//! compared with the recipe, and freed if it is equal. Whatever is touched meanwhile thaws.

use super::{
    held::Held,
    held_frame::{HeldFrame, Pages},
    lru::{List, Lists, Queue},
    marks::{FAULTED, HAS_SHARERS, KEPT, REFERENCED, UNMAPPED},
    recipes::significant,
    subsections, Users, Vmemmap,
};
use crate::{
    fill::{Pfn, Pfns},
    lazy::states::idle::Significant,
    planted::Planted,
    sys::{
        compat::dax_page,
        constants::INDEX,
        context::MaySleep,
        mm::{
            dax_file::{DaxFile, Link},
            frames::Reference,
            layout::{RawPage, OFFSETS, PFNS_IN_PAGE, SECTION_PAGES, SUBSECTION_PAGES},
            memory_type::MemoryType,
            tables,
        },
        query,
    },
};
use core::ops::Range;

/// How much some pages are in use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Usage {
    /// At most DAX entries point to them.
    Unmapped,
    Mapped,
    /// Something has them that cannot be told to let go.
    Pinned,
    /// A DAX fault is about to use them.
    Faulting,
}

/// Frames that go together: one, or those of a compound page.
pub(crate) struct Group {
    pub(crate) pfns: Range<Pfn>,
    pub(crate) usage: Usage,
    /// Whether a fault has asked for it since the last look.
    pub(crate) is_referenced: bool,
    /// Whether a cgroup pays for it.
    pub(crate) is_charged: bool,
    pub(crate) has_sharers: bool,
}

/// Whether a fault has a [`Hold`](super::Hold) of `frame`.
fn is_held(frame: HeldFrame<'_>) -> bool {
    frame.is_shared() && !Planted::NoHold.is_on()
}

/// Whether a fault may have mapped a page of `frame` that does not count its mappings.
fn may_be_mapped(frame: HeldFrame<'_>) -> bool {
    !dax_page::HAS_FOLIOS && frame.marks().is_some_and(|it| it.flags() & FAULTED != 0)
}

/// Whether one has a hold that covers any of `pfns`, which lie in one subsection and have no aliases.
fn any_is_held(held: &Held<'_>, pfns: &Range<Pfn>) -> bool {
    let first = pfns.start.align_down(SUBSECTION_PAGES);
    held.frames(pfns.clone())
        .any(|(_, frame, _)| is_held(frame))
        || (first != pfns.start && held.frame(first).is_some_and(is_held))
}

impl Lists<'_> {
    /// Waits until no CPU can be using an entry that has been frozen. Whoever had interrupts off, as
    /// GUP-fast and the removal of a DAX entry do, has turned them on again too.
    pub(crate) fn flush(&mut self, _: MaySleep<'_>) {
        if !Planted::NoFlush.is_on() {
            tables::flush_tlbs();
        }
        // There the lock of DAX entries leaves interrupts on.
        if cfg!(CONFIG_PREEMPT_RT) {
            query::pageinit_synchronize_rcu_expedited();
        }
        self.is_flushed = true;
    }
}

impl Vmemmap {
    /// The PFNs of the frame for `pfn`, or of its compound page if the pagemap has those.
    fn unit(&self, pfn: Pfn) -> Range<Pfn> {
        self.units(pfn.block(PFNS_IN_PAGE))
    }

    /// The part of a group in which holds and DAX entries show: all of it, or the head.
    pub(crate) fn telling_part(&self, pfns: &Range<Pfn>) -> Range<Pfn> {
        if self.geometry.order == 0 {
            return pfns.clone();
        }
        pfns.start.block(PFNS_IN_PAGE)
    }

    /// The references to a page that nobody has.
    fn unused_count(&self) -> i32 {
        i32::from(self.geometry.memory.is_some_and(MemoryType::starts_held))
    }

    fn usage(&self, pages: Pages<'_>, is_large: bool) -> Usage {
        let unused = self.unused_count();
        if !is_large && pages.all_count(OFFSETS.refcount, unused) {
            return Usage::Unmapped;
        }
        let (count, mapcount) = match is_large {
            true => (1, OFFSETS.folio.large_mapcount),
            false => (PFNS_IN_PAGE, OFFSETS.mapcount),
        };
        let mut usage = Usage::Unmapped;
        for position in 0..count {
            let references = pages.count(position, OFFSETS.refcount).wrapping_sub(unused);
            if references == 0 {
                continue;
            }
            let is_pinned = references > pages.count(position, mapcount).wrapping_add(1);
            if self.users == Users::Driver || (is_pinned && !Planted::LatePin.is_on()) {
                return Usage::Pinned;
            }
            usage = Usage::Mapped;
        }
        usage
    }

    /// Looks at the group of `pfn`, and notes that it has.
    pub(crate) fn inspect(&self, _: &mut Lists<'_>, pfn: Pfn) -> Option<Group> {
        if !self.is_cache() {
            return None;
        }
        let mut pfns = self.unit(pfn);
        let group = self.hold(pfns.start, |held| {
            let is_compound = |frame: HeldFrame<'_>| frame.pages().is_compound();
            if self.users == Users::Files && held.frame(pfn).is_some_and(is_compound) {
                pfns = pfn.block(SUBSECTION_PAGES);
            }
            let telling = self.telling_part(&pfns);
            let (mut flags, mut is_charged) = (0, false);
            for (_, frame, _) in held.frames(telling.clone()) {
                flags |= frame.marks().map_or(0, |marks| marks.change(REFERENCED, 0));
                // SAFETY: It is a cache, and the caller holds the lists.
                is_charged |= unsafe { frame.listed() }.is_charged();
            }
            let usage = match held.frame(pfns.start) {
                _ if flags & KEPT != 0 => Usage::Pinned,
                _ if any_is_held(held, &telling) => Usage::Faulting,
                Some(first) => self.usage(first.pages(), pfns.pages() > PFNS_IN_PAGE),
                None => Usage::Unmapped,
            };
            Group {
                pfns,
                usage,
                is_referenced: flags & REFERENCED != 0,
                is_charged,
                has_sharers: flags & HAS_SHARERS != 0,
            }
        });
        group.ok()
    }

    /// Makes the frames of a group the newest of `queue`, unless they are frozen. Returns how many.
    pub(crate) fn requeue(&self, lists: &mut Lists<'_>, pfns: Range<Pfn>, queue: Queue) -> u64 {
        if !self.is_cache() {
            return 0;
        }
        let mut moved = 0;
        for part in subsections(self.without_aliases(pfns)) {
            let _ = self.hold(part.start, |held| {
                for (pfn, frame, _) in held.frames(part) {
                    // SAFETY: It is a cache, and we hold the lists. A queue says nothing of its frames.
                    unsafe {
                        if !self.is_alias(pfn) && frame.listed().list() != List::FROZEN {
                            lists.put(frame.listed(), queue.into());
                            moved += 1;
                        }
                    }
                }
            });
        }
        moved
    }

    /// The first pages within `pfns` whose folios name one file, and where that has them. `pfns` are
    /// the end of a group.
    ///
    /// The eviction of that file had not begun, and it waits for the lists before it ends.
    pub(crate) fn next_link(&self, _: &Lists<'_>, pfns: Range<Pfn>) -> Option<(Link, Range<Pfn>)> {
        if pfns.is_empty() || self.users == Users::Driver {
            return None;
        }
        let found = self.hold(pfns.start, |held| {
            let pages = held.frame(pfns.start)?.pages();
            let link_of = |pfn: Pfn| {
                let word = |offset| pages.word(pfn % PFNS_IN_PAGE, offset);
                let file = dax_page::named_file(word(OFFSETS.mapping))?;
                Some(Link::new(file, word(INDEX as usize), pfn))
            };
            let (link, run) = if pfns.pages() > PFNS_IN_PAGE {
                (link_of(pfns.start)?, pfns)
            } else {
                let (first, link) = pfns.every(1).find_map(|pfn| Some((pfn, link_of(pfn)?)))?;
                let other = (first..pfns.end)
                    .every(1)
                    .find(|&pfn| link_of(pfn) != Some(link));
                (link, first..other.unwrap_or(pfns.end))
            };
            // A large folio may have been made here since the group was inspected, or be half taken
            // apart. Its tails have poison, counts or an address in the vmemmap in that word.
            if !query::pageinit_virt_addr_valid(link.file) {
                return None;
            }
            // SAFETY: A folio names a file only before that is evicted. Its inode is freed a grace
            // period after that, and interrupts are off.
            if unsafe { DaxFile::from_id(link.file) }.is_going() {
                return None;
            }
            // It may have been evicted and its inode reused, before that test.
            (link_of(run.start) == Some(link)).then_some((link, run))
        });
        let (link, run) = found.ok()??;
        if self.users == Users::DeviceDax {
            self.device_file.populate(link);
        }
        Some((link, run))
    }

    /// For device-dax, once reclaim has unmapped any of it: where its file has its pages.
    pub(crate) fn device_file(&self) -> Option<Link> {
        self.device_file.copy()
    }

    /// Notes that the pages of a group are about to be unmapped.
    pub(crate) fn note_unmapping(&self, pfns: &Range<Pfn>) {
        self.mark_frames(self.telling_part(pfns), UNMAPPED);
    }

    /// Forgets the faults on `pfns`, which lie in one subsection, unless one is in progress. Returns
    /// whether it did. Whatever those faults have mapped is then in the page tables.
    pub(crate) fn forget_faults(&self, _: &Lists<'_>, pfns: Range<Pfn>) -> bool {
        let result = self.hold(pfns.start, |held| {
            if any_is_held(held, &pfns) {
                return false;
            }
            for marks in held.frames(pfns).filter_map(|(_, frame, _)| frame.marks()) {
                marks.change(FAULTED, 0);
            }
            true
        });
        result == Ok(true)
    }

    /// The same as [`Vmemmap::while_not_held`], if no fault has come since [`Vmemmap::forget_faults`].
    pub(crate) fn while_not_faulted<T>(
        &self,
        _: &Lists<'_>,
        pfns: Range<Pfn>,
        work: impl FnOnce() -> T,
    ) -> Option<T> {
        let result = self.hold(pfns.start, |held| {
            if held.frames(pfns.clone()).any(|it| may_be_mapped(it.1)) {
                return None;
            }
            (held.is_mapped(pfns.clone()) && !any_is_held(held, &pfns)).then(work)
        });
        result.ok()?
    }

    /// Runs `work` while `pfns`, which lie in one subsection, are mapped and no fault can hold them.
    /// It must not sleep, nor touch any other `struct page` of the section.
    pub(crate) fn while_not_held<T>(
        &self,
        _: &Lists<'_>,
        pfns: Range<Pfn>,
        work: impl FnOnce() -> T,
    ) -> Option<T> {
        let result = self.hold(pfns.start, |held| {
            (held.is_mapped(pfns.clone()) && !any_is_held(held, &pfns)).then(work)
        });
        result.ok()?
    }

    /// Whether an `index` without a `mapping` is only left over in `frame`. That word could also count
    /// the files that share the page, but their faults would have marked the frame.
    fn has_stale_indices(&self, frame: HeldFrame<'_>) -> bool {
        dax_page::LEAVES_INDEX
            && self.users == Users::Files
            && frame
                .marks()
                .is_some_and(|it| it.flags() & HAS_SHARERS == 0)
    }

    /// Whether the frame for `pfn` follows the recipe in `bits`.
    fn follows(&self, pfn: Pfn, frame: HeldFrame<'_>, bits: &Significant<RawPage>) -> bool {
        let Some(recipes) = self.contents.recipes.as_ref() else {
            return false;
        };
        if self.has_stale_indices(frame) {
            let mut bits = Significant { ..*bits };
            bits.head[INDEX as usize / 8] = 0;
            return (frame.pages()).follow(pfn, &recipes.data.1, self.geometry.order, &bits);
        }
        (frame.pages()).follow(pfn, &recipes.data.1, self.geometry.order, bits)
    }

    /// Whether no page of `frame` is mapped, pinned, in a large folio of a file or in a file at all.
    /// What a driver's use leaves is not known, so there every bit counts.
    fn looks_idle(&self, pfn: Pfn, frame: HeldFrame<'_>) -> bool {
        let (pages, unused) = (frame.pages(), self.unused_count());
        match self.users {
            Users::Driver => self.follows(pfn, frame, &significant(self.users)),
            Users::DeviceDax if may_be_mapped(frame) => false,
            Users::DeviceDax if self.geometry.order > 0 => {
                pages.count(0, OFFSETS.refcount) == unused
            }
            Users::DeviceDax => pages.all_count(OFFSETS.refcount, unused),
            Users::Files => {
                !pages.is_compound()
                    && !pages.have_entries(!self.has_stale_indices(frame))
                    && pages.all_count(OFFSETS.refcount, unused)
            }
        }
    }

    /// Freezes the frames of a group, if they look idle. Returns how many those are.
    pub(crate) fn freeze(&self, lists: &mut Lists<'_>, pfns: Range<Pfn>) -> u64 {
        if !self.is_cache() {
            return 0;
        }
        let telling = self.telling_part(&pfns);
        let mut frozen = 0;
        for part in subsections(pfns) {
            let is_busy = self.hold(part.start, |held| {
                let is_idle = |(pfn, frame, _)| self.looks_idle(pfn, frame);
                if part.start == telling.start
                    && (any_is_held(held, &telling) || !held.frames(telling.clone()).all(is_idle))
                {
                    return true;
                }
                for (_, frame, _) in held.frames(self.without_aliases(part.clone())) {
                    // SAFETY: It is a cache, and we hold the lists. The frame is frozen below.
                    unsafe { lists.put(frame.listed(), List::FROZEN) };
                    frozen += 1;
                }
                held.freeze(part);
                lists.is_flushed = false;
                false
            });
            if is_busy == Ok(true) {
                break;
            }
        }
        frozen
    }

    /// Takes the frames for `pfns` if they `may_go`, are still frozen and are idle, and thaws the rest.
    /// Returns how many pages of RAM that saves.
    fn release_part(
        &self,
        lists: &mut Lists<'_>,
        pfns: Range<Pfn>,
        may_go: bool,
        frees_tables: bool,
    ) -> u64 {
        let may_go = may_go && lists.is_flushed;
        let bits = significant(self.users);
        let result = self.hold(pfns.start, |held| {
            let mut freed = 0;
            for pfn in pfns.every(PFNS_IN_PAGE) {
                if self.is_alias(pfn) {
                    // SAFETY: The TLBs have been flushed, and the frame stays: its own PTE has a reference.
                    drop(unsafe { held.release(pfn, may_go).map(|it| Reference::from_pfn(it)) });
                    continue;
                }
                let Some((_, frame, is_frozen)) = held.frames(pfn..pfn + 1).next() else {
                    continue;
                };
                // SAFETY: Only a cache has frozen frames, and we hold the lists.
                let listed = unsafe { frame.listed() };
                if listed.list() != List::FROZEN {
                    continue;
                }
                let is_free = may_go && is_frozen && !any_is_held(held, &(pfn..pfn + 1));
                let is_idle = is_free && self.follows(pfn, frame, &bits);
                // SAFETY: The TLBs have been flushed, and `significant` says why the rest does not count.
                // So a frame that is taken is unused, and the list gets the reference of its PTE.
                unsafe {
                    let list = match held.release(pfn, is_idle) {
                        Some(_) => List::UNUSED,
                        None if is_free => Queue::Stuck.into(),
                        None => Queue::Recent.into(),
                    };
                    lists.put(listed, list);
                }
                freed += u64::from(is_idle);
            }
            if let Some(table) = frees_tables.then(|| held.unlink_table()).flatten() {
                // SAFETY: It is the reference of the PMD entry.
                unsafe { lists.add_table(table) };
                freed += 1;
            }
            freed
        });
        result.unwrap_or(0)
    }

    /// Ends the freezing of the frame for `pfn`, and of the rest of its compound page. Returns how many
    /// pages of RAM that saves.
    pub(crate) fn release(&self, lists: &mut Lists<'_>, pfn: Pfn, frees_tables: bool) -> u64 {
        if !self.is_cache() {
            return 0;
        }
        let unit = self.unit(pfn);
        let head = unit.start.block(PFNS_IN_PAGE);
        let mut freed = self.release_part(lists, head.clone(), true, frees_tables);
        if unit != head {
            // A compound page keeps its tails for as long as its head. Their frame goes after its aliases.
            let may_go = self.hold(head.start, |held| held.frame(head.start).is_none()) == Ok(true);
            let aliases = self.without_aliases(unit.clone()).end;
            for part in subsections(aliases..unit.end).chain(subsections(head.end..aliases)) {
                freed += self.release_part(lists, part, may_go, frees_tables);
            }
        }
        self.count_ram(-(freed as i64));
        freed
    }

    /// The first PFN within `pfns` whose frame is its own and is not frozen.
    pub(crate) fn next_frame(&self, pfns: Range<Pfn>) -> Option<Pfn> {
        let pfns = pfns.within(&self.geometry.all);
        let firsts = (pfns.start.align_down(SECTION_PAGES)..pfns.end).every(SECTION_PAGES);
        firsts.map(|first| first.max(pfns.start)).find_map(|first| {
            if self.section(first)?.1.peek()?.mapped == 0 {
                return None;
            }
            let found = self.hold(first, |held| {
                let mut frames = held.frames(first..pfns.end);
                let (pfn, ..) =
                    frames.find(|&(pfn, _, is_frozen)| !is_frozen && !self.is_alias(pfn))?;
                Some(pfn)
            });
            found.ok()?
        })
    }

    /// The PFNs whose frames must go before the page of RAM `page` can, if that is the frame or the
    /// page table for `pfn`.
    pub(crate) fn users_of(&self, page: Pfn, pfn: Pfn) -> Option<Range<Pfn>> {
        let found = self.hold(pfn, |held| {
            if held.table() == Some(page) {
                return Some(pfn.block(SECTION_PAGES));
            }
            (held.frame(pfn)?.pfn() == page).then(|| pfn.block(PFNS_IN_PAGE))
        });
        found.ok()?
    }
}
