// SPDX-License-Identifier: GPL-2.0

//! The lists of samples that a row can hold.

use crate::Row;

/// One of a row's lists of samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Samples,
    Bind,
    Unbind,
    Pin,
    Unpin,
    First,
    FirstBind,
    FirstUnbind,
}

impl Measure {
    pub const ALL: [Self; 8] = [
        Self::Samples,
        Self::Bind,
        Self::Unbind,
        Self::Pin,
        Self::Unpin,
        Self::First,
        Self::FirstBind,
        Self::FirstUnbind,
    ];

    pub fn of(self, row: &Row) -> &[f64] {
        match self {
            Self::Samples => &row.samples,
            Self::Bind => &row.bind_samples,
            Self::Unbind => &row.unbind_samples,
            Self::Pin => &row.pin_samples,
            Self::Unpin => &row.unpin_samples,
            Self::First => &row.first,
            Self::FirstBind => &row.first_bind,
            Self::FirstUnbind => &row.first_unbind,
        }
    }

    /// The key in the document.
    pub fn key(self) -> &'static str {
        self.names().0
    }

    /// The name in a table of `command`.
    pub fn name(self, command: &str) -> &'static str {
        match (self, command) {
            (Self::Samples, "pin") => "total",
            (Self::First, "rebind") => "first init",
            _ => self.names().1,
        }
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Samples => ("samples", "init"),
            Self::Bind => ("bind_samples", "bind"),
            Self::Unbind => ("unbind_samples", "unbind"),
            Self::Pin => ("pin_samples", "pin"),
            Self::Unpin => ("unpin_samples", "unpin"),
            Self::First => ("first", "first touch"),
            Self::FirstBind => ("first_bind", "first bind"),
            Self::FirstUnbind => ("first_unbind", "first unbind"),
        }
    }

    /// Whether a boot yields only one such sample.
    pub fn is_first(self) -> bool {
        matches!(self, Self::First | Self::FirstBind | Self::FirstUnbind)
    }
}
