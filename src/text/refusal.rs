// SPDX-License-Identifier: GPL-2.0

//! Why a request was not carried out.

#![forbid(unsafe_code)]

use crate::base::Message;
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

/// A cause, and one message that names it.
pub struct Refusal {
    cause: Cause,
    message: Message,
}

impl Refusal {
    /// Formats the message. Whatever is not printable ASCII becomes `?`.
    #[cold]
    #[inline(never)]
    pub fn new(cause: Cause, text: fmt::Arguments<'_>) -> Self {
        let mut message = Message::default();
        if Printable(&mut message).write_fmt(text).is_err() {
            message = Message::default();
        }
        Self { cause, message }
    }

    /// The kind of this refusal.
    pub fn cause(&self) -> Cause {
        self.cause
    }
}

struct Printable<'a>(&'a mut Message);

impl Write for Printable<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let printable = |c| if matches!(c, ' '..='~') { c } else { '?' };
        for c in text.chars() {
            self.0.write_char(printable(c))?;
        }
        Ok(())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.message.as_str() {
            "" => "refused, and out of memory to say why",
            message => message,
        })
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
    ($cause:ident, $($message:tt)+) => {
        Refusal::new(Cause::$cause, format_args!($($message)+))
    };
}

/// Returns a [`Refusal`] from the enclosing function unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $cause:ident, $($message:tt)+) => {
        if !$condition {
            return Err(Refusal::new(Cause::$cause, format_args!($($message)+)));
        }
    };
}

pub(crate) use {ensure, refusal};
