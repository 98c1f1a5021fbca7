// SPDX-License-Identifier: GPL-2.0

//! Names kernel addresses.

use core::fmt;
use kernel::{bindings, prelude::*};

/// What kallsyms says about an address: `name+0xOFFSET/0xSIZE`, and ` [module]` if it is in one.
/// It displays as the name.
pub(crate) struct Symbol([u8; 128]);

impl Symbol {
    /// The symbol that holds `address`.
    pub(crate) fn at(address: usize) -> Self {
        let mut text = [0; 128];
        // SAFETY: The buffer has this size, and `%pS` takes any address.
        unsafe { bindings::snprintf(text.as_mut_ptr(), text.len(), c"%pS".as_char_ptr(), address) };
        Self(text)
    }

    fn text(&self) -> &str {
        let text = CStr::from_bytes_until_nul(&self.0).unwrap_or_default();
        text.to_str().unwrap_or_default()
    }

    pub(crate) fn name(&self) -> Option<&str> {
        Some(self.text().split_once('+')?.0)
    }

    /// How far into it the address lies, and its size.
    #[cfg(MODULE)]
    pub(crate) fn extent(&self) -> Option<(usize, usize)> {
        let mut numbers = self.text().split(['+', '/', ' ']).skip(1);
        let mut next = || usize::from_str_radix(numbers.next()?.strip_prefix("0x")?, 16).ok();
        Some((next()?, next()?))
    }

    /// The module that it is in.
    pub(crate) fn module(&self) -> Option<&str> {
        self.text().split_once(" [")?.1.split([' ', ']']).next()
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name().unwrap_or("unknown"))
    }
}
