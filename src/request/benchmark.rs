// SPDX-License-Identifier: GPL-2.0

//! What is written to the benchmark's files.

#![forbid(unsafe_code)]

use super::{
    geometry::{Geometry, Map, Mode, Sharing, MAX_SIZE},
    setting::MAX_THREADS,
};
use crate::{
    fill::{
        calibration::round::{Before, Cache},
        method::Method,
        store::Store,
    },
    text::{
        self, keys, named,
        refusal::{ensure, refusal, Cause, Refusal},
        List, Named, Size, Words,
    },
};

/// The most rounds in one request.
pub const MAX_ROUNDS: u32 = 100_000;
/// The largest range to pin, in bytes.
pub const MAX_PIN: u64 = 1 << 40;

const DEFAULT_ROUNDS: u32 = 10;

/// A namespace to map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceRequest {
    /// Its shape, checked.
    pub geometry: Geometry,
    /// Its physical start, if the user names one.
    pub base: Option<u64>,
    /// Whether to watch the neighbouring `struct page`s, if the user says.
    pub guard: Option<bool>,
}

fn check_base(base: u64, geometry: &Geometry) -> Result<(), Refusal> {
    ensure!(
        base % geometry.grain() == 0,
        Invalid,
        "base {base:#x} is misaligned: it must be a multiple of {}",
        Size(geometry.grain())
    );
    ensure!(
        base < u64::MAX - 2 * MAX_SIZE,
        Range,
        "base {base:#x} overflows the address space"
    );
    Ok(())
}

impl NamespaceRequest {
    /// Reads a request for a kernel with this page size. `none` gives `None`.
    pub fn parse(bytes: &[u8], page_size: u64) -> Result<Option<Self>, Refusal> {
        keys! {
            Mode = "mode", Size = "size", Align = "align", Map = "map", Base = "base",
            Overwrite = "overwrite", Layout = "layout", Guard = "guard",
        }
        let words = Words::new(bytes)?;
        if words.is("none") {
            return Ok(None);
        }
        let mut mode = Mode::Fsdax;
        let mut map = Map::Mem;
        let mut layout = Sharing::Kernel;
        let mut size = None;
        let mut align = None;
        let mut base = None;
        let mut guard = None;
        let mut overwrite = false;
        words.each(|key: Key, value| {
            let name = key.name();
            match key {
                Key::Mode => mode = Mode::parse(name, value)?,
                Key::Size => size = Some(text::size(name, value)?),
                Key::Align => align = Some(text::size(name, value)?),
                Key::Map => map = Map::parse(name, value)?,
                Key::Base => base = Some(text::size(name, value)?),
                Key::Overwrite => overwrite = text::switch(name, value)?,
                Key::Layout => layout = Sharing::parse(name, value)?,
                Key::Guard => guard = Some(text::switch(name, value)?),
            }
            Ok(())
        })?;
        let geometry = Geometry {
            mode,
            size: size.unwrap_or(mode.default_size()),
            align: align.unwrap_or(mode.default_align(page_size)),
            map,
            layout,
        };
        geometry.check(page_size)?;
        if let Some(base) = base {
            check_base(base, &geometry)?;
        }
        if map == Map::Dev {
            ensure!(
                base.is_some(),
                Invalid,
                "map=dev needs base=, the start of real memory to hold the struct pages"
            );
            ensure!(
                overwrite,
                Forbidden,
                "map=dev destroys what the range holds; add overwrite=yes to allow that"
            );
        }
        Ok(Some(Self {
            geometry,
            base,
            guard,
        }))
    }
}

named! {
    /// A side of the namespace.
    pub enum Side {
        /// Before its first page.
        Below = "below",
        /// After its last.
        Above = "above",
    }
}

/// Rounds to run over the namespace.
#[derive(Clone, Copy, Debug)]
pub struct RunRequest {
    /// The methods, if any are named.
    pub methods: Option<List<Method>>,
    /// Samples of each.
    pub rounds: u32,
    /// The thread counts, if any are named.
    pub threads: Option<List<u32>>,
    /// The stores of `stream`, if they are named.
    pub store: Option<Store>,
    /// What the `struct page`s hold when a round starts.
    pub before: Before,
    /// Where they are then, if that is named.
    pub cache: Option<Cache>,
    /// Whether another CPU reads them right after the fill.
    pub reader: bool,
    /// Whether stores may bypass a sanitizer.
    pub force: bool,
    /// The offset of a byte to flip after each fill.
    pub corrupt: Option<u64>,
    /// The guard in which to flip a byte after each fill.
    pub stray: Option<Side>,
}

impl Default for RunRequest {
    fn default() -> Self {
        Self {
            methods: None,
            rounds: DEFAULT_ROUNDS,
            threads: None,
            store: None,
            before: Before::Poison,
            cache: None,
            reader: false,
            force: false,
            corrupt: None,
            stray: None,
        }
    }
}

impl RunRequest {
    /// Reads a request.
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        keys! {
            Method = "method", Rounds = "rounds", Threads = "threads", Store = "store",
            Before = "before", Cache = "cache", Reader = "reader", Force = "force",
            Corrupt = "corrupt", Stray = "stray",
        }
        let mut run = Self::default();
        Words::new(bytes)?.each(|key: Key, value| {
            let name = key.name();
            match key {
                Key::Method => run.methods = Some(names(name, value)?),
                Key::Rounds => run.rounds = text::count(name, value, MAX_ROUNDS)?,
                Key::Threads => run.threads = Some(thread_counts(name, value)?),
                Key::Store => run.store = Some(Store::parse(name, value)?),
                Key::Before => run.before = Before::parse(name, value)?,
                Key::Cache => run.cache = Some(Cache::parse(name, value)?),
                Key::Reader => run.reader = text::switch(name, value)?,
                Key::Force => run.force = text::switch(name, value)?,
                Key::Corrupt => run.corrupt = Some(text::size(name, value)?),
                Key::Stray => run.stray = Some(Side::parse(name, value)?),
            }
            Ok(())
        })?;
        ensure!(
            !run.methods.is_some_and(|it| it.contains(&Method::Lazy)),
            Invalid,
            "method lazy needs a real bind; write it to the hook file"
        );
        Ok(run)
    }
}

/// Reads the value of `key` as a list of names.
pub fn names<T: Named + PartialEq>(key: &str, value: &str) -> Result<List<T>, Refusal> {
    List::parse(key, value, |word| T::parse(key, word))
}

/// Reads the value of `key` as a list of thread counts.
pub fn thread_counts(key: &str, value: &str) -> Result<List<u32>, Refusal> {
    List::parse(key, value, |word| text::count(key, word, MAX_THREADS))
}

named! {
    /// How a range is pinned and released.
    pub enum PinMethod {
        /// One call for each page.
        Page = "page",
        /// One call for many, so that the kernel works by compound page.
        Batched = "batched",
    }
}

/// A range of the writer's memory to pin.
#[derive(Clone, Copy, Debug)]
pub struct PinRequest {
    /// Its start, on a page boundary.
    pub address: u64,
    /// Its bytes, in whole pages.
    pub size: u64,
    /// The methods, if any are named.
    pub methods: Option<List<PinMethod>>,
    /// Samples of each.
    pub rounds: u32,
}

impl PinRequest {
    /// Reads a request for a kernel with this page size. `clear` gives `None`.
    pub fn parse(bytes: &[u8], page_size: u64) -> Result<Option<Self>, Refusal> {
        keys! { Address = "address", Size = "size", Method = "method", Rounds = "rounds" }
        let words = Words::new(bytes)?;
        if words.is("clear") {
            return Ok(None);
        }
        let mut address = None;
        let mut size = None;
        let mut methods = None;
        let mut rounds = DEFAULT_ROUNDS;
        words.each(|key: Key, value| {
            let name = key.name();
            match key {
                Key::Address => address = Some(text::number(name, value)?),
                Key::Size => size = Some(text::size(name, value)?),
                Key::Method => methods = Some(names(name, value)?),
                Key::Rounds => rounds = text::count(name, value, MAX_ROUNDS)?,
            }
            Ok(())
        })?;
        let (Some(address), Some(size)) = (address, size) else {
            return Err(refusal!(Invalid, "both address= and size= are needed"));
        };
        ensure!(size > 0, Invalid, "size must not be zero");
        ensure!(
            size <= MAX_PIN,
            Range,
            "size {} is above the limit of {}",
            Size(size),
            Size(MAX_PIN)
        );
        ensure!(
            (address | size) % page_size == 0,
            Invalid,
            "address or size is misaligned: both must be multiples of {}",
            Size(page_size)
        );
        ensure!(
            address.checked_add(size).is_some(),
            Range,
            "address plus size overflows 64 bits"
        );
        Ok(Some(Self {
            address,
            size,
            methods,
            rounds,
        }))
    }
}
