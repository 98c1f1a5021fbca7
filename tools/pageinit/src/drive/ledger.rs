// SPDX-License-Identifier: GPL-2.0

//! The runs of a job, and the kernels that gave none.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use pageinit_results::{self as results, Document, Run};

use crate::failure::{Failure, Result};
use crate::print;

#[derive(Default)]
pub struct Ledger {
    pub document: Document,
    /// Why a label has no figures.
    pub faults: HashMap<String, Failure>,
    /// Where a series saves its runs after each boot, for the same command to go on from.
    pub journal: Option<PathBuf>,
}

impl Ledger {
    /// Takes up the journal of the series that `key` stands for.
    pub fn resume(&mut self, key: impl Hash) {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let path = pageinit_guest::cache().join(format!("series/{:016x}.json", hasher.finish()));
        self.document.runs = results::load(&path).unwrap_or_default().runs;
        self.journal = Some(path);
        if let boots @ 1.. = self.document.runs.len() {
            print::message(format_args!(
                "resuming after the {boots} boots that were finished"
            ));
        }
    }

    pub fn runs_of<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a Run> {
        self.document
            .runs
            .iter()
            .filter(move |run| run.label == label)
    }

    /// Takes the outcome of a boot. A series goes on after any failure but the base's.
    pub fn after(&mut self, label: &str, is_base: bool, outcome: Result<()>) -> Result<()> {
        match (outcome, &self.journal) {
            (Ok(()), Some(path)) => results::save(&self.document, path),
            (Err(failure), Some(_)) if !is_base => {
                print::message(format_args!("{label} does not boot or bind: {failure}"));
                let cause = failure.message.lines().next().unwrap_or_default();
                let fault = Failure::new(failure.status, format!("does not boot or bind: {cause}"));
                self.faults.insert(label.to_owned(), fault);
                self.document.runs.retain(|run| run.label != label);
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }
}
