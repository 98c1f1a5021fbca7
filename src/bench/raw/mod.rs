// SPDX-License-Identifier: GPL-2.0

//! The raw interfaces that only the benchmark needs.

pub(super) mod boot_pages;
pub(super) mod claim;
pub(super) mod extents;
pub(super) mod gup;
pub(super) mod memory;
pub(super) mod pagemap;
#[cfg(CONFIG_X86_64)]
mod share;
