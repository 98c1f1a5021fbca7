// SPDX-License-Identifier: GPL-2.0

//! The result document, read as plain JSON, the way an outside script reads it.

use serde_json::Value;

/// A parsed result document of format 1.
pub struct Document(pub Value);

impl Document {
    /// Parses `text`, which must hold the document and nothing else.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let value = json(text);
        assert_eq!(value["format"], 1, "{text}");
        Self(value)
    }

    /// The runs: one for each boot.
    #[track_caller]
    pub fn runs(&self) -> &[Value] {
        array(&self.0["runs"])
    }

    /// The result rows of all runs. There must be some.
    #[track_caller]
    pub fn rows(&self) -> Vec<&Value> {
        let rows: Vec<_> = self
            .runs()
            .iter()
            .flat_map(|run| array(&run["results"]))
            .collect();
        assert!(!rows.is_empty(), "no results in {}", self.0);
        rows
    }

    /// The first row in which `key` is `value`.
    #[track_caller]
    pub fn row(&self, key: &str, value: &str) -> &Value {
        let Some(row) = self.rows().into_iter().find(|row| row[key] == value) else {
            panic!("no row with {key} {value} in {}", self.0)
        };
        row
    }
}

/// Parses `text` as one JSON value.
#[track_caller]
pub fn json(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("not JSON alone ({error}):\n{text}"),
    }
}

/// The elements of a JSON array.
#[track_caller]
pub fn array(value: &Value) -> &[Value] {
    let Some(elements) = value.as_array() else {
        panic!("{value} is not an array")
    };
    elements
}

/// Asserts that `row[key]` holds exactly `count` positive samples.
#[track_caller]
pub fn assert_samples(row: &Value, key: &str, count: usize) {
    let samples = array(&row[key]);
    let positive = samples.iter().all(|sample| sample.as_f64() > Some(0.0));
    assert!(
        samples.len() == count && positive,
        "expected {count} {key} in {row}"
    );
}
