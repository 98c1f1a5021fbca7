// SPDX-License-Identifier: GPL-2.0

//! Several files as one document.

use std::collections::{HashMap, HashSet};

use crate::{Document, Environment};

impl Document {
    /// Joins documents, each with the name of its file. Runs of one kernel pool as further boots.
    /// A label that an earlier file gave to another kernel gains the file's name.
    pub fn join(parts: Vec<(String, Self)>) -> Self {
        let mut whole = Self::default();
        let mut kernels: HashMap<(String, String), Environment> = HashMap::new();
        let mut boots: HashMap<String, u64> = HashMap::new();
        let several = parts.len() > 1;
        for (name, mut part) in parts {
            let clashing = part.runs.iter().filter(|run| {
                let known = kernels.get(&(run.label.clone(), run.environment.arch.clone()));
                known.is_some_and(|known| !known.same_kernel(&run.environment))
            });
            let clashing: HashSet<String> = clashing.map(|run| run.label.clone()).collect();
            for run in part.runs.iter_mut().filter(|_| several) {
                if run.label.is_empty() {
                    run.label.clone_from(&name);
                } else if clashing.contains(&run.label) {
                    run.label += &format!(" ({name})");
                }
                let kernel = kernels.entry((run.label.clone(), run.environment.arch.clone()));
                kernel.or_insert_with(|| run.environment.clone());
                let count = boots.entry(run.label.clone()).or_default();
                (run.boot, *count) = (*count, *count + 1);
            }
            whole.reproduce |= part.reproduce;
            whole.series |= part.series;
            whole.runs.append(&mut part.runs);
        }
        whole
    }
}
