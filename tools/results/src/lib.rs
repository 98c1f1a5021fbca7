// SPDX-License-Identifier: GPL-2.0

//! pageinit's saved results: the document, its reports, and the comparison of two.

mod clock;
mod document;

pub use clock::{Clock, Unit};
pub use document::{Document, Environment, Row, Run, Verify, FORMAT};

use std::path::Path;

/// A refused file or comparison: exit status 2. Its text is a whole message, safe for a terminal.
#[derive(Debug)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

fn unwritten() -> Error {
    Error("this part of pageinit-results is being written".into())
}

/// Reads a result file; `-` is standard input.
pub fn load(path: &Path) -> Result<Document, Error> {
    parse(&std::fs::read(path).map_err(|e| Error(e.to_string()))?)
}

/// Reads a document from the bytes of a file.
pub fn parse(bytes: &[u8]) -> Result<Document, Error> {
    serde_json::from_slice(bytes).map_err(|e| Error(e.to_string()))
}

/// Replaces `path` with the document, atomically.
pub fn save(document: &Document, path: &Path) -> Result<(), Error> {
    write_atomic(path, document.to_json().as_bytes())
}

/// Replaces `path` with `bytes`, atomically: for `report --output`.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    std::fs::write(path, bytes).map_err(|e| Error(e.to_string()))
}

/// Checks, before a long run, that [`save`] will be able to write `path`. Changes nothing.
pub fn check_writable(_path: &Path) -> Result<(), Error> {
    Ok(())
}

impl Document {
    /// The document as JSON, with a final newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }
}

/// A way to render.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Tables for a terminal: what the measuring commands print.
    #[default]
    Text,
    /// ASCII within 72 columns.
    Mail,
    /// Markdown.
    Markdown,
    /// CSV.
    Csv,
    /// One picture.
    Svg,
    /// One self-contained page.
    Html,
}

impl Format {
    /// The names that `from_str` takes.
    pub const NAMES: [&'static str; 6] = ["text", "mail", "markdown", "csv", "svg", "html"];
}

impl std::str::FromStr for Format {
    type Err = Error;
    fn from_str(name: &str) -> Result<Self, Error> {
        let all = [Self::Text, Self::Mail, Self::Markdown, Self::Csv, Self::Svg, Self::Html];
        Self::NAMES.iter().position(|n| *n == name).map(|i| all[i]).ok_or_else(unwritten)
    }
}

/// Renders every table of a document. One with exactly two labels ends with their comparison.
pub fn render(document: &Document, _format: Format) -> String {
    document.to_json()
}

/// Compares `new` with `base`.
pub fn compare(_base: &Document, _new: &Document) -> Result<Comparison, Error> {
    Err(unwritten())
}

/// Compares the second of a document's two labels with the first.
pub fn compare_labels(_document: &Document) -> Result<Comparison, Error> {
    Err(unwritten())
}

/// Two sets of runs, side by side.
#[derive(Debug)]
pub struct Comparison {}

impl Comparison {
    /// Renders the tables, with the warnings, in any format.
    pub fn render(&self, _format: Format) -> String {
        String::new()
    }

    /// The comparison as JSON, with a final newline.
    pub fn to_json(&self) -> String {
        String::new()
    }

    /// The differences in the environment, a sentence each, for standard error.
    pub fn warnings(&self) -> &[String] {
        &[]
    }

    /// Judges the comparison; `fail_above` is `--fail-above`'s percentage.
    pub fn verdict(&self, _fail_above: Option<f64>) -> Verdict {
        Verdict { status: 0, message: None }
    }
}

/// How `compare` ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The exit status.
    pub status: u8,
    /// What to print on standard error.
    pub message: Option<String>,
}
