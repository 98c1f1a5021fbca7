// SPDX-License-Identifier: GPL-2.0

//! Reads a guest's console for signs that its kernel is unwell.

use std::collections::VecDeque;

/// How the kernel begins a report of a bug.
const COMPLAINTS: &[&str] = &[
    "WARNING: ",
    "BUG: ",
    "kernel BUG at ",
    "Oops",
    "Internal error: ",
    "Unable to handle kernel ",
    "general protection fault",
    "Kernel panic",
    "UBSAN: ",
    "watchdog: BUG: ",
    "rcu: INFO: ",
    "INFO: task ",
    "INFO: trying to register non-static key",
    "rust_kernel: panicked",
];

/// The lines to show before a complaint, or before the end if there is none.
const BEFORE: usize = 20;
/// The lines to keep of a complaint. Its start tells more than its end.
const AFTER: usize = 120;

/// The last lines of the console, and the first complaint among them.
#[derive(Default)]
pub struct Console {
    lines: VecDeque<String>,
    complaint: Option<String>,
}

impl Console {
    /// Takes one more line.
    pub fn push(&mut self, line: &str) {
        // Firmware draws with escape sequences, which must not reach the user's terminal.
        let line = line.replace(|c: char| c.is_control() && c != '\t', "");
        if line.is_empty() {
            return;
        }
        if self.complaint.is_none() {
            let text = message(&line);
            if COMPLAINTS.iter().any(|start| text.starts_with(start)) {
                self.complaint = Some(text.into());
            }
            if self.lines.len() == BEFORE {
                self.lines.pop_front();
            }
        }
        if self.lines.len() < BEFORE + AFTER {
            self.lines.push_back(line);
        }
    }

    /// The first line of the first complaint.
    pub fn complaint(&self) -> Option<&str> {
        self.complaint.as_deref()
    }

    /// The last lines, ready to follow an error's first sentence.
    pub fn tail(&self) -> String {
        if self.lines.is_empty() {
            return "\nthe console is empty".into();
        }
        let lines = self.lines.iter().flat_map(|line| ["\n  ", line]);
        ["\nthe console's last lines:"]
            .into_iter()
            .chain(lines)
            .collect()
    }
}

/// A line without the bracketed time and caller that printk puts first.
fn message(mut line: &str) -> &str {
    while let Some((_, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        line = rest;
    }
    line.trim_start()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complains(line: &str) -> bool {
        let mut console = Console::default();
        console.push(line);
        console.complaint().is_some()
    }

    #[test]
    fn tells_complaints_from_chatter() {
        assert!(complains(
            "[    1.5] WARNING: mm/memremap.c:9 at f+0x1/0x2, CPU#0\r"
        ));
        assert!(complains(
            "[    1.5][    T1] BUG: KASAN: use-after-free in f"
        ));
        assert!(complains(
            "watchdog: BUG: soft lockup - CPU#1 stuck for 22s!"
        ));
        assert!(!complains(
            "[    1.5] clocksource: Watchdog remote CPU 1 read timed out"
        ));
        assert!(!complains(
            "[    0.1] RETBleed: WARNING: Spectre v2 mitigation"
        ));
    }

    #[test]
    fn a_flood_does_not_push_the_complaint_out() {
        let mut console = Console::default();
        (0..1000).for_each(|_| console.push("before"));
        console.push("BUG: first");
        (0..1000).for_each(|_| console.push("BUG: later"));
        assert_eq!(console.complaint(), Some("BUG: first"));
        assert!(console.tail().contains("before\n  BUG: first"));
        assert_eq!(console.lines.len(), BEFORE + AFTER);
    }
}
