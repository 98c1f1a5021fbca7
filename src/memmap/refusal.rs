// SPDX-License-Identifier: GPL-2.0

//! Why a request was not carried out.

use core::fmt::{self, Write};

/// The kind of a refusal. The module turns each into an errno.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Malformed, or a geometry that cannot be.
    Invalid,
    /// A number overflows or is past a limit.
    Range,
    /// The request is too long.
    TooLong,
    /// Not enough free memory.
    NoMemory,
    /// No room for more samples.
    Full,
    /// In use by someone else.
    Busy,
    /// What the request needs is not there.
    Missing,
    /// This kernel, CPU or mode lacks it.
    Unsupported,
    /// Not without permission.
    Forbidden,
    /// User memory that cannot be reached.
    Fault,
    /// Verification failed.
    Mismatch,
    /// The caller was killed.
    Stopped,
}

const CAPACITY: usize = 190;

/// A cause, and one sentence that names it.
#[derive(Clone, Copy)]
pub struct Refusal {
    cause: Cause,
    len: u8,
    text: [u8; CAPACITY],
}

impl Refusal {
    /// Formats the sentence. Whatever is not printable ASCII becomes `?`.
    #[cold]
    #[inline(never)]
    pub fn new(cause: Cause, sentence: fmt::Arguments<'_>) -> Self {
        let mut refusal = Self {
            cause,
            len: 0,
            text: [0; CAPACITY],
        };
        // The writer cuts the sentence short instead of failing.
        let _ = refusal.write_fmt(sentence);
        refusal
    }

    /// The kind of this refusal.
    pub fn cause(&self) -> Cause {
        self.cause
    }
}

impl Write for Refusal {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.text.iter_mut().skip(self.len.into());
        for (slot, c) in room.zip(text.chars()) {
            *slot = if matches!(c, ' '..='~') {
                c as u8
            } else {
                b'?'
            };
            self.len += 1;
        }
        Ok(())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(core::str::from_utf8(&self.text[..self.len.into()]).unwrap_or_default())
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.cause)
    }
}

impl core::error::Error for Refusal {}

/// Builds a [`Refusal`] from a [`Cause`]'s name and a format string.
/// Both types must be in scope.
macro_rules! refusal {
    ($cause:ident, $($sentence:tt)+) => {
        Refusal::new(Cause::$cause, format_args!($($sentence)+))
    };
}

/// Returns a [`Refusal`] from the enclosing function unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $cause:ident, $($sentence:tt)+) => {
        if !$condition {
            return Err(Refusal::new(Cause::$cause, format_args!($($sentence)+)));
        }
    };
}

pub(crate) use {ensure, refusal};
