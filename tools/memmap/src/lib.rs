// SPDX-License-Identifier: GPL-2.0

//! The module's `src/memmap/`, built for user space.

#![no_std]

#[path = "../../../src/memmap/mod.rs"]
mod memmap;

pub use memmap::*;
