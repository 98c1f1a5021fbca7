// SPDX-License-Identifier: GPL-2.0

//! The kernel functions that a lazy range needs redirected.

use super::{
    range::{LazyRange, Shortage},
    registry::Registry,
    vmemmap::UNMAPPED,
};
use crate::{
    memmap::Runtime,
    sys::{
        ftrace::{self, Arguments, Entry, FtraceError, Function, Original, Redirects, Target},
        layout::{pfn_to_page, PAGE_SIZE, SECTION_PAGES, STRUCT_PAGE_SIZE, TABLE_ENTRIES},
        runtime::Kernel,
        shim, tables,
    },
};
use core::ops::Range;
use kernel::{
    bindings,
    prelude::*,
    sync::{
        atomic::{Full, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
    types::Opaque,
};

/// The pages of a subsection, which is the least that the kernel maps.
const SUBSECTION_PAGES: u64 = crate::memmap::geometry::SUBSECTION / PAGE_SIZE;

/// The part of a [`Target`] that is the same for all of these.
macro_rules! redirects {
    ($name:expr) => {
        type Context = Registry;

        fn function() -> &'static Function {
            static FUNCTION: Function = Function::new($name);
            &FUNCTION
        }
    };
}

/// The PFN whose `struct page` lies at `address`. For any other address it is one that no range has.
fn pfn_at(address: usize) -> u64 {
    (address as u64).wrapping_sub(pfn_to_page(0) as u64) / STRUCT_PAGE_SIZE
}

/// Leaves a whole section unmapped.
struct Populate;

// SAFETY: The section is mapped by the kernel, or else by a fault on any of its `struct page`s.
// Its part of an altmap is accounted as the kernel accounts it.
unsafe impl Target for Populate {
    redirects!(c"__populate_section_memmap");

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        let [pfn, pages, node, altmap, pgmap, ..] = arguments;
        let populate = |pages: u64| {
            // SAFETY: It is the same call, for no more pages.
            unsafe { original.call(&[pfn, pages as usize, node, altmap, pgmap]) }
        };
        let (pfn, page) = (pfn as u64, pfn_to_page(pfn as u64) as u64);
        let range = registry
            .find(pfn)
            .filter(|it| it.place.pgmap == pgmap && pages as u64 == SECTION_PAGES);
        let Some(range) = range else {
            return populate(pages as u64);
        };
        let index = (pfn - range.place.whole().start) / SECTION_PAGES;
        let next_pmd = (range.latest_pmd.load() as *mut bindings::pmd_t).wrapping_add(1);
        // The kernel starts each PMD table, so that it makes and accounts all tables above.
        let is_in_same_table = index > 0 && next_pmd as u64 % PAGE_SIZE != 0;
        // SAFETY: Sections are added in order, so this is the section's entry.
        if is_in_same_table && !unsafe { shim::pageinit_pmd_present(next_pmd) } {
            let backing = range.backing.load() + index * TABLE_ENTRIES;
            // SAFETY: The caller passes this range's altmap or none, under the hotplug lock.
            if !unsafe { take_from_altmap(altmap as *mut bindings::vmem_altmap, backing) } {
                return 0;
            }
            // SAFETY: The entry is this section's, and stays not present.
            unsafe { shim::pageinit_set_pmd(next_pmd, UNMAPPED) };
            range.latest_pmd.store(next_pmd as u64);
            // SAFETY: It has just been marked, and given that part of an altmap.
            unsafe { range.add(pfn, 0) };
            return page as usize;
        }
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
        if index == 0 {
            range.backing.store(path.pfn);
        }
        range.latest_pmd.store(path.pmd as u64);
        let mapped = pages * STRUCT_PAGE_SIZE / PAGE_SIZE;
        if !range.place.has_altmap {
            range
                .ram_pages
                .fetch_add(2 + if range.place.shares_tails { 2 } else { mapped });
        }
        // SAFETY: The kernel has mapped that much. `take_from_altmap` checks the order of huge pages.
        unsafe { range.add(pfn, mapped) };
        page as usize
    }
}

/// Accounts one huge page to `altmap`, if there is one. Returns `false` unless its
/// allocator would have given out `expected`.
///
/// # Safety
///
/// `altmap` is null, or valid and the caller's to change.
unsafe fn take_from_altmap(altmap: *mut bindings::vmem_altmap, expected: u64) -> bool {
    // SAFETY: It is null or the caller's.
    let Some(altmap) = (unsafe { altmap.as_mut() }) else {
        return true;
    };
    let used = altmap.alloc + altmap.align;
    let fits = (altmap.base_pfn + altmap.reserve + used) as u64 == expected
        && used + TABLE_ENTRIES as c_ulong <= altmap.free;
    if fits {
        altmap.alloc += TABLE_ENTRIES as c_ulong;
    }
    fits
}

/// Puts off the altmap's own `struct page`s.
struct InitRange;

// SAFETY: Without an altmap the function only notes the highest PFN. The `struct page`s that
// it would have written are written when the range is armed, or else the bind is undone.
unsafe impl Target for InitRange {
    redirects!(c"memmap_init_range");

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
struct RemoveSection;

// SAFETY: It only clears a mark and gives back what `Populate` accounted, before the function runs.
unsafe impl Target for RemoveSection {
    redirects!(c"sparse_remove_section");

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
struct Poison;

#[cfg(CONFIG_DEBUG_VM)]
// SAFETY: Poison is only a check, and what is not mapped cannot be read uninitialized.
unsafe impl Target for Poison {
    redirects!(c"page_init_poison");

    fn wants(registry: &Registry, [page, ..]: [usize; 6]) -> bool {
        let state = |range: &LazyRange| range.section(pfn_at(page))?.1.peek();
        (registry.with(pfn_at(page), state).flatten()).is_some_and(|it| it.mapped < TABLE_ENTRIES)
    }

    unsafe fn replace(_: &Registry, _: Original, _: Arguments) -> usize {
        0
    }
}

/// Serves a kernel fault that would have been an oops.
///
/// The work is done in [`Target::wants`], so that a fault which is not served goes on with
/// nothing of ours on its stack.
struct Fault;

// SAFETY: The function returns for a fault that has been dealt with, and the access is retried.
unsafe impl Target for Fault {
    // On arm64 this comes before the warning that the loser of a race would get.
    redirects!(if cfg!(CONFIG_X86_64) {
        c"page_fault_oops"
    } else {
        c"__do_kernel_fault"
    });

    fn wants(registry: &Registry, arguments: [usize; 6]) -> bool {
        #[cfg(CONFIG_X86_64)]
        let ([regs, _, address, ..], is_miss) = (
            arguments,
            arguments[1] as u64 & crate::sys::constants::NOT_A_PLAIN_MISS == 0,
        );
        #[cfg(CONFIG_ARM64)]
        // SAFETY: It only decodes the syndrome.
        let ([address, _, regs, ..], is_miss) = (arguments, unsafe {
            shim::pageinit_esr_is_translation_fault(arguments[1])
        });
        let serve = |range: &LazyRange| {
            let regs = regs as *mut bindings::pt_regs;
            // SAFETY: These are the registers of the fault.
            let caller = unsafe { shim::pageinit_instruction_pointer(regs) };
            range.fault(pfn_at(address), caller as u64, &registry.reserve)
        };
        is_miss && registry.with(pfn_at(address), serve) == Some(Ok(()))
    }

    unsafe fn replace(_: &Registry, _: Original, _: Arguments) -> usize {
        0
    }
}

/// Gets the `struct page`s of `pfns` and their compound pages, for a caller that may sleep and fail.
fn enter(registry: &Registry, pfns: Range<u64>) -> Result<(), Shortage> {
    let Some(range) = registry
        .find(pfns.start)
        .filter(|it| it.place.needs_entries() && it.is_unfinished())
    else {
        return Ok(());
    };
    if !range.place.has_altmap {
        registry.reserve.refill(range.place.node);
    }
    let unit = 1 << range.place.order;
    range.populate(
        pfns.start - pfns.start % unit..pfns.end.next_multiple_of(unit),
        &|| false,
    )
}

/// A DAX file system, or device-mapper, asks for PFNs.
struct DirectAccess;

// SAFETY: The function runs as it is, and may fail for its callers.
unsafe impl Target for DirectAccess {
    redirects!(c"dax_direct_access");

    fn wants(registry: &Registry, [.., pfn]: [usize; 6]) -> bool {
        pfn != 0 && registry.need_entries.load(Relaxed) > 0
    }

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        // SAFETY: It is the same call.
        let pages = unsafe { original.call(&arguments) };
        if pages as isize <= 0 {
            return pages;
        }
        // SAFETY: The function has stored the first PFN there.
        let pfn = unsafe { *(arguments[5] as *const u64) };
        // This makes a fault end in SIGBUS. After `ENOMEM` it would be retried for ever.
        enter(registry, pfn..pfn + pages as u64).map_or(EIO.to_errno() as usize, |()| pages)
    }
}

/// Device-dax serves a fault.
struct PgoffToPhys;

// SAFETY: The function runs as it is, and its callers answer -1 with SIGBUS.
unsafe impl Target for PgoffToPhys {
    redirects!(c"dax_pgoff_to_phys");

    fn wants(registry: &Registry, _: [usize; 6]) -> bool {
        registry.need_entries.load(Relaxed) > 0
    }

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        // SAFETY: It is the same call.
        let address = unsafe { original.call(&arguments) };
        let (pfn, pages) = (address as u64 / PAGE_SIZE, arguments[2] as u64 / PAGE_SIZE);
        enter(registry, pfn..pfn + pages).map_or(usize::MAX, |()| address)
    }
}

/// A memory error is reported for any PFN.
#[cfg(CONFIG_MEMORY_FAILURE)]
struct MemoryFailure;

#[cfg(CONFIG_MEMORY_FAILURE)]
// SAFETY: The function runs as it is, but for a page that cannot get a `struct page`. Nothing
// can have mapped that, and `EBUSY` is the function's own answer for such a page.
unsafe impl Target for MemoryFailure {
    redirects!(c"memory_failure");

    unsafe fn replace(registry: &Registry, original: Original, arguments: Arguments) -> usize {
        let pfn = arguments[0] as u64;
        if enter(registry, pfn..pfn.saturating_add(1)) == Err(Shortage::NoMemory) {
            return EBUSY.to_errno() as usize;
        }
        // SAFETY: It is the same call.
        unsafe { original.call(&arguments) }
    }
}

/// The last two are in a module unless `CONFIG_DAX=y`, and not every range needs them.
const SET: &[Entry<Registry>] = &[
    Entry::of::<Populate>(),
    Entry::of::<InitRange>(),
    Entry::of::<RemoveSection>(),
    Entry::of::<Fault>(),
    #[cfg(CONFIG_DEBUG_VM)]
    Entry::of::<Poison>(),
    #[cfg(CONFIG_MEMORY_FAILURE)]
    Entry::of::<MemoryFailure>(),
    Entry::of::<DirectAccess>(),
    Entry::of::<PgoffToPhys>(),
];

#[repr(C)]
struct Notifier {
    /// First, so that its address is ours.
    block: Opaque<bindings::notifier_block>,
    registry: Arc<Registry>,
}

/// Hibernation reads `struct page`s under locks and copies page tables, so all is written
/// first, or hibernation is refused.
///
/// # Safety
///
/// Only the notifier chain calls it, for a [`Notifier`].
unsafe extern "C" fn notify(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    _: *mut c_void,
) -> c_int {
    // SAFETY: It is the first field of a `Notifier`, which is unregistered before it is freed.
    let registry = unsafe { &(*block.cast::<Notifier>()).registry };
    let begins = matches!(
        event as u32,
        bindings::PM_HIBERNATION_PREPARE | bindings::PM_RESTORE_PREPARE
    );
    registry.is_closed.xchg(begins.into(), Full);
    let runtime = Kernel::interruptible();
    let mut error = 0;
    if begins && registry.finish(&|| runtime.stopped()).is_err() {
        pr_notice!(
            "lazy: no hibernation, since the unwritten struct pages could not be finished\n"
        );
        registry.is_closed.xchg(0, Full);
        error = ENOMEM.to_errno();
    }
    // SAFETY: It only encodes a number.
    unsafe { shim::pageinit_notifier_from_errno(error) }
}

/// While this exists, binds can be lazy. Dropping it finishes every range.
///
/// # Invariants
///
/// `notifier` is registered, and `_redirects` has the same registry.
pub(crate) struct Hooks {
    notifier: KBox<Notifier>,
    _redirects: Redirects<Registry>,
    pub(super) has_entries: bool,
}

// SAFETY: The notifier chain does its own locking, and cares for no particular task.
unsafe impl Send for Hooks {}

impl Hooks {
    /// Redirects the functions.
    pub(crate) fn new(registry: &Arc<Registry>) -> Result<Self, FtraceError> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(notify),
            ..Default::default()
        });
        let notifier = KBox::new(
            Notifier {
                block,
                registry: registry.clone(),
            },
            GFP_KERNEL,
        );
        let notifier = notifier.map_err(|_| FtraceError::NoMemory)?;
        let has_entries =
            cfg!(CONFIG_DAX = "y") && ftrace::ftrace_error(SET) != Some(FtraceError::NotTraceable);
        let redirects = Redirects::new(
            &SET[..SET.len() - if has_entries { 0 } else { 2 }],
            registry.clone(),
        )?;
        // SAFETY: The block is on the heap, and is unregistered in `drop`.
        unsafe { shim::pageinit_register_pm_notifier(notifier.block.get()) };
        Ok(Self {
            notifier,
            _redirects: redirects,
            has_entries,
        })
    }

    pub(super) fn registry(&self) -> &Arc<Registry> {
        &self.notifier.registry
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        // Owners finish first, when failing is still possible, so this finds nothing to do.
        while self.registry().finish(&|| false).is_err() {
            fsleep(Delta::from_millis(100));
        }
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_unregister_pm_notifier(self.notifier.block.get()) };
        if self.registry().ranges().next().is_some() {
            // A task that faulted before the end may have been switched out on its way to the handler.
            ftrace::synchronize_rcu_tasks();
        }
        self.registry()
            .ranges()
            .for_each(|range| self.registry().remove(&range));
        self.registry().reserve.drain();
    }
}
