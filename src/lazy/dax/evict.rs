// SPDX-License-Identifier: GPL-2.0

//! Takes the pages of a group from the files that have them.
//!
//! It waits for no fault, takes no lock of a file system, and holds no inode. An entry that is in use
//! is left alone.

use super::Dax;
use crate::{
    fill::{Pfn, Pfns},
    lazy::vmemmap::{
        lru::Lists,
        sweep::{Group, Usage},
        Users, Vmemmap,
    },
    sys::{
        compat::dax_page,
        context::MaySleep,
        mm::{
            dax_file::{DaxFile, DaxFolio, Link, LockedFile},
            layout::{PFNS_IN_PAGE, TABLE_ENTRIES},
            rmap,
        },
    },
};
use core::ops::Range;

/// The pages of the entry that `file` has for `pfn`, if it has one at `link`.
fn entry_pfns(file: DaxFile<'_>, link: Link, pfn: Pfn) -> Option<Range<Pfn>> {
    let entry = file.entry(link.index(pfn));
    let pfns = pfn.block(entry.pages());
    (entry.pfn() == Some(pfns.start) && link.index(pfns.start) % entry.pages() == 0).then_some(pfns)
}

/// The runs of such entries for `pfns`. Each lies in one window of the file.
fn runs(
    file: DaxFile<'_>,
    link: Link,
    mut pfns: Range<Pfn>,
) -> impl Iterator<Item = Range<Pfn>> + '_ {
    core::iter::from_fn(move || {
        let mut run = pfns.every(1).find_map(|pfn| entry_pfns(file, link, pfn))?;
        while run.end < pfns.end
            && link.index(run.end) % TABLE_ENTRIES != 0
            && entry_pfns(file, link, run.end).is_some()
        {
            run.end += 1;
        }
        pfns.start = run.end;
        Some(run)
    })
}

/// The eviction of one group.
struct Eviction<'a> {
    dax: &'a Dax,
    context: MaySleep<'a>,
    lists: &'a Lists<'a>,
    range: &'a Vmemmap,
    group: &'a Group,
}

impl Eviction<'_> {
    /// Calls `visit` for each file that may have pages of the group.
    fn each_file(&self, mut visit: impl FnMut(DaxFile<'_>, Link, Range<Pfn>)) {
        let mut rest = self.group.pfns.clone();
        while let Some((link, pfns)) = self.range.next_link(self.lists, rest.clone()) {
            rest.start = pfns.end;
            // SAFETY: By the invariants of `Dax`, its eviction waits for the lists. The file of device-dax
            // outlives its pagemap, whose removal does the same.
            visit(unsafe { DaxFile::from_id(link.file) }, link, pfns);
        }
        if !self.group.has_sharers {
            return;
        }
        let mut last = None;
        while let Some(note @ (first, link)) = self.dax.sharers.after(last, &self.group.pfns) {
            last = Some(note);
            // SAFETY: By the invariants of `Dax`, its eviction has still to wait for the lists.
            let file = unsafe { DaxFile::from_id(link.file) };
            let pfns = first.block(PFNS_IN_PAGE);
            visit(file, link, pfns.clone());
            // A fault adds its note while it has its hold, and after it has made its entry.
            let is_stale = || runs(file, link, pfns.clone()).next().is_none();
            let is_not_held = || {
                self.range
                    .while_not_held(self.lists, pfns.clone(), || ())
                    .is_some()
            };
            self.dax
                .sharers
                .remove(note, || is_not_held() && is_stale());
        }
    }

    fn unmap(&self) {
        if self.range.users() == Users::DeviceDax {
            return self
                .each_file(|file, link, pfns| file.unmap(self.context, &link.indices(&pfns)));
        }
        self.range.note_unmapping(&self.group.pfns);
        self.each_file(|file, link, pfns| {
            for run in runs(file, link, pfns) {
                file.unmap(self.context, &link.indices(&run));
            }
        });
    }

    /// Writes `indices` back, unless a fault is in their window.
    fn write_back(&self, file: DaxFile<'_>, indices: &Range<u64>) {
        if let Some(device) = self.dax.device.as_ref() {
            let write = || file.write_back(self.context, device, indices);
            (self.dax.faults).without_faults(file.id(), indices.start, write);
        }
    }

    /// Takes the entries of `run` off their folios, but for those that are in use. Returns `false` if
    /// one is locked.
    ///
    /// # Safety
    ///
    /// They are clean, and their `struct page`s are mapped. No fault holds those, or can. They have
    /// no mapping that their folios do not count.
    unsafe fn remove_entries(
        file: DaxFile<'_>,
        locked: &LockedFile<'_>,
        link: Link,
        run: &Range<Pfn>,
    ) -> bool {
        let mut pfn = run.start;
        while pfn < run.end {
            let entry = file.entry(link.index(pfn));
            if entry.is_locked() || entry.pfn() != Some(pfn) || pfn + entry.pages() > run.end {
                return false;
            }
            // SAFETY: Their `struct page`s are mapped, and a large folio keeps the rest of its own so.
            let folios = || unsafe { DaxFolio::of_entry(pfn..pfn + entry.pages()) };
            if folios().all(|folio| folio.first >= pfn && !folio.is_in_use()) {
                // SAFETY: It is this entry that goes, and a fault that had seen it would have a hold.
                unsafe {
                    for folio in folios() {
                        folio.set_entries(folio.entries().saturating_sub(1), None);
                    }
                    locked.leave_shadow(link.index(pfn));
                }
            }
            pfn += entry.pages();
        }
        true
    }

    /// Removes the entries of `run`. Returns `false` if that is worth another try soon.
    fn remove(&self, file: DaxFile<'_>, link: Link, run: Range<Pfn>, writes_back: bool) -> bool {
        let indices = link.indices(&run);
        if !dax_page::HAS_FOLIOS {
            // Nothing shows a mapping. After this, only a fault that leaves its mark makes one.
            if !self.range.forget_faults(self.lists, run.clone()) {
                return false;
            }
            file.unmap(self.context, &indices);
        }
        if writes_back && file.is_dirty(&indices) {
            self.write_back(file, &indices);
        }
        let is_done = file.lock(self.context, |locked| {
            // SAFETY: They are clean, and `while_not_faulted` sees to the rest.
            let remove = || unsafe { Self::remove_entries(file, locked, link, &run) };
            !file.is_dirty(&indices)
                && self
                    .range
                    .while_not_faulted(self.lists, run.clone(), remove)
                    == Some(true)
        });
        // A shadow only serves to find those who map the file.
        file.delete_empty_entries(self.context, &indices);
        is_done
    }
}

impl Dax {
    /// How much `group` is in use. Where a page counts no mapping, those who may have one are asked.
    pub(crate) fn usage(
        &self,
        context: MaySleep<'_>,
        lists: &Lists<'_>,
        range: &Vmemmap,
        group: &Group,
    ) -> Usage {
        if dax_page::HAS_FOLIOS || group.usage != Usage::Unmapped {
            return group.usage;
        }
        let eviction = Eviction {
            dax: self,
            context,
            lists,
            range,
            group,
        };
        let mut usage = Usage::Unmapped;
        eviction.each_file(|file, link, pfns| {
            // SAFETY: It is called for a file.
            let is_mapped = |run| unsafe { rmap::is_mapped(context, file, link, run) };
            let is_mapped = match range.users() {
                Users::Files => runs(file, link, pfns).any(is_mapped),
                _ => rmap::has_vma(context, file, link, pfns),
            };
            if is_mapped {
                usage = Usage::Mapped;
            }
        });
        usage
    }

    /// Unmaps the pages of `group` if it was mapped, and removes their entries. Dirty ones are written
    /// back first, or stay. Returns `false` if it is worth another try soon.
    pub(crate) fn evict(
        &self,
        context: MaySleep<'_>,
        lists: &Lists<'_>,
        range: &Vmemmap,
        group: &Group,
        writes_back: bool,
    ) -> bool {
        let eviction = Eviction {
            dax: self,
            context,
            lists,
            range,
            group,
        };
        if dax_page::HAS_FOLIOS {
            if group.usage == Usage::Mapped {
                eviction.unmap();
            }
        } else if range.users() == Users::DeviceDax {
            if !range.forget_faults(lists, range.telling_part(&group.pfns)) {
                return false;
            }
            eviction.unmap();
        }
        let mut is_done = true;
        if range.users() == Users::Files {
            eviction.each_file(|file, link, pfns| {
                for run in runs(file, link, pfns) {
                    is_done &= eviction.remove(file, link, run, writes_back);
                }
            });
        }
        is_done
    }
}
