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
    // The kernel goes on with some of the guest's files missing.
    "Initramfs unpacking failed",
];

/// What the kernel says when its RAM has run out.
const SHORTAGES: &[&str] = &[
    "Initramfs unpacking failed: write error",
    "invoked oom-killer",
    "System is deadlocked on memory",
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
    /// Whether the kernel has run out of RAM.
    pub is_out_of_memory: bool,
}

impl Console {
    /// Takes one more line.
    pub fn push(&mut self, line: &str) {
        // Firmware draws with escape sequences, which must not reach the user's terminal.
        let line = line.replace(|c: char| c.is_control() && c != '\t', "");
        if line.is_empty() {
            return;
        }
        self.is_out_of_memory |= SHORTAGES.iter().any(|text| line.contains(text));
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

    /// The last line, without its time.
    pub fn last_line(&self) -> Option<&str> {
        self.lines.back().map(|line| message(line))
    }

    /// Whether the first complaint is of a breakpoint that is no longer in the kernel's text.
    ///
    /// Linux patches x86 code by way of a temporary `int3`. QEMU discards its translation of the
    /// old code just before it stores a new byte, so another emulated CPU can translate the `int3`
    /// again in between, and then runs it for good.
    pub fn hit_a_removed_breakpoint(&self) -> bool {
        let is_breakpoint = |text: &str| text.starts_with("Oops: int3:");
        if !self.complaint().is_some_and(is_breakpoint) {
            return false;
        }
        let messages = self.lines.iter().map(|line| message(line));
        let mut report = messages.skip_while(|text| !is_breakpoint(text));
        let code = report.find_map(|text| text.strip_prefix("Code: ")?.split_once(" <"));
        // The marked byte is the one after the trap.
        code.is_some_and(|(before, _)| !before.ends_with("cc"))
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
    fn a_removed_breakpoint_is_told_from_one_that_is_there() {
        let removed = |lines: &[&str]| {
            let mut console = Console::default();
            lines.iter().for_each(|line| console.push(line));
            console.hit_a_removed_breakpoint()
        };
        let oops = "[    1.5] Oops: int3: 0000 [#1] SMP NOPTI";
        let nop = "[    1.5] Code: cc 48 89 df 0f <1f> 44 00 00 cc";
        let trap = "[    1.5] Code: 5b 5d c3 cc <cc> cc 90";
        assert!(removed(&[oops, nop, trap]));
        assert!(!removed(&[oops, trap, nop]));
        assert!(!removed(&[oops]));
        assert!(!removed(&["Oops: invalid opcode: 0000 [#1]", nop]));
        assert!(!removed(&["WARNING: mm/a.c:1", oops, nop]));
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
