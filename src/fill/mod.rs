// SPDX-License-Identifier: GPL-2.0

//! Recipes, stores and calibration.
//!
//! Nothing here uses the kernel crate. Kbuild and cargo compile this same source, so
//! `pageinit native` and the property tests run the module's own code. It needs a [`Runtime`].
//!
//! Every mode is a [`Span`] of `struct page`s and a [`Recipe`] for them, so each
//! method is written once.

pub mod calibration;
mod entry;
mod instant;
pub mod method;
pub mod offsets;
pub mod pfn;
pub mod recipe;
pub mod run;
pub mod runtime;
mod slow;
pub mod span;
pub mod store;
mod stream;
mod template;
pub mod verify;
pub mod write;

pub use self::{
    entry::Entry,
    instant::{Delta, Instant},
    method::{Choice, Method, Plan},
    offsets::{Identity, Kind, PageOffsets},
    pfn::{Pfn, Pfns},
    recipe::Recipe,
    run::{Place, Run},
    runtime::{Runtime, Stopped},
    span::Span,
    store::{Filler, Store, Stores},
};
