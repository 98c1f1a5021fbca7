// SPDX-License-Identifier: GPL-2.0

//! The `pageinit` command.

fn main() -> std::process::ExitCode {
    pageinit::main().into()
}
