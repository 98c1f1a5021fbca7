// SPDX-License-Identifier: GPL-2.0

//! Who wrote a range's `struct page`s: the value of `ran=`.

use std::fmt;

use serde::{Serialize, Serializer};

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Writer {
    #[default]
    Kernel,
    /// The module, as each part is used.
    Lazy,
    /// The kernel, and the module has taken the range over since.
    Adopted,
    /// The module during the bind, with the method and the stores of this name.
    Module(String),
}

impl Writer {
    pub fn parse(ran: &str) -> Self {
        match ran {
            "kernel" => Self::Kernel,
            "lazy" => Self::Lazy,
            "adopted" => Self::Adopted,
            method => Self::Module(method.to_owned()),
        }
    }

    /// Whether the range has had a line in `lazy`.
    pub fn is_lazy(&self) -> bool {
        matches!(self, Self::Lazy | Self::Adopted)
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kernel => "kernel",
            Self::Lazy => "lazy",
            Self::Adopted => "adopted",
            Self::Module(method) => method,
        })
    }
}

impl Serialize for Writer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
