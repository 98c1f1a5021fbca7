// SPDX-License-Identifier: GPL-2.0

//! The test namespace: real vmemmap, and what its descriptors should hold.

mod guard;
mod plan;
mod reference;
mod slot;

pub(crate) use {plan::no_shared_layout, slot::Slot};

use crate::{
    memmap::{
        fill,
        refusal::{ensure, refusal},
        request::{NamespaceRequest, Side},
        text::yes_no,
        verify::{self, Mismatch},
        Cause, Geometry, Identity, Mode, Plan, Refusal, Sharing,
    },
    policy,
    sys::{
        claim::Claim,
        ftrace::{self, Original},
        host::{Kernel, Node},
        layout::{Recipe, Span, PAGE_SIZE},
        pagemap::{Face, MemoryType, Pagemap},
    },
    verdicts::Rehearsed,
};
use core::fmt;
use guard::Guards;
use kernel::{prelude::*, sync::Arc};
use plan::Mapping;
use reference::{Reference, Source};

/// What the `namespace` file shows.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// Its shape.
    pub(crate) geometry: Geometry,
    /// The data pages.
    pub(crate) pages: u64,
    /// The descriptors that a fill writes.
    pub(crate) descriptors: u64,
    base: u64,
    pfn: u64,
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
            self.descriptors,
            yes_no(self.linear),
            self.source,
            yes_no(self.guard)
        )
    }
}

/// A mapped namespace. Between requests its descriptors are those of its mapping.
pub(crate) struct Namespace {
    request: NamespaceRequest,
    mapping: Mapping,
    pagemap: Pagemap,
    guards: Guards,
    /// The descriptors as they were mapped.
    home: KBox<Recipe>,
    /// The descriptors of its mode.
    reference: Reference,
    /// What has proved fastest on it.
    pub(crate) rehearsed: Rehearsed,
}

/// A namespace's descriptors, open for a round.
pub(crate) struct Subject<'a> {
    /// Where they are.
    pub(crate) span: Span<'a>,
    /// What `slow` writes there.
    pub(crate) identity: Identity,
    /// What the kernel writes there, if that is known.
    pub(crate) reference: Option<&'a Recipe>,
}

fn unknown_sharing() -> Refusal {
    refusal!(
        Unsupported,
        "this kernel shares or protects tail descriptors in a way that is not known"
    )
}

impl Namespace {
    #[inline(never)]
    fn map(
        request: NamespaceRequest,
        mapping: Mapping,
        claim: Claim,
    ) -> Result<KBox<Self>, Refusal> {
        let host = Kernel::killable();
        let claim = Arc::new(claim, GFP_KERNEL)?;
        let spec = mapping.spec(&claim);
        let neighbours = guard::claim_neighbours(&mapping, &claim, &spec)?;
        ensure!(
            request.guard != Some(true) || !neighbours.is_empty() || spec.altmap_pages > 0,
            Busy,
            "guard=yes has nothing to watch: the addresses on both sides of base are taken"
        );
        let redirected = ftrace::redirected();
        let mut pagemap = Pagemap::new(claim, &spec).map_err(plan::not_mapped)?;
        if let (true, Some(original)) = (ftrace::redirected() != redirected, Original::get()) {
            // The hook may have written these, and a reference must be the kernel's.
            pagemap.run_kernel(original, Face::Real);
        }
        let home = reference::capture(&host, &pagemap.span().ok_or_else(unknown_sharing)?)?;
        let home = home.ok_or_else(reference::irregular)?;
        let mut guards = Guards::default();
        if mapping.guard {
            guards = Guards::new(neighbours, &pagemap)?;
        }
        let reference = Reference::none(&pagemap, request.geometry.mode);
        let namespace = Self {
            request,
            mapping,
            pagemap,
            guards,
            home,
            reference,
            rehearsed: Rehearsed::default(),
        };
        let mut namespace = KBox::new(namespace, GFP_KERNEL)?;
        namespace.find_reference(&host)?;
        if request.geometry.layout == Sharing::Shared {
            namespace.share(&host)?;
        }
        Ok(namespace)
    }

    fn share(&mut self, host: &Kernel<'_>) -> Result<(), Refusal> {
        ensure!(
            self.home.has_equal_tails() && self.pagemap.share(),
            Unsupported,
            "layout=shared does not fit this kernel's way of mapping compound pages"
        );
        let span = self.pagemap.span().ok_or_else(unknown_sharing)?;
        match verify::with_aliases(host, &span, &self.home)? {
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

    /// The node of its descriptors.
    pub(crate) fn node(&self) -> Node {
        self.pagemap.node()
    }

    /// What the `namespace` file shows.
    pub(crate) fn summary(&mut self) -> Result<Summary, Refusal> {
        let (geometry, pfns) = (self.geometry(), self.pagemap.pfns());
        Ok(Summary {
            geometry,
            pages: pfns.end - pfns.start,
            descriptors: self.subject()?.span.descriptors(),
            base: pfns.end * PAGE_SIZE - geometry.size,
            pfn: pfns.start,
            node: self.node().id(),
            linear: self.mapping.memory != MemoryType::Private,
            source: self.reference.source,
            guard: self.guards.are_on(),
        })
    }

    /// Opens its descriptors. Whoever writes them calls [`Namespace::restore`].
    pub(crate) fn subject(&mut self) -> Result<Subject<'_>, Refusal> {
        let geometry = self.geometry();
        let span = match geometry.mode {
            Mode::Hugetlb => self.pagemap.tails(geometry.order(PAGE_SIZE)),
            _ => self.pagemap.span(),
        };
        Ok(Subject {
            span: span.ok_or_else(unknown_sharing)?,
            identity: self.reference.identity,
            reference: self.reference.recipe.as_deref(),
        })
    }

    /// Has the kernel write the descriptors of a device mode.
    pub(crate) fn run_kernel(&mut self, original: Original) {
        self.pagemap.run_kernel(original, Face::Shown);
    }

    /// Whether descriptors that pass verification are also those of the mapping.
    pub(crate) fn is_its_own_reference(&self) -> bool {
        self.geometry().mode.is_device() && self.mapping.stand_in.is_none()
    }

    /// Puts back the descriptors of the mapping. No signal stops this.
    pub(crate) fn restore(&mut self) {
        let identity = self.pagemap.identity(Face::Real);
        if let Some(mut span) = self.pagemap.span() {
            let choice = Plan::Stream(policy::housekeeping(span.bytes())).on(1);
            // A steadfast host never stops.
            let _ = fill::write(
                &Kernel::steadfast(),
                &mut span,
                &identity,
                &self.home,
                choice,
            );
        }
    }

    /// The first neighbouring byte that has changed, if any has.
    pub(crate) fn stray_write(&mut self, stray: Option<Side>) -> Result<Option<Mismatch>, Refusal> {
        self.guards.check(&mut self.pagemap, stray)
    }
}
