// SPDX-License-Identifier: GPL-2.0

//! Writes and reads KTAP, the format of the kernel's own tests.

use crate::case::Outcome;

/// The lines that open a report of `count` tests.
pub fn header(count: usize) -> String {
    format!("KTAP version 1\n1..{count}")
}

/// `text` as diagnostic lines, each with its newline.
pub fn diagnostics(text: &str) -> String {
    text.lines()
        .map(|line| ["# ", line, "\n"].concat())
        .collect()
}

/// The result line of a test, after the details of its failure.
pub fn result(number: usize, name: &str, outcome: &Outcome) -> String {
    match outcome {
        Outcome::Pass => format!("ok {number} {name}"),
        Outcome::Skip(reason) => format!("ok {number} {name} # SKIP {reason}"),
        Outcome::Fail(details) => format!("{}not ok {number} {name}", diagnostics(details)),
    }
}

/// Reads a report line by line, as it is written.
#[derive(Default)]
pub struct Reader {
    planned: Option<usize>,
    seen: usize,
    pending: String,
}

impl Reader {
    /// Takes one line, and returns the test that it concludes.
    pub fn feed(&mut self, line: &str) -> Option<(String, Outcome)> {
        let line = line.trim_end();
        if let Some(count) = line.strip_prefix("1..") {
            self.planned = count.parse().ok();
            self.pending.clear();
            return None;
        }
        let failed = line.strip_prefix("not ok ");
        let Some(rest) = failed.or(line.strip_prefix("ok ")) else {
            self.pending
                .push_str(line.strip_prefix("# ").unwrap_or(line));
            self.pending.push('\n');
            return None;
        };
        let (_number, name) = rest.split_once(' ')?;
        let details = std::mem::take(&mut self.pending);
        self.seen += 1;
        Some(match name.split_once(" # SKIP ") {
            _ if failed.is_some() => (name.to_owned(), Outcome::Fail(details)),
            Some((name, reason)) => (name.to_owned(), Outcome::Skip(reason.to_owned())),
            None => (name.to_owned(), Outcome::Pass),
        })
    }

    /// Checks that every planned test was reported.
    pub fn finish(self) -> Result<(), String> {
        let Self {
            planned,
            seen,
            pending,
        } = self;
        match planned {
            Some(planned) if planned == seen => Ok(()),
            Some(planned) => Err(format!("{seen} of {planned} tests reported\n{pending}")),
            None => Err(format!("the tests never started\n{pending}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        let outcomes = [
            Outcome::Pass,
            Outcome::Skip("no such CPU".into()),
            Outcome::Fail("ok 9 only a detail\nand another\n".into()),
        ];
        let mut text = header(outcomes.len());
        for (index, outcome) in outcomes.iter().enumerate() {
            text = text + "\n" + &result(index + 1, "a::b", outcome);
        }
        let mut reader = Reader::default();
        let read: Vec<_> = text.lines().filter_map(|line| reader.feed(line)).collect();
        assert_eq!(read, outcomes.map(|outcome| ("a::b".to_owned(), outcome)));
        assert_eq!(reader.finish(), Ok(()));
    }

    #[test]
    fn a_report_that_stops_early_is_an_error() {
        assert!(Reader::default().finish().is_err());
        let mut reader = Reader::default();
        reader.feed("1..2");
        reader.feed("ok 1 first");
        assert!(reader.finish().is_err());
    }
}
