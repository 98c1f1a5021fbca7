// SPDX-License-Identifier: GPL-2.0

//! The tests, a topic a file.

mod adoption;
mod altmap;
mod cache;
mod dax;
mod devices;
mod drivers;
mod faults;
mod filesystems;
mod footprint;
mod harm;
mod here;
mod hook;
mod hugetlb;
mod interface;
mod kept;
mod kunit;
mod last;
mod lazy;
mod lazy_bytes;
mod memory_errors;
mod methods;
mod operating;
mod overcommit;
mod pieces;
mod pin;
mod placement;
mod race;
mod reclaim;
mod refusals;
mod sanitizer;
mod scale;
mod sections;
mod shortage;
mod stress;
mod threads;
mod tracers;

use pageinit_tests::case::Test;

/// Every suite, in the order in which they run.
pub const ALL: &[&[Test]] = &[
    kunit::TESTS,
    interface::TESTS,
    refusals::TESTS,
    // Under KASAN, a large namespace leaves page tables in most huge pages, and this needs them.
    scale::TESTS,
    pieces::TESTS,
    methods::TESTS,
    hugetlb::TESTS,
    footprint::TESTS,
    altmap::TESTS,
    pin::TESTS,
    hook::TESTS,
    filesystems::TESTS,
    dax::TESTS,
    lazy::TESTS,
    lazy_bytes::TESTS,
    overcommit::TESTS,
    drivers::TESTS,
    operating::TESTS,
    tracers::TESTS,
    devices::TESTS,
    // It needs the kernel's own bind, which warns once a shortage has fragmented RAM.
    adoption::TESTS,
    shortage::TESTS,
    reclaim::TESTS,
    cache::TESTS,
    kept::TESTS,
    race::TESTS,
    memory_errors::TESTS,
    sections::TESTS,
    threads::TESTS,
    placement::TESTS,
    harm::TESTS,
    here::TESTS,
    sanitizer::TESTS,
    faults::TESTS,
    stress::TESTS,
    last::TESTS,
];
