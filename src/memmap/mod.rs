// SPDX-License-Identifier: GPL-2.0

//! Requests, geometry, templates and fills.
//!
//! Nothing here uses the kernel crate. Kbuild and cargo compile this same source,
//! so `pageinit native`, the property tests and the fuzzer run the module's own
//! code. It needs a [`Runtime`] for the fills, and from the including crate a string
//! type `Message` and an `AtomicWord`.
//!
//! Every mode is a [`Span`] of `struct page`s and a [`Recipe`] for them, so each
//! method is written once.

pub mod ages;
pub mod auto;
pub mod fill;
pub mod geometry;
pub mod idle;
pub mod layout;
pub mod lazy;
pub mod method;
pub mod pieces;
pub mod placement;
pub mod race;
pub mod recipe;
pub mod refusal;
pub mod request;
pub mod round;
pub mod run;
pub mod runtime;
pub mod sections;
pub mod setting;
mod slow;
pub mod sort;
pub mod span;
pub mod store;
mod stream;
mod template;
pub mod text;
pub mod traffic;
pub mod verify;

pub use self::{
    geometry::{Geometry, Map, Mode, Sharing},
    layout::{Identity, Kind, PageOffsets},
    method::{Choice, Method, Plan},
    recipe::Recipe,
    refusal::{Cause, Refusal},
    run::{Place, Run},
    runtime::{Runtime, Stopped},
    span::Span,
    store::{Filler, Store, Stores},
    text::Named,
};
