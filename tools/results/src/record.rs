// SPDX-License-Identifier: GPL-2.0

//! The `key=value` lines that the module prints.

use pageinit_failure::{Failure, Result};
use pageinit_memmap::Named;

use crate::{Row, Verify};

/// One line of `key=value` words. Unknown keys and bare words are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record(String);

impl Record {
    /// The lines of `text` that hold at least one key.
    pub fn all(text: &str) -> Vec<Self> {
        let lines = text.lines().filter(|line| line.contains('='));
        lines.map(|line| Self(line.to_owned())).collect()
    }

    /// The value of `key`, if the line has it.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut pairs = self
            .0
            .split_whitespace()
            .filter_map(|word| word.split_once('='));
        pairs.find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// The value of `key`, or empty text.
    pub fn text(&self, key: &str) -> String {
        self.get(key).unwrap_or_default().to_owned()
    }

    /// Whether the value of `key` is `value`.
    pub fn is(&self, key: &str, value: impl Named) -> bool {
        self.get(key) == Some(value.name())
    }

    /// The value of `key`, which must be a number.
    pub fn number(&self, key: &str) -> Result<u64> {
        let number = self
            .get(key)
            .and_then(|value| match value.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok(),
                None => value.parse().ok(),
            });
        number.ok_or_else(|| Failure::unable(format!("no number for {key}= in `{:.200}`", self.0)))
    }

    /// Its `verify=`, which must be whole.
    pub fn verify(&self) -> Result<Verify> {
        let word = self.text("verify");
        let all = [Verify::Pass, Verify::Skipped, Verify::Fail];
        let known = all
            .into_iter()
            .find(|it| it.name().eq_ignore_ascii_case(&word));
        known.ok_or_else(|| {
            Failure::unable(format!(
                "verify={word:.40} is none of pass, skipped and fail; is the text cut short?"
            ))
        })
    }

    /// A line of the module's `results`, as a row with one sample.
    pub fn row(&self) -> Result<Row> {
        Ok(Row {
            mode: self.text("mode").as_str().into(),
            size: self.number("size")?,
            align: self.number("align")?,
            map: self.text("map").as_str().into(),
            layout: self.text("layout").as_str().into(),
            method: self.text("method").into(),
            ran: self.text("ran"),
            threads: self.number("threads")?,
            pages: self.number("pages")?,
            descriptors: self.number("descriptors")?,
            samples: vec![self.number("ns")? as f64],
            verify: self.verify()?,
            reason: match self.verify()? {
                Verify::Fail => self.words(&["pfn", "offset"]),
                _ => self.text("reason"),
            },
            ..Row::default()
        })
    }

    /// The words for those of `keys` that the line has, as a request.
    pub fn words(&self, keys: &[&str]) -> String {
        let word = |key: &&str| Some(format!("{key}={}", self.get(key)?));
        keys.iter().filter_map(word).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_whole_keys_only() {
        let lines = Record::all("none\nunpin_ns=7 pin_ns=0x10 off ran=slow\n");
        assert_eq!(lines.len(), 1);
        assert_eq!(lines[0].number("pin_ns"), Ok(16));
        assert_eq!(lines[0].get("ns"), None);
        assert_eq!(
            lines[0].words(&["ran", "base", "unpin_ns"]),
            "ran=slow unpin_ns=7"
        );
        assert_eq!(lines[0].number("ran").unwrap_err().status, Failure::UNABLE);
    }
}
