// SPDX-License-Identifier: GPL-2.0

//! Hooks for adding and removing the sections of a lazy range.

use super::{pages::ZeroPage, range::LazyRange, registry::Registry, vmemmap::UNMAPPED};
use crate::{
    memmap::store,
    sys::{
        ftrace::{redirects, Arguments, Original, Target},
        layout::{pfn_to_page, PAGE_SIZE, SECTION_PAGES, STRUCT_PAGE_SIZE, TABLE_ENTRIES},
        shim, tables,
    },
};
use kernel::{bindings, prelude::*};

/// The pages of a subsection, which is the least that the kernel maps.
const SUBSECTION_PAGES: u64 = crate::memmap::geometry::SUBSECTION / PAGE_SIZE;

/// Leaves a whole section unmapped.
pub(super) struct Populate;

// SAFETY: The section is mapped by the kernel, or else by a fault on any of its `struct page`s.
// Its part of an altmap is accounted as the kernel accounts it.
unsafe impl Target for Populate {
    redirects!(Registry, c"__populate_section_memmap");

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        let [pfn, pages, node, altmap, pgmap, ..] = arguments;
        let populate = |pages: u64| {
            // SAFETY: It is the same call, for no more pages.
            unsafe { original.call(&[pfn, pages as usize, node, altmap, pgmap]) }
        };
        let (pfn, page) = (pfn as u64, pfn_to_page(pfn as u64) as u64);
        let is_ours =
            |range: &LazyRange| range.place.pgmap == pgmap && pages as u64 == SECTION_PAGES;
        let altmap_pointer = altmap as *mut bindings::vmem_altmap;
        let follows = |range: &LazyRange| {
            // Sections are added in order, so within a table each has the next entry.
            let pmd = (range.latest_pmd.load() as *mut bindings::pmd_t).wrapping_add(1);
            let is_in_table = is_ours(range) && pmd as u64 % PAGE_SIZE != 0;
            // SAFETY: This call adds that section, under the hotplug lock.
            is_in_table && unsafe { mark(range, pfn, pmd, altmap_pointer) }
        };
        if registry.with(pfn, follows) == Some(true) {
            return page as usize;
        }
        let Some(range) = registry.find(pfn).filter(|range| is_ours(range)) else {
            return populate(pages as u64);
        };
        // SAFETY: As above, and the entry is the section's.
        if unsafe {
            make_pmd(&range, page).is_some_and(|pmd| mark(&range, pfn, pmd, altmap_pointer))
        } {
            return page as usize;
        }
        // The kernel maps the first section, and any that needs higher tables. It also says
        // so if the altmap is too small.
        let pages = if range.place.has_altmap {
            SECTION_PAGES
        } else {
            SUBSECTION_PAGES
        };
        if populate(pages) == 0 {
            return 0;
        }
        // SAFETY: It has just been mapped, and the hotplug lock is held.
        let Some(path) = (unsafe { tables::walk(page) }) else {
            return 0;
        };
        if pfn == range.place.whole().start {
            range.backing.store(path.pfn);
        }
        range.latest_pmd.store(path.pmd as u64);
        let mapped = pages * STRUCT_PAGE_SIZE / PAGE_SIZE;
        if !range.place.has_altmap {
            range
                .ram_pages
                .fetch_add(2 + if range.place.shares_tails { 2 } else { mapped });
        }
        // SAFETY: The kernel has mapped that much. `mark` checks the order of huge pages.
        unsafe { range.add(pfn, mapped) };
        page as usize
    }
}

/// The PMD entry for `address`, in a new table if need be, unless a higher table is lacking.
///
/// # Safety
///
/// `address` is in the vmemmap, and the caller is a task that holds the hotplug lock.
unsafe fn make_pmd(range: &LazyRange, address: u64) -> Option<*mut bindings::pmd_t> {
    // SAFETY: The hotplug lock is held.
    let (pud, pmd) = unsafe { (tables::pud(address)?, tables::pmd(address)) };
    // With three levels the entry is in the root table, which arm64 keeps read-only.
    if pmd.is_some() || range.latest_pmd.load() == 0 || cfg!(CONFIG_PGTABLE_LEVELS = "3") {
        return pmd;
    }
    let table = ZeroPage::new(range.place.node)?.into_pfn();
    range.ram_pages.fetch_add(1);
    store::fence();
    // SAFETY: The entry is empty, since the vmemmap has no huge PUDs. The kernel frees the table.
    unsafe { shim::pageinit_set_pud_table(pud.as_ptr(), table as c_ulong) };
    // SAFETY: The hotplug lock is held.
    unsafe { tables::pmd(address) }
}

/// Adds the whole section at `pfn` with nothing mapped, unless it is the first, or its huge
/// page is not the next that `altmap` would give.
///
/// # Safety
///
/// The section is being added, and unless it is the first, `pmd` is its entry. `altmap` is the
/// range's and the caller's to change, or null.
unsafe fn mark(
    range: &LazyRange,
    pfn: u64,
    pmd: *mut bindings::pmd_t,
    altmap: *mut bindings::vmem_altmap,
) -> bool {
    let index = (pfn - range.place.whole().start) / SECTION_PAGES;
    // SAFETY: It is the section's entry.
    if index == 0 || unsafe { shim::pageinit_pmd_present(pmd) } {
        return false;
    }
    // SAFETY: It is null or the caller's.
    if let Some(altmap) = unsafe { altmap.as_mut() } {
        let used = altmap.alloc + altmap.align;
        let next = (altmap.base_pfn + altmap.reserve + used) as u64;
        if next != range.backing.load() + index * TABLE_ENTRIES
            || used + TABLE_ENTRIES as c_ulong > altmap.free
        {
            return false;
        }
        altmap.alloc += TABLE_ENTRIES as c_ulong;
    }
    // SAFETY: The entry is this section's, and stays not present.
    unsafe { shim::pageinit_set_pmd(pmd, UNMAPPED) };
    range.latest_pmd.store(pmd as u64);
    // SAFETY: It has just been marked, and given that part of an altmap.
    unsafe { range.add(pfn, 0) };
    true
}

/// Puts off the altmap's own `struct page`s.
pub(super) struct InitRange;

// SAFETY: Without an altmap the function only notes the highest PFN. The `struct page`s that
// it would have written are written when the range is armed, or else the bind is undone.
unsafe impl Target for InitRange {
    redirects!(Registry, c"memmap_init_range");

    unsafe fn replace(registry: &Registry, original: Original, mut arguments: Arguments) -> usize {
        const PFN: usize = 3;
        const ALTMAP: usize = 6;
        let range = registry.find(arguments[PFN] as u64);
        let range = range.filter(|it| {
            it.place.has_altmap && it.place.pgmap + ALTMAP_OFFSET == arguments[ALTMAP]
        });
        if range.is_some_and(|range| range.init_altmap.populate((original, arguments))) {
            arguments[ALTMAP] = 0;
        }
        // SAFETY: It is the same call, which for `ZONE_DEVICE` may lack an altmap.
        unsafe { original.call(&arguments) }
    }
}

const ALTMAP_OFFSET: usize = core::mem::offset_of!(bindings::dev_pagemap, altmap);

/// Hands a section back to the kernel, which frees what is mapped of it.
pub(super) struct RemoveSection;

// SAFETY: It only clears a mark and gives back what `Populate` accounted, before the function runs.
unsafe impl Target for RemoveSection {
    redirects!(Registry, c"sparse_remove_section");

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        let [pfn, pages, altmap, ..] = arguments;
        if let Some(range) = registry.find(pfn as u64) {
            let altmap = altmap as *mut bindings::vmem_altmap;
            if range.remove(pfn as u64) && !altmap.is_null() {
                // SAFETY: It is the range's altmap, and the hotplug lock is held.
                unsafe { (*altmap).alloc -= TABLE_ENTRIES as c_ulong };
            }
            if (pfn + pages) as u64 == range.place.pfns.end {
                registry.remove(&range);
            }
        }
        // SAFETY: It is the same call.
        unsafe { original.call(&arguments) }
    }
}

/// Keeps `CONFIG_DEBUG_VM` from touching every section.
#[cfg(CONFIG_DEBUG_VM)]
pub(super) struct Poison;

#[cfg(CONFIG_DEBUG_VM)]
// SAFETY: Poison is only a check, and what is not mapped cannot be read uninitialized.
unsafe impl Target for Poison {
    redirects!(Registry, c"page_init_poison");

    const WANTS: Option<crate::sys::ftrace::Filter<Registry>> = Some(|registry, [page, ..]| {
        let pfn = crate::sys::layout::page_to_pfn(page);
        let state = |range: &LazyRange| range.section(pfn)?.1.peek();
        (registry.with(pfn, state).flatten()).is_some_and(|it| it.mapped < TABLE_ENTRIES)
    });

    unsafe fn replace(_: &Registry, _: Original, _: Arguments) -> usize {
        0
    }
}
