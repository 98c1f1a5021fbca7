// SPDX-License-Identifier: GPL-2.0

//! The status, for people.

use std::fmt::{self, Formatter};
use std::time::{Duration, SystemTime};

use pageinit_results::{Clock, Unit};

use super::{Bind, Source, Status, Writer};
use crate::units::MIB;

impl fmt::Display for Status {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.loaded {
            writeln!(f, "hook: {}", self.hook)?;
        } else {
            writeln!(f, "The pageinit module is not loaded.")?;
        }
        if self.source == Source::Log {
            writeln!(
                f,
                "The module's files are closed, so this is from the kernel's log, which may have \
                 lost lines."
            )?;
        }
        for (what, count) in [
            ("Mismatches in this boot", self.mismatches),
            ("Missed binds", self.missed),
            ("Refusals of memory", self.refused),
        ] {
            if count > 0 {
                writeln!(f, "{what}: {count}. The kernel's log has the details.")?;
            }
        }
        if !self.early.is_empty() {
            let names = Vec::from_iter(self.early.iter().map(String::as_str)).join(", ");
            writeln!(f, "Bound before the hook: {names}. See `pageinit doctor`.")?;
        }
        if self.loaded && self.devices.is_empty() {
            writeln!(f, "It has seen no bind.")?;
        }
        for bind in &self.devices {
            bind.heading(f)?;
            bind.work(f, &self.clock)?;
            if bind.bound != Some(false) {
                bind.memory(f)?;
            }
        }
        Ok(())
    }
}

impl Bind {
    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (device, mode, pages, pfn) = (&self.device, &self.mode, self.pages, self.pfn);
        write!(f, "\n{device}: {mode}, {pages} pages from PFN {pfn:#x}")?;
        let since = |time| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(time));
        let age = self.time.and_then(|time| since(time)?.elapsed().ok());
        match (self.bound, age.map(|age| age.as_secs())) {
            (Some(false), _) => writeln!(f, ", now unbound"),
            (_, Some(age)) if self.ran == Writer::Adopted => writeln!(f, ", adopted {age} s ago"),
            (Some(true), Some(age)) => writeln!(f, ", bound {age} s ago"),
            (None, Some(age)) => writeln!(f, ", seen {age} s ago"),
            (_, None) => writeln!(f),
        }
    }

    fn work(&self, f: &mut Formatter<'_>, clock: &Clock) -> fmt::Result {
        write!(f, "  written by  {}", self.ran)?;
        if self.threads > 1 {
            write!(f, ", on {} threads", self.threads)?;
        }
        if !self.reason.is_empty() {
            write!(f, " (reason: {})", self.reason)?;
        }
        writeln!(f)?;
        let time = |ns: u64| match clock.unit() {
            Unit::Ns => format!("{:.2} ms", ns as f64 / 1e6),
            Unit::Instructions => format!("{:.2} million instructions", ns as f64 / 1e6),
        };
        if self.ns > 0 {
            writeln!(f, "  init took   {} (clock {clock})", time(self.ns))?;
        }
        if let Some((ns, seed)) = self.kernel_ns_estimate.zip(self.seed_pages) {
            let ns = time(ns);
            writeln!(
                f,
                "  the kernel  about {ns}: an estimate, from its pace on {seed} pages"
            )?;
        }
        writeln!(f, "  proved      {}", self.proved())
    }

    fn memory(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.unwritten_pages {
            Some(0) => writeln!(f, "  unwritten   nothing")?,
            Some(pages) => writeln!(f, "  unwritten   {pages} struct pages")?,
            None => writeln!(f, "  unwritten   not known")?,
        }
        for (what, bytes) in [
            ("RAM now", self.ram_bytes),
            ("RAM at most", self.peak_bytes),
            ("given back", self.reclaimed_bytes),
        ] {
            if let Some(bytes) = bytes {
                writeln!(f, "  {what:12}{:.2} MiB", bytes as f64 / MIB as f64)?;
            }
        }
        for (what, count) in [
            ("faults", self.faults),
            ("refaults", self.refaults),
            ("refusals", self.refused),
        ] {
            if let Some(count) = count {
                writeln!(f, "  {what:12}{count}")?;
            }
        }
        Ok(())
    }

    fn proved(&self) -> &str {
        match (&*self.verify, &*self.proof) {
            ("fail", _) => "MISMATCH: the kernel redid the range",
            ("pass", _) => "yes, every byte of this bind",
            (_, "this") => "yes, on a part of this bind",
            (_, "earlier") => "yes, on an earlier bind of this kind",
            _ if matches!(self.ran, Writer::Kernel | Writer::Adopted) => {
                "no need: the kernel did the work"
            }
            _ => "not known",
        }
    }
}
