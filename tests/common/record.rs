// SPDX-License-Identifier: GPL-2.0

//! Lines of `key=value` words, read without the product's own parsers.

use std::fmt;
use std::ops::Index;

/// One line of a debugfs file. Indexing by a key that it lacks fails the test.
#[derive(Clone, PartialEq)]
pub struct Record(String);

impl Record {
    /// A record for each line of `text`.
    pub fn lines(text: &str) -> Vec<Self> {
        text.lines().map(|line| Self(line.to_owned())).collect()
    }

    /// The value of `key`, if the line has one.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0
            .split(' ')
            .find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// The value of `key` as a number.
    #[track_caller]
    pub fn number(&self, key: &str) -> u64 {
        number(&self[key])
    }

    /// Whether the line has all of these words.
    pub fn has(&self, words: &str) -> bool {
        words
            .split_whitespace()
            .all(|word| self.0.split(' ').any(|own| own == word))
    }

    /// Asserts that the line has all of these words.
    #[track_caller]
    pub fn assert(&self, words: &str) {
        assert!(self.has(words), "expected `{words}` in {self:?}");
    }
}

impl Index<&str> for Record {
    type Output = str;

    #[track_caller]
    fn index(&self, key: &str) -> &str {
        let Some(value) = self.get(key) else {
            panic!("no {key}= in {self:?}")
        };
        value
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}

/// A decimal or `0x` hexadecimal number.
#[track_caller]
pub fn number(text: &str) -> u64 {
    let text = text.trim();
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let Ok(value) = parsed else {
        panic!("{text:?} is not a number")
    };
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_words_match_whole() {
        let record = &Record::lines("pages=0x10 page=2 ran=stream-avx2")[0];
        assert_eq!((record.number("pages"), record.number("page")), (16, 2));
        assert!(record.has("ran=stream-avx2 page=2"));
        assert!(!record.has("ran=stream"));
    }
}
