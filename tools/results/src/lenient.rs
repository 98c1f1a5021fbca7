// SPDX-License-Identifier: GPL-2.0

//! Reads JSON as tools and people leave it: `null` for an absent key, `4096.0` for an integer,
//! and capitals or spaces in a word that decides which rows belong together.
//!
//! It works on the text, one level at a time, since a tree of it takes up to 90 times the room.

use std::collections::BTreeMap;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde_json::value::RawValue;
use serde_json::{Error, Result, Value};

/// The keys whose values come from a vocabulary.
const WORDS: [&str; 10] = [
    "command", "clock", "unit", "mode", "target", "map", "layout", "method", "ran", "verify",
];

/// The depth of a sample. Only unknown keys have lists or objects there, and those are not read.
const DEEPEST: u8 = 6;

/// A value within valid JSON.
#[derive(Clone, Copy)]
pub struct Lenient<'a> {
    pub text: &'a str,
    depth: u8,
    is_word: bool,
}

impl<'a> Lenient<'a> {
    /// Checks the syntax of a whole text.
    pub fn new(text: &'a str) -> Result<Self> {
        Ok(Self {
            text: serde_json::from_str::<&RawValue>(text)?.get(),
            depth: 0,
            is_word: false,
        })
    }

    fn inner(self, value: &'a RawValue, key: &str) -> Self {
        Self {
            text: value.get(),
            depth: self.depth + 1,
            is_word: WORDS.contains(&key),
        }
    }

    /// The members of an object.
    pub fn members(self) -> Result<impl Iterator<Item = (String, Self)>> {
        let all: BTreeMap<String, &RawValue> = serde_json::from_str(self.text)?;
        let present = all.into_iter().filter(|(_, value)| value.get() != "null");
        Ok(present.map(move |(key, value)| {
            let value = self.inner(value, &key);
            (key, value)
        }))
    }

    /// A value that is neither a list nor an object. Those read as `null`.
    pub fn scalar(self) -> Result<Value> {
        if self.text.starts_with(['[', '{']) {
            return Ok(Value::Null);
        }
        let value: Value = serde_json::from_str(self.text)?;
        let plain = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if let Some(word) = value
            .as_str()
            .filter(|_| self.is_word)
            .map(str::trim)
            .filter(plain)
        {
            return Ok(word.to_ascii_lowercase().into());
        }
        match value.as_f64() {
            Some(whole) if value.is_f64() && whole as u64 as f64 == whole => {
                Ok((whole as u64).into())
            }
            _ => Ok(value),
        }
    }
}

impl<'a> Deserializer<'a> for Lenient<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.depth < DEEPEST && self.text.starts_with('{') {
            return MapDeserializer::new(self.members()?).deserialize_any(visitor);
        }
        if self.depth < DEEPEST && self.text.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(self.text)?;
            let items = items.into_iter().map(|item| self.inner(item, ""));
            return SeqDeserializer::new(items).deserialize_any(visitor);
        }
        self.scalar()?.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.scalar()?.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier
    }
}

impl<'a> IntoDeserializer<'a, Error> for Lenient<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
