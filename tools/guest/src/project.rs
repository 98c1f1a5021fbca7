// SPDX-License-Identifier: GPL-2.0

//! The project's own files, its cache, and its set-up scripts.

use std::collections::HashMap;
use std::env;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{kill_process_group, Pid, Signal};

use crate::{interrupt, Context, Failure, Result};

/// The checkout that this program was built in, or the directory installed with it.
pub fn root() -> Result<PathBuf> {
    let is_root = |dir: &PathBuf| dir.join("scripts/guest").is_file();
    let program = env::current_exe().or_cannot("find this program's path")?;
    let candidates: Vec<PathBuf> = match env::var_os("PAGEINIT_ROOT") {
        Some(dir) => vec![dir.into()],
        None => (program.ancestors().skip(1))
            .flat_map(|dir| [dir.to_owned(), dir.join("share/pageinit")])
            .collect(),
    };
    candidates.into_iter().find(is_root).ok_or_else(|| {
        Failure::unable(
            "cannot find pageinit's set-up scripts: set PAGEINIT_ROOT to its source \
             directory, or use --here to measure the running kernel",
        )
    })
}

/// Where downloads and kernel trees are kept.
pub fn cache() -> PathBuf {
    let var = |name| env::var_os(name).filter(|value| !value.is_empty());
    let home = || Path::new(&var("HOME").unwrap_or_default()).join(".cache");
    let default = || var("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    var("PAGEINIT_CACHE").map_or_else(|| default().join("pageinit"), PathBuf::from)
}

/// The `key=value` lines that a script printed.
pub struct Answer(HashMap<String, String>);

impl Answer {
    /// Every key with its value.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// The value of a key that the script must have given.
    pub fn get<T: for<'a> From<&'a str>>(&self, key: &str) -> Result<T> {
        let missing = || Failure::unable(format!("the set-up did not report its {key}"));
        Ok(self.0.get(key).ok_or_else(missing)?.as_str().into())
    }
}

/// Runs `scripts/guest`, which shows its own progress and explains its own failures.
pub fn set_up(arguments: &[&str]) -> Result<Answer> {
    interrupt::install();
    let mut output = tempfile::tempfile().or_cannot("make a temporary file")?;
    let mut command = Command::new(root()?.join("scripts/guest"));
    command
        .args(arguments)
        .env("PAGEINIT_NO_PROMPT", "1")
        .stdin(Stdio::null())
        .stdout(output.try_clone().or_cannot("share a temporary file")?)
        .process_group(0);
    interrupt::tie_to_this_thread(&mut command, Signal::TERM, Vec::new());
    let mut child = command.spawn().or_cannot("run scripts/guest")?;
    let status = loop {
        if let Err(failure) = interrupt::check() {
            let _ = kill_process_group(Pid::from_child(&child), Signal::TERM);
            child.wait().or_cannot("wait for the set-up")?;
            return Err(failure.followed_by("; the set-up resumes next time"));
        }
        match child.try_wait().or_cannot("wait for the set-up")? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    let text = output.rewind().and_then(|()| io::read_to_string(output));
    let text = text.or_cannot("read the set-up's answer")?;
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let answer = Answer(
        pairs
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
    );
    let what = arguments.join(" ");
    match status.code() {
        Some(0) => Ok(answer),
        Some(2) => Err(Failure::refused(format!("cannot use this kernel ({what})"))),
        _ => Err(Failure::unable(format!("the set-up failed ({what})"))),
    }
}

/// The trimmed text of a small file, or nothing.
pub fn read(path: impl AsRef<Path>) -> String {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.trim().to_owned()
}
