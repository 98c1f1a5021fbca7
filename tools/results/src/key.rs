// SPDX-License-Identifier: GPL-2.0

//! The identity of a row: what decides which rows are merged, pooled and compared.

use std::collections::BTreeMap;

use pageinit_memmap::{Map, Method, Mode, Sharing};
use serde::Serialize;

use crate::quantity::{listed, size, when};
use crate::{Row, Run, Word};

/// Controls that vary within a table; the others make tables of their own.
const ROW_CONTROLS: [&str; 6] = [
    "store",
    "max_threads",
    "force",
    "corrupt",
    "background",
    "overcommit",
];

/// What was measured on: the rows of one table share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Geometry<'a> {
    pub mode: &'a Word<Mode>,
    pub target: &'a str,
    pub size: u64,
    pub align: u64,
    pub map: &'a Word<Map>,
    pub layout: &'a Word<Sharing>,
    #[serde(skip)]
    controls: Vec<(&'a String, &'a String)>,
}

impl Geometry<'_> {
    /// Such as `fsdax 16G align=4K map=mem`.
    pub fn title(&self) -> String {
        let words = [
            self.target.to_owned(),
            self.mode.to_string(),
            when(self.size > 0, size(self.size)),
            when(self.align > 0, format_args!("align={}", size(self.align))),
            when(*self.map != Word::None, format_args!("map={}", self.map)),
            when(
                !self.layout.is(Sharing::Kernel),
                format!("layout={}", self.layout),
            ),
            settings(self.controls.iter().copied()),
        ];
        listed(words, " ")
    }
}

/// Controls as `key=value` words.
fn settings<'a>(controls: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let word = |(key, value)| format!("{key}={value}");
    listed(controls.into_iter().map(word), " ")
}

/// What makes two rows measurements of the same thing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Key<'a> {
    #[serde(flatten)]
    pub geometry: Geometry<'a>,
    controls: &'a BTreeMap<String, String>,
    pub method: &'a str,
    /// Zero for `auto`, whose threads are an outcome and may differ from boot to boot.
    threads: u64,
    /// Tells apart rows of one run in which the method did different things: it stood down
    /// for some rounds, or `auto` chose otherwise.
    #[serde(skip)]
    pub ordinal: usize,
}

impl<'a> Key<'a> {
    pub fn of(row: &'a Row) -> Self {
        let shared = |(key, _): &(&String, &String)| !ROW_CONTROLS.contains(&key.as_str());
        let is_auto = row.is(Method::Auto);
        let layout = match &row.layout {
            Word::None => &Word::Known(Sharing::Kernel),
            named => named,
        };
        Self {
            geometry: Geometry {
                mode: &row.mode,
                target: &row.target,
                size: row.size,
                align: row.align,
                map: &row.map,
                layout,
                controls: row.controls.iter().filter(shared).collect(),
            },
            method: row.method.name(),
            controls: &row.controls,
            threads: if is_auto { 0 } else { row.threads.max(1) },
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

impl Run {
    /// Ends a run. The limit on threads kept its rows apart, and stays where it was not reached.
    pub fn finish(&mut self) {
        for row in self.results.iter_mut().filter(|row| !row.is(Method::Auto)) {
            if row.controls.get("max_threads") == Some(&row.threads.to_string()) {
                row.controls.remove("max_threads");
            }
        }
    }

    /// Adds the samples of `more` to the row that measured the same, or else as a new row.
    pub fn add(&mut self, more: Row) {
        // Rounds in which a method stood down are kept apart, but not those with fewer threads.
        fn way(row: &Row) -> (Key, &str, bool) {
            let mut key = Key::of(row);
            key.threads = 0;
            (key, &row.ran, row.skipped)
        }
        match self.results.iter_mut().find(|row| way(row) == way(&more)) {
            Some(row) => row.absorb(more),
            None => self.results.push(more),
        }
    }
}
