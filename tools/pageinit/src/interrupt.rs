// SPDX-License-Identifier: GPL-2.0

//! Ctrl-C. It only sets a flag, so that work stops where everything can be put back.

pub use pageinit_guest::interrupt::install;
use pageinit_guest::interrupt::{exit_code, requested};

use crate::failure::{Failure, Result};

/// Fails if a signal has asked the command to stop.
pub fn check() -> Result<()> {
    if requested() {
        return Err(Failure::new(exit_code(), "interrupted"));
    }
    Ok(())
}
