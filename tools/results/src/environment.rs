// SPDX-License-Identifier: GPL-2.0

//! A run's set-up in words.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};

use crate::quantity::{counted, listed, size, when};
use crate::{Environment, Run};

impl Environment {
    /// Each known fact with its name.
    pub(crate) fn facts(&self) -> IndexMap<&str, Cow<'_, str>> {
        let named = [
            ("kernel", Cow::from(&self.kernel)),
            ("commit", Cow::from(&self.commit)),
            ("config hash", Cow::from(&self.config_hash)),
            ("compiler", Cow::from(&self.compiler)),
            ("cmdline", Cow::from(&self.cmdline)),
            ("arch", Cow::from(&self.arch)),
            ("CPU", Cow::from(&self.cpu)),
            ("CPUs", when(self.cpus > 0, self.cpus).into()),
            ("memory", when(self.memory > 0, size(self.memory)).into()),
            ("host CPU", Cow::from(&self.host_cpu)),
            ("QEMU", Cow::from(&self.qemu)),
            ("pageinit", Cow::from(&self.pageinit)),
        ];
        let open = self.details.iter().chain(&self.config);
        let open = open.map(|(name, value)| (name.as_str(), Cow::from(value)));
        named
            .into_iter()
            .chain(open)
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }

    /// The kernel and the machine, in one phrase.
    pub(crate) fn brief(&self) -> String {
        let kernel = when(
            !self.kernel.is_empty(),
            format_args!("Linux {}", self.kernel),
        );
        let cpus = when(self.cpus > 0, counted(self.cpus, "CPU"));
        listed([&kernel, &self.arch, &self.cpu, &cpus], ", ")
    }

    /// Whether both name the same build of a kernel, as far as they tell.
    pub(crate) fn same_kernel(&self, other: &Self) -> bool {
        let agree = |a: &str, b: &str| a == b || a.is_empty() || b.is_empty();
        agree(&self.kernel, &other.kernel)
            && agree(&self.commit, &other.commit)
            && agree(&self.config_hash, &other.config_hash)
    }

    /// A sentence for each fact that differs in `new`.
    pub(crate) fn differences(&self, new: &Self) -> Vec<String> {
        if self == new {
            return Vec::new();
        }
        let (base, new) = (self.facts(), new.facts());
        let names: IndexSet<&str> = base.keys().chain(new.keys()).copied().collect();
        let differs = names
            .into_iter()
            .filter(|name| base.get(name) != new.get(name));
        let sentence = |name| {
            let [base, new] =
                [&base, &new].map(|side| side.get(name).map_or("not recorded", |v| v));
            format!("The environments differ in {name}: base has {base}, new has {new}.")
        };
        differs.map(sentence).collect()
    }
}

/// The set-up of some runs: each fact with all the values that it took.
pub fn set_up<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<(String, String)> {
    let mut facts: IndexMap<&str, IndexSet<String>> = IndexMap::new();
    let mut previous = None;
    for run in runs {
        let this = Some((&run.environment, &run.command_line));
        if std::mem::replace(&mut previous, this) == this {
            continue;
        }
        let environment = &run.environment;
        for (name, value) in environment.facts() {
            let (name, value) = if environment.config.contains_key(name) {
                ("config", format!("{name}={value}"))
            } else {
                (name, value.into_owned())
            };
            facts.entry(name).or_default().insert(value);
        }
        let words: Vec<_> = run.command_line.iter().map(|word| quoted(word)).collect();
        if !words.is_empty() {
            facts.entry("command").or_default().insert(words.join(" "));
        }
    }
    let joined = |(name, values): (&str, IndexSet<String>)| {
        (
            name.to_owned(),
            listed(values, if name == "config" { " " } else { "; " }),
        )
    };
    facts.into_iter().map(joined).collect()
}

/// An argument as a shell needs it.
fn quoted(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+,./:@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}
