// SPDX-License-Identifier: GPL-2.0

//! Pages, page tables and pagemaps.

pub(crate) mod address_spaces;
pub(crate) mod dax_file;
pub(crate) mod frames;
pub(crate) mod inodes;
pub(crate) mod layout;
pub(crate) mod memory_type;
pub(crate) mod oom;
pub(crate) mod owner;
pub(crate) mod pageblock;
pub(crate) mod pagemaps;
pub(crate) mod present;
pub(crate) mod rmap;
pub(crate) mod shrinker;
pub(crate) mod tables;
pub(crate) mod walkers;
