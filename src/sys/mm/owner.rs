// SPDX-License-Identifier: GPL-2.0

//! The names of the device, the driver and the module that a pagemap belongs to.

#![forbid(unsafe_code)]

use crate::text::MAX_NAME;
use core::fmt;

/// The name of a device, a driver or a module. It is empty if there is none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name([u8; MAX_NAME]);

impl Name {
    /// No name.
    pub(crate) const NONE: Self = Self([0; MAX_NAME]);

    /// Takes the printable bytes that fit.
    pub(crate) fn new(name: &[u8]) -> Self {
        let mut bytes = name.iter().copied().filter(u8::is_ascii_graphic);
        Self(core::array::from_fn(|_| bytes.next().unwrap_or(0)))
    }

    /// Its text.
    pub(crate) fn as_str(&self) -> &str {
        let name = self.0.split(|&byte| byte == 0).next().unwrap_or_default();
        core::str::from_utf8(name).unwrap_or_default()
    }

    /// Whether it is the driver or module `name`. The kernel takes `-` and `_` for the same there.
    pub(crate) fn is(&self, name: &str) -> bool {
        let plain = |byte| if byte == b'-' { b'_' } else { byte };
        self.as_str().bytes().map(plain).eq(name.bytes().map(plain))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::NONE {
            "unknown"
        } else {
            self.as_str()
        })
    }
}

/// Whose a pagemap is.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) device: Name,
    pub(crate) driver: Name,
    pub(crate) module: Name,
}

impl Owner {
    /// Nobody that has a name.
    pub(crate) const NONE: Self = Self {
        device: Name::NONE,
        driver: Name::NONE,
        module: Name::NONE,
    };

    /// The name under which its ranges are shown: the device's, or else the module's.
    pub(crate) fn name(&self) -> Name {
        if self.device == Name::NONE {
            self.module
        } else {
            self.device
        }
    }

    /// Whether `name` is its driver or its module.
    pub(crate) fn is(&self, name: &str) -> bool {
        self.driver.is(name) || self.module.is(name)
    }
}
