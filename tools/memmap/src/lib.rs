// SPDX-License-Identifier: GPL-2.0

//! The module's `src/memmap/`, built for user space.

#![no_std]

extern crate alloc;

#[path = "../../../src/memmap/mod.rs"]
mod memmap;
pub mod option;

use alloc::string::String as Message;
use core::sync::atomic::{AtomicU64, Ordering};
pub use memmap::*;

include!("atomic_word.rs");

impl From<Refusal> for pageinit_failure::Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal.cause() {
            Cause::Fault => Self::unable(refusal),
            _ => Self::refused(refusal),
        }
    }
}
