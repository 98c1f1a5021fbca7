// SPDX-License-Identifier: GPL-2.0

//! `pageinit native`.

use clap::Args;
use pageinit_results::Document;

use crate::drive::Progress;
use crate::failure::Result;
use crate::job::Output;
use crate::system::environment;
use crate::{interrupt, print};

#[derive(Args, Debug)]
#[command(next_help_heading = "Measuring")]
pub struct Native {
    #[command(flatten)]
    options: pageinit_native::Options,
    #[command(flatten)]
    output: Output,
    /// This run's name in the results
    #[arg(
        long,
        value_name = "NAME",
        default_value = "native",
        help_heading = "Results"
    )]
    label: String,
}

impl Native {
    pub fn run(&self) -> Result<()> {
        self.output.prepare()?;
        if self.options.has_idle_store() {
            print::message("warning: --store has no effect: it is for stream");
        }
        let mut progress = None;
        let measured = pageinit_native::measure(&self.options, &mut |done, total| {
            let progress = progress.get_or_insert_with(|| {
                let progress = Progress::new();
                progress.stage("native: samples");
                progress
            });
            progress.advance(done, total);
            interrupt::check().is_ok()
        });
        drop(progress);
        let mut run = measured?;

        let details = std::mem::take(&mut run.environment.details);
        run.environment = environment::machine();
        run.environment.details.extend(details);
        run.label.clone_from(&self.label);
        let mut document = Document::new(vec![run]);
        self.output.deliver(&mut document, interrupt::check())
    }
}
