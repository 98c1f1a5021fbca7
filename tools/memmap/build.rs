// SPDX-License-Identifier: GPL-2.0

//! Selects the module's code for benchmarks, as Kbuild does.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(pageinit_bench)");
    println!("cargo::rustc-cfg=pageinit_bench");
    println!("cargo::rerun-if-changed=build.rs");
}
