// SPDX-License-Identifier: GPL-2.0

//! Where checked types become the rows of a document.

use std::collections::BTreeMap;
use std::fmt::Display;

use pageinit_memmap::{Geometry, Method};
use pageinit_results::{Row, Word};

/// A row of `method`, if there is one, on `geometry`, with no samples yet.
pub fn row(geometry: &Geometry, method: Option<Method>) -> Row {
    Row {
        mode: Word::Known(geometry.mode),
        size: geometry.size,
        align: geometry.align,
        map: Word::Known(geometry.map),
        layout: Word::Known(geometry.layout),
        method: method.map(Into::into).unwrap_or_default(),
        ..Row::default()
    }
}

/// The settings of a request that rows have no field for, and the threads that were asked for.
pub fn controls(request: impl Display, threads: Option<u32>) -> BTreeMap<String, String> {
    let request = request.to_string();
    let pairs = request.split(' ').filter_map(|word| word.split_once('='));
    let pairs = pairs.filter(|(key, _)| !["method", "rounds", "threads"].contains(key));
    let limit = threads.map(|threads| ("max_threads".into(), threads.to_string()));
    pairs
        .map(|(key, value)| (key.into(), value.into()))
        .chain(limit)
        .collect()
}
