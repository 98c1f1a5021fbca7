// SPDX-License-Identifier: GPL-2.0

//! The result document, format 1.
//!
//! Commands, modes and methods are saved as plain text, so that a document from a later
//! version still opens. Build values with `..Default::default()`.

use std::collections::BTreeMap;

use pageinit_memmap::{Map, Method, Mode, Named, Sharing};
use serde::{Deserialize, Serialize, Serializer};

use crate::clock::{Clock, Unit};
use crate::lenient::{value, word};
use crate::measure::{numbers, Figures, Measure};
use crate::method::RowMethod;
use crate::word::Word;

/// The newest format that this version reads, and the one that it writes.
pub const FORMAT: u64 = 1;

/// Everything that one invocation measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    /// The version of the format.
    #[serde(deserialize_with = "value")]
    pub format: u64,
    /// Whether the runs repeat upstream's experiments; reports then show its figures too.
    #[serde(
        default,
        skip_serializing_if = "is_default",
        deserialize_with = "value"
    )]
    pub reproduce: bool,
    /// Whether the labels are commits, each on top of the one before.
    #[serde(
        default,
        skip_serializing_if = "is_default",
        deserialize_with = "value"
    )]
    pub series: bool,
    /// The runs, in the order in which they were made, or that of the commits.
    pub runs: Vec<Run>,
}

impl Document {
    /// A document of the current format.
    pub fn new(runs: Vec<Run>) -> Self {
        Self {
            format: FORMAT,
            reproduce: false,
            series: false,
            runs,
        }
    }

    /// The distinct labels of the runs, in order of first appearance.
    pub fn labels(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        let labels = self.runs.iter().map(|run| run.label.as_str());
        labels.filter(|label| seen.insert(*label)).collect()
    }

    /// Whether any row failed its verification.
    pub fn failed(&self) -> bool {
        let mut rows = self.runs.iter().flat_map(|run| &run.results);
        rows.any(|row| row.verify == Verify::Fail)
    }
}

impl Default for Document {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

/// One command in one boot of one kernel.
///
/// Reports pool the rows of runs that share `label`, `command`, `clock` and architecture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// `bench`, `native`, `rebind`, `footprint` or `pin`.
    #[serde(default, deserialize_with = "word")]
    pub command: String,
    /// Names the kernel. Two kernels in one document need two labels, even if they are one tree.
    #[serde(default, deserialize_with = "value")]
    pub label: String,
    /// Counts this label's boots from 0.
    #[serde(default, deserialize_with = "value")]
    pub boot: u64,
    /// Whether the run ended early, and holds only the rounds that it had finished.
    #[serde(default, deserialize_with = "value")]
    pub partial: bool,
    /// What measured the samples.
    #[serde(deserialize_with = "word")]
    pub clock: Clock,
    /// What the samples count; see [`Clock::unit`].
    #[serde(deserialize_with = "word")]
    pub unit: Unit,
    /// The arguments that repeat the run, `pageinit` first.
    #[serde(
        default,
        skip_serializing_if = "is_default",
        deserialize_with = "value"
    )]
    pub command_line: Vec<String>,
    /// Where it ran.
    #[serde(default, deserialize_with = "value")]
    pub environment: Environment,
    /// Whole sentences that reports print under the run's tables.
    #[serde(
        default,
        skip_serializing_if = "is_default",
        deserialize_with = "value"
    )]
    pub notes: Vec<String>,
    /// The measurements.
    pub results: Vec<Row>,
}

/// The machine and software of a run. Empty text and zero mean "not known".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    /// The kernel's release, as `uname -r` gives it.
    #[serde(deserialize_with = "value")]
    pub kernel: String,
    /// A hash of the kernel's whole configuration.
    #[serde(deserialize_with = "value")]
    pub config_hash: String,
    /// `x86_64` or `arm64`.
    #[serde(deserialize_with = "value")]
    pub arch: String,
    /// The CPU's model, as the measured kernel sees it.
    #[serde(deserialize_with = "value")]
    pub cpu: String,
    /// The number of online CPUs.
    #[serde(deserialize_with = "value")]
    pub cpus: u64,
    /// The bytes of RAM.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub memory: u64,
    /// The model of the CPU that ran the guest.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub host_cpu: String,
    /// The version of pageinit.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub pageinit: String,
    /// The version of QEMU.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub qemu: String,
    /// The commit of the kernel's tree, or the version of its package.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub commit: String,
    /// The compiler of the measured code.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub compiler: String,
    /// The kernel's command line.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub cmdline: String,
    /// The options that bear on the figures, such as `CONFIG_DEBUG_VM`: `n`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub config: BTreeMap<String, String>,
    /// Other settings that should be equal in two compared runs, such as `page_size`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub details: BTreeMap<String, String>,
}

/// Whether the memmap equalled the reference. The worse outcome is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verify {
    /// Every byte was equal.
    Pass,
    /// Nothing was compared.
    #[default]
    Skipped,
    /// A byte differed.
    Fail,
}

impl Verify {
    /// The name in documents.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Skipped => "skipped",
            Self::Fail => "fail",
        }
    }
}

/// One method on one geometry. Empty text and zero mean "does not apply".
///
/// Samples are raw, in the run's unit, and never negative.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// `fsdax`, `devdax`, `private`, `hugetlb` or `ordinary`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "word")]
    pub mode: Word<Mode>,
    /// `pin`: what backs the pinned range, `devdax` or `hugetlbfs`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "word")]
    pub target: String,
    /// The bytes of memory that the memmap describes, or that were pinned.
    #[serde(deserialize_with = "value")]
    pub size: u64,
    /// The size of a compound page, in bytes.
    #[serde(deserialize_with = "value")]
    pub align: u64,
    /// `mem` or `dev`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "word")]
    pub map: Word<Map>,
    /// `kernel`, which is also what empty means, or `shared`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "word")]
    pub layout: Word<Sharing>,
    /// Settings that tell the row from its neighbours, such as `cache`, `before`,
    /// `store`, and `max_threads` if `auto` ran or fewer threads worked. No defaults.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub controls: BTreeMap<String, String>,
    /// What was asked for.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "word")]
    pub method: RowMethod,
    /// What did the work.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "word")]
    pub ran: String,
    /// The most threads that did the work of a round.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub threads: u64,
    /// The PFNs covered.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub pages: u64,
    /// The `struct page`s really written.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub descriptors: u64,
    /// The worst outcome of any round.
    #[serde(deserialize_with = "word")]
    pub verify: Verify,
    /// Whether the row was not measured at all; `reason` says why.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub skipped: bool,
    /// Why the row or its check was skipped, why it stood down, or where it failed.
    /// Reports spell out the module's tokens, and print other text as it is.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub reason: String,
    /// See [`Measure::First`].
    #[serde(serialize_with = "list", deserialize_with = "value")]
    pub first: Vec<f64>,
    /// See [`Measure::Samples`].
    #[serde(serialize_with = "list", deserialize_with = "value")]
    pub samples: Vec<f64>,
    /// The other measures; see [`Row::with`].
    #[serde(flatten)]
    pub figures: Figures,
    /// A sample a traced round for each step, such as `bind __add_pages`.
    #[serde(
        skip_serializing_if = "is_default",
        serialize_with = "lists",
        deserialize_with = "value"
    )]
    pub phases: BTreeMap<String, Vec<f64>>,
    /// The rounds, from 1, in which another task shared the CPU. 0 is the first bind.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub disturbed: Vec<u64>,
    /// The length of a jiffy, where `first` and `samples` count in jiffies.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "value")]
    pub resolution: u64,
}

impl Row {
    /// Whether it is a row of this method.
    pub fn is(&self, method: impl Into<RowMethod>) -> bool {
        self.method == method.into()
    }

    /// Whether `method` wrote any of its ranges.
    pub fn was_run_by(&self, method: Method) -> bool {
        self.ran.split('+').any(|name| name == method.name())
    }

    /// The samples of one measure.
    pub fn of(&self, measure: Measure) -> &[f64] {
        match measure {
            Measure::First => &self.first,
            Measure::Samples => &self.samples,
            _ => self.figures.0.get(&measure).map_or(&[], Vec::as_slice),
        }
    }

    /// Adds samples of one measure. Of bytes, only the most is kept.
    pub fn add(&mut self, measure: Measure, samples: impl IntoIterator<Item = f64>) {
        for sample in samples {
            let list = match measure {
                Measure::First => &mut self.first,
                Measure::Samples => &mut self.samples,
                _ => self.figures.0.entry(measure).or_default(),
            };
            match list.first_mut() {
                Some(most) if measure.is_bytes() => *most = most.max(sample),
                _ => list.push(sample),
            }
        }
    }

    /// The row with one more sample.
    pub fn with(mut self, measure: Measure, sample: u64) -> Self {
        self.add(measure, [sample as f64]);
        self
    }

    /// The row as one that could not be measured.
    pub fn skipped(mut self, reason: &str) -> Self {
        (self.skipped, self.reason) = (true, reason.to_owned());
        self
    }

    /// The rounds that were traced.
    pub(crate) fn traced_rounds(&self) -> usize {
        self.phases.values().map(Vec::len).max().unwrap_or(0)
    }

    /// Takes over the samples of a row that measured the same, and its outcome if that is worse.
    pub(crate) fn absorb(&mut self, more: Self) {
        if more.verify > self.verify || self.reason.is_empty() {
            self.reason.clone_from(&more.reason);
        }
        self.verify = self.verify.max(more.verify);
        self.threads = self.threads.max(more.threads);
        self.disturbed.extend(&more.disturbed);
        Measure::all().for_each(|measure| self.add(measure, more.of(measure).to_vec()));
        // A step that a round did not have took no time in it.
        let (before, added) = (self.traced_rounds(), more.traced_rounds());
        for (name, samples) in more.phases {
            let step = self.phases.entry(name);
            step.or_insert_with(|| vec![0.0; before]).extend(samples);
        }
        for samples in self.phases.values_mut() {
            samples.resize(before + added, 0.0);
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn list<S: Serializer>(samples: &[f64], to: S) -> Result<S::Ok, S::Error> {
    numbers(samples).serialize(to)
}

fn lists<S: Serializer>(all: &BTreeMap<String, Vec<f64>>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(all.iter().map(|(name, samples)| (name, numbers(samples))))
}
