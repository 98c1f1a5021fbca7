// SPDX-License-Identifier: GPL-2.0

//! Tells a request that comes in several `write()`s from several requests.

#![forbid(unsafe_code)]

use super::preset::Preset;
use crate::text::Words;

/// Says whether a piece, the second argument, goes on with the request in the first.
pub type Rule = fn(&[u8], &[u8]) -> bool;

/// What each word has before its `=`.
fn keys(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
        .filter_map(|word| word.split(|&it| it == b'=').next())
}

/// Whether a request gives `key` a value.
pub fn has_key(bytes: &[u8], key: &[u8]) -> bool {
    keys(bytes).any(|it| it.eq_ignore_ascii_case(key))
}

/// Whether `piece` goes on with the request that `earlier` began on the same open
/// file. It does unless either starts with a command such as `none`, or it repeats a key, or it
/// puts a key where no white space allows one.
pub fn continues(earlier: &[u8], piece: &[u8]) -> bool {
    let is_command = |bytes| {
        let commands = [
            "none", "off", "observe", "clear", "finish", "reclaim", "touch", "race",
        ];
        Words::new(bytes).is_ok_and(|words| commands.iter().any(|it| words.after(it).is_some()))
    };
    let first_word = piece.split(u8::is_ascii_whitespace).next();
    let is_glued = earlier.last().is_some_and(|it| !it.is_ascii_whitespace())
        && first_word.is_some_and(|word| word.contains(&b'='));
    keys(earlier).next().is_some()
        && !(is_command(earlier) || is_command(piece) || is_glued)
        && !keys(piece).any(|key| has_key(earlier, key))
}

/// The preset that a request starts with.
fn preset(bytes: &[u8]) -> Option<Preset> {
    Preset::from_word(Words::new(bytes).ok()?.first())
}

/// The same as [`continues`] for the `hook` file. There a preset begins a request, unless it is the
/// rest of a value. Keys may follow one that names a method, but a second method may not.
pub fn continues_setting(earlier: &[u8], piece: &[u8]) -> bool {
    let last_word = earlier
        .rsplit(u8::is_ascii_whitespace)
        .next()
        .unwrap_or_default();
    let is_in_value =
        last_word.contains(&b'=') && !piece.first().is_some_and(u8::is_ascii_whitespace);
    if preset(piece).is_some() && !is_in_value {
        return false;
    }
    match preset(earlier) {
        Some(Preset::Off | Preset::Observe) => false,
        Some(_) if has_key(piece, b"method") => false,
        _ => continues(earlier, piece),
    }
}
