// SPDX-License-Identifier: GPL-2.0

//! The replacements through which DAX gets its `struct page`s, and keeps reclaim away from them.

use crate::{
    fill::{Delta, Pfn},
    hook::handler::Handler,
    lazy::{dax::Place, vmemmap::Users},
    planted::Planted,
    sys::{
        compat::{
            function::{Arguments, Call, Returned},
            DaxReadUnlock, DirectAccess, EvictInodes, FileFault, PgoffToPhys, SyncFault,
            TruncateFinal,
        },
        constants::{NO_MEMORY_FAULT, PFN_BITS, SYNC_FAULT},
        context::MaySleep,
        live::Live,
        mm::{dax_file::DaxFile, layout::PAGE_SIZE},
        redirect::Target,
        shim, time,
    },
};
use kernel::prelude::*;

/// Without holds, leaves reclaim the time to take what a fault is about to use.
#[inline]
fn dawdle() {
    if Planted::NoHold.is_on() {
        time::pause(Delta::from_millis(1));
    }
}

// SAFETY: The function runs as it is, or the fault fails as it may.
unsafe impl Target<Handler> for FileFault {
    fn wants(handler: &Handler, _: impl FnOnce() -> Arguments<Self>) -> bool {
        handler.lazy.ranges.need_entries()
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let (dax, (vm_fault, order, ..)) = (&handler.lazy.ranges.dax, call.arguments());
        let (mut index, pages) = (0, 1 << order);
        // SAFETY: The call is lent its fault, which is on a file. A fault may sleep.
        let (file, context) = unsafe {
            (
                shim::pageinit_fault_mapping(vm_fault, &mut index),
                MaySleep::new(),
            )
        };
        let place = Place {
            file: file as usize,
            index: index as u64 & !(pages - 1),
            pages,
        };
        handler.lazy.allocator.reclaimer.make_room(context);
        let Some(fault) = dax.faults.begin(context, Some(place)) else {
            return NO_MEMORY_FAULT as u32;
        };
        let result = call.proceed();
        // SAFETY: The call is still lent its fault.
        dax.after_insertion(context, fault, || unsafe {
            shim::pageinit_fault_may_be_shared(vm_fault)
        });
        // With `MAP_SYNC` the page is mapped later, by `SyncFault`.
        if u64::from(result) & SYNC_FAULT == 0 {
            // SAFETY: No hook within the fault runs any more.
            unsafe { fault.end() };
        }
        result
    }
}

// SAFETY: The function runs as it is.
unsafe impl Target<Handler> for SyncFault {
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let result = call.proceed();
        if let Some(fault) = handler.lazy.ranges.dax.faults.own() {
            // SAFETY: This is the last hook of the fault.
            unsafe { fault.end() };
        }
        result
    }
}

// SAFETY: The function runs as it is, and may fail for its callers.
unsafe impl Target<Handler> for DirectAccess {
    fn wants(handler: &Handler, arguments: impl FnOnce() -> Arguments<Self>) -> bool {
        handler.lazy.ranges.need_entries() && !arguments().5.is_null()
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let (allocator, dax) = (&handler.lazy.allocator, &handler.lazy.ranges.dax);
        let (.., first_pfn) = call.arguments();
        let pages = call.proceed();
        if pages <= 0 {
            return pages;
        }
        // SAFETY: The function has stored the first PFN there. Whoever asks for one is in a fault or sets
        // a device up, and may sleep.
        let (pfn, context) = unsafe {
            (
                Pfn::from_raw(*first_pfn & PFN_BITS as usize),
                MaySleep::new(),
            )
        };
        let pfns = pfn..pfn + pages as u64;
        let Some((fault, place)) = dax
            .faults
            .own()
            .and_then(|fault| Some((fault, fault.place()?)))
        else {
            return allocator
                .keep(context, pfns)
                .map_or(ENOMEM.to_errno() as isize, |()| pages);
        };
        // A fault cannot use a huge page that is cut short or misaligned, and asks again for less.
        // Device-mapper has asked the device below it already.
        if pages as u64 != place.pages || !pfn.is_aligned(place.pages) || fault.has_target() {
            return pages;
        }
        // SAFETY: The fault keeps its file.
        let file_system = || Some(unsafe { DaxFile::from_id(place.file) }.file_system());
        match allocator.hold(context, pfns, Users::Files, file_system) {
            // SAFETY: The fault has locked its entry by now, and `FileFault` does the rest.
            Ok(Some(hold)) => unsafe { dax.before_insertion(context, fault, pfn, hold) },
            Ok(None) => {}
            Err(_) => return ENOMEM.to_errno() as isize,
        }
        dawdle();
        pages
    }
}

// SAFETY: The function runs as it is, and its callers answer -1 with SIGBUS.
unsafe impl Target<Handler> for PgoffToPhys {
    fn wants(handler: &Handler, _: impl FnOnce() -> Arguments<Self>) -> bool {
        handler.lazy.ranges.need_entries()
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let (allocator, ranges) = (&handler.lazy.allocator, &handler.lazy.ranges);
        let (_, _, bytes) = call.arguments();
        let address = call.proceed();
        let pfn = Pfn::new(address / PAGE_SIZE);
        // SAFETY: It is called by faults, and for `dax_direct_access()`.
        let context = unsafe { MaySleep::new() };
        let pfns = pfn..pfn + bytes as u64 / PAGE_SIZE;
        let hold = match allocator.hold(context, pfns, Users::DeviceDax, || None) {
            Ok(Some(hold)) => hold,
            Ok(None) => return address,
            Err(_) => return u64::MAX,
        };
        let Some(fault) = ranges.dax.faults.begin(context, None) else {
            return u64::MAX;
        };
        // SAFETY: It is that hold, and the fault is on no file. `DaxReadUnlock` ends it.
        unsafe { ranges.dax.before_insertion(context, fault, pfn, hold) };
        dawdle();
        address
    }
}

// SAFETY: The function is never replaced.
unsafe impl Target<Handler> for DaxReadUnlock {
    /// A fault on device-dax ends here.
    fn wants(handler: &Handler, _: impl FnOnce() -> Arguments<Self>) -> bool {
        if let Some(fault) = handler
            .lazy
            .ranges
            .dax
            .faults
            .own()
            .filter(|it| it.place().is_none())
        {
            // SAFETY: This is the last hook of the fault.
            unsafe { fault.end() };
        }
        false
    }

    fn replace(_: &Handler, call: Call<'_, Self>) {
        call.proceed()
    }
}

// SAFETY: The function runs as it is.
unsafe impl Target<Handler> for TruncateFinal {
    fn wants(_: &Handler, arguments: impl FnOnce() -> Arguments<Self>) -> bool {
        // SAFETY: The call is lent its mapping.
        DaxFile::of_mapping(unsafe { Live::from_raw(arguments().0) }).is_some()
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) {
        let file = DaxFile::of_mapping(call.subject());
        // SAFETY: The function itself sleeps.
        let context = unsafe { MaySleep::new() };
        call.proceed();
        if let Some(file) = file {
            handler.lazy.ranges.dax.forget(context, file);
        }
    }
}

// SAFETY: The function runs as it is.
unsafe impl Target<Handler> for EvictInodes {
    fn replace(handler: &Handler, call: Call<'_, Self>) {
        let file_system = call.arguments().0 as usize;
        call.proceed();
        // SAFETY: The function itself sleeps.
        let context = unsafe { MaySleep::new() };
        handler.lazy.unmounted(context, file_system);
    }
}
