// SPDX-License-Identifier: GPL-2.0

//! CSV that a spreadsheet will not run.

use super::printable;

/// One cell.
pub struct Field(String);

impl Field {
    /// Text. An apostrophe goes before whatever a spreadsheet would take for a formula.
    pub fn text(text: impl AsRef<str>) -> Self {
        let mut out = String::new();
        // Where the list separator is a semicolon, each one starts a cell.
        for part in printable(text.as_ref()).split_inclusive(';') {
            let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
            if start.starts_with(['=', '+', '-', '@']) {
                out.push('\'');
            }
            out.push_str(part);
        }
        Self(out)
    }

    /// A number, or an empty cell.
    pub fn number(number: impl Into<Option<f64>>) -> Self {
        Self(number.into().map_or_else(String::new, |n| n.to_string()))
    }

    /// A count.
    pub fn count(count: u64) -> Self {
        Self(count.to_string())
    }
}

/// A header and its records.
pub struct Sheet(csv::Writer<Vec<u8>>);

impl Sheet {
    /// `header` holds the names of the columns, with commas between them.
    pub fn new(header: &[&str]) -> Self {
        let mut sheet = Self(csv::Writer::from_writer(Vec::new()));
        sheet.record(
            header
                .iter()
                .flat_map(|names| names.split(','))
                .map(Field::text),
        );
        sheet
    }

    pub fn record(&mut self, fields: impl IntoIterator<Item = Field>) {
        let fields = fields.into_iter().map(|field| field.0);
        self.0
            .write_record(fields)
            .expect("a record has a field for each column");
    }

    pub(super) fn finish(self) -> String {
        let bytes = self.0.into_inner().expect("writing to memory succeeds");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
