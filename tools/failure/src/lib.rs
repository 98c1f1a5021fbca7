// SPDX-License-Identifier: GPL-2.0

//! The one error of all the tools: why a command ends early, and with which exit status.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// The result of anything that can end the command.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A message for standard error, and the exit status that goes with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The exit status.
    pub status: u8,
    /// The cause and, where there is one, the remedy.
    pub message: String,
}

impl Failure {
    /// The status of [`Failure::wrong`].
    pub const WRONG: u8 = 1;
    /// The status of [`Failure::refused`].
    pub const REFUSED: u8 = 2;
    /// The status of [`Failure::unable`], which `git bisect run` skips.
    pub const UNABLE: u8 = 125;

    /// A failure with any status.
    pub fn new(status: u8, message: impl Display) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }

    /// A verification failed, or the kernel complained.
    pub fn wrong(message: impl Display) -> Self {
        Self::new(Self::WRONG, message)
    }

    /// Wrong usage, or input that was refused.
    pub fn refused(message: impl Display) -> Self {
        Self::new(Self::REFUSED, message)
    }

    /// Something could not be built, booted or measured.
    pub fn unable(message: impl Display) -> Self {
        Self::new(Self::UNABLE, message)
    }

    /// Adds `more` to the end of the message.
    pub fn followed_by(mut self, more: &str) -> Self {
        self.message.push_str(more);
        self
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Turns an error of the system into [`Failure::unable`].
pub trait Context<T> {
    /// Reports the error as "cannot `action`: cause".
    fn or_cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Failure::unable(format!("cannot {action}: {cause}")))
    }
}
