// SPDX-License-Identifier: GPL-2.0

//! The parsers of what is written to the module's files.

#![forbid(unsafe_code)]

#[cfg(pageinit_bench)]
mod benchmark;
pub mod geometry;
pub mod pieces;
pub mod preset;
#[cfg(pageinit_bench)]
pub mod sections;
pub mod setting;

#[cfg(pageinit_bench)]
pub use benchmark::*;
pub use setting::{parse_clear, HookRequest, Replacement, MAX_THREADS};
