// SPDX-License-Identifier: GPL-2.0

//! `--same-bytes`: reads each kernel's `struct page`s from outside, and compares them with the first's.

use pageinit_guest::{Boot, Guest, Kernel};
use pageinit_memmap::{Geometry, Method, Named};
use pageinit_results::{Run, Verify};

use super::collector::Collector;
use super::dump::{Difference, Dump};
use super::monitor::Socket;
use crate::event::{Event, Sink, Vmemmap};
use crate::failure::{Failure, Result};
use crate::{interrupt, print};

/// The `struct page`s that are read at once.
const CHUNK: u64 = 1 << 19;

/// A union has many names for one byte.
const MAX_NAMES: usize = 4;

/// The first pages of a compound page, which are its `struct folio`.
const FOLIO_PAGES: u64 = 4;

/// Boots a guest whose work is a memmap, and reads that.
pub fn read(guest: &Guest, boot: &Boot, mut collector: Collector) -> Result<Dump> {
    let socket = Socket::new()?;
    let boot = Boot {
        qemu: socket.arguments(),
        ..boot.clone()
    };
    let mut dump = None;
    let booted = guest.run_lines(&boot, |line| match Event::parse(line) {
        Some(Event::Mapped(at)) => {
            collector.stage("reading the struct pages");
            dump = Some(copy(&socket, at));
        }
        Some(event) => collector.send(event),
        None => print::message(format_args!("guest: {}", line.escape_debug())),
    });
    // The guest is meant to be cut off, but not to complain.
    match (booted, dump) {
        (Err(failure), _) if failure.status != Failure::UNABLE => Err(failure),
        (_, Some(dump)) => dump,
        (booted, None) => Err(booted
            .and(collector.finish().1)
            .err()
            .unwrap_or(Failure::unable("the guest bound nothing"))),
    }
}

fn copy(socket: &Socket, at: Vmemmap) -> Result<Dump> {
    let (mut monitor, mut dump) = (socket.connect()?, Dump::new(at));
    monitor.stop_in_kernel(at.address)?;
    for first in (0..at.pages).step_by(CHUNK as usize) {
        interrupt::check()?;
        let bytes = CHUNK.min(at.pages - first) * at.struct_page;
        dump.extend(&monitor.read(at.address + first * at.struct_page, bytes)?);
    }
    Ok(dump)
}

/// What has been read and found so far.
#[derive(Default)]
pub struct Findings {
    /// The first kernel's dump of the geometry that is being compared.
    base: Option<(Geometry, Dump)>,
    /// For each label and size, how it differs if it does.
    verdicts: Vec<(String, u64, Option<String>)>,
}

impl Findings {
    /// Takes a kernel's dump. The first of each geometry is the base.
    pub fn add(
        &mut self,
        label: &str,
        kernel: &Kernel,
        geometry: Geometry,
        dump: Dump,
    ) -> Result<()> {
        match &self.base {
            Some((of, base)) if *of == geometry => {
                let difference = dump
                    .against(base)
                    .map(|it| describe(it, kernel, &geometry, &dump));
                self.verdicts
                    .push((label.to_owned(), geometry.size, difference.transpose()?));
            }
            _ => self.base = Some((geometry, dump)),
        }
        Ok(())
    }

    /// Gives the rows of the kernel's own routine their verdict.
    pub fn mark(&self, run: &mut Run) {
        for (_, size, difference) in self.verdicts.iter().filter(|it| it.0 == run.label) {
            let rows = run.results.iter_mut().filter(|row| !row.skipped);
            for row in rows.filter(|row| row.size == *size && row.method == Method::Kernel.name()) {
                row.verify = if difference.is_some() {
                    Verify::Fail
                } else {
                    Verify::Pass
                };
                row.reason = difference.clone().unwrap_or_default();
            }
        }
    }

    /// Fails with the first difference.
    pub fn outcome(&self) -> Result<()> {
        let mut differing = self
            .verdicts
            .iter()
            .filter_map(|(label, _, it)| Some((label, it.as_ref()?)));
        differing.next().map_or(Ok(()), |(label, how)| {
            Err(Failure::wrong(format!(
                "{label} is the first to write other bytes than the base: {how}"
            )))
        })
    }
}

fn describe(
    difference: Difference,
    kernel: &Kernel,
    geometry: &Geometry,
    dump: &Dump,
) -> Result<String> {
    let (pfn, offset, [own, base]) = match difference {
        Difference::Byte { pfn, offset, words } => (pfn, offset, words),
        Difference::Extent([own, base]) => {
            return Ok(format!(
                "it has {} struct pages of {} bytes, not {} of {}",
                own.0, own.1, base.0, base.1
            ))
        }
    };
    let index = pfn % (1 << geometry.order(kernel.config.page_size()));
    let mut names = Vec::new();
    if (1..FOLIO_PAGES).contains(&index) {
        names = kernel.fields("folio", index * dump.struct_page() + offset)?;
    }
    names.extend(kernel.fields("page", offset)?);
    // Padding and the folio's views of whole pages say nothing.
    names.retain(|name| !name.starts_with("__"));
    let more = if names.len() > MAX_NAMES { ", ..." } else { "" };
    names.truncate(MAX_NAMES);
    let field = if names.is_empty() {
        String::new()
    } else {
        format!(" ({}{more})", names.join(", "))
    };
    let tail = if index > 0 {
        format!(" (tail {index})")
    } else {
        String::new()
    };
    Ok(format!(
        "at PFN {pfn:#x}{tail}, offset {offset}{field}, the word is {own}, not {base}"
    ))
}
