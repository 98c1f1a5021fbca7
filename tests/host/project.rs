// SPDX-License-Identifier: GPL-2.0

//! The checkout's programs, and places for the tests' files.

use std::fs;
use std::path::{self, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use pageinit_tests::case::skip;
use pageinit_tests::process::{Finished, Process};

/// The time that a step may take if it has to download or compile first.
pub const SET_UP: Duration = Duration::from_secs(3 * 3600);
/// The time that one use of the command may take. It is there to end hangs.
pub const DEADLINE: Duration = Duration::from_secs(900);

/// The command under test.
pub fn command_path() -> PathBuf {
    path::absolute("build/pageinit").unwrap()
}

/// The command, with `words` split at spaces.
pub fn pageinit(words: &str) -> Command {
    let mut command = Command::new(command_path());
    command.args(words.split_whitespace());
    command
}

/// Runs a command to its end.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    Process::start(command).finish(DEADLINE)
}

/// Runs the command to its end, with `words` split at spaces.
#[track_caller]
pub fn run(words: &str) -> Finished {
    finish(&mut pageinit(words))
}

/// The build tree's cargo, with `words` split at spaces.
pub fn cargo(words: &str) -> Command {
    let mut command = Command::new("scripts/cargo");
    command.args(words.split_whitespace());
    command
}

/// Runs a step that downloads or compiles, with its progress on the standard error.
pub fn set_up(step: &mut Command) -> Result<(), String> {
    match step.stdin(Stdio::null()).stdout(Stdio::null()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{step:?} ended with {status}")),
        Err(error) => Err(format!("cannot start {step:?}: {error}")),
    }
}

/// An empty directory under `build/tests`, which stays to be looked at. Its path has no spaces.
pub fn scratch(name: &str) -> String {
    let directory = format!("build/tests/{name}");
    drop(fs::remove_dir_all(&directory));
    fs::create_dir_all(&directory).unwrap();
    directory
}

/// Has `scripts/guest` build something, and returns its path.
#[track_caller]
pub fn built(words: &[&str]) -> String {
    let answer = Process::start(Command::new("scripts/guest").args(words)).finish(SET_UP);
    let output = answer.output();
    output.trim().split_once('=').unwrap().1.to_owned()
}

/// Skips the test, unless the long ones are wanted.
pub fn need_full(why: &str) {
    if !crate::OPTIONS.full {
        skip(&format!("{why}, so it needs --full"));
    }
}
