// SPDX-License-Identifier: GPL-2.0

//! The formats. Text from a result file is untrusted, and each format keeps it text.

mod chart;
pub mod csv;
pub mod escape;
mod html;
mod markdown;
pub mod plain;

use std::path::Path;

use clap::ValueEnum;

pub use self::chart::{draw_curves, Curve};
use crate::page::Page;

/// A way to render.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// The answer alone: a table and a sentence.
    Brief,
    /// Every table, for a terminal.
    #[default]
    #[value(alias = "full")]
    Text,
    /// ASCII within 72 columns.
    Mail,
    /// The few lines that a cover letter needs, in the same way.
    Cover,
    /// Markdown, with GitHub's tables.
    Markdown,
    /// A line for each figure, in plain numbers.
    Csv,
    /// The charts, as one picture.
    Svg,
    /// One self-contained page, with tables and charts.
    Html,
}

impl Format {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// The format, other than text, that the name of a file implies.
    pub fn of_file(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_lowercase() {
            "md" | "markdown" => Some(Self::Markdown),
            "csv" => Some(Self::Csv),
            "svg" => Some(Self::Svg),
            "html" | "htm" => Some(Self::Html),
            _ => None,
        }
    }

    /// Writes the page in this format; CSV is not made from a page.
    pub(crate) fn write(self, page: impl Fn() -> Page, csv: impl Fn() -> String) -> String {
        match self {
            Self::Brief | Self::Text => plain::write(&page(), plain::Medium::Terminal),
            Self::Mail | Self::Cover => plain::write(&page(), plain::Medium::Mail),
            Self::Markdown => markdown::write(&page()),
            Self::Csv => csv(),
            Self::Svg => chart::stack(&page()),
            Self::Html => html::write(&page()),
        }
    }
}
