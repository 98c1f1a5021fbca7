// SPDX-License-Identifier: GPL-2.0

//! CSV that a spreadsheet will not run.

use serde_json::Value;

use super::escape::printable;

/// The columns that every line begins with.
const IDENTITY: &str = "command,clock,mode,target,size,align,map,layout,controls,method,threads";

/// A line for each record, whose members are named as in `columns`, with commas between them.
pub fn write(columns: &str, records: impl Iterator<Item = Value>) -> String {
    let header = format!("{IDENTITY},{columns}");
    let mut csv = csv::Writer::from_writer(Vec::new());
    let mut line = |cells: Vec<String>| csv.write_record(cells).expect("it writes to memory");
    line(header.split(',').map(str::to_owned).collect());
    for record in records {
        let cells = header.split(',').map(|name| record.get(name).map(cell));
        line(cells.map(Option::unwrap_or_default).collect());
    }
    String::from_utf8_lossy(&csv.into_inner().expect("it writes to memory")).into_owned()
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(words) => text(words),
        Value::Object(settings) => {
            let word =
                |(key, value): (_, &Value)| format!("{key}={}", value.as_str().unwrap_or(""));
            text(&Vec::from_iter(settings.iter().map(word)).join(" "))
        }
        // Without JSON's exponent, and its fraction of zero.
        _ if value.is_f64() => value.as_f64().unwrap_or_default().to_string(),
        _ => value.to_string(),
    }
}

/// An apostrophe goes before whatever a spreadsheet would take for a formula.
fn text(text: &str) -> String {
    let mut out = String::new();
    // Where the list separator is a semicolon, each one starts a cell.
    for part in printable(text).split_inclusive(';') {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(['=', '+', '-', '@']) {
            out.push('\'');
        }
        out.push_str(part);
    }
    out
}
