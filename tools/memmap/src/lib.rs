// SPDX-License-Identifier: GPL-2.0

//! The parts of the module that are free of the kernel crate, built for user space.

#![no_std]

extern crate alloc;

mod compose;
#[path = "../../../src/fill/mod.rs"]
pub mod fill;
pub mod option;
#[path = "../../../src/request/mod.rs"]
pub mod request;
mod slices;
#[path = "../../../src/lazy/states/mod.rs"]
pub mod states;
#[path = "../../../src/text/mod.rs"]
pub mod text;

/// What stands in for the module's `src/base/`.
mod base {
    pub use alloc::string::String as Message;
    use core::sync::atomic::{fence, AtomicU64, Ordering};

    include!("atomic_word.rs");
}

pub use fill::{calibration::*, *};
pub use request::geometry::{self, Geometry, Map, Mode, Sharing};
pub use request::{pieces, sections, setting};
pub use text::refusal::{self, Cause, Refusal};
pub use text::Named;

impl From<Refusal> for pageinit_failure::Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal.cause() {
            Cause::Fault => Self::unable(refusal),
            _ => Self::refused(refusal),
        }
    }
}
