// SPDX-License-Identifier: GPL-2.0

//! The test namespace: real vmemmap, and what its `struct page`s should hold.

#![forbid(unsafe_code)]

mod plan;
mod redzones;
mod reference;
mod slot;

pub(crate) use {plan::no_shared_layout, slot::Slot};

use super::{
    calibrations::Calibrations,
    raw::{
        claim::Claim,
        pagemap::{Pagemap, Pgmap},
    },
};
use crate::{
    fill::{
        calibration::round::{Controls, Round},
        verify::{self, Mismatch},
        write, Pfn, Pfns, Plan,
    },
    methods::{self, in_kernel::Kernel},
    request::{
        geometry::{Geometry, Mode, Sharing},
        NamespaceRequest, Side,
    },
    sys::{
        context::MaySleep,
        mm::{
            layout::{Recipe, Span, PAGE_SIZE},
            memory_type::MemoryType,
        },
        topology::Node,
    },
    text::{
        refusal::{ensure, refusal, Cause, Refusal},
        yes_no,
    },
};
use core::fmt;
use kernel::{prelude::*, sync::Arc};
use plan::Mapping;
use redzones::Redzones;
use reference::{Reference, Source};

/// What the `namespace` file shows.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// Its shape.
    pub(crate) geometry: Geometry,
    /// The data pages.
    pub(crate) pages: u64,
    /// The `struct page`s that a fill writes.
    pub(crate) struct_pages: u64,
    base: u64,
    pfn: Pfn,
    node: u64,
    linear: bool,
    source: Source,
    guard: bool,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} base={:#x} pfn={:#x} node={} pages={} descriptors={} linear={} reference={} guard={}",
            self.geometry,
            self.base,
            self.pfn,
            self.node,
            self.pages,
            self.struct_pages,
            yes_no(self.linear),
            self.source,
            yes_no(self.guard)
        )
    }
}

/// A mapped namespace. Between requests its `struct page`s are those of its mapping.
pub(crate) struct Namespace {
    request: NamespaceRequest,
    mapping: Mapping,
    pagemap: Pagemap,
    redzones: Redzones,
    /// The `struct page`s as they were mapped.
    home: KBox<Recipe>,
    /// The `struct page`s of its mode.
    reference: Reference,
    /// What has proved fastest on it.
    pub(super) calibrations: Calibrations,
}

fn unknown_sharing() -> Refusal {
    refusal!(
        Unsupported,
        "this kernel shares or protects tail struct pages in a way that is not known"
    )
}

/// The `struct page`s that a fill of `geometry` writes.
fn span_of(pagemap: &mut Pagemap, geometry: Geometry) -> Result<Span<'_>, Refusal> {
    let span = match geometry.mode {
        Mode::Hugetlb => pagemap.tails(geometry.order(PAGE_SIZE)),
        _ => pagemap.span(),
    };
    span.ok_or_else(unknown_sharing)
}

impl Namespace {
    #[inline(never)]
    fn map(
        context: MaySleep<'_>,
        request: NamespaceRequest,
        mapping: Mapping,
        claim: Claim,
    ) -> Result<KBox<Self>, Refusal> {
        let runtime = Kernel::interruptible(context);
        let claim = Arc::new(claim, GFP_KERNEL)?;
        let spec = mapping.spec(&claim);
        let neighbours = redzones::claim_neighbours(&mapping, &claim, &spec)?;
        ensure!(
            request.guard != Some(true) || !neighbours.is_empty() || spec.altmap_pages > 0,
            Busy,
            "guard=yes has nothing to watch: the addresses on both sides of base are taken"
        );
        let mut pagemap = Pagemap::new(claim, &spec).map_err(plan::not_mapped)?;
        let home = reference::capture(&runtime, &pagemap.span().ok_or_else(unknown_sharing)?)?;
        let mut redzones = Redzones::default();
        if mapping.guard {
            redzones = Redzones::new(neighbours, &pagemap)?;
        }
        let reference = Reference::none(&pagemap, request.geometry.mode);
        let namespace = Self {
            request,
            mapping,
            pagemap,
            redzones,
            home,
            reference,
            calibrations: Calibrations::default(),
        };
        let mut namespace = KBox::new(namespace, GFP_KERNEL)?;
        namespace.find_reference(&runtime)?;
        if request.geometry.layout == Sharing::Shared {
            namespace.share(&runtime)?;
        }
        Ok(namespace)
    }

    fn share(&mut self, runtime: &Kernel<'_>) -> Result<(), Refusal> {
        ensure!(
            self.home.has_equal_tails() && self.pagemap.share(),
            Unsupported,
            "layout=shared does not fit this kernel's way of mapping compound pages"
        );
        let span = self.pagemap.span().ok_or_else(unknown_sharing)?;
        match verify::with_aliases(runtime, &span, &self.home)? {
            Some(at) => Err(refusal!(
                Mismatch,
                "the shared layout reads back wrong at {at}"
            )),
            None => Ok(()),
        }
    }

    /// Its shape.
    pub(crate) fn geometry(&self) -> Geometry {
        self.request.geometry
    }

    /// The node of its `struct page`s.
    pub(crate) fn node(&self) -> Node {
        self.pagemap.node()
    }

    /// What the `namespace` file shows.
    pub(crate) fn summary(&mut self) -> Result<Summary, Refusal> {
        let geometry = self.geometry();
        let pfns = self.pagemap.pfns();
        Ok(Summary {
            geometry,
            pages: pfns.pages(),
            struct_pages: span_of(&mut self.pagemap, geometry)?.struct_pages(),
            base: pfns.end.number() * PAGE_SIZE - geometry.size,
            pfn: pfns.start,
            node: self.node().id(),
            linear: self.mapping.memory != MemoryType::Private,
            source: self.reference.source,
            guard: self.redzones.are_on(),
        })
    }

    /// Opens its `struct page`s. Whoever writes them calls [`Namespace::restore`].
    pub(crate) fn round<'a>(
        &'a mut self,
        runtime: &'a Kernel<'a>,
        controls: Controls,
    ) -> Result<Round<'a, Kernel<'a>>, Refusal> {
        Ok(Round {
            runtime,
            span: span_of(&mut self.pagemap, self.request.geometry)?,
            identity: self.reference.identity,
            reference: self.reference.recipe.as_deref(),
            controls,
        })
    }

    /// Has the kernel write the `struct page`s of a device mode.
    pub(crate) fn run_kernel(&mut self) {
        self.pagemap.run_kernel(Pgmap::Shown);
    }

    /// Whether `struct page`s that pass verification are also those of the mapping.
    pub(crate) fn is_its_own_reference(&self) -> bool {
        self.geometry().mode.is_device() && self.mapping.stand_in.is_none()
    }

    /// Puts back the `struct page`s of the mapping. No signal stops this.
    pub(crate) fn restore(&mut self, runtime: &Kernel<'_>) {
        let identity = self.pagemap.identity(Pgmap::Real);
        if let Some(mut span) = self.pagemap.span() {
            let choice = Plan::Stream(methods::untimed_store(span.bytes())).on(1);
            // An uninterruptible runtime never stops.
            let _ = write::write(
                &runtime.to_the_end(),
                &mut span,
                &identity,
                &self.home,
                choice,
            );
        }
    }

    /// The first neighbouring byte that has changed, if any has.
    pub(crate) fn stray_write(&mut self, stray: Option<Side>) -> Result<Option<Mismatch>, Refusal> {
        self.redzones.check(&mut self.pagemap, stray)
    }
}
