// SPDX-License-Identifier: GPL-2.0

//! Line-oriented files, as debugfs and sysfs see them.

#[cfg(CONFIG_DEBUG_FS)]
pub(crate) mod debugfs;
pub(crate) mod sysfs;

use super::context::MaySleep;
use crate::{report::output::Output, text::Named};
use kernel::{prelude::*, uaccess::UserSliceReader};

/// Some files, and what they show.
#[cfg_attr(not(CONFIG_DEBUG_FS), allow(dead_code))]
pub(crate) trait Files: Send + Sync + 'static {
    /// Their names.
    type File: Named + Send + Sync;

    /// What an open file remembers from one `write()` to the next.
    type Writer: Default + Send + Unpin;

    /// Whether `file` takes requests.
    fn is_writable(file: Self::File) -> bool;

    /// How many records `file` has now.
    fn records(&self, file: Self::File) -> usize;

    /// Prints one record, if it is still there. It may be called twice for one.
    fn show(&self, file: Self::File, record: usize, out: &Output<'_>) -> Result;

    /// Takes one `write()`.
    fn write(
        &self,
        context: MaySleep<'_>,
        file: Self::File,
        writer: &mut Self::Writer,
        text: UserSliceReader,
    ) -> Result;

    /// Ends a sequence of `write()`s, since the file is being read or closed.
    fn finish(&self, _: MaySleep<'_>, _file: Self::File, _writer: Self::Writer) {}

    /// Its permissions.
    fn mode(file: Self::File) -> u16 {
        if Self::is_writable(file) {
            0o600
        } else {
            0o400
        }
    }
}

/// The name of `file` for C. Its last byte is always NUL.
fn c_name(file: impl Named) -> [u8; 16] {
    let mut name = [0; 16];
    for (to, from) in name[..15].iter_mut().zip(file.name().bytes()) {
        *to = from;
    }
    name
}
