// SPDX-License-Identifier: GPL-2.0

//! The crate's one error.

use std::fmt;
use std::path::Path;

use crate::output::printable;

/// A refused file or comparison: exit status 2. Its text is a whole message, safe for a terminal.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(printable(&message.to_string()))
    }

    /// Says which file the error is about.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self::new(format_args!("{}: {}", path.display(), self.0))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
