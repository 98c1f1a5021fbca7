// SPDX-License-Identifier: GPL-2.0

//! Physical address ranges that the module has claimed.

use crate::{
    fill::{Pfn, Pfns},
    request::geometry::SUBSECTION,
    sys::{
        machine,
        mm::layout::{PAGE_SIZE, SECTIONS, SECTION_PAGES},
        query,
    },
    text::{
        refusal::{ensure, refusal, Cause, Refusal},
        Size,
    },
};
use core::ops::Range;
use kernel::{
    bindings,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// Bytes in a section.
pub(crate) const SECTION: u64 = SECTIONS.size;

/// The unit within which a claim has no neighbours, and its name.
pub(crate) const EXCLUSIVE: u64 = SECTIONS.exclusive();
const EXCLUSIVE_NAME: &str = match EXCLUSIVE {
    SECTION => "a section",
    _ => "a huge page of the vmemmap",
};

/// Where a PC has its interrupt controllers, timers and firmware. Like other devices
/// below 4 GiB, they may be listed as reserved or not at all.
const PLATFORM_DEVICES: Range<u64> = 0xfe00_0000..1 << 32;

/// A range that `/proc/iomem` lists as ours.
///
/// # Invariants
///
/// We hold its busy resource. It can be hot-added, and when it was claimed its
/// islands held no RAM and no other `struct page`s, which makes poison safe there.
pub(crate) struct Claim {
    bytes: Range<u64>,
    backed: bool,
    /// The start of the lowest part that [`Claim::take`] has given out, or zero.
    taken_start: Atomic<u64>,
    /// The end of the highest, or zero.
    taken_end: Atomic<u64>,
}

/// How much of `bytes` is listed with these flags and this descriptor.
fn listed(bytes: &Range<u64>, flags: u32, descriptor: u32) -> u32 {
    let size = (bytes.end - bytes.start) as usize;
    query::pageinit_region_intersects(bytes.start, size, flags as c_ulong, descriptor as c_ulong)
        as u32
}

/// The same for soft-reserved memory, such as CXL, which has a tree of its own.
fn soft_reserved(bytes: &Range<u64>) -> u32 {
    let size = (bytes.end - bytes.start) as usize;
    query::pageinit_region_is_soft_reserved(bytes.start, size) as u32
}

fn is_unlisted(bytes: &Range<u64>) -> bool {
    listed(bytes, bindings::IORESOURCE_MEM, bindings::IORES_DESC_NONE) == bindings::REGION_DISJOINT
        && soft_reserved(bytes) == bindings::REGION_DISJOINT
}

fn has_ram(bytes: &Range<u64>) -> bool {
    listed(
        bytes,
        bindings::IORESOURCE_SYSTEM_RAM,
        bindings::IORES_DESC_NONE,
    ) != bindings::REGION_DISJOINT
}

/// Whether what `lookup` finds covers `bytes`. A lookup overlooks holes, so the
/// start of each subsection is asked for too.
fn covers(bytes: &Range<u64>, lookup: impl Fn(&Range<u64>) -> u32) -> bool {
    let found = |part: &Range<u64>| lookup(part) == bindings::REGION_INTERSECTS;
    if !found(bytes) || !found(&(bytes.end - 1..bytes.end)) {
        return false;
    }
    for start in bytes.clone().step_by(SUBSECTION as usize) {
        machine::cond_resched();
        if !found(&(start..start + 1)) {
            return false;
        }
    }
    true
}

/// The addresses at which memory can be added.
pub(super) fn pluggable() -> Range<u64> {
    query::pageinit_pluggable_start()..query::pageinit_pluggable_last().saturating_add(1)
}

impl Claim {
    /// Claims `size` bytes that nothing lists, in whole sections, such that the
    /// start plus `margin` is a multiple of `align`.
    pub(crate) fn anywhere(size: u64, align: u64, margin: u64) -> Result<Self, Refusal> {
        let size = size.next_multiple_of(SECTION);
        let step = align.max(SECTION).max(1 << 30);
        let kernel = query::pageinit_init_task_pfn() as u64 * PAGE_SIZE;
        let slots = (kernel.max(PLATFORM_DEVICES.end) + margin).div_ceil(step)
            ..(pluggable().end.saturating_sub(size) + margin) / step;
        for index in slots.clone() {
            machine::cond_resched();
            // x86 keeps the top clear of hotplug. On arm64 a high mapping would raise
            // `max_pfn` for good.
            let slot = if cfg!(CONFIG_X86_64) {
                slots.start + (slots.end - 1 - index)
            } else {
                index
            };
            let start = slot * step - margin;
            let bytes = start..start + size;
            if is_unlisted(&bytes) {
                return Self::request(bytes);
            }
        }
        Err(refusal!(
            Range,
            "size {} finds no room in the physical address space",
            Size(size)
        ))
    }

    /// Claims exactly `bytes`. With `backed`, they must be known to be memory.
    pub(crate) fn at(bytes: Range<u64>, backed: bool, bare_metal: bool) -> Result<Self, Refusal> {
        let base = bytes.start;
        ensure!(!has_ram(&bytes), Busy, "base {base:#x} overlaps System RAM");
        let room = pluggable();
        ensure!(
            room.start <= base && bytes.end <= room.end,
            Range,
            "base {base:#x} and size reach outside the physical address space, which ends at {:#x}",
            room.end
        );
        let is_all = |kind| covers(&bytes, |part| listed(part, bindings::IORESOURCE_MEM, kind));
        let memory = is_all(bindings::IORES_DESC_PERSISTENT_MEMORY)
            || is_all(bindings::IORES_DESC_PERSISTENT_MEMORY_LEGACY)
            || covers(&bytes, soft_reserved);
        // On bare metal, reserved ranges also hold the firmware's own data.
        let reserved = !bare_metal && is_all(bindings::IORES_DESC_RESERVED);
        ensure!(
            memory || reserved || is_unlisted(&bytes),
            Busy,
            "base {base:#x} overlaps a claimed device or firmware's memory, or runs past the end of its memory"
        );
        ensure!(
            memory
                || base >= PLATFORM_DEVICES.end
                || (reserved && bytes.end <= PLATFORM_DEVICES.start),
            Busy,
            "base {base:#x} is below 4G and is not memory, so devices may answer there"
        );
        let mut claim = Self::request(bytes)?;
        ensure!(
            !backed || memory || (reserved && claim.answers()),
            Missing,
            "no memory answers at base {base:#x}; name persistent or soft-reserved memory"
        );
        claim.backed = backed;
        Ok(claim)
    }

    fn request(bytes: Range<u64>) -> Result<Self, Refusal> {
        let base = bytes.start;
        let sections = base / EXCLUSIVE * EXCLUSIVE..bytes.end.next_multiple_of(EXCLUSIVE);
        ensure!(
            !has_ram(&sections),
            Busy,
            "base {base:#x} shares {EXCLUSIVE_NAME} with System RAM"
        );
        let root = &raw mut bindings::iomem_resource;
        let name = c"pageinit".as_char_ptr();
        // SAFETY: The name is static, and the resource is released before unloading.
        let resource = unsafe { bindings::__request_region(root, base, bytes.end - base, name, 0) };
        ensure!(
            !resource.is_null(),
            Busy,
            "base {base:#x} overlaps a claimed device"
        );
        // INVARIANT: The last condition is checked before it is returned.
        let claim = Self {
            bytes,
            backed: false,
            taken_start: Atomic::new(0),
            taken_end: Atomic::new(0),
        };
        let pfns = Pfn::new(sections.start / PAGE_SIZE)..Pfn::new(sections.end / PAGE_SIZE);
        let used = pfns
            .every(SECTION_PAGES)
            .any(|pfn| query::pageinit_valid_section(pfn.raw()));
        ensure!(
            !used,
            Busy,
            "base {base:#x} shares {EXCLUSIVE_NAME} with another mapping"
        );
        Ok(claim)
    }

    /// Whether a word in each section keeps what is written. A reserved range can
    /// be RAM that the kernel was told to leave, or nothing at all.
    fn answers(&self) -> bool {
        let starts = self.bytes.clone().step_by(SECTION as usize);
        for address in Iterator::chain(starts, [self.bytes.end - PAGE_SIZE]) {
            machine::cond_resched();
            let size = PAGE_SIZE as usize;
            let flags = bindings::MEMREMAP_WB as c_ulong;
            // SAFETY: The range is ours, and no device's.
            let word = unsafe { bindings::memremap(address, size, flags) }.cast::<u64>();
            if word.is_null() {
                return false;
            }
            // SAFETY: It is mapped, and its owner allowed it to be overwritten.
            let swap = |new| unsafe {
                let old = word.read_volatile();
                word.write_volatile(new);
                old
            };
            let old = swap(0);
            let kept = swap(!0) == 0 && swap(old) == !0;
            // SAFETY: It was mapped above, and is not used again.
            unsafe { bindings::memunmap(word.cast()) };
            if !kept {
                return false;
            }
        }
        true
    }

    /// Its addresses.
    pub(crate) fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// Gives `part` out for a mapping, unless it is not ours, or is not wholly below or above
    /// all that has been given out. So no address is given out twice.
    pub(super) fn take(&self, part: &Range<u64>) -> bool {
        if part.is_empty() || part.start < self.bytes.start || self.bytes.end < part.end {
            return false;
        }
        let end = self.taken_end.load(Relaxed);
        if part.start < end {
            let start = self.taken_start.load(Relaxed);
            return part.end <= start
                && self.taken_start.cmpxchg(start, part.start, Relaxed).is_ok();
        }
        if self.taken_end.cmpxchg(end, part.end, Relaxed).is_err() {
            return false;
        }
        if end == 0 {
            self.taken_start.store(part.start, Relaxed);
        }
        true
    }

    /// Whether it is memory that may be overwritten.
    pub(super) fn is_backed(&self) -> bool {
        self.backed
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Range { start, end } = self.bytes;
        // SAFETY: By the invariant, this is a region that we requested.
        unsafe {
            bindings::__release_region(&raw mut bindings::iomem_resource, start, end - start)
        };
    }
}

#[cfg(has_kunit_tests)]
#[kunit_tests(pageinit_claim)]
mod tests {
    use super::*;

    fn cause(claim: Result<Claim, Refusal>) -> Option<Cause> {
        claim.err().map(|refusal| refusal.cause())
    }

    #[test]
    fn a_claim_is_exclusive_until_dropped() -> Result {
        let claim = Claim::anywhere(SECTION, 1 << 30, 0).map_err(|_| ENOSPC)?;
        let bytes = claim.bytes();
        assert_eq!(bytes.start % (1 << 30), 0);
        assert_eq!(
            cause(Claim::at(bytes.clone(), false, false)),
            Some(Cause::Busy)
        );
        drop(claim);
        assert_eq!(
            cause(Claim::at(bytes.clone(), true, false)),
            Some(Cause::Missing)
        );
        assert_eq!(cause(Claim::at(bytes, false, false)), None);
        Ok(())
    }

    #[test]
    fn no_part_is_given_out_twice() -> Result {
        let claim = Claim::anywhere(3 * SECTION, SECTION, 0).map_err(|_| ENOSPC)?;
        let base = claim.bytes().start;
        let take = |first, end| claim.take(&(base + first * SECTION..base + end * SECTION));
        assert!(take(1, 2));
        assert!(!take(1, 2) && !take(0, 3) && !take(2, 4));
        assert!(take(0, 1) && take(2, 3));
        assert!(!take(0, 1) && !take(2, 3));
        Ok(())
    }

    #[test]
    fn ram_is_refused() {
        let ram = query::pageinit_init_task_pfn() as u64 * PAGE_SIZE;
        assert_eq!(
            cause(Claim::at(ram..ram + SECTION, false, false)),
            Some(Cause::Busy)
        );
    }
}
