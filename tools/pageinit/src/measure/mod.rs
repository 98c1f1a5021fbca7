// SPDX-License-Identifier: GPL-2.0

//! Carries out a job on the running kernel, be it a guest's or, with `--here`, the user's.

mod bench;
mod boot_path;
mod footprint;
mod init_timer;
mod pin;
mod quiet;
mod rebind;

use std::time::{Duration, Instant};

use pageinit_results::Verify;

use crate::event::{Event, Sink};
use crate::failure::Result;
use crate::job::{Job, Shape};
use crate::record::Record;
use crate::system::environment;
use crate::system::provision::Region;

/// Why the kernel's work goes unverified outside the test namespace.
const OWN_REFERENCE: &str = "not verified, since it is the reference";

/// Does `job`, and tells `sink` everything about it, its outcome included.
pub fn run(job: &Job, sink: &mut dyn Sink) {
    sink.send(Event::Started(Box::new(environment::describe())));
    let outcome = quiet::wait(sink).and_then(|()| match job {
        Job::Bench(job) => bench::run(job, sink),
        Job::Rebind(job) => rebind::run(job, sink),
        Job::Footprint(shapes) => footprint::run(shapes, sink),
        Job::Pin(job) => pin::run(job, sink),
    });
    sink.send(Event::Ended(outcome.err()));
}

/// The request that maps `shape`, on the guest's NVDIMM if it needs memory behind it.
fn namespace_request(shape: &Shape) -> Result<String> {
    if !shape.needs_range() {
        return Ok(shape.request());
    }
    let base = Some(Region::find()?.vacate(shape.size)?);
    Ok(Shape {
        base,
        overwrite: true,
        ..shape.clone()
    }
    .request())
}

/// The `verify=` of a record.
fn verdict(record: &Record) -> Verify {
    match record.get("verify") {
        Some("pass") => Verify::Pass,
        Some("fail") => Verify::Fail,
        _ => Verify::Skipped,
    }
}

/// Calls `batch` with numbers of rounds that add up to `rounds`.
///
/// The module returns only when a request is done, and polling it would disturb the figures.
/// Short requests give progress, finished rounds to keep, and a prompt end after Ctrl-C.
fn in_batches(rounds: u64, mut batch: impl FnMut(u64) -> Result<()>) -> Result<()> {
    const BRIEF: Duration = Duration::from_millis(50);
    /// Lets the last batch's output leave the machine before the next is timed.
    const DRAIN: Duration = Duration::from_millis(5);
    const MOST: u64 = 256;

    let (mut left, mut size) = (rounds, 1);
    while left > 0 {
        crate::interrupt::check()?;
        std::thread::sleep(DRAIN);
        let (count, start) = (size.min(left), Instant::now());
        batch(count)?;
        left -= count;
        if start.elapsed() < BRIEF {
            size = (size * 2).min(MOST);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_start_small_and_add_up() {
        for rounds in [1, 2, 10, 1000] {
            let mut counts = Vec::new();
            let note = |count| {
                counts.push(count);
                Ok(())
            };
            in_batches(rounds, note).unwrap();
            assert_eq!((counts[0], counts.iter().sum::<u64>()), (1, rounds));
        }
    }
}
