// SPDX-License-Identifier: GPL-2.0

//! The module's own fills, on this CPU and in user space.

mod arena;
pub mod model;
mod options;
mod rounds;
pub mod runtime;
mod shortcut;

pub use options::Options;

use pageinit_failure::Result;
use pageinit_results::{Clock, Run};

const DIFFERENCES: &str = "This is the module's own fill code, built for user space. Unlike the \
    kernel build, it writes an anonymous mapping with the layout of Debian's x86-64 struct page, \
    saves no FPU state, never reschedules, and may use SSE in slow; template-flushcache calls an \
    out-of-line copy of its own, and every method is verified against slow.";

/// Measures what `options` ask for. The caller adds the environment.
///
/// `progress` gets the samples done and due, and returns `false` to stop; the run
/// is then partial. A failed verification ends the run, and shows in its row.
pub fn measure(options: &Options, progress: &mut dyn FnMut(u64, u64) -> bool) -> Result<Run> {
    let geometries = options.geometries()?;
    let candidates = options.candidates()?;
    let mut run = Run {
        command: "native".into(),
        label: "native".into(),
        clock: Clock::Native,
        unit: Clock::Native.unit(),
        notes: vec![DIFFERENCES.into()],
        ..Run::default()
    };
    let total = (geometries.len() * candidates.len()) as u64 * u64::from(options.rounds);
    let mut done = 0;
    run.partial = !progress(done, total);
    for geometry in &geometries {
        if run.partial {
            break;
        }
        let mut advance = || {
            done += 1;
            progress(done, total)
        };
        run.partial = !rounds::run(options, &candidates, geometry, &mut run, &mut advance)?;
    }
    Ok(run)
}
