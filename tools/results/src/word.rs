// SPDX-License-Identifier: GPL-2.0

//! A row's mode, map or layout.

use std::fmt;
use std::hash::{Hash, Hasher};

use pageinit_memmap::Named;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One of the module's enumerations, which is saved as its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Word<T> {
    /// It does not apply to the row.
    #[default]
    None,
    /// A value that this version knows.
    Known(T),
    /// One that a later version has saved.
    Unknown(String),
}

impl<T: Named + PartialEq> Word<T> {
    /// Its name in documents and reports.
    pub fn name(&self) -> &str {
        match self {
            Self::None => "",
            Self::Known(value) => value.name(),
            Self::Unknown(name) => name,
        }
    }

    /// Its value, if this version knows it.
    pub fn known(&self) -> Option<T> {
        match self {
            Self::Known(value) => Some(*value),
            _ => None,
        }
    }

    /// Whether it is this value.
    pub fn is(&self, value: T) -> bool {
        self.known() == Some(value)
    }
}

impl<T: Named> From<&str> for Word<T> {
    fn from(name: &str) -> Self {
        match T::ALL.iter().find(|value| value.name() == name) {
            Some(&value) => Self::Known(value),
            None if name.is_empty() => Self::None,
            None => Self::Unknown(name.to_owned()),
        }
    }
}

impl<T: Named + PartialEq> fmt::Display for Word<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl<T: Named + PartialEq> Hash for Word<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl<T: Named + PartialEq> Serialize for Word<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

impl<'de, T: Named> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(from)?.as_str().into())
    }
}
