// SPDX-License-Identifier: GPL-2.0

//! Tells a request that comes in several `write()`s from several requests.

#![forbid(unsafe_code)]

use crate::text::Words;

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
