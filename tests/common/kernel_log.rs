// SPDX-License-Identifier: GPL-2.0

//! Follows the kernel's log, and picks out its complaints.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

const COMPLAINTS: &[&str] = &[
    "WARNING:",
    "BUG:",
    "kernel BUG",
    "Oops",
    "Call Trace:",
    "Call trace:",
    "UBSAN:",
    "Bad page",
    "panicked at",
    "soft lockup",
    "detected stall",
    "blocked for more than",
    "Conflicting mapping",
    "suspected memory leak",
    "invoked oom-killer",
];

/// Whether a line of the log reports a bug.
pub fn is_complaint(line: &str) -> bool {
    COMPLAINTS.iter().any(|mark| line.contains(mark))
}

/// A position in the kernel's log.
pub struct KernelLog(File);

impl KernelLog {
    /// Starts after the latest message.
    pub fn from_now() -> Self {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let mut file = options.open("/dev/kmsg").expect("open /dev/kmsg");
        file.seek(SeekFrom::End(0)).expect("seek in /dev/kmsg");
        Self(file)
    }

    /// The messages since the previous call.
    pub fn take(&mut self) -> Vec<String> {
        let mut messages = Vec::new();
        let mut buffer = [0; 8192];
        loop {
            match self.0.read(&mut buffer) {
                Ok(length) => {
                    let record = String::from_utf8_lossy(&buffer[..length]);
                    let text = record.split_once(';').map_or("", |(_, text)| text);
                    messages.extend(text.lines().next().map(str::to_owned));
                }
                // The ring overtook this reader, which goes on at its oldest message.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return messages,
                Err(error) => panic!("read /dev/kmsg: {error}"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_clocksource_is_no_complaint() {
        assert!(is_complaint(
            "watchdog: BUG: soft lockup - CPU#0 stuck for 26s!"
        ));
        assert!(is_complaint(
            "rcu: INFO: rcu_preempt self-detected stall on CPU"
        ));
        assert!(!is_complaint(
            "clocksource: Watchdog remote CPU 1 read timed out"
        ));
    }
}
