// SPDX-License-Identifier: GPL-2.0

//! Requests, geometry, templates and fills.
//!
//! Nothing here uses the kernel crate or allocates. Kbuild and cargo compile
//! this same source, so `pageinit native`, the property tests and the fuzzer
//! run the module's own code. What it needs from around it is a [`Host`].
//!
//! Every mode is a [`Span`] of descriptors and a [`Recipe`] for them, so each
//! method is written once.

// A refusal carries its sentence by value, since nothing here can allocate.
#![allow(clippy::result_large_err)]

pub mod auto;
pub mod fill;
pub mod geometry;
pub mod host;
pub mod layout;
pub mod method;
pub mod recipe;
pub mod refusal;
pub mod request;
pub mod round;
mod slow;
pub mod span;
pub mod store;
mod stream;
mod template;
pub mod text;
pub mod verify;

pub use self::{
    geometry::{Geometry, Map, Mode, Sharing},
    host::{Host, Stopped},
    layout::{Identity, Kind, Layout},
    method::{Choice, Method, Plan},
    recipe::Recipe,
    refusal::{Cause, Refusal},
    span::Span,
    store::{Filler, Store},
    text::Named,
};
