// SPDX-License-Identifier: GPL-2.0

//! The replacements for memory that runs out, is taken away or goes bad.

use crate::{
    fill::Pfn,
    hook::handler::Handler,
    lazy::{dax, vmemmap::Users},
    sys::{
        compat::{
            function::{Call, Returned},
            IsolateRange, MemoryFailure, OutOfMemory,
        },
        context::MaySleep,
        mm::oom::Oom,
        redirect::Target,
        shim,
    },
};
use kernel::prelude::*;

// SAFETY: `true` has the allocation tried again, as when a notifier has freed memory.
unsafe impl Target<Handler> for OutOfMemory {
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        // SAFETY: The function itself calls a chain of notifiers that may sleep.
        let context = unsafe { MaySleep::new() };
        let reclaimer = &handler.lazy.allocator.reclaimer;
        Oom::new(&call).is_some_and(|oom| reclaimer.avert(context, &oom)) || call.proceed()
    }
}

// SAFETY: The result is that of the function, which undoes its work when it fails.
unsafe impl Target<Handler> for IsolateRange {
    /// Offlining and virtio-mem both begin here, and fail at a page that cannot be moved.
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        /// Faults may take some of the RAM again.
        const TRIES: usize = 3;
        let (start, end, ..) = call.arguments();
        // SAFETY: Both of its callers go on to migrate pages, which sleeps.
        let context = unsafe { MaySleep::new() };
        let pfns = Pfn::from_raw(start)..Pfn::from_raw(end);
        for _ in 0..TRIES {
            // SAFETY: It is the same call.
            let result = unsafe { call.original().call(call.arguments()) };
            if result != EBUSY.to_errno() || !handler.lazy.allocator.vacate(context, pfns.clone()) {
                return result;
            }
        }
        call.proceed()
    }
}

// SAFETY: The function always runs as it is.
unsafe impl Target<Handler> for MemoryFailure {
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let pfn = Pfn::from_raw(call.arguments().0);
        let Some(range) = handler.lazy.ranges.find(pfn) else {
            return call.proceed();
        };
        // SAFETY: The function itself takes a mutex.
        let context = unsafe { MaySleep::new() };
        // The function follows `mapping` more than once, so reclaim must not clear that in between.
        let hold = handler
            .lazy
            .allocator
            .hold(context, pfn..pfn + 1, range.users(), || None);
        handler.lazy.ranges.lru.wait_for_holder(context);
        let was_taken = matches!(hold, Ok(Some(_))) && range.taken_at(pfn).is_some();
        if was_taken {
            dax::map_again(context, &range, pfn);
        }
        let result = call.proceed();
        // If nobody maps the file, no entry has come back, and the kernel marks only pages that have one.
        if was_taken && range.users() == Users::Files && [0, EBUSY.to_errno()].contains(&result) {
            // SAFETY: The hold keeps its `struct page`, and a large folio keeps its head.
            unsafe { shim::pageinit_set_page_hwpoison(pfn.raw()) };
        }
        result
    }
}
