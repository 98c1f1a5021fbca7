// SPDX-License-Identifier: GPL-2.0

//! The entries of the page tables that map the vmemmap.

use super::layout::{pfn_to_page, PAGE_SIZE, TABLE_ENTRIES};
use crate::{
    fill::{Entry, Pfn},
    sys::{
        constants::{ENTRY_IS_VALID, ENTRY_IS_WRITABLE},
        query, shim,
    },
};
use core::ptr::NonNull;
use kernel::prelude::*;

/// An entry that maps nothing. No CPU reads it as present, but it is not `pte_none()` or
/// `pmd_none()`, so its table is not freed when a neighbour's last entry in it goes.
pub(crate) const VACANT: usize = 1 << 9;

/// The address of the `struct page` of `pfn`.
pub(crate) fn vmemmap_address(pfn: Pfn) -> u64 {
    pfn_to_page(pfn) as u64
}

/// The place of an entry at any level.
///
/// # Invariants
///
/// Its table is not freed while the value is used.
#[derive(Clone, Copy)]
struct Word(NonNull<usize>);

impl Word {
    fn read(self) -> usize {
        // SAFETY: By the invariant. Entries are written whole.
        unsafe { self.0.read_volatile() }
    }

    #[cfg(pageinit_bench)]
    fn table(self) -> Pfn {
        // SAFETY: Tables lie in the linear mapping.
        Pfn::from_raw(unsafe { shim::pageinit_virt_to_pfn(self.0.as_ptr().cast()) })
    }
}

fn is_valid(entry: usize) -> bool {
    entry as u64 & ENTRY_IS_VALID != 0
}

/// What a PMD entry holds. The numbers are frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mapping {
    /// Nothing, and it does not keep its table.
    None,
    /// Nothing.
    Vacant,
    /// A huge page that the CPU cannot see. Most kernels' teardown frees it as any other.
    Reserved(Pfn),
    Huge(Pfn),
    Table(Pfn),
}

/// A PMD entry.
#[derive(Clone, Copy)]
pub(crate) struct Pmd(Word);

impl Pmd {
    /// The PMD entry for `address`, if there is a table for it.
    ///
    /// # Safety
    ///
    /// `address` is in the vmemmap of a section that is not removed while the result is used, or
    /// the caller holds the hotplug lock. A [`Pte`] that is reached through the result is not
    /// used after its table has been freed.
    #[inline]
    pub(crate) unsafe fn at(address: u64) -> Option<Self> {
        // SAFETY: The tables above a section are freed only with it, under the hotplug lock.
        let pud = NonNull::new(unsafe { shim::pageinit_pud_entry(address as c_ulong) })?;
        // SAFETY: As above.
        let pmd = unsafe { shim::pageinit_pmd_entry(pud.as_ptr(), address as c_ulong) };
        // INVARIANT: As above.
        Some(Self(Word(NonNull::new(pmd)?)))
    }

    /// The same, in the empty table that `table` gives if there is none and a PUD entry is there
    /// to hold it.
    ///
    /// # Safety
    ///
    /// `address` is in the vmemmap, and the caller holds the hotplug lock while the result is
    /// used. `table` gives up a zeroed page, which the kernel's teardown frees.
    pub(crate) unsafe fn make(address: u64, table: impl FnOnce() -> Option<Pfn>) -> Option<Self> {
        // SAFETY: The hotplug lock is held.
        let (pud, pmd) = unsafe {
            (
                shim::pageinit_pud_entry(address as c_ulong),
                Self::at(address),
            )
        };
        // With three levels the entry is in the root table, which arm64 keeps read-only.
        if pmd.is_some() || pud.is_null() || cfg!(CONFIG_PGTABLE_LEVELS = "3") {
            return pmd;
        }
        let table = table()?.raw();
        // SAFETY: The entry is empty, since the vmemmap has no huge PUDs, and the lock is held.
        unsafe {
            shim::pageinit_set_pud_table(pud, table);
            Self::at(address)
        }
    }

    /// Its address, from which [`Pmd::after`] finds the next.
    pub(crate) fn address(self) -> u64 {
        self.0 .0.as_ptr() as u64
    }

    /// The entry after the one at `address`, unless that ends its table or is 0.
    ///
    /// # Safety
    ///
    /// `address` is 0, or that of an entry whose table stays while the result is used.
    pub(crate) unsafe fn after(address: u64) -> Option<Self> {
        let next = address + size_of::<usize>() as u64;
        if address == 0 || next % PAGE_SIZE == 0 {
            return None;
        }
        Some(Self(Word(NonNull::new(next as *mut usize)?)))
    }

    /// The entry that `index` selects in the table of the one at `address`, unless that is 0.
    ///
    /// # Safety
    ///
    /// As for [`Pmd::after`].
    #[inline]
    pub(crate) unsafe fn beside(address: u64, index: u64) -> Option<Self> {
        let table = NonNull::new((address & !(PAGE_SIZE - 1)) as *mut usize)?;
        // SAFETY: It is in the same table.
        Some(Self(Word(unsafe {
            table.add((index % TABLE_ENTRIES) as usize)
        })))
    }

    #[inline]
    pub(crate) fn get(self) -> Mapping {
        let entry = self.0.read();
        if entry == 0 {
            return Mapping::None;
        }
        let first = || Pfn::from_raw(query::pageinit_pmd_pfn(entry));
        match (is_valid(entry), query::pageinit_pmd_leaf(entry)) {
            (true, true) => Mapping::Huge(first()),
            // On arm64, `pmd_pfn()` rounds down to a huge page.
            (true, false) => Mapping::Table(Pfn::from_raw(query::pageinit_pte_pfn(entry))),
            (false, true) => Mapping::Reserved(first()),
            (false, false) => Mapping::Vacant,
        }
    }

    /// # Safety
    ///
    /// The entry is the caller's to change, and the new one shows the right `struct page`s. If it
    /// was valid, the caller frees nothing that it led to before every TLB has been flushed.
    #[inline]
    pub(crate) unsafe fn set(self, mapping: Mapping) {
        let huge = |frame: Pfn| query::pageinit_make_huge_pmd(frame.raw());
        let entry = match mapping {
            Mapping::None => 0,
            Mapping::Vacant => VACANT,
            Mapping::Reserved(frame) => query::pageinit_make_invalid_pmd(huge(frame)),
            Mapping::Huge(frame) => huge(frame),
            Mapping::Table(frame) => query::pageinit_make_table_pmd(frame.raw()),
        };
        let write = if is_valid(self.0.read()) {
            shim::pageinit_replace_pmd
        } else {
            shim::pageinit_set_pmd
        };
        // SAFETY: By the invariant, and the entry is the caller's.
        unsafe { write(self.0 .0.as_ptr(), entry) };
    }

    /// The table of PTEs that it leads to, if it does.
    #[inline]
    pub(crate) fn ptes(self) -> Option<Ptes> {
        let Mapping::Table(table) = self.get() else {
            return None;
        };
        let first = query::pageinit_pfn_to_virt(table.raw());
        // INVARIANT: Whoever made this entry has vouched for its PTEs.
        Some(Ptes(Word(NonNull::new(first.cast())?)))
    }

    /// The frame that holds it.
    #[cfg(pageinit_bench)]
    pub(crate) fn table(self) -> Pfn {
        self.0.table()
    }
}

/// A table of PTEs.
#[derive(Clone, Copy)]
pub(crate) struct Ptes(Word);

impl Ptes {
    /// The entry that `address` selects.
    #[inline]
    pub(crate) fn at(self, address: u64) -> Pte {
        let index = (address / PAGE_SIZE % TABLE_ENTRIES) as usize;
        // INVARIANT: It is in the same table.
        Pte(Word(self.0 .0.map_addr(|first| {
            first.saturating_add(index * size_of::<usize>())
        })))
    }
}

/// A PTE.
#[derive(Clone, Copy)]
pub(crate) struct Pte(Word);

impl Pte {
    /// Whether it is [`Entry::Mapped`]. On arm64 a frozen one is still writable, but not valid.
    #[inline]
    pub(crate) fn is_mapped(self) -> bool {
        const MAPPED: u64 = ENTRY_IS_VALID | ENTRY_IS_WRITABLE;
        self.0.read() as u64 & MAPPED == MAPPED
    }

    #[inline]
    pub(crate) fn get(self) -> Entry {
        let entry = self.0.read();
        if entry & !VACANT == 0 || !(is_valid(entry) || query::pageinit_pte_present(entry)) {
            return Entry::Vacant;
        }
        let frame = Pfn::from_raw(query::pageinit_pte_pfn(entry));
        if !is_valid(entry) {
            Entry::Frozen(frame)
        } else if entry as u64 & ENTRY_IS_WRITABLE != 0 {
            Entry::Mapped(frame)
        } else {
            Entry::Shared(frame)
        }
    }

    /// Writes `entry`, or with `None` clears it as the kernel's teardown would.
    ///
    /// # Safety
    ///
    /// As for [`Pmd::set`].
    #[inline]
    pub(crate) unsafe fn set(self, entry: Option<Entry>) {
        // SAFETY: By the invariant, and the entry is the caller's.
        unsafe { shim::pageinit_set_pte(self.0 .0.as_ptr(), entry.map_or(0, encode)) };
    }

    /// The frame that holds it.
    #[cfg(pageinit_bench)]
    pub(crate) fn table(self) -> Pfn {
        self.0.table()
    }
}

/// The value of a PTE.
#[inline]
pub(crate) fn encode(entry: Entry) -> usize {
    match entry {
        Entry::Vacant => VACANT,
        Entry::Shared(frame) => query::pageinit_make_read_only_pte(frame.raw()),
        Entry::Mapped(frame) => query::pageinit_make_pte(frame.raw()),
        Entry::Frozen(frame) => query::pageinit_make_frozen_pte(frame.raw()),
    }
}

/// Empties the TLB of every CPU. Whoever had interrupts off has turned them on again afterwards.
#[cfg(CONFIG_X86_64)]
pub(crate) fn flush_tlbs() {
    /// `__flush_tlb_all()` is KVM's alone. Toggling PGE drops every entry of every PCID.
    extern "C" fn flush(_: *mut c_void) {
        // SAFETY: CR4 is as before when this ends, and interrupts are off meanwhile.
        unsafe {
            core::arch::asm!("mov {0}, cr4", "xor {0}, {pge}", "mov cr4, {0}", "xor {0}, {pge}", "mov cr4, {0}",
                out(reg) _, pge = const crate::sys::constants::CR4_PGE, options(nostack))
        }
    }
    // SAFETY: It calls the function with interrupts off, and the function takes no data.
    unsafe { shim::pageinit_on_each_cpu(Some(flush), core::ptr::null_mut()) };
}

/// Empties the TLB of every CPU. Whoever had interrupts off has turned them on again afterwards.
#[cfg(CONFIG_ARM64)]
pub(crate) fn flush_tlbs() {
    query::pageinit_flush_tlb_all();
}

/// How one page of the vmemmap is mapped.
pub(crate) struct Path {
    #[cfg_attr(not(pageinit_bench), allow(dead_code))]
    pub(crate) pmd: Pmd,
    /// `None` under a huge PMD.
    pub(crate) pte: Option<Pte>,
    pub(crate) pfn: Pfn,
    pub(crate) writable: bool,
}

/// How `address` is mapped, if it is.
///
/// # Safety
///
/// As for [`Pmd::at`].
pub(crate) unsafe fn walk(address: u64) -> Option<Path> {
    // SAFETY: The caller vouches for it.
    let pmd = unsafe { Pmd::at(address) }?;
    let pte = pmd.ptes().map(|ptes| ptes.at(address));
    let (pfn, writable) = match (pmd.get(), pte.map(Pte::get)) {
        (Mapping::Huge(first), _) => (
            first + address / PAGE_SIZE % TABLE_ENTRIES,
            query::pageinit_pmd_write(pmd.0.read()),
        ),
        (_, Some(Entry::Mapped(pfn))) => (pfn, true),
        (_, Some(Entry::Shared(pfn))) => (pfn, false),
        _ => return None,
    };
    Some(Path {
        pmd,
        pte,
        pfn,
        writable,
    })
}

/// The references to a page that came from the page allocator, or 0 for any other.
pub(crate) fn references(pfn: Pfn) -> u64 {
    query::pageinit_plain_page_count(pfn.raw()) as u64
}
