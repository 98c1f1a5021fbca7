// SPDX-License-Identifier: GPL-2.0

//! Where things are in a `struct page`.

#![forbid(unsafe_code)]

/// Byte offsets, flag bits and constants of one kernel's `struct page`s.
///
/// The module takes them from the target kernel's headers. Only `slow` needs
/// them: the other methods learn a [`Recipe`](super::Recipe) from real pages.
#[derive(Clone, Copy, Debug)]
pub struct PageOffsets {
    /// Whether the offsets could be found. If not, they are all zero.
    pub known: bool,
    /// `flags`.
    pub flags: usize,
    /// `lru`, a list head.
    pub lru: usize,
    /// `compound_info`.
    pub compound_info: usize,
    /// The folio's `pgmap`.
    pub pgmap: usize,
    /// `zone_device_data`.
    pub zone_device_data: usize,
    /// `mapping`.
    pub mapping: usize,
    /// `_mapcount`.
    pub mapcount: usize,
    /// `_refcount`.
    pub refcount: usize,
    /// The last CPU and PID, with its value at reset: in `flags`, unless it has
    /// a 32-bit field of its own at this offset.
    pub last_cpupid: (Option<usize>, u64),
    /// The zone in `flags`.
    pub zone: Bits,
    /// The node in `flags`.
    pub node: Bits,
    /// `PG_reserved`, as a mask.
    pub reserved: u64,
    /// `PG_head`, as a mask.
    pub head: u64,
    /// What a tail has for `mapping`.
    pub tail_mapping: u64,
    /// Whether `compound_info` holds a mask rather than the head's address.
    pub tail_mask: bool,
    /// Whether a head is prepared after its first tail, so that the later ones overwrite its fields.
    pub early_head: bool,
    /// The fields that a large folio keeps in its first tails.
    pub folio: Folio,
}

/// A field of `flags`.
#[derive(Clone, Copy, Debug)]
pub struct Bits {
    /// Its mask, before shifting.
    pub mask: u64,
    /// Its lowest bit.
    pub shift: u32,
}

impl Bits {
    /// `flags` with this field set to `value`.
    pub fn set(self, flags: u64, value: u64) -> u64 {
        (flags & !(self.mask << self.shift)) | ((value & self.mask) << self.shift)
    }

    /// This field of `flags`.
    pub fn get(self, flags: u64) -> u64 {
        (flags >> self.shift) & self.mask
    }
}

/// Byte offsets from the head. A field that is configured out is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Folio {
    /// `_flags_1`, whose low byte is the order.
    pub order: usize,
    /// `_nr_pages`.
    pub nr_pages: Option<usize>,
    /// `_large_mapcount`.
    pub large_mapcount: usize,
    /// `_nr_pages_mapped`.
    pub nr_pages_mapped: Option<usize>,
    /// `_entire_mapcount`.
    pub entire_mapcount: usize,
    /// `_pincount`.
    pub pincount: usize,
    /// `_mm_ids` and the two counts in `_mm_id_mapcount`.
    pub mm_ids: Option<(usize, usize)>,
    /// `_deferred_list`, a list head.
    pub deferred_list: usize,
}

/// What makes the `struct page`s of one range differ from those of another.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// The index of their zone.
    pub zone: u64,
    /// Their NUMA node.
    pub node: u64,
    /// Which initializer they are due.
    pub kind: Kind,
}

/// The kernel's initializers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `ZONE_DEVICE` pages.
    Device {
        /// The address of their `dev_pagemap`.
        pgmap: u64,
        /// Whether they start with a reference, as device-dax pages do.
        held: bool,
    },
    /// Tails of boot-time HugeTLB pages.
    Hugetlb,
    /// Plain RAM.
    Ordinary,
}
