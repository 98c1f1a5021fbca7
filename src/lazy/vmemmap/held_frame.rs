// SPDX-License-Identifier: GPL-2.0

//! Looks into a frame through the linear mapping, and so without a fault.

use super::{lru::Listed, marks::Marks};
use crate::{
    fill::{Pfn, Pfns},
    lazy::states::idle::Significant,
    sys::{
        constants::INDEX,
        mm::{
            frames::Reference,
            layout::{pfn_to_page, RawPage, Recipe, OFFSETS, PAGE_SIZE, PFNS_IN_PAGE},
        },
        query,
    },
};
use core::{marker::PhantomData, mem::ManuallyDrop};

/// A frame that the holder of a section has found in it.
///
/// # Invariants
///
/// A PTE has it, and a reference to it, for `'a`. If `is_listed`, it is a frame of a cache.
#[derive(Clone, Copy)]
pub(super) struct HeldFrame<'a> {
    frame: Pfn,
    is_listed: bool,
    held: PhantomData<&'a ()>,
}

/// Where the linear mapping shows the `struct page`s in `frame`.
#[inline]
pub(super) fn struct_pages(frame: Pfn) -> *mut RawPage {
    query::pageinit_pfn_to_virt(frame.raw()).cast()
}

/// The `struct page`s in a frame, which may be changing.
#[derive(Clone, Copy)]
pub(super) struct Pages<'a>(*const RawPage, PhantomData<&'a ()>);

impl Pages<'_> {
    #[inline(always)]
    fn read<T>(self, position: u64, offset: usize) -> T {
        let byte = (position as usize * size_of::<RawPage>() + offset) % PAGE_SIZE as usize;
        // SAFETY: It is aligned, and within a frame that is held. Both callers read integers.
        unsafe {
            self.0
                .cast::<T>()
                .add(byte / size_of::<T>())
                .read_volatile()
        }
    }

    /// The word at `offset` from the start of one of them. A field of a large folio lies in a later one.
    #[inline(always)]
    pub(super) fn word(self, position: u64, offset: usize) -> u64 {
        self.read(position, offset)
    }

    /// The same for a count.
    #[inline(always)]
    pub(super) fn count(self, position: u64, offset: usize) -> i32 {
        self.read(position, offset)
    }

    /// Whether the count at `offset` is `expected` in all of them.
    #[inline(always)]
    pub(super) fn all_count(self, offset: usize, expected: i32) -> bool {
        (0..PFNS_IN_PAGE).all(|position| self.count(position, offset) == expected)
    }

    /// Whether any names a file or, if `index` can be trusted, counts the entries of several.
    #[inline]
    pub(super) fn have_entries(self, trusts_index: bool) -> bool {
        let mask = if trusts_index { u64::MAX } else { 0 };
        let index = |position| self.word(position, INDEX as usize) & mask;
        (0..PFNS_IN_PAGE)
            .any(|position| self.word(position, OFFSETS.mapping) | index(position) != 0)
    }

    /// Whether the first is part of a compound page.
    pub(super) fn is_compound(self) -> bool {
        self.word(0, OFFSETS.flags) & OFFSETS.head != 0
            || self.word(0, OFFSETS.compound_info) & 1 != 0
    }

    /// Whether they follow `recipe`, as those from `pfn` on.
    pub(super) fn follow(
        self,
        pfn: Pfn,
        recipe: &Recipe,
        order: u32,
        bits: &Significant<RawPage>,
    ) -> bool {
        let word = |position: u64, index: usize| {
            // SAFETY: `follow` asks only for words of these `struct page`s, which fill the frame.
            unsafe {
                self.0
                    .add(position as usize)
                    .cast::<u64>()
                    .add(index)
                    .read_volatile()
            }
        };
        bits.follow(recipe, order, pfn.block(PFNS_IN_PAGE).numbers(), word)
    }
}

impl<'a> HeldFrame<'a> {
    /// # Safety
    ///
    /// The invariants hold.
    #[inline]
    pub(super) unsafe fn new(frame: Pfn, is_listed: bool) -> Self {
        Self {
            frame,
            is_listed,
            held: PhantomData,
        }
    }

    pub(super) fn pfn(self) -> Pfn {
        self.frame
    }

    #[inline]
    pub(super) fn pages(self) -> Pages<'a> {
        Pages(struct_pages(self.frame), PhantomData)
    }

    /// Only a frame of a cache has these.
    #[inline]
    pub(super) fn marks(self) -> Option<Marks<'a>> {
        if !self.is_listed {
            return None;
        }
        // SAFETY: By the invariants.
        Some(unsafe { Marks::of(pfn_to_page(self.frame)) })
    }

    /// Its place in the lists.
    ///
    /// # Safety
    ///
    /// Its range is still a cache, and the caller holds the lists while the result is used.
    pub(super) unsafe fn listed(self) -> Listed {
        // SAFETY: Each frame of a cache is added while its section is held.
        unsafe { Listed::of(self.frame) }
    }

    #[inline]
    fn reference(self) -> ManuallyDrop<Reference> {
        // SAFETY: It borrows the reference of the PTE, and is not dropped.
        ManuallyDrop::new(unsafe { Reference::from_pfn(self.frame) })
    }

    /// One more reference to it.
    #[inline]
    pub(super) fn share(self) -> Reference {
        Reference::clone(&self.reference())
    }

    /// Whether anything but one PTE has it.
    pub(super) fn is_shared(self) -> bool {
        self.reference().count_exceeds(1)
    }
}
