// SPDX-License-Identifier: GPL-2.0

//! Child processes whose output is collected, and which cannot outlast a deadline.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::sys;

/// How long a process has to clean up after `SIGTERM`.
const GRACE: Duration = Duration::from_secs(10);

/// Polls `condition` until it holds, or until `limit` has passed.
pub fn within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
    true
}

/// A pipe that a thread drains.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    /// Waits for the end, though not for ever: a grandchild may hold the pipe.
    fn all(&self) -> String {
        within(GRACE, || self.reader.is_finished());
        self.text()
    }
}

/// A running child. Dropping it ends it.
pub struct Process {
    child: Child,
    description: String,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    /// Starts `command`, with no terminal and no input.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let description = format!("{command:?}");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {description}: {error}"),
        };
        let stdout = Capture::new(child.stdout.take().unwrap());
        let stderr = Capture::new(child.stderr.take().unwrap());
        Self {
            child,
            description,
            stdout,
            stderr,
        }
    }

    /// Its process ID.
    pub fn id(&self) -> i32 {
        self.child.id().try_into().unwrap()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Whether it has exited.
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Sends it a signal, unless it has exited.
    pub fn signal(&mut self, signal: i32) {
        if !self.has_ended() {
            sys::kill(self.id(), signal);
        }
    }

    /// Waits up to `limit` for its exit, and ends it after that.
    pub fn finish(mut self, limit: Duration) -> Finished {
        let in_time = within(limit, || self.has_ended());
        let status = self.child.try_wait().ok().flatten().filter(|_| in_time);
        self.end();
        Finished {
            status: status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n))),
            description: self.description.clone(),
            stdout: self.stdout.all(),
            stderr: self.stderr.all(),
        }
    }

    fn end(&mut self) {
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            self.signal(signal);
            within(GRACE, || self.has_ended());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// What a child left behind.
pub struct Finished {
    /// Its exit status as a shell gives it, or `None` if it missed its deadline.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    description: String,
}

impl Finished {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(
            self.status == Some(status),
            "expected status {status}: {}",
            self.summary()
        );
        self
    }

    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn output(self) -> String {
        self.exits(0).stdout
    }

    /// The command, how it ended, and the last lines of its output.
    pub fn summary(&self) -> String {
        let ending = match self.status {
            Some(status) => format!("exited with {status}"),
            None => "missed its deadline".to_owned(),
        };
        format!(
            "{} {ending}\n{}\n{}",
            self.description,
            tail(&self.stdout),
            tail(&self.stderr)
        )
    }
}

fn tail(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(60)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_hangs_is_ended() {
        let process = Process::start(Command::new("sleep").arg("600"));
        assert_eq!(process.finish(Duration::from_millis(20)).status, None);
    }
}
