// SPDX-License-Identifier: GPL-2.0

//! A document's rows, pooled over boots.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use pageinit_memmap::{Method, Mode};
use serde_json::{json, Value};

use crate::key::Key;
use crate::quantity::{counted, listed, when};
use crate::statistics::{Sample, Summary};
use crate::{Clock, Measure, Row, RowMethod, Run, Unit, Verify};

/// The percentage within which `icount` figures count as equal: twice their repeatability.
///
/// Their rounds are nearly identical, so the test alone would report the few instructions by
/// which two boots of one kernel differ.
pub const ICOUNT_NOISE: f64 = 0.2;

/// The figures of one measure of one case.
#[derive(Clone, Debug)]
pub struct Figure {
    /// The rounds of the only boot, or the median of each of several.
    pub sample: Sample,
    pub summary: Summary,
    pub boots: usize,
}

impl Figure {
    fn of(measure: Measure, boots: &[Vec<&Row>]) -> Option<Self> {
        let rounds = |rows: &Vec<&Row>| Sample::new(samples(rows.iter().copied(), measure));
        let mut samples: Vec<Sample> = boots.iter().filter_map(rounds).collect();
        let boots = samples.len();
        let sample = if measure.is_exact() {
            let most = samples.iter().map(|it| it.range().1).reduce(f64::max);
            Sample::new(vec![most?])?
        } else if boots == 1 {
            samples.pop()?
        } else {
            // The rounds of one boot share its luck, so only whole boots are independent.
            Sample::new(samples.iter().map(Sample::median).collect())?
        };
        let mut summary = sample.summary();
        if measure.is_exact() {
            summary.confidence = 1.0;
        }
        Some(Self {
            sample,
            summary,
            boots,
        })
    }
}

fn samples<'a>(rows: impl Iterator<Item = &'a Row>, measure: Measure) -> Vec<f64> {
    rows.flat_map(|row| row.of(measure)).copied().collect()
}

/// All the rows that measured one thing.
#[derive(Clone, Debug)]
pub struct Case<'a> {
    pub key: Key<'a>,
    /// The first run that holds it.
    pub run: &'a Run,
    /// Whether any run of its series ended early.
    pub partial: bool,
    /// Its rows in every boot. There is at least one.
    pub rows: Vec<&'a Row>,
    pub figures: Vec<(Measure, Figure)>,
}

impl Case<'_> {
    /// Whether it is a case of this method.
    pub fn is(&self, method: impl Into<RowMethod>) -> bool {
        self.rows[0].is(method)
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

    pub fn figure(&self, measure: Measure) -> Option<&Figure> {
        Some(&self.figures.iter().find(|it| it.0 == measure)?.1)
    }

    pub fn median(&self, measure: Measure) -> Option<f64> {
        self.figure(measure).map(|figure| figure.summary.median)
    }

    /// Whether it has any figure.
    pub fn is_measured(&self) -> bool {
        !self.figures.is_empty()
    }

    /// Whether it is HugeTLB's boot path: a first touch, with other work, timed by the log.
    pub fn is_boot_path(&self) -> bool {
        self.key.geometry.mode.is(Mode::Hugetlb) && self.is(Method::Kernel)
    }

    /// Whether it may stand in a ratio with other methods: it did their work, and did it right.
    pub fn is_comparable(&self) -> bool {
        self.verify() != Verify::Fail && !self.is_boot_path() && !self.is(RowMethod::Rdma)
    }

    /// Why its main figure supports no claim, if it does not.
    pub fn doubt(&self) -> Option<String> {
        let summary = &self.figure(Measure::Samples)?.summary;
        // Instructions repeat, so a few samples that agree are as good as many.
        let is_steady = 100.0 * summary.reach() <= ICOUNT_NOISE * summary.median;
        if self.run.clock == Clock::Icount && is_steady {
            return None;
        }
        summary.doubt()
    }

    /// The samples in which another task shared the CPU, such as `1 first bind and 2 rounds`.
    pub fn disturbed(&self) -> String {
        let all = self.rows.iter().flat_map(|row| &row.disturbed);
        let firsts = all.clone().filter(|&&round| round == 0).count();
        let parts = [(firsts, "first bind"), (all.count() - firsts, "round")];
        let part = |(count, noun)| when(count > 0, counted(count as u64, noun));
        listed(parts.map(part), " and ")
    }

    /// Every sample of every boot, in the order measured.
    pub fn rounds(&self, measure: Measure) -> Vec<f64> {
        samples(self.rows.iter().copied(), measure)
    }

    /// What `measure` counts.
    pub fn unit(&self, measure: Measure) -> &'static str {
        if measure.is_bytes() {
            "bytes"
        } else {
            self.run.unit.name()
        }
    }

    /// Whether it runs any code of the kernel's, and so can tell two kernels apart.
    pub fn tells_kernels_apart(&self) -> bool {
        self.run.command != "bench"
            || !self.key.geometry.mode.is(Mode::Hugetlb)
            || self.is_boot_path()
    }

    /// Whether its binds left work for later.
    pub fn defers_work(&self) -> bool {
        let defers = |row: &&Row| ![&[], row.of(Measure::Bind)].contains(&row.of(Measure::Ready));
        self.rows.iter().any(defers)
    }

    /// The greatest value that a field takes.
    pub fn most<T: Ord + Default>(&self, field: impl Fn(&Row) -> T) -> T {
        self.rows
            .iter()
            .map(|row| field(row))
            .max()
            .unwrap_or_default()
    }

    /// The worst outcome of the rows that were measured.
    pub fn verify(&self) -> Verify {
        let counts = |row: &&&Row| !row.skipped || row.verify == Verify::Fail;
        let measured = self.rows.iter().filter(counts);
        measured.map(|row| row.verify).max().unwrap_or_default()
    }

    /// What did the work, with the threads that `auto` chose.
    pub fn ran(&self) -> String {
        let ran = |row: &&Row| match row.threads {
            2.. if row.is(Method::Auto) => format!("{} on {} threads", row.ran, row.threads),
            _ => row.ran.clone(),
        };
        listed(self.rows.iter().map(ran), ", ")
    }

    /// Whether none of its rows was measured.
    pub fn is_skipped(&self) -> bool {
        self.rows.iter().all(|row| row.skipped)
    }

    /// Whether the samples of `measure` scatter so widely that their median says little.
    pub fn is_noisy(&self, measure: Measure) -> bool {
        self.figure(measure).is_some_and(|it| it.summary.is_noisy())
    }
}

/// The runs of one command on one kernel, architecture and clock.
#[derive(Debug)]
pub struct Series<'a> {
    /// The first of `runs`, which tells all those.
    pub run: &'a Run,
    pub runs: Vec<&'a Run>,
    /// Whether any of them ended early.
    pub partial: bool,
    pub cases: Vec<Case<'a>>,
}

impl<'a> Series<'a> {
    /// Pools runs, keeping the order in which things first appear.
    pub fn all(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Self> {
        let kind = |&run: &&'a Run| (run.kind(), &run.label, &run.environment.arch);
        grouped(runs, kind).into_values().map(Self::new).collect()
    }

    fn new(runs: Vec<&'a Run>) -> Self {
        let mut boots: IndexMap<Key, (&Run, Vec<Vec<&Row>>)> = IndexMap::new();
        for &run in &runs {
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
                boots.entry(key).or_insert((run, Vec::new())).1.push(rows);
            }
        }
        let partial = runs.iter().any(|run| run.partial);
        let cases = boots.into_iter().map(|(key, (run, boots))| Case {
            figures: Vec::from_iter(
                Measure::all().filter_map(|it| Some((it, Figure::of(it, &boots)?))),
            ),
            rows: boots.concat(),
            key,
            run,
            partial,
        });
        Self {
            run: runs[0],
            cases: cases.collect(),
            runs,
            partial,
        }
    }
}

impl Run {
    /// What two runs must share for their figures to be compared.
    pub(crate) fn kind(&self) -> (&str, &Clock, Unit) {
        (&self.command, &self.clock, self.unit)
    }

    /// Such as `clock icount (instructions)`.
    pub(crate) fn clock_name(&self) -> String {
        format!("clock {} ({})", self.clock, self.unit.name())
    }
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
