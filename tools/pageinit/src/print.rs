// SPDX-License-Identifier: GPL-2.0

//! Standard output and standard error, either of which may have lost its reader.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use crate::failure::{Context, Result};

/// Writes to standard output. A reader that has left wants no more, which is no failure.
pub fn output(text: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.or_cannot("write to standard output"),
    }
}

/// Writes a line to standard error, if it can.
pub fn message(text: impl Display) {
    io::stderr()
        .write_all(format!("pageinit: {text}\n").as_bytes())
        .ok();
}
