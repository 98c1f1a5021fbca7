// SPDX-License-Identifier: GPL-2.0

//! Every difference between versions of Linux that the Rust code has to know.
//!
//! Two more are found out rather than known: whether `constants.c` compiles with the
//! fields of `struct page`, and in `tables` who owns a page of shared tails.

use super::constants::{NOT_SUPPORTED, VERSION_MAJOR, VERSION_PATCHLEVEL};
use core::borrow::Borrow;
use kernel::prelude::*;

/// The series on which the module's tests have passed.
const TRIED: [(u64, u64); 2] = [(7, 2), (7, 3)];

/// Whether this kernel is of one of them.
pub(crate) fn is_tried() -> bool {
    TRIED.contains(&(VERSION_MAJOR, VERSION_PATCHLEVEL))
}

/// Linux 7.2 lends the value of a module parameter, and 7.3 returns it.
pub(crate) fn parameter(value: impl Borrow<u32>) -> u32 {
    *value.borrow()
}

/// `EOPNOTSUPP`, for which Linux 7.2's kernel crate has no name.
pub(super) fn not_supported() -> Error {
    Error::from_errno(-(NOT_SUPPORTED as c_int))
}
