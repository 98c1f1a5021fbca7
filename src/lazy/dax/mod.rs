// SPDX-License-Identifier: GPL-2.0

//! The DAX files whose entries keep `struct page`s in use.
//!
//! An entry outlives the mapping that made it. Reclaim removes entries as truncation does, a
//! window of 2 MiB at a time, while the window's gate keeps faults away.

mod address_spaces;
mod inodes;

use super::{
    states::traffic::{place_of, Gate, Traffic, Visit},
    vmemmap::KEPT,
};
use crate::{
    base::AtomicWord,
    fill::Pfn,
    planted::Planted,
    report::reason::Reason,
    sys::{
        compat::IterateSupers,
        live::{
            types::{LiveFault, LiveSuper},
            Live,
        },
        machine,
        mm::{
            layout::{PAGE_SIZE, PFNS_IN_PAGE, SUBSECTION_PAGES},
            pagemaps::Bound,
        },
        query,
        redirect::attach,
    },
};
use core::ptr;
use inodes::{Inode, Mounted, WINDOW};
use kernel::{alloc::flags::GFP_NOWAIT, bindings, new_mutex, prelude::*, sync::Mutex};

const GATES: usize = 512;

/// The gate of the window of `inode` that has the page `index`.
fn window_gate(inode: *mut bindings::inode, index: u64) -> usize {
    place_of(inode as u64 ^ (index / WINDOW), GATES)
}

/// Gates that have been closed, until this is dropped.
struct Closed<'a> {
    gates: &'a [Gate; GATES],
    which: [u64; GATES / 64],
}

impl<'a> Closed<'a> {
    fn none(gates: &'a [Gate; GATES]) -> Self {
        Self {
            gates,
            which: Default::default(),
        }
    }

    /// Closes one more, unless a fault is inside.
    fn add(&mut self, gate: usize) -> bool {
        let (word, bit) = (&mut self.which[gate / 64], 1 << (gate % 64));
        if *word & bit == 0 && self.gates[gate].close() {
            *word |= bit;
        }
        *word & bit != 0 || Planted::NoGracePeriod.is_on()
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        for (gates, mut word) in self.gates.chunks(64).zip(self.which) {
            while word != 0 {
                gates[word.trailing_zeros() as usize].open();
                word &= word - 1;
            }
        }
    }
}

/// The DAX faults in flight, and the file systems that they have been on.
///
/// # Invariants
///
/// While `supers` is there or a walker is inside, every fault on a DAX file of a cache goes through `traffic`, and a
/// superblock is taken out of the list before it is freed.
#[pin_data(PinnedDrop)]
pub(crate) struct Dax {
    pub(crate) traffic: Traffic<GATES>,
    /// Those who walk the inodes of a file system are inside.
    walkers: Gate,
    /// Some of `supers`, by [`place_of`] their address.
    recent: [AtomicWord; 64],
    #[pin]
    supers: Mutex<Option<KVec<usize>>>,
}

impl Dax {
    pub(crate) fn new() -> impl PinInit<Self> {
        let gates = || pin_init::init_array_from_fn(|_| Gate::default());
        let traffic = init!(Traffic {
            windows <- gates(),
            chunks <- gates(),
            visits <- pin_init::init_array_from_fn(|_| Visit::default()),
        });
        pin_init!(Self {
            traffic <- traffic,
            walkers: Gate::default(),
            recent <- pin_init::init_array_from_fn(|_| AtomicWord::default()),
            supers <- new_mutex!(None),
        })
    }

    /// Begins to note file systems. The hooks of a cache are in place.
    pub(crate) fn open(&self) {
        self.supers.lock().get_or_insert_default();
    }

    /// Forgets them and waits for reclaim, before those hooks go.
    pub(crate) fn close(&self) {
        *self.supers.lock() = None;
        self.recent.iter().for_each(|it| it.store(0));
        self.without_walkers(|| ());
    }

    /// Ends the visits whose last hook never ran, once no hook runs any more.
    pub(crate) fn reset(&self) {
        self.traffic
            .visits
            .iter()
            .for_each(|visit| self.traffic.end(visit));
    }

    #[inline]
    fn is_recent(&self, sb: *mut bindings::super_block) -> bool {
        self.recent[place_of(sb as u64, self.recent.len())].load() == sb as u64
    }

    /// # Safety
    ///
    /// `sb` is active, and stays so during the call.
    #[inline(never)]
    unsafe fn note(&self, sb: *mut bindings::super_block) {
        let recent = &self.recent[place_of(sb as u64, self.recent.len())];
        // Reclaim takes this lock, so the allocation must not wait for it. The next fault tries again.
        if let Some(supers) = &mut *self.supers.lock() {
            if supers.contains(&(sb as usize))
                || supers.push(sb as usize, GFP_NOWAIT | __GFP_NOWARN).is_ok()
            {
                recent.store(sb as u64);
            }
        }
    }

    /// Runs `work` while no inode is being looked at.
    fn without_walkers(&self, work: impl FnOnce()) {
        while !self.walkers.close() {
            machine::pause(100);
        }
        work();
        self.walkers.open();
    }

    /// Forgets a file system that is being unmounted, or whose device has gone. Returns whether it was
    /// noted. Afterwards none of its inodes is held here.
    pub(crate) fn forget(&self, live: LiveSuper<'_>) -> bool {
        let (sb, mut was_noted) = (live.as_ptr(), false);
        if let Some(supers) = &mut *self.supers.lock() {
            let _ = self.recent[place_of(sb as u64, self.recent.len())].cmpxchg(sb as u64, 0);
            was_noted = supers.contains(&(sb as usize));
            supers.retain(|it| *it != sb as usize);
        }
        // An unmount has the lock of the file system for itself, so no walker is there.
        if was_noted && query::super_is_active(live) {
            self.without_walkers(|| ());
        }
        was_noted
    }

    /// Lets a fault into its window, unless reclaim is there or too many tasks are in faults.
    #[inline]
    pub(crate) fn enter(&self, fault: LiveFault<'_>) -> Option<&Visit> {
        let inode = query::fault_inode(fault);
        let sb = query::inode_super(inode).as_ptr();
        if !self.is_recent(sb) {
            // SAFETY: The fault's mapping holds the file, which holds its mount.
            unsafe { self.note(sb) };
        }
        let gate = window_gate(inode.as_ptr(), query::fault_index(fault) as u64);
        if !self.traffic.windows[gate].enter() {
            return None;
        }
        let visit = self.traffic.begin(machine::task_id() as u64, Some(gate));
        if visit.is_none() {
            self.traffic.windows[gate].leave();
        }
        visit
    }

    /// Finds the file systems that were in use before the hooks came, and waits for the faults that
    /// began then.
    pub(crate) fn catch_up(&self) -> Result<(), Reason> {
        /// # Safety
        ///
        /// Only `iterate_supers()` calls it, with a `Dax`.
        unsafe extern "C" fn visit(sb: *mut bindings::super_block, dax: *mut c_void) {
            // SAFETY: The caller holds the lock of a live file system.
            if unsafe { Mounted::has_entries(Live::from_raw(sb)) } {
                // SAFETY: It is such a pointer, and the lock keeps `sb` active.
                unsafe { (*dax.cast::<Dax>()).note(sb) };
            }
        }

        if !address_spaces::wait_for_faults() {
            return Err(Reason::Busy);
        }
        // SAFETY: The callback takes this data, and is not called afterwards.
        unsafe {
            attach::original::<IterateSupers>()?
                .call((Some(visit), ptr::from_ref(self).cast_mut().cast()))
        };
        Ok(())
    }

    /// The file system at `position` in the list. It is `None` while it is being mounted again,
    /// frozen or unmounted, which reclaim does not wait for.
    fn mounted(&self, position: usize) -> Option<Option<Mounted<'_>>> {
        let supers = self.supers.lock();
        let sb = *supers.as_ref()?.get(position)? as *mut bindings::super_block;
        // SAFETY: By the invariant it is valid while it is listed. Afterwards it is used only under
        // its lock, which its unmount needs.
        Some(Mounted::try_lock(unsafe { Live::from_raw(sb) }))
    }

    /// Removes the entries of each window that has a frame with a stamp up to `up_to`.
    /// `stamp` gives that of a PFN, if it is in a cache.
    pub(crate) fn evict(&self, up_to: u64, stamp: &dyn Fn(Pfn) -> Option<u64>) {
        for position in 0.. {
            while !self.walkers.enter() {
                machine::pause(100);
            }
            let found = self
                .mounted(position)
                .map(|mounted| mounted.map(|it| self.walk(&it, up_to, stamp)));
            self.walkers.leave();
            if found.is_none() {
                return;
            }
        }
    }

    fn walk(&self, mounted: &Mounted<'_>, up_to: u64, stamp: &dyn Fn(Pfn) -> Option<u64>) {
        let mut next = mounted.inode_after(None);
        while let Some(inode) = next {
            let mut from = 0;
            while let Some((index, _)) = inode.find(from..=i64::MAX as u64 / PAGE_SIZE) {
                let first = index - index % WINDOW;
                if is_old(inode.pfns(first), up_to, stamp) {
                    self.evict_window(&inode, first, stamp);
                }
                from = first + WINDOW;
                machine::cond_resched();
            }
            next = mounted.inode_after(Some(&inode));
            machine::cond_resched();
        }
    }

    fn evict_window(&self, inode: &Inode<'_>, first: u64, stamp: &dyn Fn(Pfn) -> Option<u64>) {
        // Faults wait at the gate of a chunk, with locks that writeback may need. So that comes first.
        let mut window = Closed::none(&self.traffic.windows);
        if !window.add(window_gate(inode.as_ptr(), first)) || !inode.clean(first) {
            return;
        }
        // Under device-mapper, a window may lie on several devices.
        let mut pagemaps: [Option<Bound>; 4] = Default::default();
        let mut chunks = Closed::none(&self.traffic.chunks);
        for pfn in by_frame(inode.pfns(first)) {
            let Some(bound) = Bound::at(pfn) else { return };
            let is_its_place = |it: &&mut Option<Bound>| {
                it.as_ref()
                    .is_none_or(|it| it.pgmap().id() == bound.pgmap().id())
            };
            let Some(place) = pagemaps.iter_mut().find(is_its_place) else {
                return;
            };
            *place = Some(bound);
            // A fault on another file may share these pages, and the kernel does not lock their count.
            if stamp(pfn) == Some(KEPT) || !chunks.add(place_of(pfn / SUBSECTION_PAGES, GATES)) {
                return;
            }
        }
        // SAFETY: Its gate is closed, and by the invariant every fault goes through that. The rest is above.
        unsafe { inode.break_window(first) };
    }
}

#[pinned_drop]
impl PinnedDrop for Dax {
    fn drop(self: Pin<&mut Self>) {
        inodes::wait_for_deletions();
    }
}

/// `pfns`, without those whose `struct page` is in the same frame as that of the one before.
fn by_frame(pfns: impl Iterator<Item = Pfn>) -> impl Iterator<Item = Pfn> {
    let mut latest = u64::MAX;
    pfns.filter(move |&pfn| {
        core::mem::replace(&mut latest, pfn / PFNS_IN_PAGE) != pfn / PFNS_IN_PAGE
    })
}

fn is_old(pfns: impl Iterator<Item = Pfn>, up_to: u64, stamp: &dyn Fn(Pfn) -> Option<u64>) -> bool {
    by_frame(pfns)
        .filter_map(stamp)
        .any(|stamp| stamp <= up_to && stamp != KEPT)
}
