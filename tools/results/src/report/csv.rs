// SPDX-License-Identifier: GPL-2.0

//! A report as CSV: a record for each measure of each case.

use serde_json::{json, Value};

use super::columns::{baseline, gain, per_page};
use crate::output::csv;
use crate::quantity::listed;
use crate::series::{merged, Case, Figure, Series};

const COLUMNS: &str = "label,kernel,arch,ran,verify,partial,reason,baseline,measure,unit,\
    median,low,high,confidence,min,max,n,boots,per_page,ratio";

pub fn write(all: &[Series]) -> String {
    let records = all.iter().flat_map(|series| {
        series.tables().flat_map(move |cases| {
            let base = baseline(&cases);
            cases
                .into_iter()
                .flat_map(move |case| records(series, base, case))
        })
    });
    csv::write(COLUMNS, records)
}

/// A case's records. One without figures still gets a record, to carry its reason.
fn records(series: &Series, base: Option<&Case>, case: &Case) -> impl Iterator<Item = Value> {
    let timed = |&(measure, ref figure): &(_, Figure)| {
        let (min, max) = figure.sample.range();
        let more = json!({
            "per_page": per_page(case, measure), "ratio": gain(base, case, measure),
            "measure": measure.key(), "min": min, "max": max, "boots": figure.boots,
            "confidence": (figure.summary.confidence * 1e4).round() / 1e4,
        });
        merged([json!(figure.summary), more])
    };
    let mut figures: Vec<Value> = case.figures.iter().map(timed).collect();
    if let Some((pages, tables)) = case.footprint() {
        let counts = [("descriptor_bytes", pages), ("table_bytes", tables)];
        figures
            .extend(counts.map(|(key, n)| json!({"measure": key, "unit": "bytes", "median": n})));
    }
    figures.resize(figures.len().max(1), json!({}));
    let common = json!({
        "label": series.label, "kernel": case.run.environment.kernel, "arch": series.arch,
        "ran": case.ran(), "verify": case.verify(), "partial": series.is_partial(),
        "reason": listed(case.rows().map(|row| &row.reason), ", "),
        "baseline": base.map(|base| base.key.method), "unit": series.unit,
    });
    let common = merged([case.identity(), common]);
    figures
        .into_iter()
        .map(move |figure| merged([common.clone(), figure]))
}
