// SPDX-License-Identifier: GPL-2.0

//! A report as CSV: a record for each measure of each case.

use serde::Serialize;

use super::columns::{baseline, gain, per_page};
use crate::key::settings;
use crate::measure::Measure;
use crate::output::{Field, Sheet};
use crate::quantity::listed;
use crate::series::{Case, Series};

/// The fields that say which case a record is about.
#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    command: String,
    clock: String,
    mode: String,
    target: String,
    size: u64,
    align: u64,
    map: String,
    layout: String,
    controls: std::collections::BTreeMap<String, String>,
    method: String,
    threads: u64,
}

impl Identity {
    pub const HEADER: &str =
        "command,clock,mode,target,size,align,map,layout,controls,method,threads";

    pub fn of(case: &Case) -> Self {
        let geometry = &case.key.geometry;
        Self {
            command: case.run.command.clone(),
            clock: case.run.clock.to_string(),
            mode: geometry.mode.to_owned(),
            target: geometry.target.to_owned(),
            size: geometry.size,
            align: geometry.align,
            map: geometry.map.to_owned(),
            layout: geometry.layout.to_owned(),
            controls: case.key.controls.clone(),
            method: case.key.method.to_owned(),
            threads: case.most(|row| row.threads.max(1)),
        }
    }

    pub fn fields(&self) -> Vec<Field> {
        let mut fields =
            Vec::from([&self.command, &self.clock, &self.mode, &self.target].map(Field::text));
        fields.extend([self.size, self.align].map(Field::count));
        fields.extend(
            [
                &self.map,
                &self.layout,
                &settings(&self.controls),
                &self.method,
            ]
            .map(Field::text),
        );
        fields.push(Field::count(self.threads));
        fields
    }
}

pub fn of(all: &[Series]) -> Sheet {
    let mut sheet = Sheet::new(&[
        Identity::HEADER,
        "label,kernel,arch,ran,verify,partial,reason,baseline,measure,unit",
        "median,low,high,confidence,min,max,n,boots,per_page,ratio",
    ]);
    for series in all {
        let partial = series.is_partial().to_string();
        for cases in series.tables() {
            let base = baseline(&cases);
            for case in &cases {
                let identity = Identity::of(case);
                let (ran, reason) = (case.ran(), listed(case.rows().map(|row| &row.reason), ", "));
                for (measure, unit, numbers) in measures(series, base, case) {
                    let words = [
                        series.label,
                        &case.run.environment.kernel,
                        series.arch,
                        &ran,
                        case.verify().name(),
                        &partial,
                        &reason,
                        base.map_or("", |base| base.key.method),
                        measure,
                        unit,
                    ];
                    let fields = identity.fields().into_iter().chain(words.map(Field::text));
                    sheet.record(fields.chain(numbers.map(Field::number)));
                }
            }
        }
    }
    sheet
}

/// The name, the unit and the numbers of a record.
type Record = (&'static str, &'static str, [Option<f64>; 10]);

/// A case's records. One without figures still gets a record, to carry its reason.
fn measures(series: &Series, base: Option<&Case>, case: &Case) -> Vec<Record> {
    let timed = |measure: Measure| {
        let figure = case.figure(measure)?;
        let (summary, (min, max)) = (figure.summary, figure.sample.range());
        let numbers = [
            Some(summary.median),
            Some(summary.low),
            Some(summary.high),
            Some((summary.confidence * 1e4).round() / 1e4),
            Some(min),
            Some(max),
            Some(summary.n as f64),
            Some(figure.boots as f64),
            per_page(case, measure),
            gain(base, case, measure),
        ];
        Some((measure.key(), series.unit.name(), numbers))
    };
    let mut records: Vec<Record> = Measure::ALL.into_iter().filter_map(timed).collect();
    if let Some((descriptors, tables)) = case.footprint() {
        for (name, count) in [("descriptor_bytes", descriptors), ("table_bytes", tables)] {
            records.push((
                name,
                "bytes",
                std::array::from_fn(|i| (i == 0).then_some(count as f64)),
            ));
        }
    }
    if records.is_empty() {
        records.push(("", series.unit.name(), [None; 10]));
    }
    records
}
