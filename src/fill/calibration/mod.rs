// SPDX-License-Identifier: GPL-2.0

//! Times fills, and finds the fastest for a machine.

pub mod auto;
#[cfg(pageinit_bench)]
mod choose;
pub mod cpu_order;
pub mod race;
#[cfg(pageinit_bench)]
pub mod round;
pub mod sort;
