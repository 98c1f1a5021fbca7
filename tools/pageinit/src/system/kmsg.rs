// SPDX-License-Identifier: GPL-2.0

//! The kernel's log, and the durations that it reports.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};

use rustix::fs::{Mode, OFlags};

use crate::failure::{Context, Result};

/// One message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Whether its level is a warning or worse.
    pub is_serious: bool,
    /// The time since boot.
    pub microseconds: u64,
    /// The message's first line.
    pub text: String,
}

impl Line {
    /// Reads a record of `/dev/kmsg`: `level,sequence,time,flags;text`.
    pub fn parse(record: &str) -> Option<Self> {
        let (header, text) = record.split_once(';')?;
        let mut header = header.split(',');
        // The facility lies above the level's three bits.
        let level = header.next()?.parse::<u32>().ok()? % 8;
        let microseconds = header.nth(1)?.parse().ok()?;
        Some(Self {
            is_serious: level <= 4,
            microseconds,
            text: text.lines().next()?.to_owned(),
        })
    }

    /// The pages and milliseconds in the debug message of `memmap_init_zone_device()`.
    pub fn zone_device_init(&self) -> Option<(u64, u64)> {
        let (_, rest) = self
            .text
            .split_once("memmap_init_zone_device initialised ")?;
        let (pages, time) = rest.strip_suffix("ms")?.split_once(" pages in ")?;
        Some((pages.parse().ok()?, time.parse().ok()?))
    }

    /// The microseconds of a successful probe of `device`, as `initcall_debug` reports them.
    pub fn probe_of(&self, device: &str) -> Option<u64> {
        let rest = self.text.strip_prefix("probe of ")?.strip_prefix(device)?;
        let (_, time) = rest.strip_prefix(' ')?.split_once("returned 0 after ")?;
        time.strip_suffix(" usecs")?.parse().ok()
    }
}

/// A position in the log.
pub struct Log(File);

impl Log {
    /// Starts at the oldest message that the kernel still has.
    pub fn from_boot() -> Result<Self> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let log =
            rustix::fs::open("/dev/kmsg", flags, Mode::empty()).or_cannot("open /dev/kmsg")?;
        Ok(Self(log.into()))
    }

    /// Starts after the newest message.
    pub fn from_now() -> Result<Self> {
        let mut log = Self::from_boot()?;
        log.0
            .seek(SeekFrom::End(0))
            .or_cannot("seek in /dev/kmsg")?;
        Ok(log)
    }

    /// The messages since the last call.
    pub fn drain(&mut self) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut record = [0; 8192];
        loop {
            match self.0.read(&mut record) {
                Ok(length @ 1..) => {
                    lines.extend(Line::parse(&String::from_utf8_lossy(&record[..length])));
                }
                // Older messages were overwritten; the next read gives the oldest one left.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => return lines,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(text: &str) -> Line {
        Line::parse(&format!("7,412,5000123,-;{text}\n SUBSYSTEM=nd\n")).unwrap()
    }

    #[test]
    fn reads_the_init_message() {
        let init = line("memmap_init_zone_device initialised 25804288 pages in 244ms");
        assert_eq!(init.microseconds, 5_000_123);
        assert_eq!(init.zone_device_init(), Some((25_804_288, 244)));
        assert_eq!(
            line("pmem0: detected capacity change").zone_device_init(),
            None
        );
    }

    #[test]
    fn tells_errors_from_chatter() {
        let is_serious = |level| Line::parse(&format!("{level},1,2,-;x")).unwrap().is_serious;
        assert_eq!(
            [3, 4, 6, 11, 14].map(is_serious),
            [true, true, false, true, false]
        );
    }

    #[test]
    fn reads_only_the_successful_probe_of_the_device() {
        let probe = line("probe of pfn0.10 with driver nd_pmem returned 0 after 81 usecs");
        assert_eq!(probe.probe_of("pfn0.10"), Some(81));
        assert_eq!(probe.probe_of("pfn0.1"), None);
        assert_eq!(
            line("probe of pfn0.1 returned 0 after 7 usecs").probe_of("pfn0.1"),
            Some(7)
        );
        assert_eq!(
            line("probe of pfn0.1 returned 19 after 7 usecs").probe_of("pfn0.1"),
            None
        );
    }
}
