// SPDX-License-Identifier: GPL-2.0

//! The formats. Text from a result file is untrusted, and each format keeps it text.

mod chart;
mod csv;
mod html;
mod markdown;
mod plain;

use std::fmt::Write;
use std::str::FromStr;

use pageinit_failure::{Failure, Result};
use serde::Serialize;

pub use self::csv::{Field, Sheet};
use crate::page::Page;

/// A way to render.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Tables for a terminal: what the measuring commands print.
    #[default]
    Text,
    /// ASCII within 72 columns.
    Mail,
    /// Markdown, with GitHub's tables.
    Markdown,
    /// A line for each figure, in plain numbers.
    Csv,
    /// The charts, as one picture.
    Svg,
    /// One self-contained page, with tables and charts.
    Html,
}

impl Format {
    /// Every format, in the order of [`Self::NAMES`].
    pub const ALL: [Self; 6] = [
        Self::Text,
        Self::Mail,
        Self::Markdown,
        Self::Csv,
        Self::Svg,
        Self::Html,
    ];

    /// The names that `from_str` takes.
    pub const NAMES: [&'static str; 6] = ["text", "mail", "markdown", "csv", "svg", "html"];

    /// Writes whichever of a page and a sheet this format is made from.
    pub(crate) fn write(self, page: impl Fn() -> Page, sheet: impl Fn() -> Sheet) -> String {
        match self {
            Self::Text => plain::write(&page(), plain::Medium::Terminal),
            Self::Mail => plain::write(&page(), plain::Medium::Mail),
            Self::Markdown => markdown::write(&page()),
            Self::Csv => sheet().finish(),
            Self::Svg => chart::stack(&page()),
            Self::Html => html::write(&page()),
        }
    }
}

impl FromStr for Format {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self> {
        let index = Self::NAMES
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name));
        index.map(|index| Self::ALL[index]).ok_or_else(|| {
            let names = Self::NAMES.join(", ");
            refusal(format_args!(
                "unknown format \"{name}\"; the formats are {names}"
            ))
        })
    }
}

/// Whether a character could steer a terminal, reorder a line, or make XML ill-formed.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// `text` with the characters that `unfit` picks spelled out, as in `\n` and `\u{1b}`.
fn spelled_out(text: &str, unfit: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if unfit(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// `text` as one line that only prints.
pub fn printable(text: &str) -> String {
    spelled_out(text, is_unprintable)
}

/// Refuses a file, in words that are safe for a terminal whatever the file holds.
pub fn refusal(message: impl ToString) -> Failure {
    Failure::refused(printable(&message.to_string()))
}

/// At most `limit` characters of `text`, ending in dots if there were more.
pub fn clipped(text: String, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit - 3).chain("...".chars()).collect(),
        None => text,
    }
}

/// Indented JSON that is safe to print, with a final newline.
pub fn json(value: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("all keys are strings");
    let mut out = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        // JSON itself escapes only the controls below the space.
        if c > ' ' && is_unprintable(c) {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out + "\n"
}
