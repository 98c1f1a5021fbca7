// SPDX-License-Identifier: GPL-2.0

//! End-to-end tests of the command, a topic a file.

mod built_in;
mod kvm;
mod lazy;
mod measure;
mod operator;
mod patches;
mod reclaim;
mod saved;
mod scan;
mod series;
mod set_up;
mod usage;
mod variants;
mod vm;

use pageinit_tests::case::Test;

/// Every suite, the slowest first.
pub const ALL: &[&[Test]] = &[
    built_in::TESTS,
    kvm::TESTS,
    measure::TESTS,
    lazy::TESTS,
    reclaim::TESTS,
    variants::TESTS,
    scan::TESTS,
    operator::TESTS,
    series::TESTS,
    vm::TESTS,
    patches::TESTS,
    saved::TESTS,
    set_up::TESTS,
    usage::TESTS,
];
