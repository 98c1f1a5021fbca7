// SPDX-License-Identifier: GPL-2.0

//! The `pageinit` command.

use pageinit::memory::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> std::process::ExitCode {
    pageinit::main().into()
}
