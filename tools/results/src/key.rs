// SPDX-License-Identifier: GPL-2.0

//! The identity of a row.

use std::collections::BTreeMap;

use crate::quantity::{listed, size, when};
use crate::Row;

/// Controls that vary within a table; the others make tables of their own.
const ROW_CONTROLS: [&str; 4] = ["store", "max_threads", "force", "corrupt"];

/// What was measured on: the rows of one table share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Geometry<'a> {
    pub mode: &'a str,
    pub target: &'a str,
    pub size: u64,
    pub align: u64,
    pub map: &'a str,
    pub layout: &'a str,
    controls: Vec<(&'a String, &'a String)>,
}

impl Geometry<'_> {
    /// Such as `fsdax 16G align=4K map=mem`.
    pub fn title(&self) -> String {
        let words = [
            self.target.to_owned(),
            self.mode.to_owned(),
            when(self.size > 0, size(self.size)),
            when(self.align > 0, format_args!("align={}", size(self.align))),
            when(!self.map.is_empty(), format_args!("map={}", self.map)),
            when(
                self.layout != "kernel",
                format_args!("layout={}", self.layout),
            ),
            settings(self.controls.iter().copied()),
        ];
        listed(words, " ")
    }
}

/// Controls as `key=value` words.
pub fn settings<'a>(controls: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    listed(
        controls
            .into_iter()
            .map(|(key, value)| format!("{key}={value}")),
        " ",
    )
}

/// What makes two rows measurements of the same thing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub geometry: Geometry<'a>,
    pub method: &'a str,
    pub controls: &'a BTreeMap<String, String>,
    /// Zero for `auto`, whose threads are an outcome and may differ from boot to boot.
    threads: u64,
    /// Tells apart rows of one run in which the method did different things: it stood down
    /// for some rounds, or `auto` chose otherwise.
    pub ordinal: usize,
}

impl<'a> Key<'a> {
    pub fn of(row: &'a Row) -> Self {
        let shared = |(key, _): &(&String, &String)| !ROW_CONTROLS.contains(&key.as_str());
        Self {
            geometry: Geometry {
                mode: &row.mode,
                target: &row.target,
                size: row.size,
                align: row.align,
                map: &row.map,
                layout: if row.layout.is_empty() {
                    "kernel"
                } else {
                    &row.layout
                },
                controls: row.controls.iter().filter(shared).collect(),
            },
            method: &row.method,
            controls: &row.controls,
            threads: if row.method == "auto" {
                0
            } else {
                row.threads.max(1)
            },
            ordinal: 0,
        }
    }

    /// The method, with what tells it from others in its table.
    pub fn name(&self) -> String {
        let own = |(key, _): &(&String, &String)| ROW_CONTROLS.contains(&key.as_str());
        let words = [
            self.method.to_owned(),
            when(self.threads > 1, format_args!("threads={}", self.threads)),
            settings(self.controls.iter().filter(own)),
            when(self.ordinal > 0, format_args!("({})", self.ordinal + 1)),
        ];
        listed(words, " ")
    }
}
