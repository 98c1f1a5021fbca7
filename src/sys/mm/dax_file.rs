// SPDX-License-Identifier: GPL-2.0

//! DAX files, their entries, and the folios that those point to.

use super::layout::{RawPage, OFFSETS, PAGE_SIZE};
use crate::{
    fill::{Pfn, Pfns},
    sys::{
        compat::{dax_entry::DaxEntry, dax_page},
        constants::INDEX,
        context::MaySleep,
        live::Live,
        query, shim,
    },
};
use core::{ops::Range, ptr::NonNull};
use kernel::{bindings, prelude::*};

/// Where a file has some pages that follow one another.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Link {
    /// The address of its `address_space`.
    pub(crate) file: usize,
    /// What a PFN lacks to be the index of its page.
    offset: u64,
}

impl Link {
    /// For a file that has the page of `pfn` at `index`.
    #[inline]
    pub(crate) fn new(file: usize, index: u64, pfn: Pfn) -> Self {
        let offset = index.wrapping_sub(pfn.number());
        Self { file, offset }
    }

    /// Where the page of `pfn` would be.
    #[inline]
    pub(crate) fn index(self, pfn: Pfn) -> u64 {
        pfn.number().wrapping_add(self.offset)
    }

    /// The next one in their order.
    pub(crate) fn successor(self) -> Self {
        let (offset, carry) = self.offset.overflowing_add(1);
        let file = self.file + usize::from(carry);
        Self { file, offset }
    }

    /// Where the pages of `pfns` would be.
    pub(crate) fn indices(self, pfns: &Range<Pfn>) -> Range<u64> {
        self.index(pfns.start)..self.index(pfns.end)
    }
}

/// A DAX device of our own, which has no memory.
///
/// # Invariants
///
/// We hold the only reference to it.
pub(crate) struct DaxDevice(NonNull<shim::dax_device>);

// SAFETY: Any task may use or free it, and only an atomic flag in it changes.
unsafe impl Send for DaxDevice {}
// SAFETY: As above.
unsafe impl Sync for DaxDevice {}

impl DaxDevice {
    /// Dropping it waits for all who hold `dax_read_lock()`, as every fault of device-dax does.
    pub(crate) fn new(_: MaySleep<'_>) -> Option<Self> {
        NonNull::new(query::pageinit_alloc_dax()).map(Self)
    }
}

impl Drop for DaxDevice {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_free_dax(self.0.as_ptr()) };
    }
}

/// The first and the last byte of some pages of a file.
fn bytes(indices: &Range<u64>) -> (i64, i64) {
    (
        (indices.start * PAGE_SIZE) as i64,
        (indices.end * PAGE_SIZE - 1) as i64,
    )
}

/// The `address_space` of a DAX file, or of device-dax, which has no entries.
#[derive(Clone, Copy)]
pub(crate) struct DaxFile<'a>(&'a Live<bindings::address_space>);

impl<'a> DaxFile<'a> {
    /// # Safety
    ///
    /// `id` is the address of one, whose inode is not freed during `'a`.
    #[inline]
    pub(crate) unsafe fn from_id(id: usize) -> Self {
        // SAFETY: As the caller promises.
        Self(unsafe { Live::from_raw(id as *mut _) })
    }

    /// That of `inode`, if that is a DAX file.
    pub(crate) fn of(inode: &'a Live<bindings::inode>) -> Option<Self> {
        // SAFETY: The inode is live, and has its mapping within it.
        unsafe { Live::from_nullable(shim::pageinit_dax_mapping(inode.as_ptr())) }.map(Self)
    }

    /// `mapping`, if that is a DAX file's.
    pub(crate) fn of_mapping(mapping: &'a Live<bindings::address_space>) -> Option<Self> {
        // SAFETY: The mapping is live, and so is its inode, if it has one.
        Self::of(unsafe { Live::from_nullable((*mapping.as_ptr()).host) }?)
    }

    /// What tells it from other files.
    #[inline]
    pub(crate) fn id(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// What tells its file system from others.
    pub(crate) fn file_system(self) -> usize {
        // SAFETY: The mapping is live, and so is its inode.
        unsafe { shim::pageinit_mapping_super(self.0.as_ptr()) as usize }
    }

    /// Whether the eviction of its inode has begun.
    pub(crate) fn is_going(self) -> bool {
        // SAFETY: The mapping is live, and so is its inode.
        unsafe { shim::pageinit_mapping_is_going(self.0.as_ptr()) }
    }

    /// What it had at `index` a moment ago.
    pub(crate) fn entry(self, index: u64) -> DaxEntry {
        // SAFETY: The mapping is live.
        DaxEntry(unsafe { shim::pageinit_load_entry(self.0.as_ptr(), index as c_ulong) })
    }

    /// Its entries among `indices`, each with its own first index.
    pub(crate) fn entries(
        self,
        mut indices: Range<u64>,
    ) -> impl Iterator<Item = (u64, DaxEntry)> + 'a {
        core::iter::from_fn(move || {
            let last = indices.clone().next_back()? as c_ulong;
            let mut index = indices.start as c_ulong;
            // SAFETY: The mapping is live.
            let entry = unsafe { shim::pageinit_find_entry(self.0.as_ptr(), &mut index, last) };
            let pages = DaxEntry(entry).pages();
            let first = index as u64 / pages * pages;
            indices.start = first.saturating_add(pages);
            (entry != 0).then_some((first, DaxEntry(entry)))
        })
    }

    /// Whether `fsync()` would write any of `indices` back.
    pub(crate) fn is_dirty(self, indices: &Range<u64>) -> bool {
        let last = indices.end.saturating_sub(1) as c_ulong;
        // SAFETY: The mapping is live.
        unsafe { shim::pageinit_has_dirty_entry(self.0.as_ptr(), indices.start as c_ulong, last) }
    }

    /// Flushes the dirty pages among `indices` from the CPUs' caches. It takes no lock of the file
    /// system, but waits for entries that are locked.
    pub(crate) fn write_back(self, _: MaySleep<'_>, device: &DaxDevice, indices: &Range<u64>) {
        let (first, last) = bytes(indices);
        // SAFETY: Both are live, and the device only says whether writes are cached.
        unsafe { shim::pageinit_dax_write_back(self.0.as_ptr(), device.0.as_ptr(), first, last) };
    }

    /// Unmaps `indices` everywhere. They fault again.
    pub(crate) fn unmap(self, _: MaySleep<'_>, indices: &Range<u64>) {
        let (first, pages) = (indices.start as c_ulong, indices.clone().count());
        // SAFETY: The mapping is live, and any part of it may be unmapped at any time.
        unsafe { bindings::unmap_mapping_pages(self.0.as_ptr(), first, pages, false) };
    }

    /// Waits for the write faults in progress. Returns `false` if the caller is killed.
    pub(crate) fn wait_for_write_faults(self, _: MaySleep<'_>) -> bool {
        // SAFETY: The mapping is live.
        unsafe { shim::pageinit_wait_for_write_faults(self.0.as_ptr()) == 0 }
    }

    /// Runs `work`, which must not sleep, while none of its entries can change.
    pub(crate) fn lock<T>(self, _: MaySleep<'_>, work: impl FnOnce(&LockedFile<'_>) -> T) -> T {
        // SAFETY: The mapping is live, and a task that may sleep has interrupts on.
        unsafe { shim::pageinit_lock_entries(self.0.as_ptr()) };
        let result = work(&LockedFile(self));
        // SAFETY: It was taken above.
        unsafe { shim::pageinit_unlock_entries(self.0.as_ptr()) };
        result
    }

    /// Deletes the entries of `indices`, if none has a page and nobody maps the file.
    pub(crate) fn delete_empty_entries(self, _: MaySleep<'_>, indices: &Range<u64>) {
        let (first, last) = bytes(indices);
        // SAFETY: The mapping is live. A fault needs a VMA, and the lock keeps new ones away.
        unsafe {
            let is_mapped = shim::pageinit_lock_vmas(self.0.as_ptr());
            if !is_mapped && self.entries(indices.clone()).all(|it| it.1.pfn().is_none()) {
                shim::pageinit_dax_delete_entries(self.0.as_ptr(), first, last);
            }
            shim::pageinit_unlock_vmas(self.0.as_ptr());
        }
    }
}

/// A file whose entries cannot change.
pub(crate) struct LockedFile<'a>(DaxFile<'a>);

impl LockedFile<'_> {
    /// Turns the entry at `index` into its shadow.
    ///
    /// # Safety
    ///
    /// It has a page, and is clean and not locked. Its folio no longer counts it, and no fault that
    /// has seen it is going to map it.
    pub(crate) unsafe fn leave_shadow(&self, index: u64) {
        let shadow = self.0.entry(index).shadow().0;
        // SAFETY: The lock is held. The entry has the same size, so whoever waits for it is woken.
        unsafe { shim::pageinit_store_entry(self.0 .0.as_ptr(), index as c_ulong, shadow) };
    }
}

/// A folio of fsdax. It names the file of its one entry, or else counts its entries in `index`.
///
/// # Invariants
///
/// Its `struct page`s stay mapped while this is used.
pub(crate) struct DaxFolio {
    page: *mut RawPage,
    pub(crate) first: Pfn,
}

impl DaxFolio {
    /// # Safety
    ///
    /// `pfn` is of fsdax, and the invariant holds for its folio.
    #[inline]
    pub(crate) unsafe fn at(pfn: Pfn) -> Self {
        let mut first = 0;
        // SAFETY: As the caller promises.
        let page = unsafe { shim::pageinit_pfn_folio(pfn.raw(), &mut first) }.cast();
        let first = Pfn::from_raw(first);
        Self { page, first }
    }

    /// Those of an entry for `pfns`.
    ///
    /// # Safety
    ///
    /// As for [`DaxFolio::at`], for each of `pfns`.
    pub(crate) unsafe fn of_entry(pfns: Range<Pfn>) -> impl Iterator<Item = Self> {
        let step = if dax_page::HAS_FOLIOS {
            pfns.pages()
        } else {
            1
        };
        // SAFETY: As the caller promises.
        pfns.every(step).map(|pfn| unsafe { Self::at(pfn) })
    }

    #[inline]
    fn read(&self, offset: usize) -> u64 {
        // SAFETY: By the invariant. Each offset that is passed is that of a word of a `struct page`.
        unsafe { self.page.byte_add(offset).cast::<u64>().read_volatile() }
    }

    /// Where its one entry is, if it names that.
    #[inline]
    pub(crate) fn link(&self) -> Option<Link> {
        let file = dax_page::named_file(self.read(OFFSETS.mapping))?;
        Some(Link::new(file, self.read(INDEX as usize), self.first))
    }

    /// How many entries it counts.
    #[inline]
    pub(crate) fn entries(&self) -> u64 {
        match self.link() {
            Some(_) => 1,
            None => self.read(INDEX as usize),
        }
    }

    /// Whether it is pinned, or has a mapping that it counts.
    pub(crate) fn is_in_use(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe {
            shim::pageinit_page_ref_count(self.page.cast()) != i32::from(!dax_page::HAS_FOLIOS)
        }
    }

    /// Makes it count `entries`. One may be named by `link`. With none it is as new.
    ///
    /// # Safety
    ///
    /// No fewer are going to be taken off again. The entries of a file that has it are locked.
    pub(crate) unsafe fn set_entries(&self, entries: u64, link: Option<Link>) {
        let (mapping, index) = match link {
            Some(link) if entries == 1 => (link.file as u64, link.index(self.first)),
            _ if entries == 0 => (0, 0),
            _ => (dax_page::SHARED_MAPPING, entries),
        };
        // SAFETY: By the invariant, and `fs/dax.c` changes these words under the same lock.
        unsafe {
            if entries == 0 {
                dax_page::split_folio(self.page.cast());
            }
            let word = |offset| self.page.byte_add(offset).cast::<u64>();
            word(OFFSETS.mapping).write_volatile(mapping);
            word(INDEX as usize).write_volatile(index);
        }
    }
}
