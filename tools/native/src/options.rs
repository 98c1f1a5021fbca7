// SPDX-License-Identifier: GPL-2.0

//! The flags of `pageinit native`, and what they ask to measure.

use crate::{
    arena::{Arena, Backing},
    model::{self, PAGE_SIZE},
    runtime::User,
};
use clap::{Args, ValueEnum};
use pageinit_memmap::{
    request::{names, thread_counts, MAX_ROUNDS},
    round::{Before, Cache},
    text::{self, List},
    Cause, Geometry, Map, Method, Mode, Named, Refusal, Sharing, Store,
};
use std::collections::BTreeMap;

/// Whether a round pays for getting its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Touch {
    /// The memory is there
    Steady,
    /// Every page faults, as in a virtual machine's first bind
    First,
}

/// What to measure.
#[derive(Args, Clone, Debug)]
pub struct Options {
    /// fsdax, devdax, private, hugetlb or ordinary; or a list of them
    #[arg(long, value_name = "A,B", default_value = "fsdax", value_parser = |it: &str| names::<Mode>("mode", it))]
    mode: List<Mode>,
    /// Memory whose `struct page`s are written; they take a 64th of it
    #[arg(long, default_value = "100G", value_parser = pageinit_memmap::option::size)]
    size: u64,
    /// 4K, 2M or 1G [default: 4K; hugetlb: 1G]
    #[arg(long, value_name = "SIZE", value_parser = pageinit_memmap::option::size)]
    align: Option<u64>,
    /// mem: compound devdax pages share their tails; dev: all are written
    #[arg(long, default_value = "mem", value_parser = |it: &str| Map::parse("map", it))]
    map: Map,
    /// Methods to time [default: all but kernel and floor-nonzero]
    #[arg(long, value_name = "A,B", value_parser = |it: &str| names::<Method>("method", it))]
    method: Option<List<Method>>,
    /// Thread counts to time; for auto, the most that it may choose [default: 1]
    #[arg(long, value_name = "N,M", value_parser = |it: &str| thread_counts("threads", it))]
    threads: Option<List<u32>>,
    /// Samples of each method, interleaved
    #[arg(long, value_name = "N", default_value = "10", value_parser = |it: &str| text::count("rounds", it, MAX_ROUNDS))]
    pub(crate) rounds: u32,
    /// The stores of stream, such as avx2, general or cached-avx2; or a list [default: the widest]
    #[arg(long, value_name = "A,B", value_parser = |it: &str| names::<Store>("store", it))]
    store: Option<List<Store>>,
    /// What a round finds: poison, zero, or untouched (the last round's work, unverified)
    #[arg(long, value_name = "WHAT", value_parser = |it: &str| Before::parse("before", it))]
    pub(crate) before: Option<Before>,
    /// Where a round finds it: cold or warm [default: as --before leaves it]
    #[arg(long, value_name = "STATE", value_parser = |it: &str| Cache::parse("cache", it))]
    pub(crate) cache: Option<Cache>,
    /// The pages under the `struct page`s
    #[arg(long, value_enum, default_value = "huge")]
    pub(crate) backing: Backing,
    /// Whether each round is the first to touch its memory
    #[arg(long, value_enum, default_value = "steady")]
    pub(crate) touch: Touch,
    /// Have another thread check the last `struct page`s the moment that a fill ends
    #[arg(long)]
    pub(crate) reader: bool,
    /// Leave out the fence, and count the rounds in which the reader saw stale bytes
    #[arg(long, requires = "reader")]
    pub(crate) unfenced: bool,
    /// Flip the byte at this offset after each fill, to see verification fail
    #[arg(long, value_name = "OFFSET", value_parser = pageinit_memmap::option::size)]
    pub(crate) corrupt: Option<u64>,
}

/// A method, as one row measures it.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) method: Method,
    pub(crate) threads: Option<u32>,
    pub(crate) store: Option<Store>,
    /// Measured only for a note, and given no row.
    pub(crate) unlisted: bool,
}

fn refuse<T>(cause: Cause, message: &str) -> Result<T, Refusal> {
    Err(Refusal::new(cause, format_args!("{message}")))
}

/// Each of the values named, or else `None` once.
fn each<T: Copy>(list: &Option<List<T>>) -> Vec<Option<T>> {
    list.as_ref()
        .map_or(vec![None], |list| list.iter().copied().map(Some).collect())
}

impl Options {
    /// Whether `--store` is given without the method that it is for.
    pub fn has_idle_store(&self) -> bool {
        let methods = self.method.as_deref().unwrap_or(Method::ALL);
        self.store.is_some() && !methods.contains(&Method::Stream)
    }

    fn geometry(&self, mode: Mode) -> Result<Geometry, Refusal> {
        // In a list of modes, these two are for the modes that have a choice.
        let chooses = self.mode.len() == 1 || mode == Mode::Devdax;
        let geometry = Geometry {
            mode,
            size: self.size,
            align: match self.align {
                Some(align) if chooses => align,
                _ => mode.default_align(PAGE_SIZE),
            },
            map: if chooses || mode == Mode::Fsdax {
                self.map
            } else {
                Map::Mem
            },
            layout: Sharing::Kernel,
        };
        geometry.check(PAGE_SIZE)?;
        Arena::check(self.size, model::shape(&geometry), self.backing)?;
        Ok(geometry)
    }

    pub(crate) fn candidates(&self) -> Result<Vec<Candidate>, Refusal> {
        let mut candidates = Vec::new();
        for &method in self.method.as_deref().unwrap_or(Method::ALL) {
            let stores = match method {
                Method::Kernel | Method::FloorNonzero | Method::Lazy | Method::Custom
                    if self.method.is_none() =>
                {
                    continue
                }
                Method::Lazy => {
                    return refuse(
                        Cause::Unsupported,
                        "method lazy needs a real bind; use pageinit rebind",
                    )
                }
                Method::Kernel | Method::Custom => {
                    return refuse(
                        Cause::Unsupported,
                        &format!("method {method} needs a kernel; use pageinit bench"),
                    )
                }
                Method::Stream => each(&self.store),
                _ => vec![None],
            };
            for store in stores {
                if let Some(store) = store.filter(|store| !store.is_available(&<User>::new(true))) {
                    return refuse(
                        Cause::Unsupported,
                        &format!("this CPU has no {store} stores"),
                    );
                }
                let counts = each(&self.threads).into_iter();
                candidates.extend(counts.map(|threads| Candidate {
                    method,
                    threads,
                    store,
                    unlisted: false,
                }));
            }
        }
        let find = |method| {
            candidates
                .iter()
                .find(|it: &&Candidate| it.method == method)
                .copied()
        };
        if let (Some(floor), None) = (find(Method::Floor), find(Method::FloorNonzero)) {
            candidates.push(Candidate {
                method: Method::FloorNonzero,
                unlisted: true,
                ..floor
            });
        }
        Ok(candidates)
    }

    /// One for each mode, unless the flags contradict each other.
    pub(crate) fn geometries(&self) -> Result<Vec<Geometry>, Refusal> {
        if self.touch == Touch::First && (self.before.is_some() || self.cache.is_some()) {
            return refuse(
                Cause::Invalid,
                "--touch first starts from no memory at all, so --before and --cache cannot apply",
            );
        }
        if self.reader && crate::runtime::cpus() < 2 {
            return refuse(Cause::Unsupported, "--reader needs a second CPU");
        }
        self.mode.iter().map(|&mode| self.geometry(mode)).collect()
    }

    /// The settings of a row that are not the defaults.
    pub(crate) fn controls(&self, candidate: &Candidate) -> BTreeMap<String, String> {
        let when = |on: bool, value: &str| on.then(|| value.to_owned());
        let limit = match candidate.method {
            Method::Auto => candidate.threads,
            _ => None,
        };
        let before = self.before.filter(|&before| before != Before::Poison);
        let controls = [
            ("before", before.map(|before| before.to_string())),
            ("cache", self.cache.map(|cache| cache.to_string())),
            ("backing", when(self.backing == Backing::Small, "small")),
            ("touch", when(self.touch == Touch::First, "first")),
            ("reader", when(self.reader, "yes")),
            ("fence", when(self.unfenced, "no")),
            ("store", candidate.store.map(|store| store.to_string())),
            ("max_threads", limit.map(|threads| threads.to_string())),
        ];
        (controls.into_iter())
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect()
    }
}
