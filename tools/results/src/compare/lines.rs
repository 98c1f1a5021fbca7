// SPDX-License-Identifier: GPL-2.0

//! What a comparison holds.

use serde::Serialize;
use serde_json::Value;

use super::change::Change;
use crate::environment::Facts;
use crate::statistics::Summary;
use crate::{Clock, Unit};

/// The most of a label that titles and captions repeat.
pub const MAX_LABEL: usize = 200;

/// Two sets of runs, side by side.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub(super) base: Side,
    pub(super) new: Side,
    /// What differs besides the figures, a sentence each. Text, mail, Markdown and HTML hold them.
    pub warnings: Vec<String>,
    /// The cases whose verification failed.
    pub(super) failed: Vec<String>,
    #[serde(rename = "comparisons")]
    pub(super) lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub label: String,
    #[serde(skip)]
    pub set_up: Facts,
}

/// One measure of one case, on both sides.
#[derive(Debug, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub identity: Value,
    /// The key in the document.
    pub measure: &'static str,
    pub unit: &'static str,
    /// Whether the samples are the medians of boots.
    pub per_boot: bool,
    pub base: Summary,
    pub new: Summary,
    #[serde(flatten)]
    pub change: Change,
    #[serde(skip)]
    pub shown: Shown,
}

/// What tables and the gate need to know of a line.
#[derive(Clone, Debug)]
pub struct Shown {
    pub table: String,
    pub case: String,
    pub measure: &'static str,
    pub clock: Clock,
    /// `None` for bytes.
    pub unit: Option<Unit>,
    /// Whether a boot yields only one sample of it.
    pub once: bool,
}
