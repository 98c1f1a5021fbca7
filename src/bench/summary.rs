// SPDX-License-Identifier: GPL-2.0

//! The `summary` file: the medians and ratios of `results`.

#![forbid(unsafe_code)]

use super::sample::RunSample;
use crate::{
    fill::{
        calibration::{round::Check, sort},
        Method,
    },
    report::output::Output,
    text::Named,
};
use core::fmt;
use kernel::prelude::*;

/// Displays a quotient with two decimals.
struct Quotient {
    dividend: u64,
    divisor: u64,
}

impl fmt::Display for Quotient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let divisor = self.divisor.max(1);
        let hundredths = (self.dividend.saturating_mul(100) + divisor / 2) / divisor;
        write!(f, "{}.{:02}", hundredths / 100, hundredths % 100)
    }
}

/// Samples are compared only if they have this in common.
fn setting(sample: &RunSample) -> impl Ord {
    (sample.geometry, sample.before, sample.cache)
}

/// Those of a setting that have this in common are one line. The baselines sort first.
fn contender(sample: &RunSample) -> impl Ord {
    (
        sample.method,
        sample.outcome.ran,
        sample.outcome.max_threads,
    )
}

fn ns(sample: &RunSample) -> u64 {
    sample.outcome.measurement.elapsed.as_nanos()
}

/// Of samples that are sorted by time.
fn median(line: &[&RunSample]) -> u64 {
    (ns(line[(line.len() - 1) / 2]) + ns(line[line.len() / 2])) / 2
}

fn verdict(line: &[&RunSample]) -> &'static str {
    let checks = || line.iter().map(|sample| sample.outcome.measurement.check);
    if checks().any(|check| matches!(check, Check::Fail(_))) {
        "fail"
    } else if checks().all(|check| check == Check::Pass) {
        "pass"
    } else {
        "skipped"
    }
}

/// Prints a line for each method in each setting.
pub(super) fn show(samples: &[(u32, RunSample)], out: &Output<'_>) -> Result {
    let mut sorted = KVVec::with_capacity(samples.len(), GFP_KERNEL | __GFP_NOWARN)?;
    for (_, sample) in samples {
        let _ = sorted.push_within_capacity(sample);
    }
    sort::by_key(&mut sorted, |it| (setting(it), contender(it), ns(it)));
    for alike in sorted.chunk_by(|a, b| setting(a) == setting(b)) {
        let lines = || alike.chunk_by(|a, b| contender(a) == contender(b));
        let baseline = lines().next().filter(|line| line[0].method <= Method::Slow);
        for line in lines() {
            let RunSample {
                method,
                outcome,
                pages,
                geometry,
                before,
                cache,
                ..
            } = *line[0];
            let ns = median(line);
            write!(
                out,
                "method={method:19} median_ns={ns:<11} ns_per_page={}",
                Quotient {
                    dividend: ns,
                    divisor: pages
                }
            );
            if let Some(baseline) = baseline {
                write!(
                    out,
                    " ratio={} baseline={}",
                    Quotient {
                        dividend: median(baseline),
                        divisor: ns
                    },
                    baseline[0].method
                );
            }
            writeln!(
                out,
                " verify={} ran={} max_threads={} samples={} {geometry} before={} cache={}",
                verdict(line),
                outcome.ran,
                outcome.max_threads,
                line.len(),
                before,
                cache.map_or("unchanged", Named::name)
            );
        }
    }
    Ok(())
}
