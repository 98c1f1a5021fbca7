// SPDX-License-Identifier: GPL-2.0

//! Text from a result file is untrusted. These keep it from steering a terminal.

use std::fmt::Write;

use pageinit_failure::Failure;
use serde::Serialize;

/// Whether a character could steer a terminal, reorder a line, or make XML ill-formed.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// `text` with the characters that `unfit` picks spelled out, as in `\n` and `\u{1b}`.
pub fn spelled_out(text: &str, unfit: impl Fn(char) -> bool) -> String {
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
