// SPDX-License-Identifier: GPL-2.0

//! What goes into the frames of a lazy range.

#![forbid(unsafe_code)]

use super::{lru::Lru, recipes::Recipes};
use crate::{
    base::AtomicWord,
    fill::{Run, Stores},
    planted::Planted,
    sys::{
        constants::INDEX,
        mm::{
            frames::Reference,
            layout::{RawPage, Recipe},
        },
    },
};
use kernel::{
    prelude::*,
    sync::{Arc, SetOnce},
};

/// What a reader sees if there is no memory for it: one read-only page of idle `struct page`s, and
/// a table that maps nothing but that page.
pub(super) struct SharedPage {
    pub(super) page: Reference,
    pub(super) table: Reference,
}

/// What all sections of a range have in common.
pub(super) struct Contents {
    pub(super) recipes: SetOnce<Recipes>,
    /// Zeros, if the bind is proved. Old bytes could stand in for a store that we forgot.
    pub(super) zeros: SetOnce<KBox<Recipe>>,
    /// Whether they still go in first.
    pub(super) is_proving: AtomicWord,
    pub(super) shared_page: SetOnce<SharedPage>,
    /// Where the frames are listed, if the range is made to be a cache. Then they all come from the
    /// page allocator.
    pub(super) lru: Option<Arc<Lru>>,
}

impl Contents {
    pub(super) fn new(lru: Option<Arc<Lru>>) -> Self {
        Self {
            recipes: SetOnce::new(),
            zeros: SetOnce::new(),
            is_proving: AtomicWord::new(),
            shared_page: SetOnce::new(),
            lru,
        }
    }

    /// Writes `run`, if the recipes are known.
    pub(super) fn write(&self, run: &mut Run<'_, RawPage>, stores: Stores<'_>) {
        let Some(recipes) = self.recipes.as_ref() else {
            return;
        };
        if self.is_proving.load() != 0 {
            recipes.write(run, stores, self.zeros.as_ref().map(|zeros| &**zeros));
        }
        recipes.write(run, stores, None);
    }

    /// The same for memory that is about to be mapped.
    pub(super) fn prepare(&self, mut run: Run<'_, RawPage>, stores: Stores<'_>) {
        self.write(&mut run, stores);
        if Planted::WrongByte.is_on() {
            // The word after the index is of no use to an idle page.
            run.flip(INDEX as usize + 8, 1);
        }
    }
}
