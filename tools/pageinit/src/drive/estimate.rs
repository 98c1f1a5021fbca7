// SPDX-License-Identifier: GPL-2.0

//! A rough guess at how long rebinds will take, so that nobody waits blind.

use pageinit_results::Clock;

use crate::job::{Job, Rebind, Subject};
use crate::system::nvdimm::Device;
use crate::units::GIB;

/// Seconds, on a mid-range machine.
struct Pace {
    /// To boot a guest and create a namespace.
    boot: f64,
    /// To unbind and bind, whatever the size.
    rebind: f64,
    /// For the kernel to initialize the descriptors of a gibibyte.
    gibibyte: f64,
}

const REAL: Pace = Pace {
    boot: 4.0,
    rebind: 0.2,
    gibibyte: 0.003,
};
const EMULATED: Pace = Pace {
    boot: 15.0,
    rebind: 0.3,
    gibibyte: 0.025,
};

/// Prints the expected duration of any rebinds among `jobs`, on so many kernels or else here.
pub fn announce(jobs: &[Job], clock: &Clock, kernels: Option<usize>) {
    let pace = if matches!(clock, Clock::Tcg | Clock::Icount) {
        EMULATED
    } else {
        REAL
    };
    let seconds = |job: &Job| match job {
        Job::Rebind(job) => {
            rebinds(job, &pace, kernels.is_none()) + kernels.map_or(0.0, |_| pace.boot)
        }
        _ => 0.0,
    };
    let seconds = jobs.iter().map(seconds).sum::<f64>() * kernels.unwrap_or(1) as f64;
    if seconds > 0.0 {
        crate::print::message(format_args!("expected duration: about {}", spoken(seconds)));
    }
}

fn rebinds(job: &Rebind, pace: &Pace, here: bool) -> f64 {
    let shape = match &job.subject {
        Subject::New(shape) => Some(shape.clone()),
        Subject::Existing(name) => here
            .then(|| Device::find(name).ok())
            .flatten()
            .map(|device| device.shape),
    };
    let Some(shape) = shape else { return 0.0 };
    let kernel = shape.size as f64 / GIB as f64 * pace.gibibyte;
    // RAM for the descriptors is allocated and zeroed at each bind.
    let mapping = pace.rebind + if shape.map == "mem" { kernel } else { 0.0 };
    let each = job.contenders.iter().map(|contender| {
        let share = if ["stream", "auto"].contains(&&*contender.method) {
            0.3
        } else {
            1.0
        };
        // The verifying bind does the work twice, and compares.
        (mapping + kernel * share) * job.rounds as f64 + mapping + 3.0 * kernel
    });
    each.sum::<f64>() + 2.5 * kernel
}

fn spoken(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{} seconds", (seconds / 5.0).ceil() * 5.0),
        ..6000.0 => format!("{:.0} minutes", seconds / 60.0),
        _ => format!("{:.0} hours", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_round() {
        assert_eq!(
            [0.4, 150.1, 7300.0].map(spoken),
            ["5 seconds", "3 minutes", "2 hours"]
        );
    }
}
