// SPDX-License-Identifier: GPL-2.0

//! Text from a file stays text, and no number in one breaks a report.

use pageinit_results::{compare, parse, render, Document, Format};
use serde_json::Value;

use crate::{sample, says, SAMPLE};

const TEXTS: [&str; 6] = [
    "</text></svg><script>alert(1)</script><img src=x onerror=\"alert(1)\">&",
    "=1+1;@SUM(A1)",
    " -2|[link](x)",
    "\x1b]0;title\x07\r\n--- a/file\u{9b}2J\u{202e}\u{ffff}\0",
    "diff --git 日本語",
    "",
];

/// The sample, with `edit` applied to each value that may hold anything.
fn edited(mut edit: impl FnMut(&mut Value)) -> Document {
    fn walk(value: &mut Value, edit: &mut dyn FnMut(&mut Value)) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, edit)),
            Value::Object(members) => members
                .iter_mut()
                .filter(|(key, _)| !["format", "unit", "verify", "command"].contains(&key.as_str()))
                .for_each(|(_, member)| walk(member, edit)),
            _ => {}
        }
        edit(value);
    }
    let mut tree: Value = serde_json::from_str(SAMPLE).unwrap();
    walk(&mut tree, &mut edit);
    parse(tree.to_string().as_bytes()).unwrap()
}

fn check(format: Format, output: &str) {
    let odd = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
    assert!(!output.contains(odd), "{format:?}");
    assert!(!output.contains("NaN"), "{output}");
    match format {
        Format::Brief | Format::Text => {}
        Format::Cover => assert!(output.is_ascii() && !output.contains("\n---"), "{output}"),
        Format::Mail => {
            for line in output.lines() {
                assert!(line.is_ascii() && line.len() <= 72, "{line}");
                assert!(
                    !line.starts_with("---") && !line.starts_with("diff -"),
                    "{line}"
                );
            }
        }
        Format::Markdown => assert!(!output.contains('<') && !output.contains("|[link]")),
        Format::Csv => {
            for record in csv::Reader::from_reader(output.as_bytes()).records() {
                for cell in record.unwrap().iter().flat_map(|field| field.split(';')) {
                    let formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
                    assert!(!formula || cell.parse::<f64>().is_ok(), "{cell}");
                }
            }
        }
        Format::Svg => {
            let tree = roxmltree::Document::parse(output).unwrap();
            assert!(!tree
                .descendants()
                .any(|node| ["script", "img"].contains(&node.tag_name().name())));
        }
        Format::Html => assert!(!["<script", "<img", "://"]
            .iter()
            .any(|bad| output.contains(bad))),
    }
}

fn check_all(document: &Document) {
    let sample = sample();
    let comparisons = [compare(document, document), compare(&sample, document)];
    for format in Format::all() {
        check(format, &render(document, format));
        for comparison in comparisons.iter().flatten() {
            check(format, &comparison.render(format));
        }
    }
    for comparison in comparisons {
        let said = match comparison {
            Ok(done) => {
                done.to_json()
                    + &done
                        .verdict(Some(0.0))
                        .map_or_else(|it| it.message, Option::unwrap_or_default)
            }
            Err(error) => error.to_string(),
        };
        check(Format::Text, &said);
    }
}

#[test]
fn text_stays_text() {
    let long = "long".repeat(100);
    for text in TEXTS.into_iter().chain([long.as_str()]) {
        let mut document = edited(|value| {
            if let Value::String(old) = value {
                old.insert_str(0, text);
            }
        });
        check_all(&document);
        document.runs[0].command = text.into();
        check_all(&document);
    }
}

#[test]
fn escaped_text_is_still_readable() {
    let mut document = sample();
    document.runs[0].results[1].method = "<b>&\x1b".into();
    says(
        render(&document, Format::Html),
        r"<td>&lt;b&gt;&amp;\u{1b}</td>",
    );
    let svg = render(&document, Format::Svg);
    let tree = roxmltree::Document::parse(&svg).unwrap();
    assert!(tree
        .descendants()
        .any(|node| node.text().map(str::trim) == Some(r"<b>&\u{1b}")));
}

#[test]
fn odd_numbers_and_shapes_render() {
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 33) % limit
    };
    for rarity in (1..=8).cycle().take(48) {
        let mut document = edited(|value| match value {
            _ if below(rarity) > 0 => {}
            Value::Number(_) => *value = [0, 1, 1 << 63, u64::MAX][below(4) as usize].into(),
            Value::Array(items) if below(3) == 0 => items.truncate(below(3) as usize),
            Value::Array(items) if below(3) == 0 => items.extend(items.clone()),
            _ => {}
        });
        let rows = document.runs.iter_mut().flat_map(|run| &mut run.results);
        rows.filter(|_| below(8) == 0)
            .for_each(|row| row.samples.fill(5e-324));
        check_all(&document);
    }
}
