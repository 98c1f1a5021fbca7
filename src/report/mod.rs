// SPDX-License-Identifier: GPL-2.0

//! What every file that the module shows is made of.

#![forbid(unsafe_code)]

pub(crate) mod output;
pub(crate) mod reason;
