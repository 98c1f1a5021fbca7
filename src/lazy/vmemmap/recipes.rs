// SPDX-License-Identifier: GPL-2.0

//! What the `struct page`s of a lazy range hold.

#![forbid(unsafe_code)]

use crate::{
    fill::{write, Pfn, Pfns, Run, Stores},
    lazy::states::idle::Significant,
    sys::{
        compat,
        constants::{INDEX, STALE_FLAGS},
        mm::layout::{RawPage, Recipe, OFFSETS},
    },
};
use core::ops::Range;
use kernel::prelude::*;

/// The way by which a driver's pages come into use. It decides which hooks a range needs, and
/// what reclaim may take for idle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Users {
    /// The faults of `fs/dax.c`, through `dax_direct_access()`.
    Files,
    /// The faults of device-dax, through `dax_pgoff_to_phys()`.
    DeviceDax,
    /// The driver touches its `struct page`s unannounced.
    Driver,
}

/// The recipes of a range, each with the PFNs that it is for.
pub(crate) struct Recipes {
    /// For the pages that hold an altmap. Those before them are never initialized.
    pub(crate) altmap: Option<(Range<Pfn>, KBox<Recipe>)>,
    /// For all later ones.
    pub(crate) data: (Range<Pfn>, KBox<Recipe>),
}

impl Recipes {
    /// Writes `run` by the recipes, or `instead` of each by that one.
    pub(super) fn write(
        &self,
        run: &mut Run<'_, RawPage>,
        stores: Stores<'_>,
        instead: Option<&Recipe>,
    ) {
        for (pfns, recipe) in Iterator::chain(self.altmap.iter(), [&self.data]) {
            write::stream_to(run.part(pfns.numbers()), instead.unwrap_or(recipe), stores);
        }
    }
}

/// The bits in which an idle `struct page` must equal its recipe.
///
/// The others are left over from its last use. They are either written again before the next, or
/// only hints. That was read in the source of the tested series, so elsewhere every bit counts.
pub(super) fn significant(users: Users) -> Significant<RawPage> {
    let all = RawPage::default().map(|_| u64::MAX);
    let mut head = all;
    if users != Users::Driver && compat::is_tried() {
        head[OFFSETS.flags / 8] &= !STALE_FLAGS;
        match users {
            // Fields of a large folio's tails stay here when it is taken apart.
            Users::Files => head[OFFSETS.zone_device_data / 8] = 0,
            // Each fault sets both if `mapping` is null, and nothing clears them.
            _ => (head[OFFSETS.mapping / 8], head[INDEX as usize / 8]) = (0, 0),
        }
    }
    Significant { head, tail: all }
}
