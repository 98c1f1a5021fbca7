// SPDX-License-Identifier: GPL-2.0

//! Decides how a request is mapped, and refuses it while nothing has changed.

#![forbid(unsafe_code)]

use crate::{
    bench::raw::{
        claim::{Claim, EXCLUSIVE, SECTION},
        memory::available_memory,
        pagemap::{Spec, HAS_PRIVATE},
    },
    request::{
        geometry::{Map, Mode, Sharing, SUBSECTION},
        NamespaceRequest,
    },
    sys::{
        compat, machine,
        mm::{
            layout::{
                MAX_FOLIO_ORDER, OFFSETS, PAGE_SIZE, SECTIONS, SHARES_TAILS, STRUCT_PAGE_SIZE,
                TABLE_ENTRIES,
            },
            memory_type::MemoryType,
        },
    },
    text::{
        refusal::{ensure, refusal, Cause, Refusal},
        Size,
    },
};
use core::ops::Range;
use kernel::prelude::*;

/// Bytes that one PMD entry maps.
const HUGE: u64 = TABLE_ENTRIES * PAGE_SIZE;

/// Free memory that a namespace leaves alone, beside a sixteenth of its own.
const RESERVE: u64 = 32 << 20;

/// Why something cannot be had here.
pub(crate) struct Obstacle {
    /// As `info` names it.
    pub(crate) token: &'static str,
    /// As a refusal explains it.
    words: &'static str,
}

/// Why `layout=shared` cannot be had here, if it cannot.
pub(crate) const fn no_shared_layout() -> Option<Obstacle> {
    if !OFFSETS.tail_mask {
        Some(Obstacle {
            token: "tails-hold-head",
            words: "each tail holds its head's address, \
                    which rules out sharing between compound pages",
        })
    } else if !cfg!(CONFIG_X86_64) || !SHARES_TAILS {
        Some(Obstacle {
            token: "architecture",
            words: "it needs an x86-64 kernel that shares tails",
        })
    } else if !compat::CAN_WRITE_TABLES {
        Some(Obstacle {
            token: "helper",
            words: "the module cannot write this kernel's page tables",
        })
    } else {
        None
    }
}

/// The way in which a request is mapped.
#[derive(Clone, Copy)]
pub(super) struct Mapping {
    /// The type that the kernel maps.
    pub(super) memory: MemoryType,
    /// The type that its routine is then shown, if that is another.
    pub(super) stand_in: Option<MemoryType>,
    /// Whether neighbouring `struct page`s are watched.
    pub(super) guard: bool,
    bare_metal: bool,
    request: NamespaceRequest,
    order: u32,
    altmap: u64,
}

impl Mapping {
    /// On bare metal, addresses with no memory behind them are kept out of the
    /// linear mapping, where the CPU could touch them speculatively.
    pub(super) fn new(request: NamespaceRequest, bare_metal: bool) -> Result<Self, Refusal> {
        let geometry = request.geometry;
        let wanted = match geometry.mode {
            Mode::Fsdax => MemoryType::Fsdax,
            Mode::Devdax => MemoryType::Devdax,
            Mode::Hugetlb | Mode::Ordinary if !HAS_PRIVATE && !bare_metal => MemoryType::Fsdax,
            Mode::Private | Mode::Hugetlb | Mode::Ordinary => MemoryType::Private,
        };
        let memory = match (bare_metal, geometry.map) {
            (true, Map::Mem) => MemoryType::Private,
            _ => wanted,
        };
        ensure!(
            HAS_PRIVATE || memory != MemoryType::Private,
            Unsupported,
            "a range with no linear mapping needs CONFIG_DEVICE_PRIVATE, which this kernel lacks"
        );
        let order = if geometry.mode.is_device() {
            geometry.order(PAGE_SIZE)
        } else {
            0
        };
        ensure!(
            order <= MAX_FOLIO_ORDER,
            Unsupported,
            "this kernel has no folios as large as align {}",
            Size(geometry.align)
        );
        if let (Sharing::Shared, Some(obstacle)) = (geometry.layout, no_shared_layout()) {
            return Err(refusal!(
                Unsupported,
                "layout=shared is not possible on this kernel: {}",
                obstacle.words
            ));
        }

        // A range of our own choosing starts at a section.
        let start = request.base.unwrap_or(0);
        SECTIONS.check(&(start..start + geometry.size))?;

        let altmap = altmap_bytes(&request)?;
        Ok(Self {
            memory,
            stand_in: (memory != wanted).then_some(wanted),
            guard: request.guard.unwrap_or(machine::SANITIZED),
            bare_metal,
            request,
            order,
            altmap,
        })
    }

    /// About how much RAM it takes: `struct page`s, and the tables for them and for
    /// the linear mapping.
    fn ram(&self) -> u64 {
        let size = self.request.geometry.size;
        let vmemmap = size / PAGE_SIZE * STRUCT_PAGE_SIZE;
        let struct_pages = match self.altmap {
            0 if SHARES_TAILS && self.order > 0 => {
                vmemmap.min((size / PAGE_SIZE >> self.order) * 2 * PAGE_SIZE)
            }
            0 => vmemmap,
            _ => 0,
        };
        // arm64, and debugging options, map every page of the linear mapping singly.
        let singly = cfg!(any(CONFIG_ARM64, CONFIG_DEBUG_PAGEALLOC));
        let linear = match self.memory {
            MemoryType::Private => 0,
            _ if singly => size / TABLE_ENTRIES,
            _ => size / TABLE_ENTRIES / TABLE_ENTRIES,
        };
        struct_pages + vmemmap / TABLE_ENTRIES + linear
    }

    /// Refuses it unless it fits once `released` bytes have been given back. The
    /// kernel warns when it runs out of memory half-way.
    pub(super) fn check_memory(&self, released: u64) -> Result<(), Refusal> {
        let needed = self.ram() + self.ram() / 16 + RESERVE;
        let available = available_memory() + released;
        ensure!(
            needed <= available,
            NoMemory,
            "the struct pages of size {} will not fit in free memory: {} MiB are needed, {} MiB available",
            Size(self.request.geometry.size),
            needed >> 20,
            available >> 20
        );
        Ok(())
    }

    /// Room on each side for guards, in a range of our own choosing.
    fn margin(&self) -> u64 {
        match self.request.base {
            None if self.guard => SECTION,
            _ => 0,
        }
    }

    /// Claims its addresses.
    pub(super) fn claim(&self) -> Result<Claim, Refusal> {
        let geometry = self.request.geometry;
        match self.request.base {
            Some(base) => Claim::at(base..base + geometry.size, self.altmap > 0, self.bare_metal),
            None => Claim::anywhere(
                geometry.size + 2 * self.margin(),
                geometry.grain(),
                self.margin(),
            ),
        }
    }

    /// Claims `bytes` for a guard beside a range that the user named, if the user
    /// asked for guards too and they are free.
    pub(super) fn claim_beside(&self, bytes: Range<u64>) -> Option<Claim> {
        if self.request.guard != Some(true) {
            return None;
        }
        Claim::at(bytes, false, self.bare_metal).ok()
    }

    /// What to map within that claim.
    pub(super) fn spec(&self, claim: &Claim) -> Spec {
        let base = claim.bytes().start + self.margin();
        Spec {
            bytes: base..base + self.request.geometry.size,
            memory: self.memory,
            order: self.order,
            altmap_pages: self.altmap / PAGE_SIZE,
            stand_in: self.stand_in,
        }
    }
}

/// The refusal for a range that the kernel did not map.
pub(super) fn not_mapped(error: Error) -> Refusal {
    match error {
        ENOMEM => refusal!(NoMemory, "out of memory while mapping the range"),
        _ => refusal!(
            Busy,
            "the kernel would not map the range: errno {}",
            -error.to_errno()
        ),
    }
}

/// The bytes at the start of the range that hold its `struct page`s.
fn altmap_bytes(request: &NamespaceRequest) -> Result<u64, Refusal> {
    let geometry = request.geometry;
    let (Map::Dev, Some(base)) = (geometry.map, request.base) else {
        return Ok(0);
    };
    // Whole sections are mapped with huge pages, which must be aligned.
    let struct_pages = geometry.size / PAGE_SIZE * STRUCT_PAGE_SIZE;
    let ragged = base % SECTION != 0 || EXCLUSIVE != SECTION;
    let slack = if ragged && HUGE == SUBSECTION {
        2 * HUGE
    } else {
        0
    };
    let altmap = (struct_pages + slack).next_multiple_of(geometry.grain());
    ensure!(
        altmap < geometry.size,
        Invalid,
        "size {} is too small: with map=dev its own struct pages take {}",
        Size(geometry.size),
        Size(altmap)
    );
    Ok(altmap)
}
