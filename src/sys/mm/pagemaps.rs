// SPDX-License-Identifier: GPL-2.0

//! Describes the pagemaps of drivers, and finds those that are bound.

use super::{
    layout::{PAGE_SIZE, SECTION_PAGES, SUBSECTION_PAGES, ZONE_DEVICE},
    memory_type::MemoryType,
    owner::{Name, Owner},
    present::Present,
};
use crate::{
    fill::Pfn,
    request::geometry::Map,
    sys::{
        compat,
        constants::ROOT_PAGES,
        live::types::LivePgmap,
        machine, query,
        redirect::attach,
        shim,
        symbols::Symbol,
        topology::{self, Node},
    },
};
use core::ops::Range;
use kernel::{alloc::AllocError, bindings, prelude::*};

/// One range of a pagemap.
#[derive(Clone)]
pub(crate) struct DeviceRange {
    /// The pagemap's type, if the module knows it.
    pub(crate) memory: Option<MemoryType>,
    /// All of its PFNs.
    pub(crate) all: Range<Pfn>,
    /// Those after the altmap. It may be empty.
    pub(crate) pfns: Range<Pfn>,
    /// The order of their pages.
    pub(crate) order: u32,
    /// Whether the range holds its own `struct page`s.
    pub(crate) altmap: bool,
    /// Whether a compound page has only two pages of vmemmap, the second mapped many times.
    pub(crate) shares_tails: bool,
    /// Its node.
    pub(crate) node: Node,
}

impl DeviceRange {
    /// How many sections it touches.
    pub(crate) fn sections(&self) -> usize {
        let end = self.all.end.align_up(SECTION_PAGES);
        (end / SECTION_PAGES - self.all.start / SECTION_PAGES) as usize
    }

    /// Where its `struct page`s are kept.
    pub(crate) fn map(&self) -> Map {
        if self.altmap {
            Map::Dev
        } else {
            Map::Mem
        }
    }
}

/// A `dev_pagemap` that its driver has set up.
#[derive(Clone, Copy)]
pub(crate) struct Pgmap<'a>(pub(crate) LivePgmap<'a>);

impl<'a> Pgmap<'a> {
    pub(crate) fn raw(self) -> *mut bindings::dev_pagemap {
        self.0.as_ptr()
    }

    /// What tells it from other pagemaps.
    pub(crate) fn id(self) -> usize {
        self.raw() as usize
    }

    /// The PFNs of its ranges. During its bind, those are only the ones that are done.
    pub(crate) fn ranges(self) -> impl Iterator<Item = Range<Pfn>> + 'a {
        let raw = self.raw();
        // SAFETY: It is live.
        let (first, count) = unsafe {
            (
                &raw const (*raw).__bindgen_anon_1,
                (&raw const (*raw).nr_range).read_volatile(),
            )
        };
        (0..count as usize).map(move |index| {
            // SAFETY: It ends in that many ranges.
            let range = unsafe { *first.cast::<bindings::range>().add(index) };
            Pfn::new(range.start / PAGE_SIZE)..Pfn::new((range.end + 1) / PAGE_SIZE)
        })
    }

    /// The geometry of the range `all`.
    pub(crate) fn geometry(self, all: Range<Pfn>, node: Node) -> DeviceRange {
        let raw = self.raw();
        // SAFETY: It is live, and none of this changes once the driver has set it.
        let (memory, order, flags, data) = unsafe {
            let data = (*raw).altmap.base_pfn + (*raw).altmap.reserve + (*raw).altmap.free;
            ((*raw).type_, (*raw).vmemmap_shift, (*raw).flags, data)
        };
        let altmap = flags & bindings::PGMAP_ALTMAP_VALID != 0;
        let data = if altmap {
            Pfn::from_raw(data).clamp(all.start, all.end)
        } else {
            all.start
        };
        DeviceRange {
            memory: MemoryType::from_raw(memory),
            pfns: data..all.end,
            all,
            order: order as u32,
            altmap,
            shares_tails: query::vmemmap_can_optimize(self.0),
            node,
        }
    }

    /// The module that frees its pages.
    fn module(self) -> Name {
        module_at(query::pgmap_free_function(self.0))
    }

    /// The same, or else the module that the calling task is in, other than this one.
    pub(crate) fn calling_module(self) -> Name {
        let (mut stack, module) = ([0; 16], self.module());
        if module != Name::NONE {
            return module;
        }
        // SAFETY: The array has this length.
        let depth = unsafe { shim::pageinit_save_stack(stack.as_mut_ptr(), stack.len() as u32) };
        let mut modules = stack[..depth as usize]
            .iter()
            .map(|&address| module_at(address));
        modules
            .find(|it| !["", "pageinit"].contains(&it.as_str()))
            .unwrap_or(Name::NONE)
    }
}

fn module_at(address: usize) -> Name {
    Name::new(Symbol::at(address).module().unwrap_or_default().as_bytes())
}

/// The names of a device and of its driver.
///
/// # Safety
///
/// `device` is valid, and its driver is not unloaded during the call.
pub(crate) unsafe fn owner(device: *mut bindings::device) -> Owner {
    let name = |text: *const c_char| {
        // SAFETY: Both give C strings or null for such a device.
        let text = unsafe { text.as_ref().map_or(c"", |it| CStr::from_char_ptr(it)) };
        Name::new(text.to_bytes())
    };
    // SAFETY: The caller vouches for it.
    let (device, driver) = unsafe {
        (
            shim::pageinit_dev_name(device),
            shim::pageinit_driver_name(device),
        )
    };
    Owner {
        device: name(device),
        driver: name(driver),
        module: Name::NONE,
    }
}

/// A reference to a pagemap. Its unbind waits for that, before it removes anything.
///
/// # Invariants
///
/// We hold a reference to it.
pub(crate) struct Bound(LivePgmap<'static>);

impl Bound {
    /// The pagemap that has `pfn`, unless there is none or it is being unbound.
    pub(crate) fn at(pfn: Pfn) -> Option<Self> {
        query::get_dev_pagemap(pfn.raw()).map(Self)
    }

    pub(crate) fn pgmap(&self) -> Pgmap<'_> {
        Pgmap(self.0)
    }

    /// Its device, which is known by the action that will unmap the pagemap. It keeps its driver
    /// while this exists, since its unbind would wait for our reference.
    fn device(&self) -> Option<*mut bindings::device> {
        let release = attach::address(compat::DEVM_RELEASE).ok()?;
        let of_actions = compat::DEVM_ACTION_RELEASE
            .map_or(Ok(0), attach::address)
            .ok()?;
        let pgmap = self.0.as_ptr().cast();
        // SAFETY: The lock keeps each device in the list, and so valid.
        unsafe {
            shim::pageinit_lock_devices();
            let mut device = shim::pageinit_device_after(core::ptr::null_mut());
            while !device.is_null()
                && !shim::pageinit_device_has_action(device, of_actions, release, pgmap)
            {
                device = shim::pageinit_device_after(device);
            }
            shim::pageinit_unlock_devices();
            (!device.is_null()).then_some(device)
        }
    }

    /// Whose it is.
    fn owner(&self) -> Owner {
        let found = match self.device() {
            // SAFETY: The device keeps its driver meanwhile.
            Some(device) => unsafe { owner(device) },
            None => Owner::NONE,
        };
        Owner {
            module: self.pgmap().module(),
            ..found
        }
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_put_dev_pagemap(self.0.as_ptr()) };
    }
}

/// A range whose bind is over. It stays bound while this exists.
pub(crate) struct BoundRange {
    bound: Bound,
    geometry: DeviceRange,
    owner: Owner,
}

impl BoundRange {
    /// The one that has `pfn`.
    fn at(pfn: Pfn, node: Node) -> Option<Self> {
        let bound = Bound::at(pfn)?;
        let all = bound.pgmap().ranges().find(|it| it.contains(&pfn))?;
        Some(Self {
            geometry: bound.pgmap().geometry(all, node),
            owner: bound.owner(),
            bound,
        })
    }

    /// Whether something other than a file system has claimed its disk, as device-mapper does.
    pub(crate) fn is_claimed(&self) -> bool {
        // SAFETY: The device keeps its driver meanwhile, and so is valid.
        let is_claimed = |device| unsafe { shim::pageinit_has_claimed_disk(device) };
        self.bound.device().is_some_and(is_claimed)
    }

    /// Its pagemap.
    pub(crate) fn pgmap(&self) -> Pgmap<'_> {
        self.bound.pgmap()
    }

    /// Its `struct page`s.
    pub(crate) fn present(&self) -> Present<'_> {
        // SAFETY: Its unbind waits for our reference.
        unsafe { Present::new(self.geometry.all.clone()) }
    }

    /// Where it lies.
    pub(crate) fn geometry(&self) -> &DeviceRange {
        &self.geometry
    }

    /// Whose it is.
    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }
}

/// Whether `pfn` is device memory that is bound.
pub(crate) fn is_bound(pfn: Pfn) -> bool {
    Bound::at(pfn).is_some()
}

/// Calls `visit` for each range of device memory that is bound.
pub(crate) fn each_bound(mut visit: impl FnMut(BoundRange)) -> Result<(), AllocError> {
    // The spans of several nodes' zones may overlap.
    let mut seen = KVec::new();
    for zone in topology::zones(ZONE_DEVICE) {
        let mut pfn = Pfn::from_raw(query::zone_start(zone));
        let end = Pfn::from_raw(query::zone_end(zone));
        while pfn < end {
            let step = if !query::pageinit_has_section_root(pfn.raw()) {
                ROOT_PAGES
            } else if !query::pageinit_valid_section(pfn.raw()) {
                SECTION_PAGES
            } else if let Some(mut range) = BoundRange::at(pfn, Node::ANY) {
                pfn = range.geometry.all.end - 1;
                if !seen.contains(&pfn) {
                    seen.push(pfn, GFP_KERNEL)?;
                    let zone = range.present().zone(range.geometry.pfns.start);
                    range.geometry.node = zone.map_or(Node::ANY, Node::of);
                    visit(range);
                }
                1
            } else {
                SUBSECTION_PAGES
            };
            pfn = pfn.block(step).end;
            machine::cond_resched();
        }
    }
    Ok(())
}
