// SPDX-License-Identifier: GPL-2.0

//! All that only measures: the test namespace, its rounds and footprint, and pins.
//!
//! Nothing else depends on it, and `make HOOK_ONLY=1` leaves it out.

mod bench_files;
mod calibrations;
mod footprint;
mod namespace;
mod pin;
mod raw;
mod rounds;
mod sample;
mod samples;
mod summary;
mod trial;

pub(crate) use bench_files::BenchFiles;
