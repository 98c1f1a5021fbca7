// SPDX-License-Identifier: GPL-2.0

//! What keeps DAX faults and reclaim apart, and finds the files that use a frame.

mod evict;
mod in_flight;
mod memory_error;
mod sharers;

pub(crate) use in_flight::{Fault, Place};
pub(crate) use memory_error::map_again;

use super::vmemmap::{lru::Lru, Hold, Users, Vmemmap};
use crate::{
    fill::{Delta, Pfn},
    report::reason::Reason,
    sys::{
        context::MaySleep,
        machine,
        mm::{
            dax_file::{DaxDevice, DaxFile, DaxFolio, Link},
            inodes,
        },
        time,
    },
};
use in_flight::{InFlight, Target};
use kernel::{
    prelude::*,
    sync::{Arc, SetOnce},
};
use sharers::Sharers;

/// The DAX faults on caches, and the files that they have been on.
///
/// # Invariants
///
/// While there is a cache, each fault on a DAX file is in `faults`, and the eviction of each DAX file
/// calls [`Dax::forget`] after it has removed the entries. A file in `sharers` has not done that yet.
#[pin_data]
pub(crate) struct Dax {
    pub(crate) faults: InFlight,
    #[pin]
    sharers: Sharers,
    lru: Arc<Lru>,
    /// Stands in for a file's own device when that is written back.
    device: SetOnce<DaxDevice>,
}

impl Dax {
    pub(super) fn new(lru: Arc<Lru>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            faults: InFlight::new()?,
            sharers <- Sharers::new(),
            lru,
            device: SetOnce::new(),
        })
    }

    /// Gets what writeback needs.
    pub(super) fn start(&self, context: MaySleep<'_>) -> Result {
        if cfg!(CONFIG_FS_DAX) && self.device.as_ref().is_none() {
            self.device.populate(DaxDevice::new(context).ok_or(ENOMEM)?);
        }
        Ok(())
    }

    /// Forgets all faults and files.
    ///
    /// # Safety
    ///
    /// No hook of DAX runs any more.
    pub(crate) unsafe fn reset(&self) {
        // SAFETY: As the caller promises.
        unsafe { self.faults.end_all() };
        self.sharers.forget_all();
    }

    /// Forgets the files of a range that is no cache any more. They may outlive its unbind.
    pub(super) fn forget_range(&self, range: &Vmemmap) {
        self.sharers.forget_within(&range.geometry().all);
    }

    /// Waits until reclaim has no use for `file`, which has just lost its entries for good.
    pub(crate) fn forget(&self, context: MaySleep<'_>, file: DaxFile<'_>) {
        self.sharers.forget(file.id());
        self.lru.wait_for_holder(context);
    }

    /// Gives `fault` the `hold` of the pages from `pfn` on, which it is about to map.
    ///
    /// # Safety
    ///
    /// It is that hold. A fault on a file has its entry locked, and calls [`Dax::after_insertion`].
    #[inline(always)]
    pub(crate) unsafe fn before_insertion(
        &self,
        context: MaySleep<'_>,
        fault: Fault<'_>,
        pfn: Pfn,
        hold: Hold,
    ) {
        let mut has_extra_entry = false;
        if let Some(place) = fault.place() {
            // SAFETY: The hold keeps the folio's frames, and the fault its file.
            let (folio, file) = unsafe { (DaxFolio::at(pfn), DaxFile::from_id(place.file)) };
            let ours = Link::new(place.file, place.index, pfn);
            if folio.link().is_some_and(|link| link != ours) {
                self.note_named_file(context, &folio, pfn, &hold);
            }
            if hold.was_unmapped() {
                has_extra_entry = add_extra_entry(context, file, place, &folio, pfn);
            }
        }
        fault.replace_target(Some(Target {
            pfn,
            hold,
            has_extra_entry,
        }));
    }

    /// Notes the file that `folio` names, since it is about to name none.
    #[cold]
    fn note_named_file(&self, context: MaySleep<'_>, folio: &DaxFolio, pfn: Pfn, hold: &Hold) {
        let Some(link) = folio.link() else { return };
        let is_still_named = || {
            let _rcu = kernel::sync::rcu::read_lock();
            // SAFETY: A folio names a file only before that is evicted, and its inode is freed a grace
            // period after that.
            folio.link() == Some(link) && !unsafe { DaxFile::from_id(link.file) }.is_going()
        };
        self.sharers.add(context, pfn, link, is_still_named);
        hold.note_sharers();
    }

    /// Notes the file of `fault`, if its folio does not name that. `may_be_shared` says whether another
    /// file could have the same pages.
    #[inline]
    pub(crate) fn after_insertion(
        &self,
        context: MaySleep<'_>,
        fault: Fault<'_>,
        may_be_shared: impl FnOnce() -> bool,
    ) {
        let (Some(place), Some(mut target)) = (fault.place(), fault.replace_target(None)) else {
            return;
        };
        let ours = Link::new(place.file, place.index, target.pfn);
        // SAFETY: The hold keeps the folio's frames.
        let folio = unsafe { DaxFolio::at(target.pfn) };
        if core::mem::take(&mut target.has_extra_entry) {
            // SAFETY: `before_insertion` has vouched for the file. It is the entry that was added there.
            unsafe { remove_extra_entry(context, DaxFile::from_id(place.file), ours, &folio) };
        }
        // Another fault that began at the same time has not seen our file in the folio.
        let is_raced = target.hold.is_contended() && may_be_shared();
        if is_raced || (folio.link() != Some(ours) && folio.entries() > 0) {
            self.sharers.add(context, target.pfn, ours, || true);
            target.hold.note_sharers();
        }
        fault.replace_target(Some(target));
    }

    /// Waits for the faults that began before `range` was adopted, and notes the files that share its
    /// pages. `note_file_system` is told of those that have any.
    pub(super) fn catch_up(
        &self,
        context: MaySleep<'_>,
        range: &Vmemmap,
        note_file_system: &dyn Fn(usize),
    ) -> Result<(), Reason> {
        match range.users() {
            Users::Driver => Ok(()),
            Users::DeviceDax => DaxDevice::new(context).map(drop).ok_or(Reason::NoMemory),
            Users::Files => inodes::each_dax_file(context, &|file| {
                // A write fault with `MAP_SYNC` maps its page after it has unlocked the entry.
                if !file.wait_for_write_faults(context) {
                    return Err(Reason::Busy);
                }
                for (index, _) in file.entries(0..u64::MAX) {
                    if self.catch_up_entry(context, range, file, index)? {
                        note_file_system(file.file_system());
                    }
                }
                Ok(())
            }),
        }
    }

    /// The same for one entry. Returns whether it points into `range`.
    fn catch_up_entry(
        &self,
        context: MaySleep<'_>,
        range: &Vmemmap,
        file: DaxFile<'_>,
        index: u64,
    ) -> Result<bool, Reason> {
        machine::cond_resched();
        while file.entry(index).is_locked() {
            if machine::is_killed() {
                return Err(Reason::Busy);
            }
            time::pause(Delta::from_micros(100));
        }
        let Some(pfn) = file.entry(index).pfn() else {
            return Ok(false);
        };
        if !range.geometry().all.contains(&pfn) {
            return Ok(false);
        }
        if let Ok(Some(hold)) = range.hold_frames(pfn..pfn + 1, false) {
            let link = Link::new(file.id(), index, pfn);
            // SAFETY: Nothing of a range is given back during its adoption.
            if unsafe { DaxFolio::at(pfn) }.link() != Some(link) {
                self.sharers.add(context, pfn, link, || true);
                hold.note_sharers();
            }
        }
        Ok(true)
    }
}

/// Counts one more entry in `folio`, if the fault at `place` has found its own there. Returns whether
/// it did.
///
/// A fault on a shared block takes its entry off the folio and puts it on again, and the kernel warns
/// if the last entry leaves a folio that is pinned. That fault comes only because we have unmapped the
/// page, just as it was pinned.
#[cold]
fn add_extra_entry(
    context: MaySleep<'_>,
    file: DaxFile<'_>,
    place: Place,
    folio: &DaxFolio,
    pfn: Pfn,
) -> bool {
    file.lock(context, |_| {
        let entry = file.entry(place.index);
        let is_its_own = entry.pfn() == Some(pfn) && entry.pages() == place.pages;
        let adds = is_its_own && folio.first == pfn && folio.entries() > 0;
        if adds {
            // SAFETY: It is one more, and the lock is held.
            unsafe { folio.set_entries(folio.entries() + 1, None) };
        }
        adds
    })
}

/// # Safety
///
/// [`add_extra_entry`] has added one to `folio`, which `file` has or had at `link`.
#[cold]
unsafe fn remove_extra_entry(
    context: MaySleep<'_>,
    file: DaxFile<'_>,
    link: Link,
    folio: &DaxFolio,
) {
    file.lock(context, |_| {
        let has_it = file.entry(link.index(folio.first)).pfn() == Some(folio.first);
        // SAFETY: It is the extra one that goes, and the lock is held.
        unsafe { folio.set_entries(folio.entries().saturating_sub(1), has_it.then_some(link)) };
    });
}
