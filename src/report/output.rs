// SPDX-License-Identifier: GPL-2.0

//! Where the text of a file goes.

#![forbid(unsafe_code)]

use core::fmt;

/// Takes the text of one read, from debugfs or from sysfs.
pub(crate) struct Output<'a>(pub(crate) &'a dyn Fn(fmt::Arguments<'_>));

impl Output<'_> {
    /// Appends text, for `write!`.
    pub(crate) fn write_fmt(&self, text: fmt::Arguments<'_>) {
        (self.0)(text);
    }
}
