// SPDX-License-Identifier: GPL-2.0

//! Times fills, and finds the fastest for a machine.

pub mod auto;
pub mod cpu_order;
pub mod race;
pub mod round;
pub mod sort;
