// SPDX-License-Identifier: GPL-2.0

//! Kernels, the QEMU guests that boot them, and what this machine lacks for that.
//!
//! [`Options::kernels`] resolves each `--kernel`, setting it up if need be.
//! [`Guest::new`] settles the clock, and each [`Guest::run`] carries out
//! one [`Boot`]. Progress goes to standard error.

pub mod agent;
mod boot;
pub mod checks;
mod clock;
mod config;
mod console;
mod guest;
mod initramfs;
pub mod interrupt;
mod kernel;
mod kvm;
mod machine;
mod nvdimm;
mod options;
mod placement;
mod project;
mod qemu;
mod session;
mod types;
mod wire;

use pageinit_failure::{Context, Failure, Result};

pub use boot::{Boot, Module};
pub use clock::Clock;
pub use config::{Arch, Config, Need};
pub use guest::{vm, Guest};
pub use kernel::Kernel;
pub use options::{Accel, FileCopy, Options};
pub use project::cache;
pub use types::{Member, Types};
