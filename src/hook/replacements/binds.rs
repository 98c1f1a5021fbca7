// SPDX-License-Identifier: GPL-2.0

//! The replacements that a bind and an unbind go through.

use crate::{
    fill::{Pfn, Pfns},
    hook::{
        handler::Handler,
        intercepted::{bind::Bind, memremap::Memremap},
    },
    lazy::vmemmap::Addition,
    sys::{
        compat::{
            function::{Call, Returned},
            DevmMemremap, InitZoneDevice, MemremapPages, MoveToZone, PopulateSection,
            RemoveSection,
        },
        context::MaySleep,
        mm::{layout::pfn_to_page, pageblock::MigrateType, pagemaps},
        redirect::Target,
    },
};
use core::{mem::offset_of, ops::Range, ptr::null_mut};
use kernel::bindings::dev_pagemap;

// SAFETY: Unless a `Takeover` has completed the bind, the function itself does.
unsafe impl Target<Handler> for InitZoneDevice {
    fn replace(handler: &Handler, call: Call<'_, Self>) {
        Bind::lend(call, |bind| handler.initialize(bind));
    }
}

// SAFETY: The function runs as it is, once.
unsafe impl Target<Handler> for DevmMemremap {
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let (device, pgmap) = call.arguments();
        // SAFETY: The driver that makes the call holds its device.
        let owner = unsafe { pagemaps::owner(device) };
        let (mut call, mut result) = (Some(call), null_mut());
        let mut run = || result = call.take().map_or(result, Call::proceed);
        handler.name(pgmap as usize, owner, &mut run);
        run();
        result
    }
}

// SAFETY: The function itself gives the result, or the call fails as it may.
unsafe impl Target<Handler> for MemremapPages {
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        Memremap::lend(call, |call| handler.map(call))
    }
}

// SAFETY: The section is mapped by the kernel, or else by a fault on any of its `struct page`s.
// Its part of an altmap is accounted as the kernel accounts it.
unsafe impl Target<Handler> for PopulateSection {
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let (pfn, pages, _, altmap, ..) = call.arguments();
        let pfns = Pfn::from_raw(pfn)..Pfn::from_raw(pfn + pages);
        let by_kernel = |part: Range<Pfn>| {
            let mut arguments = call.arguments();
            (arguments.0, arguments.1) = (part.start.raw(), part.pages() as usize);
            // SAFETY: It is the same call, for a part of its pages.
            !unsafe { call.original().call(arguments) }.is_null()
        };
        // SAFETY: These are its arguments, and only a range that this task is binding gets the result.
        let addition = || unsafe { Addition::new(pfns.clone(), altmap) };
        let (ranges, pfn) = (&handler.lazy.ranges, Pfn::from_raw(pfn));
        // SAFETY: The function itself sleeps.
        let context = unsafe { MaySleep::new() };
        let is_added = match ranges.with(pfn, |it| {
            it.is_bound_by_caller()
                .then(|| it.add_quickly(&mut addition()))
        }) {
            Some(Some(true)) => true,
            Some(Some(false)) => ranges
                .find(pfn)
                .is_some_and(|range| range.add(context, &mut addition(), by_kernel)),
            _ => by_kernel(pfns),
        };
        if is_added {
            pfn_to_page(pfn).cast()
        } else {
            null_mut()
        }
    }
}

// SAFETY: With a shorter altmap the function only writes fewer `struct page`s. The others are
// written when the range is armed, or else the bind is undone.
unsafe impl Target<Handler> for MoveToZone {
    fn replace(handler: &Handler, call: Call<'_, Self>) {
        let mut arguments = call.arguments();
        let (_, pfn, _, altmap, migrate_type, ..) = arguments;
        let pgmap = (altmap as usize).wrapping_sub(offset_of!(dev_pagemap, altmap));
        let mut shortened;
        if let Some(range) = handler
            .lazy
            .ranges
            .find(Pfn::from_raw(pfn))
            .filter(|it| !altmap.is_null() && it.is_binding_for(pgmap))
        {
            // SAFETY: The caller passes the altmap of that pagemap.
            shortened = unsafe { *altmap };
            // SAFETY: The function itself sleeps.
            let context = unsafe { MaySleep::new() };
            // SAFETY: It is the type that the function is about to set.
            let migrate_type = unsafe { MigrateType::from_raw(migrate_type) };
            range.seed_altmap(context, &mut shortened, migrate_type);
            arguments.3 = &raw mut shortened;
        }
        // SAFETY: It is the same call, with an altmap that ends no later.
        unsafe { call.original().call(arguments) }
    }
}

// SAFETY: The range only hands its entries back, before the function runs as it is.
unsafe impl Target<Handler> for RemoveSection {
    fn replace(handler: &Handler, call: Call<'_, Self>) {
        let (pfn, pages, ..) = call.arguments();
        if let Some(range) = handler.lazy.ranges.find(Pfn::from_raw(pfn)) {
            // SAFETY: Its caller holds the hotplug lock, and may sleep.
            let context = unsafe { MaySleep::new() };
            // SAFETY: The kernel removes a range by the same parts by which it added it.
            unsafe { range.remove(context, Pfn::from_raw(pfn)) };
            if Pfn::from_raw(pfn + pages) == range.geometry().all.end {
                handler.lazy.ranges.remove(context, &range);
            }
        }
        call.proceed()
    }
}

#[cfg(CONFIG_DEBUG_VM)]
// SAFETY: Poison is only a check, and what is not mapped cannot be read uninitialized.
unsafe impl Target<Handler> for crate::sys::compat::InitPoison {
    fn wants(
        handler: &Handler,
        arguments: impl FnOnce() -> crate::sys::compat::function::Arguments<Self>,
    ) -> bool {
        let pfn = crate::sys::mm::layout::page_to_pfn(arguments().0 as usize);
        handler.lazy.ranges.with(pfn, |range| range.is_unfinished()) == Some(true)
    }

    fn replace(_: &Handler, _: Call<'_, Self>) {}
}
