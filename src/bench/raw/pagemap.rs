// SPDX-License-Identifier: GPL-2.0

//! A real `dev_pagemap`, whose `struct page`s the module may rewrite.

use super::{
    claim::Claim,
    extents::{extents, Extent},
};
use crate::{
    fill::{span::Shape, Identity, Kind, Pfn, Pfns},
    hook::intercepted::bind,
    request::geometry::SUBSECTION,
    sys::{
        constants::SIGBUS_FAULT,
        live::types::LiveZone,
        mm::{
            layout::{
                pfn_to_page, RawPage, Span, MAX_FOLIO_ORDER, PAGE_SIZE, SECTIONS, ZONE_DEVICE,
            },
            memory_type::MemoryType,
            present::Present,
        },
        topology::Node,
    },
};
use core::ops::Range;
use kernel::{bindings, error::from_err_ptr, prelude::*, sync::Arc, types::Opaque};

/// Whether the kernel can map device-private memory.
pub(crate) const HAS_PRIVATE: bool = cfg!(CONFIG_DEVICE_PRIVATE);

// No page of ours is ever handed out, so this is never called.
extern "C" fn migrate_to_ram(_: *mut bindings::vm_fault) -> bindings::vm_fault_t {
    SIGBUS_FAULT as bindings::vm_fault_t
}

/// Keeps `memory_failure()` from following the pointers in a `struct page` that a
/// round is rewriting. The answer is the one it has for any DAX page of no file.
extern "C" fn memory_failure(
    _: *mut bindings::dev_pagemap,
    _: c_ulong,
    _: c_ulong,
    _: c_int,
) -> c_int {
    EBUSY.to_errno()
}

static OPS: bindings::dev_pagemap_ops = bindings::dev_pagemap_ops {
    memory_failure: Some(memory_failure),
    migrate_to_ram: Some(migrate_to_ram),
    ..crate::sys::compat::FREES_NOTHING
};

/// What to map.
#[derive(Clone)]
pub(crate) struct Spec {
    /// The physical addresses.
    pub(crate) bytes: Range<u64>,
    /// The type that the kernel maps. Only `Private` gets no linear mapping.
    pub(crate) memory: MemoryType,
    /// The order of its pages.
    pub(crate) order: u32,
    /// The pages at its start that hold the `struct page`s: none without an altmap.
    pub(crate) altmap_pages: u64,
    /// A type to show the kernel's routine in place of `memory`.
    pub(crate) stand_in: Option<MemoryType>,
}

/// Which of its two `dev_pagemap`s the `struct page`s of a [`Pagemap`] point to.
#[derive(Clone, Copy)]
pub(crate) enum Pgmap {
    /// The one that is mapped.
    Real,
    /// The stand-in, if there is one.
    Shown,
}

type Raw = KBox<Opaque<bindings::dev_pagemap>>;

fn allocate(spec: &Spec, memory: MemoryType) -> Result<Raw> {
    let mut pgmap = bindings::dev_pagemap {
        type_: memory.raw(),
        vmemmap_shift: spec.order as c_ulong,
        nr_range: 1,
        ops: &OPS,
        // Only compared, and device-private memory must have one.
        owner: (&raw const OPS).cast_mut().cast(),
        ..Default::default()
    };
    // SAFETY: With one range, this is the member of the union that is used.
    *unsafe { pgmap.__bindgen_anon_1.range.as_mut() } = bindings::range {
        start: spec.bytes.start,
        end: spec.bytes.end - 1,
    };
    if spec.altmap_pages > 0 {
        pgmap.flags = bindings::PGMAP_ALTMAP_VALID;
        pgmap.altmap.base_pfn = (spec.bytes.start / PAGE_SIZE) as c_ulong;
        pgmap.altmap.end_pfn = ((spec.bytes.end - 1) / PAGE_SIZE) as c_ulong;
        pgmap.altmap.free = spec.altmap_pages as c_ulong;
    }
    Ok(KBox::new(Opaque::new(pgmap), GFP_KERNEL)?)
}

/// A mapped range.
///
/// # Invariants
///
/// - `real` is mapped over `all`, within `_claim`, in `zone`. None of its pages is
///   handed out, so the `struct page`s of `data` are this value's alone to write.
/// - `shape` says which of them are distinct and writable.
/// - `first` is the first of them as it was mapped.
pub(crate) struct Pagemap {
    real: Raw,
    stand_in: Option<(Raw, MemoryType)>,
    memory: MemoryType,
    zone: Option<LiveZone<'static>>,
    all: Range<Pfn>,
    data: Range<Pfn>,
    shape: Option<Shape>,
    first: RawPage,
    _claim: Arc<Claim>,
}

// SAFETY: Nothing ties a pagemap or its zone to a task.
unsafe impl Send for Pagemap {}

impl Pagemap {
    /// Maps `spec` within `claim`.
    ///
    /// What would make the kernel warn, or overlap another pagemap, is `EINVAL` here instead.
    pub(crate) fn new(claim: Arc<Claim>, spec: &Spec) -> Result<Self> {
        let Range { start, end } = spec.bytes;
        let all = Pfn::new(start / PAGE_SIZE)..Pfn::new(end / PAGE_SIZE);
        let data = all.start + spec.altmap_pages..all.end;
        let sound = !data.is_empty()
            && spec.order <= MAX_FOLIO_ORDER
            && (start | end) % SUBSECTION == 0
            && SECTIONS.check(&spec.bytes).is_ok()
            && [all.start, data.start, all.end]
                .iter()
                .all(|pfn| pfn.is_aligned(1 << spec.order))
            && match spec.memory {
                // Its teardown would give an altmap's pages to the page allocator.
                MemoryType::Private => HAS_PRIVATE && spec.altmap_pages == 0,
                MemoryType::Fsdax | MemoryType::Devdax => {
                    claim.is_backed() || spec.altmap_pages == 0
                }
                MemoryType::Coherent | MemoryType::P2pdma => false,
            };
        if !sound || !claim.take(&spec.bytes) {
            return Err(EINVAL);
        }
        let real = allocate(spec, spec.memory)?;
        let stand_in = match spec.stand_in {
            Some(shown) => Some((allocate(spec, shown)?, shown)),
            None => None,
        };
        let redirected = bind::redirected();
        // SAFETY: The range is claimed for this mapping alone, and `real` stays until `drop`.
        from_err_ptr(unsafe { bindings::memremap_pages(real.get(), bindings::NUMA_NO_NODE) })?;

        let mut this = Self {
            real,
            stand_in,
            memory: spec.memory,
            zone: None,
            shape: None,
            first: RawPage::default(),
            all,
            data,
            _claim: claim,
        };
        let present = this.present();
        let zone = present.zone(this.data.start);
        let shape = present.shape(this.data.start, spec.order);
        let first = present.read(this.data.start).unwrap_or_default();
        // INVARIANT: Each was read from the `struct page`s that have just been mapped.
        this.zone = zone;
        this.shape = shape;
        this.first = first;
        if bind::redirected() != redirected {
            // A reference must be the kernel's own work.
            this.run_kernel(Pgmap::Real);
        }
        Ok(this)
    }

    fn present(&self) -> Present<'_> {
        // SAFETY: By the invariant they stay mapped while `self` is borrowed.
        unsafe { Present::new(self.all.clone()) }
    }

    /// The PFNs after the altmap.
    pub(crate) fn pfns(&self) -> Range<Pfn> {
        self.data.clone()
    }

    /// The node that it was added to.
    pub(crate) fn node(&self) -> Node {
        self.zone.map_or(Node::ANY, Node::of)
    }

    fn which(&self, which: Pgmap) -> (*mut bindings::dev_pagemap, MemoryType) {
        match (which, &self.stand_in) {
            (Pgmap::Shown, Some((raw, memory))) => (raw.get(), *memory),
            _ => (self.real.get(), self.memory),
        }
    }

    /// What `slow` needs to write its `struct page`s as the kernel would.
    pub(crate) fn identity(&self, which: Pgmap) -> Identity {
        let (pgmap, memory) = self.which(which);
        Identity {
            zone: ZONE_DEVICE,
            node: self.node().id(),
            kind: Kind::Device {
                pgmap: pgmap as u64,
                held: memory.starts_held(),
            },
        }
    }

    /// Has the kernel initialize the `struct page`s again, if its function has been found.
    pub(crate) fn run_kernel(&mut self, which: Pgmap) {
        let pfn = self.all.start.raw();
        let pages = self.all.pages() as usize;
        if let (Ok(original), Some(zone)) = (bind::original(), self.zone) {
            let arguments = (zone.as_ptr(), pfn, pages, self.which(which).0);
            // SAFETY: The `struct page`s are ours. The function reads only the type, order
            // and altmap of a pagemap, and both of ours outlive the mapping.
            unsafe { original.call(arguments) };
        }
    }

    /// Its `struct page`s, unless the kernel shares them in a way that is not known.
    pub(crate) fn span(&mut self) -> Option<Span<'_>> {
        self.span_with(self.shape?)
    }

    /// Its `struct page`s, grouped as the tails of compound pages of `order`.
    pub(crate) fn tails(&mut self, order: u32) -> Option<Span<'_>> {
        if self.shape != Some(Shape::whole(0)) {
            return None;
        }
        self.span_with(Shape::tails(order))
    }

    /// `shape` selects no `struct page` that `self.shape` does not.
    fn span_with(&mut self, shape: Shape) -> Option<Span<'_>> {
        // SAFETY: By the invariants, and `self` stays borrowed.
        unsafe { Span::new(pfn_to_page(self.data.start), self.data.numbers(), shape) }
    }

    /// A `struct page` anywhere in the range, the altmap's own included.
    pub(crate) fn peek(&self, pfn: Pfn) -> Option<RawPage> {
        self.present().read(pfn)
    }

    /// Inverts the last byte of the `struct page` of `pfn`, if that is in the range and cannot
    /// be a shared tail, which may be read-only.
    pub(crate) fn flip(&mut self, pfn: Pfn) {
        let is_unshared = pfn < self.data.start || self.shape == Some(Shape::whole(0));
        if self.all.contains(&pfn) && is_unshared {
            let byte = pfn_to_page(pfn + 1).cast::<u8>().wrapping_sub(1);
            // SAFETY: It is mapped and writable, and none of our pages is handed out.
            unsafe { byte.write_volatile(!byte.read_volatile()) };
        }
    }

    /// How all of its `struct page`s are mapped.
    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> + '_ {
        extents(self.present())
    }

    /// Shares one page of tails among all compound pages, if the kernel shares
    /// them within each. Returns whether it did.
    pub(crate) fn share(&mut self) -> bool {
        #[cfg(CONFIG_X86_64)]
        if let Some(shape) = self.shape {
            if shape.depth >= shape.unit() || shape.depth != shape.first_depth {
                return false;
            }
            // SAFETY: Only compound pages without an altmap share their tails.
            if unsafe { super::share::share(&self.present(), shape.order) } {
                // INVARIANT: Only the first unit still has its page of tails.
                self.shape = Some(Shape {
                    depth: shape.depth / 2,
                    ..shape
                });
                return true;
            }
        }
        false
    }
}

impl Drop for Pagemap {
    fn drop(&mut self) {
        // SAFETY: Unmapping finds the zone through the first `struct page`, which is
        // ours to put back whatever a span did to it.
        unsafe { pfn_to_page(self.data.start).write(self.first) };
        // SAFETY: It is mapped, and no page is in use.
        unsafe { bindings::memunmap_pages(self.real.get()) };
    }
}

#[cfg(has_kunit_tests)]
#[kunit_tests(pageinit_pagemap)]
mod tests {
    use super::*;
    use crate::{
        fill::{verify, write, Plan},
        methods::in_kernel::Kernel,
        sys::mm::layout::{Recipe, STRUCT_PAGE_SIZE},
    };

    fn small(altmap_pages: u64) -> Result<Pagemap> {
        let claim = Claim::anywhere(SUBSECTION, SUBSECTION, 0).map_err(|_| ENOSPC)?;
        let spec = Spec {
            bytes: claim.bytes().start..claim.bytes().start + SUBSECTION,
            memory: MemoryType::Private,
            order: 0,
            altmap_pages,
            stand_in: None,
        };
        Pagemap::new(Arc::new(claim, GFP_KERNEL)?, &spec)
    }

    #[test]
    fn slow_writes_what_the_kernel_wrote() -> Result {
        let mut pagemap = small(0)?;
        // SAFETY: KUnit runs each test in a thread of its own.
        let runtime = Kernel::uninterruptible(unsafe { crate::sys::context::MaySleep::new() });
        let identity = pagemap.identity(Pgmap::Real);
        let mut span = pagemap.span().ok_or(EINVAL)?;
        let kernels = Recipe::learn(&span);
        assert!(span.corrupt(STRUCT_PAGE_SIZE + 3));
        let found = verify::written(&runtime, &span, &kernels).map_err(|_| EINTR)?;
        assert_eq!(
            found.map(|it| (it.pfn, it.offset)),
            Some((span.pfns().start + 1, 3))
        );
        write::initialize(&runtime, &mut span, &identity, Plan::Slow.on(1)).map_err(|_| EINTR)?;
        assert_eq!(verify::written(&runtime, &span, &kernels), Ok(None));
        Ok(())
    }

    #[test]
    fn private_memory_cannot_have_an_altmap() {
        assert_eq!(small(8).err(), Some(EINVAL));
    }
}
