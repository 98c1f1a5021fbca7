// SPDX-License-Identifier: GPL-2.0

//! The settings that a scan compares.

use std::fmt;

use pageinit_results::Record;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::status::Writer;
use crate::units::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setting {
    KernelAlone,
    Overcommit,
    /// Overcommit, with this `max_ram`.
    Capped(u64),
}

impl Setting {
    /// The kernel alone, overcommit, and then each cap.
    pub fn all(caps: &[u64]) -> Vec<Self> {
        let mut all = vec![Self::KernelAlone, Self::Overcommit];
        all.extend(caps.iter().copied().map(Self::Capped));
        all
    }

    /// What to write to the `hook` file.
    pub fn request(self) -> String {
        match self {
            Self::KernelAlone => "off".to_owned(),
            Self::Overcommit => "method=lazy overcommit=yes".to_owned(),
            Self::Capped(_) => format!("{} {self}", Self::Overcommit.request()),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::KernelAlone => f.write_str("kernel alone"),
            Self::Overcommit => f.write_str("overcommit"),
            Self::Capped(cap) => write!(f, "max_ram={}", Size(cap)),
        }
    }
}

/// Keeps a bind that fell back from passing for overcommit. `bind` is its line in `binds`.
pub fn check_lazy(bind: &Record) -> Result<()> {
    if Writer::parse(&bind.text("ran")) == Writer::Lazy {
        return Ok(());
    }
    let reason = bind.text("reason");
    Err(Failure::unable(format!(
        "the bind was not lazy (reason: {reason})"
    )))
}
