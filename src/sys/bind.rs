// SPDX-License-Identifier: GPL-2.0

//! Redirects `memmap_init_zone_device()`, and lends each call to a handler.

use super::{
    ftrace::{self, Arguments, Entry, FtraceError, Function, Original, Redirects, Target},
    layout::{pfn_to_page, Span, SECTION_PAGES, ZONE_DEVICE},
    machine,
    memory_type::MemoryType,
    memremap::Memremap,
    pageblock::Pageblocks,
    shim, tables,
    topology::Node,
};
use crate::memmap::{span::Shape, Identity, Kind, Map};
use core::{marker::PhantomData, ops::Range};
use kernel::{
    bindings,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

static FUNCTION: Function = Function::new(c"memmap_init_zone_device");

/// Calls that have been redirected so far.
static REDIRECTED: Atomic<u64> = Atomic::new(0);

/// Serves binds.
pub(crate) trait Handler: Send + Sync + 'static {
    /// Called in the binding task, which may sleep. Unless it completes a
    /// [`Takeover`](super::takeover::Takeover), the kernel does the work.
    fn handle(&self, bind: &mut Bind);

    /// Called around that, for a driver that names its device. Unless it runs `call`, that
    /// is done afterwards.
    fn surround(&self, _call: &mut Memremap) {}
}

/// For tracing without redirecting.
impl Handler for () {
    fn handle(&self, _: &mut Bind) {}
}

struct InitZoneDevice<H>(PhantomData<H>);

impl<H: Handler> InitZoneDevice<H> {
    const SET: &'static [Entry<H>] = &[Entry::of::<Self>()];
    const WITH_DEVICE: &'static [Entry<H>] = &[Entry::of::<Self>(), Entry::of::<DevmMemremap<H>>()];
}

struct DevmMemremap<H>(PhantomData<H>);

// SAFETY: The function itself gives the result.
unsafe impl<H: Handler> Target for DevmMemremap<H> {
    ftrace::redirects!(H, c"devm_memremap_pages");

    unsafe fn replace(handler: &H, original: Original, arguments: Arguments) -> usize {
        // SAFETY: These are the function's arguments.
        unsafe { Memremap::lend(original, arguments, |call| handler.surround(call)) }
    }
}

// SAFETY: Unless a `Takeover` has written the whole range, the function itself does.
unsafe impl<H: Handler> Target for InitZoneDevice<H> {
    type Context = H;

    fn function() -> &'static Function {
        &FUNCTION
    }

    unsafe fn replace(handler: &H, original: Original, arguments: Arguments) -> usize {
        REDIRECTED.add(1, Relaxed);
        // SAFETY: These are the function's arguments, and `bind` ends within the call.
        let mut bind = unsafe { Bind::new(original, arguments) };
        handler.handle(&mut bind);
        if !bind.is_complete {
            bind.run_kernel();
        }
        0
    }
}

/// Sends every bind to `handler`, until the result is dropped.
pub(crate) fn redirect<H: Handler>(handler: Arc<H>) -> Result<Redirects<H>, FtraceError> {
    match Redirects::new(InitZoneDevice::WITH_DEVICE, handler.clone()) {
        // A set of two needs kprobes to tell them apart.
        Err(FtraceError::NotTraceable) => Redirects::new(InitZoneDevice::SET, handler),
        result => result,
    }
}

/// What stands in the way of that, if anything does.
pub(crate) fn ftrace_error() -> Option<FtraceError> {
    ftrace::ftrace_error(InitZoneDevice::<()>::SET)
}

/// The kernel's function, once a bind has been seen.
pub(crate) fn original() -> Option<Original> {
    FUNCTION.original()
}

/// Runs `work`, which binds, and says whether a handler may have had a part in it.
pub(super) fn watch<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let before = REDIRECTED.load(Relaxed);
    let result = ftrace::locate_during(InitZoneDevice::<()>::SET, work);
    (result, REDIRECTED.load(Relaxed) != before)
}

/// Why a bind is not served as it was asked to be.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    Small,
    Unaligned,
    Unsupported,
    NotTraceable,
    Busy,
    NoMemory,
    Mismatch,
}

/// What a call asks for.
#[derive(Clone)]
pub(crate) struct BindArgs {
    /// The pagemap's type, if the module knows it.
    pub(crate) memory: Option<MemoryType>,
    /// The PFNs to initialize: those after the altmap. It may be empty.
    pub(crate) pfns: Range<u64>,
    /// The order of their pages.
    pub(crate) order: u32,
    /// Whether the range holds its own `struct page`s.
    pub(crate) altmap: bool,
    /// Their node.
    pub(crate) node: Node,
}

impl BindArgs {
    /// Where its `struct page`s are kept.
    pub(crate) fn map(&self) -> Map {
        if self.altmap {
            Map::Dev
        } else {
            Map::Mem
        }
    }
}

/// How long the kernel's function took over some pages.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    pub(crate) pages: u64,
    pub(crate) ns: u64,
}

/// A call in progress.
///
/// # Invariants
///
/// `arguments` are its zone, first PFN, page count and pagemap. Until it returns, the
/// `struct page`s of `asked.pfns` are mapped and are its alone to write. They are all as
/// the kernel would leave them if `is_complete`.
pub(crate) struct Bind {
    original: Original,
    arguments: [usize; 4],
    asked: BindArgs,
    pub(super) is_complete: bool,
    /// Of the longest part that the kernel has written.
    pub(crate) pace: Pace,
    task: PhantomData<*mut ()>,
}

impl Bind {
    /// # Safety
    ///
    /// These are the arguments of a call that lasts as long as the result.
    unsafe fn new(original: Original, [zone, pfn, pages, pgmap, ..]: Arguments) -> Self {
        let (first, end) = (pfn as u64, (pfn + pages) as u64);
        let raw_zone = zone as *mut bindings::zone;
        let mut asked = BindArgs {
            memory: None,
            pfns: first..end,
            order: 0,
            altmap: false,
            // SAFETY: The function's caller passes a zone.
            node: Node(unsafe { shim::pageinit_zone_to_nid(raw_zone) }),
        };
        // SAFETY: As above.
        let is_device = u64::from(unsafe { shim::pageinit_zone_idx(raw_zone) }) == ZONE_DEVICE;
        let raw = pgmap as *mut bindings::dev_pagemap;
        if is_device && !raw.is_null() {
            // SAFETY: It passes a pagemap too, whose geometry is settled by now.
            let (memory, order, flags) =
                unsafe { ((*raw).type_, (*raw).vmemmap_shift, (*raw).flags) };
            (asked.memory, asked.order) = (MemoryType::from_raw(memory), order as u32);
            asked.altmap = flags & bindings::PGMAP_ALTMAP_VALID != 0;
        }
        if asked.altmap {
            // SAFETY: The flag says that the pagemap's altmap is valid.
            let data = unsafe {
                (*raw).altmap.base_pfn + shim::pageinit_vmem_altmap_offset(&raw mut (*raw).altmap)
            };
            asked.pfns.start = (data as u64).clamp(first, end);
        }
        // INVARIANT: `pfns` lies within the call's range.
        Self {
            original,
            arguments: [zone, pfn, pages, pgmap],
            asked,
            is_complete: false,
            pace: Pace::default(),
            task: PhantomData,
        }
    }

    /// What it asks for.
    pub(crate) fn asked(&self) -> &BindArgs {
        &self.asked
    }

    /// What `slow` needs to know.
    pub(super) fn identity(&self) -> Identity {
        Identity {
            zone: ZONE_DEVICE,
            node: self.asked.node.id(),
            kind: Kind::Device {
                pgmap: self.arguments[3] as u64,
                held: self.asked.memory == Some(MemoryType::Devdax),
            },
        }
    }

    /// Lets the kernel do all of it.
    pub(crate) fn run_kernel(&mut self) {
        self.run_kernel_to(self.asked.pfns.end);
    }

    /// Lets the kernel do the PFNs below `end`. With an altmap the routine always
    /// starts at the first data page, so a prefix is all that it can be given.
    pub(super) fn run_kernel_to(&mut self, end: u64) {
        let end = end.clamp(self.asked.pfns.start, self.asked.pfns.end);
        let [zone, pfn, _, pgmap] = self.arguments;
        let (pages, began) = (end - self.asked.pfns.start, machine::now());
        // SAFETY: It is the intercepted call, with an end that is no later.
        unsafe { self.original.call(&[zone, pfn, end as usize - pfn, pgmap]) };
        if pages >= self.pace.pages {
            self.pace = Pace {
                pages,
                ns: machine::now() - began,
            };
        }
        self.is_complete |= end == self.asked.pfns.end;
    }

    fn within(&self, pfns: Range<u64>) -> Range<u64> {
        pfns.start.max(self.asked.pfns.start)..pfns.end.min(self.asked.pfns.end)
    }

    /// The longest prefix of `pfns` in which tails are shared in one way. That can
    /// change with the section: one from boot keeps its unshared `struct page`s.
    pub(super) fn span(&mut self, pfns: Range<u64>) -> Option<Span<'_>> {
        self.is_complete = false;
        let (pfns, order) = (self.within(pfns), self.asked.order);
        let stride = SECTION_PAGES.max(1u64.checked_shl(order)?);
        // SAFETY: By the invariant, the `struct page`s of these PFNs are mapped.
        let shape_at = |pfn| unsafe { tables::shape(pfn, order) };
        let shape = shape_at(pfns.clone().next()?)?;
        let mut sections =
            ((pfns.start + 1).next_multiple_of(stride)..pfns.end).step_by(stride as usize);
        let end = match order {
            0 => None,
            _ => sections.find(|&pfn| shape_at(pfn) != Some(shape)),
        };
        let pfns = pfns.start..end.unwrap_or(pfns.end);
        // SAFETY: They are ours by the invariant, and stay borrowed with `self`.
        // The page tables show that those of `shape` are distinct and writable.
        unsafe { Span::new(pfn_to_page(pfns.start), pfns, shape) }
    }

    /// Calls `visit` for the spans that make up `pfns`.
    pub(super) fn each_span(
        &mut self,
        mut pfns: Range<u64>,
        mut visit: impl FnMut(&mut Span<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while !pfns.is_empty() {
            let mut span = self.span(pfns.clone()).ok_or(Failure::Unsupported)?;
            visit(&mut span)?;
            pfns.start = span.pfns().end;
        }
        Ok(())
    }

    /// The address of its pagemap, which tells it from other binds.
    pub(crate) fn pgmap(&self) -> usize {
        self.arguments[3]
    }

    /// How tails are shared at the start of `pfns`, if that is whole pages and known.
    pub(crate) fn shape(&mut self, pfns: Range<u64>) -> Option<Shape> {
        self.span(pfns).map(|span| span.shape())
    }

    /// The pageblocks that start within `pfns`.
    pub(super) fn pageblocks(&self, pfns: Range<u64>) -> Pageblocks<'_> {
        // SAFETY: The range has been added, and cannot be removed during the call.
        unsafe { Pageblocks::new(self.within(pfns)) }
    }
}
