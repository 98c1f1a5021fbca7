// SPDX-License-Identifier: GPL-2.0

//! The words that the `hook` parameter and the `hook` file both take.

#![forbid(unsafe_code)]

use crate::text::{named, Named};

named! {
    /// A setting of the hook in one word. Its place in this list is its number.
    pub enum Preset {
        /// Nothing is hooked.
        Off = "off",
        /// `method=auto`.
        Auto = "auto",
        /// The kernel's routine is timed.
        Observe = "observe",
        /// `method=stream`.
        Stream = "stream",
        /// `method=lazy`.
        Lazy = "lazy",
        /// `method=lazy overcommit=yes`.
        Overcommit = "overcommit",
    }
}

impl Preset {
    /// What a refusal offers.
    pub const CHOICES: &'static str =
        "off, observe, auto, stream, lazy, overcommit or a number from 0 to 5";

    /// The one with this name or number. It allocates nothing, since a built-in module gets its
    /// parameters before the kernel has an allocator.
    pub fn from_word(word: &str) -> Option<Self> {
        let number = match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
            Some(digits) => u32::from_str_radix(digits, 16),
            None => word.parse(),
        };
        match number {
            Ok(number) => Self::from_number(number),
            Err(_) => Self::ALL
                .iter()
                .copied()
                .find(|it| it.name().eq_ignore_ascii_case(word)),
        }
    }

    /// The one with this number.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.number() == number)
    }

    /// Its number.
    pub fn number(self) -> u32 {
        self as u32
    }
}
