// SPDX-License-Identifier: GPL-2.0

//! The states of a lazy range. They are free of the kernel crate, so that loom can run them.

pub mod idle;
pub mod section;
pub mod windows;
