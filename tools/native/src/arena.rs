// SPDX-License-Identifier: GPL-2.0

//! Anonymous memory that stands where the vmemmap would.

use crate::model::PAGE_SIZE;
use clap::ValueEnum;
use memmap2::{Advice, MmapMut, MmapOptions, UncheckedAdvice};
use pageinit_memmap::{span::Shape, Cause, Refusal, Span};
use std::io;

/// A `struct page`.
pub(crate) type RawPage = [u64; 8];

/// `struct page`s start on this boundary, as those of a gigantic page do.
const ALIGNMENT: usize = 16 << 20;

/// The PFN of the first `struct page`: that of 1 TiB.
const FIRST_PFN: u64 = 1 << 28;

/// The pages under the `struct page`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backing {
    /// 2 MiB, as the vmemmap usually has
    Huge,
    /// 4 KiB
    Small,
}

/// Room for the `struct page`s of one range.
pub(crate) struct Arena {
    memory: MmapMut,
    pages: usize,
    shape: Shape,
}

fn failed(what: &str, error: io::Error) -> Refusal {
    Refusal::new(
        Cause::Fault,
        format_args!("cannot {what} the struct pages: {error}"),
    )
}

/// What the machine, and the control group if it has a limit, can still give.
fn available() -> Option<u64> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let meminfo = read("/proc/meminfo")?;
    let line = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let machine = line.split_whitespace().next()?.parse::<u64>().ok()? << 10;
    let group = read("/sys/fs/cgroup/memory.max").and_then(|limit| limit.trim().parse().ok());
    Some(machine.min(group.unwrap_or(u64::MAX)))
}

impl Arena {
    /// Refuses `struct page`s that would not fit in free memory.
    pub(crate) fn check(size: u64, shape: Shape, backing: Backing) -> Result<(), Refusal> {
        let unit = shape.unit() * size_of::<RawPage>() as u64;
        let written = shape.depth * size_of::<RawPage>() as u64;
        let touched = match backing {
            Backing::Huge => written.max(unit.min(2 << 20)),
            Backing::Small => written,
        };
        let needed = ((size / PAGE_SIZE) >> shape.order) * touched;
        match available() {
            Some(available) if needed > available - available / 16 => Err(Refusal::new(
                Cause::NoMemory,
                format_args!(
                    "the struct pages will not fit in free memory: {} MiB are needed, {} MiB available",
                    needed >> 20,
                    available >> 20
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Maps the `struct page`s of `size` bytes, untouched.
    pub(crate) fn new(size: u64, shape: Shape, backing: Backing) -> Result<Self, Refusal> {
        let pages = (size / PAGE_SIZE) as usize;
        let length = pages * size_of::<RawPage>() + 2 * ALIGNMENT;
        let memory = MmapOptions::new().len(length).no_reserve_swap().map_anon();
        let memory = memory.map_err(|error| failed("map", error))?;
        // A kernel without transparent huge pages refuses both, and has small ones.
        let _ = memory.advise(match backing {
            Backing::Huge => Advice::HugePage,
            Backing::Small => Advice::NoHugePage,
        });
        Ok(Self {
            memory,
            pages,
            shape,
        })
    }

    /// Gives the memory back, so that the next store to each page faults.
    pub(crate) fn forget(&mut self) -> Result<(), Refusal> {
        // SAFETY: The contents become zeros, and nothing borrows them.
        let advised = unsafe { self.memory.unchecked_advise(UncheckedAdvice::DontNeed) };
        advised.map_err(|error| failed("release", error))
    }

    /// The `struct page`s.
    pub(crate) fn span(&mut self) -> Result<Span<'_, RawPage>, Refusal> {
        let start = self.memory.as_ptr().align_offset(ALIGNMENT);
        // SAFETY: Any bytes are valid words.
        let (_, pages, _) = unsafe { self.memory[start..].align_to_mut::<RawPage>() };
        Span::over(&mut pages[..self.pages], FIRST_PFN, self.shape).ok_or_else(|| {
            Refusal::new(
                Cause::Invalid,
                format_args!("the size is not whole compound pages"),
            )
        })
    }
}

/// Whether this kernel gives huge pages to a mapping that asks for them.
pub(crate) fn has_huge_pages() -> bool {
    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    setting.is_ok_and(|setting| !setting.contains("[never]"))
}
