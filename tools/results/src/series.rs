// SPDX-License-Identifier: GPL-2.0

//! A document's rows, pooled over boots.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use serde_json::{json, Value};

use crate::document::Measure;
use crate::key::Key;
use crate::quantity::{counted, listed, when};
use crate::statistics::{Sample, Summary};
use crate::{Clock, Row, Run, Unit, Verify};

/// The figures of one measure of one case.
#[derive(Clone, Debug)]
pub struct Figure {
    /// The rounds of the only boot, or the median of each of several.
    pub sample: Sample,
    pub summary: Summary,
    pub boots: usize,
}

/// All the rows that measured one thing.
#[derive(Debug)]
pub struct Case<'a> {
    pub key: Key<'a>,
    /// The first run that holds it.
    pub run: &'a Run,
    /// Its rows in each run that holds it. Neither list is empty.
    boots: Vec<Vec<&'a Row>>,
    pub figures: Vec<(Measure, Figure)>,
}

impl<'a> Case<'a> {
    fn new(key: Key<'a>, run: &'a Run, boots: Vec<Vec<&'a Row>>) -> Self {
        let figure = |measure: Measure| {
            let rounds = |rows: &Vec<&Row>| {
                Sample::new(
                    rows.iter()
                        .flat_map(|row| measure.of(row))
                        .copied()
                        .collect(),
                )
            };
            let mut samples: Vec<Sample> = boots.iter().filter_map(rounds).collect();
            let boots = samples.len();
            // The rounds of one boot share its luck, so only whole boots are independent.
            let sample = match boots {
                1 => samples.pop()?,
                _ => Sample::new(samples.iter().map(Sample::median).collect())?,
            };
            let summary = sample.summary();
            Some((
                measure,
                Figure {
                    sample,
                    summary,
                    boots,
                },
            ))
        };
        let figures = Measure::all().filter_map(figure).collect();
        Self {
            key,
            run,
            boots,
            figures,
        }
    }

    /// Such as `bench fsdax 16G align=4K map=mem stream`.
    pub fn describe(&self) -> String {
        let title = self.key.geometry.title();
        listed([&self.run.command, &title, &self.key.name()], " ")
    }

    /// What says, in JSON and CSV, which case a figure is about.
    pub fn identity(&self) -> Value {
        let run = json!({"command": self.run.command, "clock": self.run.clock});
        let threads = json!({"threads": self.most(|row| row.threads.max(1))});
        merged([run, json!(self.key), threads])
    }

    pub fn rows(&self) -> impl Iterator<Item = &'a Row> + Clone + '_ {
        self.boots.iter().flatten().copied()
    }

    pub fn figure(&self, measure: Measure) -> Option<&Figure> {
        Some(&self.figures.iter().find(|it| it.0 == measure)?.1)
    }

    pub fn median(&self, measure: Measure) -> Option<f64> {
        self.figure(measure).map(|figure| figure.summary.median)
    }

    /// Whether it has any figure.
    pub fn is_measured(&self) -> bool {
        !self.figures.is_empty() || self.footprint().is_some()
    }

    /// Whether it is HugeTLB's boot path: a first touch, with other work, timed by the log.
    pub fn is_boot_path(&self) -> bool {
        (self.key.geometry.mode, self.key.method) == ("hugetlb", "kernel")
    }

    /// Whether it may stand in a ratio with other methods: it did their work, and did it right.
    pub fn is_comparable(&self) -> bool {
        self.verify() != Verify::Fail && !self.is_boot_path() && self.key.method != "rdma"
    }

    /// Why its main figure supports no claim, if it does not.
    pub fn doubt(&self) -> Option<String> {
        self.figure(Measure::Samples)?.summary.doubt()
    }

    /// The samples in which another task shared the CPU, such as `1 first bind and 2 rounds`.
    pub fn disturbed(&self) -> String {
        let all = self.rows().flat_map(|row| &row.disturbed);
        let firsts = all.clone().filter(|&&round| round == 0).count();
        let parts = [(firsts, "first bind"), (all.count() - firsts, "round")];
        listed(
            parts.map(|(count, noun)| when(count > 0, counted(count as u64, noun))),
            " and ",
        )
    }

    /// Every sample of every boot, in the order measured.
    pub fn rounds(&self, measure: Measure) -> Vec<f64> {
        self.rows()
            .flat_map(|row| measure.of(row))
            .copied()
            .collect()
    }

    /// The samples to test against those of `other`, and whether they are the medians of boots.
    pub fn against(&self, other: &Self, measure: Measure) -> Option<([Sample; 2], bool)> {
        let (a, b) = (self.figure(measure)?, other.figure(measure)?);
        if a.boots > 1 && b.boots > 1 {
            return Some(([a.sample.clone(), b.sample.clone()], true));
        }
        // A lone boot has only its rounds to show, and rounds compare only with rounds.
        let [a, b] = [self, other].map(|case| Sample::new(case.rounds(measure)));
        Some(([a?, b?], false))
    }

    /// Whether it runs any code of the kernel's, and so can tell two kernels apart.
    pub fn tells_kernels_apart(&self) -> bool {
        self.run.command != "bench" || self.key.geometry.mode != "hugetlb" || self.is_boot_path()
    }

    /// Whether its binds left work for later.
    pub fn defers_work(&self) -> bool {
        self.rows()
            .any(|row| !row.ready_samples.is_empty() && row.ready_samples != row.bind_samples)
    }

    /// The greatest value that a field takes.
    pub fn most<T: Ord + Default>(&self, field: impl Fn(&Row) -> T) -> T {
        self.rows().map(field).max().unwrap_or_default()
    }

    /// The worst outcome of the rows that were measured.
    pub fn verify(&self) -> Verify {
        let measured = self
            .rows()
            .filter(|row| !row.skipped || row.verify == Verify::Fail);
        measured.map(|row| row.verify).max().unwrap_or_default()
    }

    /// What did the work, with the threads that `auto` chose.
    pub fn ran(&self) -> String {
        let ran = |row: &Row| match row.threads {
            2.. if row.method == "auto" => {
                format!("{} on {}", row.ran, counted(row.threads, "thread"))
            }
            _ => row.ran.clone(),
        };
        listed(self.rows().map(ran), ", ")
    }

    /// The bytes of vmemmap and of page tables, if this is a footprint.
    pub fn footprint(&self) -> Option<(u64, u64)> {
        let vmemmap = self.most(|row| row.descriptor_bytes)?;
        Some((vmemmap, self.most(|row| row.table_bytes)?))
    }
}

/// The runs of one command on one kernel, architecture and clock.
#[derive(Debug)]
pub struct Series<'a> {
    pub label: &'a str,
    pub command: &'a str,
    pub clock: &'a Clock,
    pub unit: Unit,
    pub arch: &'a str,
    /// Never empty.
    pub runs: Vec<&'a Run>,
    pub cases: Vec<Case<'a>>,
}

impl<'a> Series<'a> {
    /// Pools runs, keeping the order in which things first appear.
    pub fn all(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Self> {
        let groups = grouped(runs, |&run| {
            (
                &run.label,
                &run.command,
                &run.clock,
                run.unit,
                &run.environment.arch,
            )
        });
        let series = groups
            .into_iter()
            .map(|((label, command, clock, unit, arch), runs)| {
                let cases = cases(&runs);
                Self {
                    label,
                    command,
                    clock,
                    unit,
                    arch,
                    runs,
                    cases,
                }
            });
        series.collect()
    }

    /// The cases, a table's worth at a time.
    pub fn tables(&self) -> impl Iterator<Item = Vec<&Case<'a>>> {
        grouped(&self.cases, |&case| &case.key.geometry).into_values()
    }

    pub fn is_partial(&self) -> bool {
        self.runs.iter().any(|run| run.partial)
    }

    /// Such as `clock icount (instructions)`.
    pub fn clock_name(&self) -> String {
        format!("clock {} ({})", self.clock, self.unit.name())
    }
}

fn cases<'a>(runs: &[&'a Run]) -> Vec<Case<'a>> {
    let mut cases: IndexMap<Key, (&Run, Vec<Vec<&Row>>)> = IndexMap::new();
    for &run in runs {
        let mut ways: HashMap<Key, IndexSet<_>> = HashMap::new();
        let rows = grouped(&run.results, |&row| {
            let mut key = Key::of(row);
            if !row.samples.is_empty() {
                let ways = ways.entry(key.clone()).or_default();
                key.ordinal = ways.insert_full((&row.ran, row.threads.max(1))).0;
            }
            key
        });
        for (key, rows) in rows {
            cases.entry(key).or_insert((run, Vec::new())).1.push(rows);
        }
    }
    cases
        .into_iter()
        .map(|(key, (run, boots))| Case::new(key, run, boots))
        .collect()
}

/// One object with the members of several. A later member replaces an earlier one.
pub fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let members = objects.into_iter().filter_map(|it| it.as_object().cloned());
    members.flatten().collect()
}

/// Groups items by a key, in order of first appearance. No group is empty.
pub fn grouped<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    mut key: impl FnMut(&T) -> K,
) -> IndexMap<K, Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>> = IndexMap::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}
