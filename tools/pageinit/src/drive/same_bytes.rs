// SPDX-License-Identifier: GPL-2.0

//! `--same-bytes`: reads each kernel's `struct page`s and pageblock types from outside, and
//! compares them with the first's.

use std::collections::BTreeSet;
use std::path::Path;

use pageinit_guest::{Boot, Guest, Kernel, Member};
use pageinit_memmap::{Geometry, Map, Method, Mode};
use pageinit_results::{Run, Verify};

use super::collector::Collector;
use super::dump::{Difference, Dump, Word, WORD};
use super::monitor::Monitor;
use super::pageblocks::Layout;
use crate::event::Vmemmap;
use crate::failure::{Context, Failure, Result};
use crate::interrupt;
use crate::units::Size;

/// The `struct page`s that are read at once.
const CHUNK: u64 = 1 << 19;

/// A union has many names for one byte.
const MAX_NAMES: usize = 3;

/// The first pages of a compound page, which are its `struct folio`.
const FOLIO_PAGES: u64 = 4;

/// Boots a guest whose work is a memmap, and reads those of its namespaces.
pub fn read(guest: &Guest, boot: &Boot, mut collector: Collector) -> Result<Vec<Dump>> {
    let directory = tempfile::tempdir().or_cannot("make a temporary directory")?;
    let (mut boot, mut dump) = (boot.clone(), None);
    boot.qemu = Monitor::arguments(directory.path());
    let layout = Layout::of(guest.kernel())?;
    let booted = collector.follow(guest, &boot, |all| {
        dump = Some(copy(directory.path(), layout.as_ref(), all));
    });
    // The guest is meant to be cut off, but not to complain.
    match (booted, dump) {
        (Err(failure), _) if failure.status != Failure::UNABLE => Err(failure),
        (_, Some(dump)) => dump,
        (booted, None) => {
            booted.and(collector.finish().1)?;
            Err(Failure::unable("the guest bound nothing"))
        }
    }
}

fn copy(directory: &Path, layout: Option<&Layout>, all: Vec<Vmemmap>) -> Result<Vec<Dump>> {
    let (mut monitor, mut dumps) = (Monitor::connect(directory)?, Vec::new());
    for at in all {
        monitor.stop_in_kernel(at.address)?;
        let mut dump = Dump::new(at.clone());
        for first in (0..at.pages).step_by(CHUNK as usize) {
            interrupt::check()?;
            let bytes = CHUNK.min(at.pages - first) * at.struct_page;
            dump.extend(&monitor.read(at.address + first * at.struct_page, bytes)?);
        }
        if let Some(layout) = layout {
            dump.pageblocks = layout.read(&at, |address, size| monitor.read(address, size))?;
        }
        dumps.push(dump);
    }
    Ok(dumps)
}

/// What has been read and found so far.
#[derive(Default)]
pub struct Findings {
    /// The first kernel's dumps.
    base: Option<Vec<Dump>>,
    /// For each later kernel's label, the verdict and the reason of its rows.
    verdicts: Vec<(String, Verify, String)>,
}

impl Findings {
    /// Takes a kernel's dumps, and compares those that the base has too. Returns a sentence on a
    /// difference, unless the kernel before had the same.
    pub fn add(
        &mut self,
        label: &str,
        kernel: &Kernel,
        timed: &[Geometry],
        dumps: Vec<Dump>,
    ) -> Result<Option<String>> {
        let Some(base) = &self.base else {
            self.base = Some(dumps);
            return Ok(None);
        };

        let has_pageblocks = dumps.iter().chain(base).all(|it| it.pageblocks.is_some());
        let mut compared = Vec::new();
        // The smallest alignment is the last, and shows a fault most plainly.
        for dump in dumps.iter().rev() {
            let Some(base) = base.iter().find(|it| it.at.geometry == dump.at.geometry) else {
                continue;
            };
            let geometry = dump.at.geometry()?;
            if let Some(difference) = dump.against(base) {
                let how = describe(difference, kernel, &dump.at)?;
                let reason = format!("on {}, {how}", name(&geometry));
                let is_news = self.verdicts.last().is_none_or(|last| last.2 != reason);
                let news = format!("FAIL: {label} writes other bytes than the base: {reason}");
                self.verdicts.push((label.to_owned(), Verify::Fail, reason));
                return Ok(is_news.then_some(news));
            }
            compared.push(geometry);
        }
        let verdict = if compared.is_empty() {
            (
                Verify::Skipped,
                "it has no geometry in common with the base".to_owned(),
            )
        } else {
            let pageblocks = if has_pageblocks {
                "with their pageblock types"
            } else {
                "without their pageblock types, which need CONFIG_KALLSYMS_ALL and DWARF or BTF"
            };
            let scope = summary(timed, &compared);
            (Verify::Pass, format!("compared on {scope}; {pageblocks}"))
        };
        self.verdicts.push((label.to_owned(), verdict.0, verdict.1));
        Ok(None)
    }

    /// Gives the rows of the kernel's own routine their verdict.
    pub fn mark(&self, runs: &mut [Run]) {
        for (label, verify, reason) in &self.verdicts {
            let runs = runs.iter_mut().filter(|run| run.label == *label);
            let rows = runs.flat_map(|run| &mut run.results);
            for row in rows.filter(|row| !row.skipped && row.is(Method::Kernel)) {
                (row.verify, row.reason) = (*verify, reason.clone());
            }
        }
    }

    /// Fails with the first difference.
    pub fn outcome(&self) -> Result<()> {
        match self.verdicts.iter().find(|it| it.1 == Verify::Fail) {
            Some((label, _, how)) => Err(Failure::wrong(format!(
                "{label} is the first to write other bytes than the base: {how}"
            ))),
            None => Ok(()),
        }
    }
}

fn name(geometry: &Geometry) -> String {
    let (size, align) = (Size(geometry.size), Size(geometry.align));
    format!(
        "{} {size} align={align} map={}",
        geometry.mode, geometry.map
    )
}

/// Names the timed namespaces, and the alignments of each mode that were compared with both maps.
fn summary(timed: &[Geometry], compared: &[Geometry]) -> String {
    let mut parts = Vec::from_iter(timed.iter().filter(|it| compared.contains(it)).map(name));
    for mode in [Mode::Fsdax, Mode::Devdax] {
        let aligns = |map| {
            let alike = compared
                .iter()
                .filter(|it| (it.mode, it.map) == (mode, map));
            BTreeSet::from_iter(alike.map(|it| it.align))
        };
        let both = &aligns(Map::Mem) & &aligns(Map::Dev);
        let both = Vec::from_iter(both.into_iter().map(|align| Size(align).to_string()));
        if !both.is_empty() {
            parts.push(format!("{mode} align={} map=mem,dev", both.join(",")));
        }
    }
    parts.join("; ")
}

fn describe(difference: Difference, kernel: &Kernel, at: &Vmemmap) -> Result<String> {
    let (pfn, offset, [own, base]) = match difference {
        Difference::Byte { pfn, offset, words } => (pfn, offset, words),
        Difference::Pageblock {
            pfn,
            flags: [own, base],
        } => {
            return Ok(format!(
                "the pageblock at PFN {pfn:#x} is {own}; the base's is {base}"
            ))
        }
        Difference::Extent([(pages, bytes), (due, of)]) => {
            return Ok(format!(
                "it has {pages} struct pages of {bytes} bytes, not {due} of {of}"
            ))
        }
    };
    let index = pfn % (1 << at.geometry()?.order(kernel.config.page_size()));
    let mut place = format!("at PFN {pfn:#x}");
    if index > 0 {
        place += &format!(" (tail {index})");
    }
    let types = kernel.types()?;
    let mut members = Vec::new();
    if (1..FOLIO_PAGES).contains(&index) {
        members.extend(types.holding("folio", index * at.struct_page + offset));
    }
    members.extend(types.holding("page", offset));
    Ok(format!(
        "{place}, offset {offset}, {}",
        values(members, own, base)
    ))
}

/// Says what the narrowest of the `members` that hold a differing byte is in the two words.
fn values(mut members: Vec<&Member>, own: Word, base: Word) -> String {
    // Padding and the folio's views of whole pages say nothing.
    members.retain(|it| !it.name.starts_with("__") && it.offset % WORD + it.size <= WORD);
    let Some(&narrowest) = members.iter().min_by_key(|it| it.size) else {
        return format!("the word is {own}; the base has {base}");
    };
    members.retain(|it| it.size == narrowest.size);
    let mut names = Vec::from_iter(members.iter().map(|it| it.name.as_str()));
    names.dedup();
    names.truncate(MAX_NAMES);
    let [own, base] = [own, base].map(|word| word.part(narrowest.offset % WORD, narrowest.size));
    format!("{} is {own}; the base has {base}", names.join(" or "))
}

#[cfg(test)]
mod tests {
    use pageinit_guest::Types;

    use super::*;

    #[test]
    fn a_difference_is_given_as_the_values_of_its_member() {
        let page =
            "lru:8:16 compound_info:8:8 rcu:24:16 page_type:48:4 _mapcount:48:4 _refcount:52:4";
        let types = Types::parse([("page", page)]);
        for (offset, own, base, expected) in [
            (
                52,
                0x1_ffff_ffff,
                0xffff_ffff,
                "_refcount is 1; the base has 0",
            ),
            (
                48,
                0,
                0xffff_ffff,
                "page_type or _mapcount is 0; the base has -1",
            ),
            (
                51,
                0xf400_0000,
                0,
                "page_type or _mapcount is 0xf4000000; the base has 0",
            ),
            (8, 0x11, 0, "compound_info is 0x11; the base has 0x0"),
            (32, 2, 1, "the word is 0x2; the base has 0x1"),
        ] {
            let members = types.holding("page", offset).collect();
            assert_eq!(values(members, Word(own), Word(base)), expected);
        }
    }
}
