// SPDX-License-Identifier: GPL-2.0

//! Leaves whole sections of a range's vmemmap unmapped, and writes each part when it is
//! first used. `docs/safety.md` has the argument for why that is sound.

mod bind;
mod entries;
mod faults;
mod hooks;
mod hotplug;
mod pages;
mod place;
mod range;
mod registry;
mod vmemmap;

pub(crate) use {
    bind::Proof,
    hooks::Hooks,
    range::{LazyRange, Shortage, Stores},
    registry::Registry,
};
