// SPDX-License-Identifier: GPL-2.0

//! Takes workloads to a kernel, and collects what comes back.

mod collector;
mod commits;
mod dump;
mod estimate;
mod git;
mod guests;
mod ledger;
mod monitor;
mod pageblocks;
mod patches;
mod progress;
mod same_bytes;
pub mod series;
mod sizing;

use pageinit_results::Run;

use self::collector::Collector;
pub use self::commits::Changes;
pub use self::guests::Guests;
pub use self::ledger::Ledger;
pub use self::progress::Progress;
pub use self::sizing::{needs_module, needs_nvdimm};
use crate::event::{Event, Sink};
use crate::failure::{Failure, Result};
use crate::measure::workload::Workload;
use crate::system::environment;
use crate::{measure, print};

/// Does `workload` on the running kernel.
pub fn here(workload: &Workload) -> (Run, Result<()>) {
    let clock = environment::clock();
    estimate::announce(std::slice::from_ref(workload), &clock, None);
    let mut collector = Collector::new(workload, &clock, Some(workload.command().to_owned()));
    measure::run(workload, &mut collector);
    collector.finish()
}

/// The guest's side: does `workload`, and prints its events. Its outcome is one of them.
pub fn work(workload: &Workload) -> Result<()> {
    struct Printer;
    impl Sink for Printer {
        fn send(&mut self, event: Event) {
            if let Ok(line) = serde_json::to_string(&event) {
                print::output(line + "\n").ok();
            }
        }
    }

    if !environment::own_guest() {
        return Err(Failure::refused(
            "work is for pageinit's own guests; use --here",
        ));
    }
    measure::run(workload, &mut Printer);
    Ok(())
}
