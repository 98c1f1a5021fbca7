// SPDX-License-Identifier: GPL-2.0

//! Words, numbers, sizes and names, as people type them.

#![forbid(unsafe_code)]

pub mod refusal;

use core::{fmt, ops::Deref};
use refusal::{ensure, refusal, Cause, Refusal};

/// The longest request, in bytes.
pub const MAX_REQUEST: usize = 1024;

/// The longest name of a device or a driver, in bytes.
pub const MAX_NAME: usize = 40;

const UNITS: [&str; 5] = ["K", "M", "G", "T", "P"];

/// An enumeration that is spelled in requests and results.
pub trait Named: Copy + 'static {
    /// Every value.
    const ALL: &'static [Self];

    /// Its spelling.
    fn name(self) -> &'static str;

    /// Reads the value of `key`, in any case.
    fn parse(key: &str, value: &str) -> Result<Self, Refusal> {
        let found = Self::ALL.iter().find(|it| same(it.name(), value));
        found.copied().ok_or_else(|| {
            let names = Names(Self::ALL);
            refusal!(Invalid, "unknown {key} '{value:.24}'; use {names}")
        })
    }
}

struct Names<T: 'static>(&'static [T]);

impl<T: Named> fmt::Display for Names<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.iter().enumerate() {
            let separator = match index {
                0 => "",
                _ if index + 1 == self.0.len() => " or ",
                _ => ", ",
            };
            write!(f, "{separator}{}", item.name())?;
        }
        Ok(())
    }
}

/// Defines an enumeration that is [`Named`] and displays as its name.
macro_rules! named {
    ($(#[$meta:meta])* $vis:vis enum $type:ident {
        $($(#[$doc:meta])* $variant:ident = $name:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        $vis enum $type {
            $($(#[$doc])* $variant,)+
        }

        impl Named for $type {
            const ALL: &'static [Self] = &[$(Self::$variant),+];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl core::fmt::Display for $type {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

/// Defines the keys of one request.
macro_rules! keys {
    ($($variant:ident = $name:literal),+ $(,)?) => {
        named! { enum Key { $($variant = $name,)+ } }
    };
}

pub(crate) use {keys, named};

fn same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// Splits `value` into its leading number and whatever follows.
fn leading_number<'a>(key: &str, value: &'a str) -> Result<(u64, &'a str), Refusal> {
    let hex = value.strip_prefix("0x").or(value.strip_prefix("0X"));
    let (text, radix) = match hex {
        Some(digits) => (digits, 16),
        None => (value, 10),
    };
    let end = text.find(|c: char| !c.is_digit(radix));
    let (digits, rest) = text.split_at(end.unwrap_or(text.len()));
    ensure!(
        !digits.is_empty(),
        Invalid,
        "{key} '{value:.32}' is not a whole, unsigned number"
    );
    ensure!(
        !rest.starts_with(['.', ',']),
        Invalid,
        "{key} '{value:.32}' is ambiguous; write a whole number, with no fraction or separator"
    );
    let number = u64::from_str_radix(digits, radix).map_err(|_| overflow(key, value))?;
    Ok((number, rest))
}

fn overflow(key: &str, value: &str) -> Refusal {
    refusal!(Range, "{key} '{value:.32}' overflows 64 bits")
}

/// Reads the value of `key` as a decimal or hexadecimal number.
pub fn number(key: &str, value: &str) -> Result<u64, Refusal> {
    let (number, rest) = leading_number(key, value)?;
    ensure!(
        rest.is_empty(),
        Invalid,
        "{key} '{value:.32}' is not a plain number"
    );
    Ok(number)
}

/// Reads the value of `key` as a number from 1 to `limit`.
pub fn count(key: &str, value: &str, limit: u32) -> Result<u32, Refusal> {
    let number = number(key, value)?;
    ensure!(number > 0, Invalid, "{key} must not be zero");
    match u32::try_from(number) {
        Ok(count) if count <= limit => Ok(count),
        _ => Err(refusal!(
            Range,
            "{key} {number} is above the limit of {limit}"
        )),
    }
}

/// Which of [`UNITS`] `suffix` spells.
fn unit_index(suffix: &str) -> Option<usize> {
    let (unit, rest) = suffix.split_at_checked(1)?;
    if !["", "B", "iB"].iter().any(|it| same(it, rest)) {
        return None;
    }
    UNITS.iter().position(|it| same(it, unit))
}

/// Reads the value of `key` as bytes. `16g`, `16GB` and `16GiB` are all binary.
pub fn size(key: &str, value: &str) -> Result<u64, Refusal> {
    let (number, suffix) = leading_number(key, value)?;
    if suffix.is_empty() || same(suffix, "B") {
        return Ok(number);
    }
    let Some(power) = unit_index(suffix) else {
        return Err(refusal!(
            Invalid,
            "{key} '{value:.32}' has an unknown unit; use K, M, G, T or P"
        ));
    };
    let bytes = number.checked_mul(1 << (10 * (power + 1)));
    bytes.ok_or_else(|| overflow(key, value))
}

/// Reads the value of `key` as yes or no.
pub fn switch(key: &str, value: &str) -> Result<bool, Refusal> {
    let any = |words: [&str; 5]| words.iter().any(|it| same(it, value));
    let yes = any(["yes", "y", "1", "on", "true"]);
    ensure!(
        yes || any(["no", "n", "0", "off", "false"]),
        Invalid,
        "{key} '{value:.32}' is neither yes nor no"
    );
    Ok(yes)
}

/// The spelling of a switch.
pub fn yes_no(on: bool) -> &'static str {
    if on {
        "yes"
    } else {
        "no"
    }
}

/// Displays bytes in the largest unit that divides them.
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.trailing_zeros() as usize / 10).min(UNITS.len()) {
            power if power == 0 || self.0 == 0 => write!(f, "{}", self.0),
            power => write!(f, "{}{}", self.0 >> (10 * power), UNITS[power - 1]),
        }
    }
}

/// One to [`List::CAPACITY`] distinct values, in the order given.
#[derive(Clone, Copy, Debug)]
pub struct List<T> {
    items: [T; 16],
    len: usize,
}

impl<T: Copy + PartialEq> List<T> {
    /// The most values that a list holds.
    pub const CAPACITY: usize = 16;

    /// A list of one value.
    pub fn of(item: T) -> Self {
        Self {
            items: [item; 16],
            len: 1,
        }
    }

    /// Appends `item`, and returns whether there was room.
    pub(crate) fn push(&mut self, item: T) -> bool {
        let Some(slot) = self.items.get_mut(self.len) else {
            return false;
        };
        *slot = item;
        self.len += 1;
        true
    }

    /// Reads the value of `key` as items between commas.
    pub fn parse(
        key: &str,
        value: &str,
        item: impl Fn(&str) -> Result<T, Refusal>,
    ) -> Result<Self, Refusal> {
        let mut words = value.split(',');
        let mut list = Self::of(item(words.next().unwrap_or_default())?);
        for word in words {
            ensure!(
                !word.is_empty(),
                Invalid,
                "the {key} list has an empty item; put no space after a comma"
            );
            let item = item(word)?;
            ensure!(
                !list.contains(&item),
                Invalid,
                "{key} lists {word:.24} twice"
            );
            ensure!(
                list.push(item),
                Range,
                "{key} lists more than {} values",
                Self::CAPACITY
            );
        }
        Ok(list)
    }
}

impl<T: fmt::Display> fmt::Display for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self[0])?;
        for item in &self[1..] {
            write!(f, ",{item}")?;
        }
        Ok(())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items[..self.len]
    }
}

/// The words of one request.
#[derive(Clone, Copy)]
pub struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    /// Refuses a request of `len` bytes if that is too long.
    pub fn check_length(len: usize) -> Result<(), Refusal> {
        ensure!(
            len <= MAX_REQUEST,
            TooLong,
            "a request of {len} bytes is longer than the limit of {MAX_REQUEST}"
        );
        Ok(())
    }

    /// Checks that `bytes` are text, and not empty.
    pub fn new(bytes: &'a [u8]) -> Result<Self, Refusal> {
        Self::check_length(bytes.len())?;
        let text = core::str::from_utf8(bytes)
            .map_err(|_| refusal!(Invalid, "the request is not ASCII text"))?;
        // Editors add the byte order mark, and C programs the final NUL.
        let words = Self(text.trim_start_matches('\u{feff}').trim_end_matches('\0'));
        ensure!(
            words.iter().next().is_some(),
            Invalid,
            "the request is empty"
        );
        Ok(words)
    }

    fn iter(self) -> impl Iterator<Item = &'a str> {
        self.0.split_whitespace()
    }

    /// The first of them.
    pub fn first(self) -> &'a str {
        self.iter().next().unwrap_or_default()
    }

    /// The words after the first.
    pub fn rest(self) -> Self {
        Self(&self.0.trim_start()[self.first().len()..])
    }

    /// The same, if the first is `word`.
    pub fn after(self, word: &str) -> Option<Self> {
        if !same(self.first(), word) {
            return None;
        }
        Some(self.rest())
    }

    /// Whether the whole request is this one word.
    pub fn is(self, word: &str) -> bool {
        same(self.0.trim(), word)
    }

    /// Calls `take` with each key and its value.
    pub fn each<K: Named + PartialEq>(
        self,
        mut take: impl FnMut(K, &str) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut seen = 0u64;
        for word in self.iter() {
            let (key, value) = word.split_once('=').unwrap_or_default();
            ensure!(
                !key.is_empty() && !value.is_empty(),
                Invalid,
                "'{word:.32}' is not key=value; put no space around '=' or before a unit"
            );
            let key = K::parse("key", key)?;
            let bit = 1 << K::ALL.iter().take_while(|&&it| it != key).count();
            ensure!(seen & bit == 0, Invalid, "{} is given twice", key.name());
            seen |= bit;
            take(key, value)?;
        }
        Ok(())
    }
}
