// SPDX-License-Identifier: GPL-2.0

//! What can be asked for, and what then does the work.

#![forbid(unsafe_code)]

use super::store::{Filler, Store};
use crate::text::{named, Named};
use core::fmt;

named! {
    /// A way to initialize `struct page`s, as it is asked for.
    pub enum Method {
        /// The running kernel's own routine.
        Kernel = "kernel",
        /// The kernel's per-page work, in Rust.
        Slow = "slow",
        /// A template, copied page by page.
        Template = "template",
        /// The same, through `memcpy_flushcache()`.
        TemplateFlushcache = "template-flushcache",
        /// The same, with inline 8-byte non-temporal stores.
        TemplateNt = "template-nt",
        /// Whole runs from registers.
        Stream = "stream",
        /// Whichever is fastest here.
        Auto = "auto",
        /// No initializer: the fastest constant fill.
        Floor = "floor",
        /// The same with a constant other than zero, for which some CPUs have a shortcut.
        FloorNonzero = "floor-nonzero",
        /// A C function of the user's, which the module was built with.
        Custom = "custom",
        /// For the hook only: each `struct page` is written when it is first used.
        Lazy = "lazy",
    }
}

impl Method {
    /// The methods that run when none is named.
    pub const DEFAULT: [Self; 6] = [
        Self::Kernel,
        Self::Slow,
        Self::Template,
        Self::TemplateFlushcache,
        Self::TemplateNt,
        Self::Stream,
    ];

    /// The byte that it fills with, if it is a floor and no initializer.
    pub fn floor(self) -> Option<u8> {
        match self {
            Self::Floor => Some(0),
            Self::FloorNonzero => Some(0x5a),
            _ => None,
        }
    }

    /// Its plan, unless that is the kernel's or has to be found by measuring.
    pub fn plan(self, store: Store) -> Option<Plan> {
        match self {
            Self::Slow => Some(Plan::Slow),
            Self::Template => Some(Plan::Template),
            Self::TemplateFlushcache => Some(Plan::TemplateFlushcache),
            Self::TemplateNt => Some(Plan::TemplateNt),
            Self::Custom => Some(Plan::Custom),
            Self::Stream => Some(Plan::Stream(store)),
            Self::Kernel | Self::Auto | Self::Floor | Self::FloorNonzero | Self::Lazy => None,
        }
    }
}

/// Code of ours that writes a range. It displays as the `ran=` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plan {
    /// See [`Method::Slow`].
    Slow,
    /// See [`Method::Template`].
    Template,
    /// See [`Method::TemplateFlushcache`].
    TemplateFlushcache,
    /// See [`Method::TemplateNt`].
    TemplateNt,
    /// See [`Method::Custom`].
    Custom,
    /// [`Method::Stream`], with these stores.
    Stream(Store),
    /// A floor, with this fill and this byte.
    Floor(Filler, u8),
}

impl Plan {
    /// This plan on that many threads.
    pub fn on(self, threads: u32) -> Choice {
        Choice {
            plan: self,
            threads,
        }
    }

    /// Whether its stores are the compiler's, so that a sanitizer sees them.
    pub fn is_instrumented(self) -> bool {
        matches!(
            self,
            Self::Slow
                | Self::Template
                | Self::Stream(Store::CachedGeneral)
                | Self::Floor(Filler::Store(Store::CachedGeneral), _)
        )
    }

    /// Whether its stores go through the caches.
    pub fn is_cached(self) -> bool {
        self.is_instrumented()
            || matches!(self, Self::Stream(store) if store >= Store::CachedAvx512)
    }

    /// Whether it needs the vector registers.
    pub fn uses_vectors(self) -> bool {
        matches!(self, Self::Stream(store) | Self::Floor(Filler::Store(store), _) if store.is_vector())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slow => Method::Slow.fmt(f),
            Self::Template => Method::Template.fmt(f),
            Self::TemplateFlushcache => Method::TemplateFlushcache.fmt(f),
            Self::TemplateNt => Method::TemplateNt.fmt(f),
            Self::Custom => Method::Custom.fmt(f),
            Self::Stream(store) => write!(f, "stream-{store}"),
            Self::Floor(filler, 0) => write!(f, "floor-{filler}"),
            Self::Floor(filler, _) => write!(f, "floor-nonzero-{filler}"),
        }
    }
}

/// A plan, and how many threads share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// What writes.
    pub plan: Plan,
    /// At least one.
    pub threads: u32,
}
