// SPDX-License-Identifier: GPL-2.0

//! `struct page`s to write where there are no kernel headers to ask.

use pageinit_memmap::{
    offsets::{Bits, Folio},
    span::Shape,
    Geometry, Identity, Kind, Map, Mode, PageOffsets,
};

/// Bytes in a page.
pub const PAGE_SIZE: u64 = 4096;

/// The layout of Debian's x86-64 kernel, for `struct page`s of `words` words.
///
/// Seven words is that kernel without memory cgroups, and more than eight is one
/// whose last CPU and PID did not fit in the flags.
pub const fn layout(words: usize, tail_mask: bool) -> PageOffsets {
    const CPUPID: u64 = (1 << 21) - 1;
    let tail = words * 8;
    PageOffsets {
        known: true,
        flags: 0,
        lru: 8,
        compound_info: 8,
        pgmap: 8,
        zone_device_data: 16,
        mapping: 24,
        mapcount: 48,
        refcount: 52,
        last_cpupid: match words {
            ..=8 => (None, CPUPID << 30),
            _ => (Some(64), CPUPID),
        },
        zone: Bits { mask: 7, shift: 51 },
        node: Bits {
            mask: 1023,
            shift: 54,
        },
        reserved: 1 << 13,
        head: 1 << 6,
        tail_mapping: 0xdead_0000_0000_0400,
        tail_mask,
        early_head: false,
        folio: Folio {
            order: tail,
            nr_pages: if words > 7 { Some(tail + 56) } else { None },
            large_mapcount: tail + 16,
            nr_pages_mapped: Some(tail + 20),
            entire_mapcount: tail + 24,
            pincount: tail + 28,
            mm_ids: Some((tail + 40, tail + 32)),
            deferred_list: 2 * tail + 16,
        },
    }
}

/// What the `struct page`s of `mode` are made from.
pub fn identity(mode: Mode) -> Identity {
    const ZONE_NORMAL: u64 = 2;
    const ZONE_DEVICE: u64 = 4;
    let device = Kind::Device {
        pgmap: 0xffff_8881_0234_5600,
        held: mode == Mode::Devdax,
    };
    let (zone, kind) = match mode {
        Mode::Hugetlb => (ZONE_NORMAL, Kind::Hugetlb),
        Mode::Ordinary => (ZONE_NORMAL, Kind::Ordinary),
        Mode::Fsdax | Mode::Devdax | Mode::Private => (ZONE_DEVICE, device),
    };
    Identity {
        zone,
        node: 0,
        kind,
    }
}

/// Which 64-byte `struct page`s an x86-64 kernel writes for `geometry`.
pub fn shape(geometry: &Geometry) -> Shape {
    match (geometry.mode, geometry.order(PAGE_SIZE), geometry.map) {
        (Mode::Hugetlb, order, _) => Shape::tails(order),
        (_, order @ 1.., Map::Mem) => Shape::shared(order, 2 * PAGE_SIZE / 64),
        (_, order, _) => Shape::whole(order),
    }
}
