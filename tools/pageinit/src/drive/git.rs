// SPDX-License-Identifier: GPL-2.0

//! Git: the user's repository, which is only read, and a scratch one of our own.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::failure::{Context, Failure, Result};
use crate::system::provision::output_of;

/// The digits of a SHA-256 id.
const SHA256_DIGITS: usize = 64;

/// The file that lists where a repository borrows objects.
const ALTERNATES: &str = "objects/info/alternates";

/// Asks git about the repository at `tree`. Nothing that is asked here writes to it.
pub fn ask(tree: &Path, question: &str, about: &str) -> Result<String> {
    let mut git = Command::new("git");
    git.env("GIT_NO_LAZY_FETCH", "1").arg("-C").arg(tree);
    let said = output_of(git.args(question.split(' ')).arg(about));
    Ok(said.map_err(Failure::refused)?.trim_end().to_owned())
}

/// A temporary repository that borrows the objects of another.
///
/// It ignores the user's configuration, name and clock, so the same patches make the same commits,
/// whose kernels are kept. It borrows only while it writes nothing: git would renew the time of
/// each borrowed object that it was about to write.
pub struct Scratch(TempDir);

impl Scratch {
    /// One whose index holds the commit `base` of the repository that has these `objects`.
    pub fn new(objects: &Path, base: &str) -> Result<Self> {
        let scratch = Self(tempfile::tempdir().or_cannot("make a temporary directory")?);
        let format = match base.len() {
            SHA256_DIGITS => "--object-format=sha256",
            _ => "--object-format=sha1",
        };
        scratch.run(&["init", "--quiet", "--bare", format], None)?;
        // The link keeps the path, whatever it holds, out of git's list.
        symlink(objects, scratch.path("lent")).or_cannot("link to the repository's objects")?;
        scratch.borrow()?;
        scratch.run(&["read-tree", base], None)?;
        Ok(scratch)
    }

    fn borrow(&self) -> Result<()> {
        fs::write(self.path(ALTERNATES), "../lent\n").or_cannot("borrow the repository's objects")
    }

    /// Applies `diff` to the index, and commits that on top of `parent`. Returns the commit's id.
    pub fn commit(&self, diff: &Path, parent: &str) -> Result<String> {
        // Copy what the writing will read.
        let needed = self.path("needed");
        let ids = format!("{parent}\n{}", self.blobs_changed_by(diff)?);
        fs::write(&needed, ids).or_cannot("write a temporary file")?;
        self.run(&["pack-objects", "-q", "objects/pack/pack"], Some(&needed))?;

        fs::remove_file(self.path(ALTERNATES)).or_cannot("remove a temporary file")?;
        self.run(&["apply", "--cached", "--whitespace=nowarn"], Some(diff))?;
        let files = self.run(&["write-tree", "--missing-ok"], None)?;
        let id = self.run(&["commit-tree", "-p", parent, "-m", "patch", &files], None)?;
        self.borrow()?;
        Ok(id)
    }

    /// The ids that the files of `diff` have in the index, a line each.
    fn blobs_changed_by(&self, diff: &Path) -> Result<String> {
        // A file that is renamed shows its old name only in reverse.
        let counts = self.run(&["apply", "--numstat", "-z"], Some(diff))?
            + &self.run(&["apply", "--numstat", "-z", "--reverse"], Some(diff))?;
        let mut arguments = vec!["--literal-pathspecs", "ls-files", "--stage", "--"];
        arguments.extend(
            counts
                .split('\0')
                .filter_map(|it| it.splitn(3, '\t').nth(2)),
        );
        let entries = self.run(&arguments, None)?;
        let ids = entries.lines().filter_map(|entry| entry.split(' ').nth(1));
        Ok(ids.flat_map(|id| [id, "\n"]).collect())
    }

    /// The path of one of its files.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs git in it, with `input` if there is one. A failure has only git's own words.
    pub fn run(&self, arguments: &[&str], input: Option<&Path>) -> Result<String> {
        let mut git = Command::new("git");
        git.current_dir(&self.0).args(arguments).env_clear();
        git.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        git.env("GIT_DIR", ".").env("GIT_CONFIG_NOSYSTEM", "1");
        for who in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{who}_NAME"), "pageinit");
            git.env(format!("GIT_{who}_EMAIL"), "pageinit@localhost");
            git.env(format!("GIT_{who}_DATE"), "@0 +0000");
        }
        if let Some(path) = input {
            git.stdin(File::open(path).or_cannot(format_args!("open {}", path.display()))?);
        }
        let output = git.output().or_cannot("run git")?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(Failure::unable(said.trim()));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text.trim_end().to_owned())
    }
}
