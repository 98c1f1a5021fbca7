// SPDX-License-Identifier: GPL-2.0

//! The raw interfaces that only the benchmark needs.

pub(crate) mod boot_pages;
pub(crate) mod claim;
pub(crate) mod extents;
pub(crate) mod gup;
pub(crate) mod memory;
pub(crate) mod pagemap;
#[cfg(CONFIG_X86_64)]
mod share;
