// SPDX-License-Identifier: GPL-2.0

//! The ways in which a guest fails, each with its exit status.

use std::fmt;

/// Why a guest gave no answer. The text may end with the console's last lines.
#[derive(Debug)]
pub enum Error {
    /// The guest's kernel panicked, warned or locked up.
    Complained(String),
    /// The options or the kernel cannot be used.
    Refused(String),
    /// Something could not be built or booted, or ran out of time.
    Failed(String),
    /// A signal asked this process to stop.
    Interrupted(String),
}

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The status with which the command should exit.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Complained(_) => 1,
            Self::Refused(_) => 2,
            Self::Failed(_) => 125,
            Self::Interrupted(_) => crate::interrupt::exit_code(),
        }
    }

    /// Adds `more` to the end of the text.
    pub(crate) fn followed_by(mut self, more: &str) -> Self {
        let (Self::Complained(text)
        | Self::Refused(text)
        | Self::Failed(text)
        | Self::Interrupted(text)) = &mut self;
        text.push_str(more);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Complained(text)
        | Self::Refused(text)
        | Self::Failed(text)
        | Self::Interrupted(text)) = self;
        f.write_str(text)
    }
}

impl std::error::Error for Error {}

/// Says what was being done when an I/O error came.
pub(crate) trait Context<T> {
    /// Makes an [`Error::Failed`] that reads "cannot `action`: cause".
    fn cannot(self, action: impl fmt::Display) -> Result<T>;
}

impl<T> Context<T> for std::io::Result<T> {
    fn cannot(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::Failed(format!("cannot {action}: {cause}")))
    }
}
