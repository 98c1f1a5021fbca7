// SPDX-License-Identifier: GPL-2.0

//! Puts requests together, which the module only has to read.

use core::fmt;

use crate::request::{NamespaceRequest, RunRequest};
use crate::round::Before;
use crate::text::{self, List};
use crate::Map;

impl<T: Copy + PartialEq> List<T> {
    /// A list of distinct `items`, unless there are none or too many.
    pub fn new(items: &[T]) -> Option<Self> {
        let (&first, rest) = items.split_first()?;
        let mut list = Self::of(first);
        for &item in rest {
            if !list.push(item) {
                return None;
            }
        }
        Some(list)
    }
}

impl fmt::Display for NamespaceRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.geometry.fmt(f)?;
        word(f, "base", self.base)?;
        word(f, "overwrite", yes(self.geometry.map == Map::Dev))?;
        word(f, "guard", self.guard.map(text::yes_no))
    }
}

/// Adds a word to a request, if it has a value.
fn word(f: &mut fmt::Formatter<'_>, key: &str, value: Option<impl fmt::Display>) -> fmt::Result {
    match value {
        Some(value) => write!(f, " {key}={value}"),
        None => Ok(()),
    }
}

fn yes(on: bool) -> Option<&'static str> {
    on.then_some("yes")
}

/// The request, without the defaults.
impl fmt::Display for RunRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rounds={}", self.rounds)?;
        word(f, "method", self.methods)?;
        word(f, "threads", self.threads)?;
        word(f, "store", self.store)?;
        if self.before != Before::Poison {
            write!(f, " before={}", self.before)?;
        }
        word(f, "cache", self.cache)?;
        word(f, "reader", yes(self.reader))?;
        word(f, "force", yes(self.force))?;
        word(f, "corrupt", self.corrupt)?;
        word(f, "stray", self.stray)
    }
}
