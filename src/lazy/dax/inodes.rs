// SPDX-License-Identifier: GPL-2.0

//! The inodes of a mounted file system, and their DAX entries.

use crate::{
    base::AtomicWord,
    fill::Pfn,
    sys::{
        compat,
        live::{
            types::{LiveInode, LiveSuper},
            Live,
        },
        mm::layout::{PAGE_SIZE, TABLE_ENTRIES},
        query, shim,
    },
};
use core::{ops::RangeInclusive, ptr::null_mut};
use kernel::{alloc::flags::GFP_NOWAIT, bindings, prelude::*, workqueue};

/// Pages in a window.
pub(crate) const WINDOW: u64 = TABLE_ENTRIES;

/// A file system that cannot be unmounted meanwhile.
///
/// # Invariants
///
/// We hold its `s_umount` for reading, and it is active.
pub(crate) struct Mounted<'a>(LiveSuper<'a>);

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_super_unlock(self.0.as_ptr()) };
    }
}

/// An inode of a mounted file system.
///
/// # Invariants
///
/// We hold a reference to it.
pub(crate) struct Inode<'a>(LiveInode<'a>, &'a Mounted<'a>);

impl Drop for Inode<'_> {
    fn drop(&mut self) {
        let (inode, sb) = (self.0.as_ptr(), self.1 .0.as_ptr());
        // SAFETY: By the invariant. While the lock is held the file system is active.
        unsafe {
            if shim::pageinit_put_inode_unless_last(inode) {
                return;
            }
            if !query::inode_is_deleted(self.0) || !query::pageinit_try_module_get() {
                return bindings::iput(inode);
            }
            shim::pageinit_hold_super(sb);
        }
        // Deleting a file waits for its pinned pages, which reclaim must not. Without the memory for a
        // work item it has to.
        let deletion = Deletion(inode, sb);
        HAS_DEFERRED.store(1);
        let _ =
            workqueue::system_long().try_spawn(GFP_NOWAIT | __GFP_NOWARN, move || drop(deletion));
    }
}

/// Whether a [`Deletion`] has ever been made.
static HAS_DEFERRED: AtomicWord = AtomicWord::new();

/// The last reference to a deleted file.
///
/// # Invariants
///
/// We hold that, an active reference to its file system, and the module.
struct Deletion(*mut bindings::inode, *mut bindings::super_block);

// SAFETY: Any task may drop these references.
unsafe impl Send for Deletion {}

impl Drop for Deletion {
    fn drop(&mut self) {
        // SAFETY: By the invariant. `wait_for_deletions` waits for the rest of this function.
        unsafe {
            bindings::iput(self.0);
            bindings::deactivate_super(self.1);
            shim::pageinit_module_put();
        }
    }
}

impl<'a> Mounted<'a> {
    /// Takes the lock of `sb`, unless it is being mounted again, is frozen, or is being unmounted.
    pub(crate) fn try_lock(sb: LiveSuper<'a>) -> Option<Self> {
        // INVARIANT: It is dropped again unless it is active.
        let mounted = query::super_trylock(sb).then(|| Self(sb))?;
        // The last reference to a deleted file would wait for the thaw, and that for our lock.
        (query::super_is_active(sb) && !query::super_is_frozen(sb)).then_some(mounted)
    }

    /// Whether any of the inodes of `sb` has a DAX entry.
    ///
    /// # Safety
    ///
    /// `sb` is active, and the caller holds its lock for reading.
    pub(crate) unsafe fn has_entries(sb: LiveSuper<'a>) -> bool {
        // INVARIANT: The caller's lock is only borrowed.
        let mounted = core::mem::ManuallyDrop::new(Self(sb));
        let mut inode = mounted.inode_after(None);
        while inode
            .as_ref()
            .is_some_and(|it| it.find(0..=u64::MAX).is_none())
        {
            inode = mounted.inode_after(inode.as_ref());
        }
        inode.is_some()
    }

    /// The next inode after `last` that has DAX entries. It may also be another, since the lock of
    /// the list is not held for long.
    pub(crate) fn inode_after(&self, last: Option<&Inode<'_>>) -> Option<Inode<'_>> {
        const MOST_UNDER_LOCK: u32 = 1024;
        let (mut inode, mut passed) = (last.map_or(null_mut(), |it| it.0.as_ptr()), 0);
        // SAFETY: The lock keeps each inode in the list, and so valid. `last` is in it, since it
        // has a reference.
        let found = unsafe {
            shim::pageinit_lock_inodes(self.0.as_ptr());
            loop {
                (inode, passed) = (
                    shim::pageinit_inode_after(self.0.as_ptr(), inode),
                    passed + 1,
                );
                let stops = |inode| {
                    passed > MOST_UNDER_LOCK || query::has_dax_entries(Live::from_raw(inode))
                };
                if inode.is_null() || (stops(inode) && !shim::pageinit_grab_inode(inode).is_null())
                {
                    break;
                }
            }
            shim::pageinit_unlock_inodes(self.0.as_ptr());
            (!inode.is_null()).then(|| Live::from_raw(inode))
        };
        Some(Inode(found?, self))
    }
}

impl Inode<'_> {
    /// What tells it from other inodes.
    pub(crate) fn as_ptr(&self) -> *mut bindings::inode {
        self.0.as_ptr()
    }

    /// The index of its first entry among `indices`, and that entry.
    pub(crate) fn find(&self, indices: RangeInclusive<u64>) -> Option<(u64, usize)> {
        // Inodes of other kinds have folios here, and are left alone.
        if !query::has_dax_entries(self.0) {
            return None;
        }
        let mut index = *indices.start() as c_ulong;
        let entry = query::find_entry(self.0, &mut index, *indices.end() as c_ulong);
        Some((index as u64, entry)).filter(|_| entry != 0)
    }

    /// The first PFN of each entry in the window that starts at `first`.
    pub(crate) fn pfns(&self, first: u64) -> impl Iterator<Item = Pfn> + '_ {
        let (mut next, last) = (first, first + (WINDOW - 1));
        core::iter::from_fn(move || {
            while next <= last {
                let (index, entry) = self.find(next..=last)?;
                next = index + 1;
                if let Some((pfn, is_pmd)) = compat::dax_entry(entry) {
                    next = if is_pmd { last + 1 } else { next };
                    return Some(Pfn::new(pfn));
                }
            }
            None
        })
    }

    /// The first and the last byte of the window that starts at `first`.
    fn bytes(first: u64) -> (i64, i64) {
        (
            (first * PAGE_SIZE) as i64,
            ((first + WINDOW) * PAGE_SIZE - 1) as i64,
        )
    }

    /// Writes back the window that starts at `first`, if it is dirty. Returns whether it is clean now.
    pub(crate) fn clean(&self, first: u64) -> bool {
        let (last, (start, end)) = (first + WINDOW - 1, Self::bytes(first));
        let is_dirty = || query::has_dirty_entry(self.0, first as c_ulong, last as c_ulong);
        // An error stays with the file, for its next `fsync()`.
        !is_dirty() || (query::write_back(self.0, start, end) == 0 && !is_dirty())
    }

    /// Unmaps the window that starts at `first`, and removes its entries unless a page is in use.
    ///
    /// # Safety
    ///
    /// No fault is in that window or can enter it, which is what the invalidate lock gives to
    /// truncation. It is clean, and the pagemaps of its entries are held.
    pub(crate) unsafe fn break_window(&self, first: u64) {
        let (inode, (start, end)) = (self.0.as_ptr(), Self::bytes(first));
        query::unmap_file(self.0, first as c_ulong, WINDOW as c_ulong);
        // The kernel's own test passes a page that another task has unmapped only half-way.
        // SAFETY: The pagemap is held, and the entry keeps the `struct page`.
        let is_busy = |pfn: Pfn| unsafe { shim::pageinit_last_entry_is_busy(pfn.raw()) };
        if !self.pfns(first).any(is_busy) {
            // SAFETY: The caller vouches for it.
            unsafe { shim::pageinit_dax_break_layout(inode, start, end) };
        }
    }
}

/// Waits, before the module goes, until no deletion is in its text.
pub(crate) fn wait_for_deletions() {
    if HAS_DEFERRED.load() != 0 {
        query::pageinit_synchronize_rcu_tasks();
    }
}
