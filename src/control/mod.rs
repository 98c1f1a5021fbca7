// SPDX-License-Identifier: GPL-2.0

//! The module's interface: its files in sysfs and debugfs, and its parameters.

pub(crate) mod hook_files;
pub(crate) mod info;
pub(crate) mod numbers;
pub(crate) mod parameters;
#[cfg_attr(not(CONFIG_DEBUG_FS), allow(dead_code))]
pub(crate) mod writer;
