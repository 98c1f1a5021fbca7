// SPDX-License-Identifier: GPL-2.0

//! What one boot runs, and what it needs.

use std::ffi::OsString;
use std::path::PathBuf;

/// What a guest has of `pageinit.ko`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Module {
    /// It is loaded before the NVDIMM drivers and the command.
    #[default]
    Loaded,
    /// It lies at `/pageinit.ko`, and `modprobe` finds it.
    Present,
    /// It is not even built, so the kernel need not load modules.
    Absent,
}

/// A command and what it needs of its guest. The user's options override or add to this.
#[derive(Clone, Debug, Default)]
pub struct Boot {
    /// The program and its arguments, passed verbatim. Empty for a shell.
    pub command: Vec<OsString>,
    /// The least RAM in bytes, unless `--memory` is given. Guests get 2 GiB anyway.
    pub memory: u64,
    /// The fewest CPUs, unless `--cpus` is given. Guests get two anyway, or one under `icount`.
    pub cpus: u32,
    /// The sizes of empty NVDIMMs, which come before the user's.
    pub pmem: Vec<u64>,
    /// The bytes of physical addresses that must stay free, for a test namespace.
    pub free_addresses: u64,
    /// Kernel arguments, which come before the user's.
    pub append: Vec<String>,
    /// Words for QEMU, which come before the user's.
    pub qemu: Vec<String>,
    /// A C file to build into the module, as its method `custom`.
    pub custom: Option<PathBuf>,
    /// What the guest has of the module.
    pub module: Module,
    /// Gives this process's standard input to the command, which otherwise reads nothing.
    pub stdin: bool,
}
