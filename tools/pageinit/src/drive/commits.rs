// SPDX-License-Identifier: GPL-2.0

//! The commits of a series: a range of the user's repository, or patches on top of a base.

use std::path::{Path, PathBuf};

use super::git::{self, Scratch};
use super::patches;
use crate::failure::{Failure, Result};

/// More is a mistake, such as a base on another branch, and would build for days.
const MAX_COMMITS: usize = 200;

/// The label of the first commit.
pub const BASE: &str = "base";

/// What comes on top of the base.
#[derive(Clone, Debug)]
pub enum Changes {
    /// The commits up to this one.
    Tip(String),
    /// The patches in this file or directory.
    Patches(PathBuf),
}

pub struct Commit {
    pub id: String,
    /// [`BASE`], or its number and subject.
    pub label: String,
}

/// The base, and then each commit, oldest first.
pub struct Commits {
    pub all: Vec<Commit>,
    /// The directory of git objects that has them.
    pub objects: PathBuf,
    /// The repository that those lie in, if they were made from patches.
    _scratch: Option<Scratch>,
}

/// A commit's id and subject.
type Change = (String, String);

impl Commits {
    /// Finds or makes them. The repository at `tree` is only read.
    pub fn new(tree: &Path, base: &str, changes: &Changes) -> Result<Self> {
        let objects = git::ask(
            tree,
            "rev-parse --path-format=absolute --git-path",
            "objects",
        )?;
        let objects = PathBuf::from(objects);
        let base_id = resolve(tree, base)?;
        let (changes, objects, scratch) = match changes {
            Changes::Tip(tip) => {
                let changes = range(tree, base, tip)?;
                check_linux(tree, &base_id)?;
                (changes, objects, None)
            }
            Changes::Patches(path) => {
                check_linux(tree, &base_id)?;
                let scratch = Scratch::new(&objects, &base_id)?;
                let changes = apply(path, &scratch, &base_id, base)?;
                (changes, scratch.path("objects"), Some(scratch))
            }
        };

        let count = changes.len();
        let mut all = vec![Commit {
            id: base_id,
            label: BASE.to_owned(),
        }];
        for (number, (id, subject)) in (1..).zip(changes) {
            let label = label(number, count, &subject);
            all.push(Commit { id, label });
        }
        Ok(Self {
            all,
            objects,
            _scratch: scratch,
        })
    }
}

/// A subject may be a stranger's, and a label goes to the terminal.
fn label(number: usize, count: usize, subject: &str) -> String {
    format!("{number}/{count} {subject}").replace(char::is_control, " ")
}

fn find(tree: &Path, name: &str) -> Result<String> {
    git::ask(tree, "rev-parse --verify --end-of-options", name)
}

fn resolve(tree: &Path, name: &str) -> Result<String> {
    let unknown = |_| Failure::refused(format!("{} has no commit '{name}'", tree.display()));
    find(tree, &format!("{name}^{{commit}}")).map_err(unknown)
}

fn check_linux(tree: &Path, commit: &str) -> Result<()> {
    if find(tree, &format!("{commit}:mm/memremap.c")).is_err() {
        return Err(Failure::refused(format!(
            "{} is no Linux tree: it has no mm/memremap.c",
            tree.display()
        )));
    }
    Ok(())
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_COMMITS {
        return Err(Failure::refused(format!(
            "the series has {count} commits, and at most {MAX_COMMITS} are built"
        )));
    }
    Ok(())
}

/// The commits of `from..to`, by their first parents.
fn range(tree: &Path, from: &str, to: &str) -> Result<Vec<Change>> {
    let (base, tip) = (resolve(tree, from)?, resolve(tree, to)?);
    let question = "rev-list --reverse --first-parent --pretty=oneline";
    let mut changes = Vec::new();
    for line in git::ask(tree, question, &format!("{base}..{tip}"))?.lines() {
        let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
        changes.push((id.to_owned(), subject.to_owned()));
    }
    let Some((first, _)) = changes.first() else {
        return Err(Failure::refused(format!(
            "there is no commit in {from}..{to}"
        )));
    };
    if find(tree, &format!("{first}^")) != Ok(base) {
        return Err(Failure::refused(format!(
            "{to} does not build on {from}; rebase it, or name the commit that it starts from"
        )));
    }
    check_count(changes.len())?;
    Ok(changes)
}

/// Commits each patch at `path` in `scratch`, on top of `base`, which the user called `name`.
fn apply(path: &Path, scratch: &Scratch, base: &str, name: &str) -> Result<Vec<Change>> {
    let patches = patches::read(path, scratch)?;
    check_count(patches.len())?;
    let (mut changes, mut parent) = (Vec::new(), base.to_owned());
    for (number, patch) in (1..).zip(&patches) {
        let title = &patch.subject.title;
        let refuse = |failure: Failure| {
            let others = if number > 1 {
                " and the patches before it"
            } else {
                ""
            };
            Failure::refused(format!(
                "patch \"{}\" of {} does not apply to {name}{others}:\n  {}",
                label(number, patches.len(), title),
                patch.source.display(),
                failure.message.replace('\n', "\n  ")
            ))
        };
        parent = scratch.commit(&patch.diff, &parent).map_err(refuse)?;
        changes.push((parent.clone(), title.clone()));
    }
    Ok(changes)
}
