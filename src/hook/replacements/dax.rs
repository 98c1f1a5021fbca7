// SPDX-License-Identifier: GPL-2.0

//! The replacements through which DAX gets its `struct page`s, and keeps reclaim away from them.

use crate::{
    fill::Pfn,
    hook::handler::Handler,
    lazy::{drivers::Users, states::traffic::Visit, Purpose},
    sys::{
        compat::{
            DaxReadUnlock, DirectAccess, EvictInodes, FileFault, MemoryFailure, PgoffToPhys,
            SyncFault,
        },
        constants::{RETRY_FAULT, SYNC_FAULT},
        context::MaySleep,
        machine,
        mm::{
            frames::Spares,
            layout::{PAGE_SIZE, SUBSECTION_PAGES},
        },
        redirect::{
            function::{Arguments, Call, Returned},
            Target,
        },
    },
};
use core::ops::Range;
use kernel::prelude::*;

/// How long a task sleeps before it tries a closed gate again.
const PAUSE_US: i64 = 50;

impl Handler {
    /// The visit of the calling task.
    #[inline]
    fn visit(&self) -> Option<&Visit> {
        self.lazy.ranges.dax.traffic.find(machine::task_id() as u64)
    }

    /// Begins the visit of a fault on device-dax. `DaxReadUnlock` ends it.
    #[inline]
    fn begin_visit(&self) -> &Visit {
        loop {
            match self
                .lazy
                .ranges
                .dax
                .traffic
                .begin(machine::task_id() as u64, None)
            {
                Some(visit) => return visit,
                None => machine::pause(PAUSE_US),
            }
        }
    }

    /// Takes the fault of `visit` through the gate of its chunk, if that needs no sleep and its
    /// `struct page`s are there. Returns whether all is done.
    ///
    /// # Safety
    ///
    /// The caller holds `dax_read_lock()`, and a live device has given it `pfns`.
    #[inline]
    unsafe fn is_ready(&self, visit: &Visit, pfns: &Range<Pfn>) -> bool {
        let is_ready = self.lazy.ranges.with(pfns.start, |range| {
            let pfns = range.units(pfns.clone());
            let is_small = pfns.start / SUBSECTION_PAGES == (pfns.end - 1) / SUBSECTION_PAGES;
            range.is_cache()
                && is_small
                && self.lazy.ranges.dax.traffic.enter_chunk(visit, range.chunk(pfns.start))
                // SAFETY: `with` is such a critical section, and the rest has been checked.
                && unsafe { range.restamp(pfns, self.lazy.allocator.stamp()) }
        });
        is_ready != Some(false)
    }

    /// Gets the `struct page`s of `pfns` and of their compound pages. Without a `visit` they are kept.
    /// Returns `false` if there is no memory for them.
    #[inline(never)]
    fn prepare(&self, context: MaySleep<'_>, visit: Option<&Visit>, pfns: Range<Pfn>) -> bool {
        let Some(range) = self
            .lazy
            .ranges
            .find(pfns.start)
            .filter(|it| it.needs_entries() && it.is_unfinished())
        else {
            return true;
        };
        while visit.is_some_and(|visit| {
            !self
                .lazy
                .ranges
                .dax
                .traffic
                .enter_chunk(visit, range.chunk(pfns.start))
        }) {
            machine::pause(PAUSE_US);
        }
        let purpose = if visit.is_some() {
            Purpose::Fault
        } else {
            Purpose::Other
        };
        self.lazy
            .allocator
            .prepare(context, &range, range.units(pfns), purpose)
    }
}

// SAFETY: The function runs as it is, or the fault is retried as it may always be.
unsafe impl Target<Handler> for FileFault {
    fn wants(handler: &Handler, _: impl FnOnce() -> Arguments<Self>) -> bool {
        handler.lazy.ranges.need_entries()
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let dax = &handler.lazy.ranges.dax;
        let Some(visit) = dax.enter(call.subject()) else {
            // The caller may hold a journal handle that reclaim is waiting for, so it must not wait here.
            machine::pause(PAUSE_US);
            return RETRY_FAULT as u32;
        };
        let result = call.proceed();
        // With `MAP_SYNC` the page is mapped later, by `SyncFault`.
        if u64::from(result) & SYNC_FAULT == 0 {
            dax.traffic.end(visit);
        }
        result
    }
}

// SAFETY: The function runs as it is.
unsafe impl Target<Handler> for SyncFault {
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let result = call.proceed();
        handler
            .visit()
            .inspect(|visit| handler.lazy.ranges.dax.traffic.end(visit));
        result
    }
}

// SAFETY: The function runs as it is, and may fail for its callers.
unsafe impl Target<Handler> for DirectAccess {
    fn wants(handler: &Handler, arguments: impl FnOnce() -> Arguments<Self>) -> bool {
        handler.lazy.ranges.need_entries() && !arguments().5.is_null()
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let arguments = call.arguments();
        let pages = call.proceed();
        if pages <= 0 {
            return pages;
        }
        // SAFETY: The function has stored the first PFN there.
        let (pfn, count) = (Pfn::from_raw(unsafe { *arguments.5 }), pages as u64);
        let visit = handler.visit();
        // A fault cannot use a huge page that is cut short or misaligned, and asks again for less.
        if visit.is_some() && (pages < arguments.2 || pfn % count != 0) {
            return pages;
        }
        // SAFETY: Whoever asks for a PFN is in a fault or sets a device up, and may sleep.
        let context = unsafe { MaySleep::new() };
        // SAFETY: The function requires that lock, and has checked the device.
        if visit.is_some_and(|visit| unsafe { handler.is_ready(visit, &(pfn..pfn + count)) })
            || handler.prepare(context, visit, pfn..pfn + count)
        {
            pages
        } else {
            ENOMEM.to_errno() as isize
        }
    }
}

// SAFETY: The function runs as it is, and its callers answer -1 with SIGBUS.
unsafe impl Target<Handler> for PgoffToPhys {
    fn wants(handler: &Handler, _: impl FnOnce() -> Arguments<Self>) -> bool {
        handler.lazy.ranges.need_entries()
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let (_, _, bytes) = call.arguments();
        let address = call.proceed();
        let (pfn, pages) = (Pfn::new(address / PAGE_SIZE), bytes as u64 / PAGE_SIZE);
        let is_cache = handler.lazy.ranges.with(pfn, |it| {
            (it.users() == Users::DeviceDax).then(|| it.is_overcommitted())
        });
        let visit = match is_cache.flatten() {
            None => return address,
            Some(true) => Some(handler.begin_visit()),
            Some(false) => None,
        };
        // SAFETY: Only faults call the function.
        let context = unsafe { MaySleep::new() };
        // SAFETY: A fault of device-dax holds that lock, and has checked the device.
        if visit.is_some_and(|visit| unsafe { handler.is_ready(visit, &(pfn..pfn + pages)) })
            || handler.prepare(context, visit, pfn..pfn + pages)
        {
            address
        } else {
            u64::MAX
        }
    }
}

// SAFETY: The function is never replaced.
unsafe impl Target<Handler> for DaxReadUnlock {
    /// A fault on device-dax ends here.
    fn wants(handler: &Handler, _: impl FnOnce() -> Arguments<Self>) -> bool {
        if let Some(visit) = handler.visit().filter(|visit| !visit.has_window()) {
            handler.lazy.ranges.dax.traffic.end(visit);
        }
        false
    }

    fn replace(_: &Handler, call: Call<'_, Self>) {
        call.proceed()
    }
}

// SAFETY: The function always runs as it is.
unsafe impl Target<Handler> for MemoryFailure {
    /// The handler follows `mapping` more than once, so reclaim must not clear that in between.
    fn replace(handler: &Handler, call: Call<'_, Self>) -> Returned<Self> {
        let pfn = Pfn::from_raw(call.arguments().0);
        let gate = handler.lazy.ranges.with(pfn, |range| {
            handler.lazy.ranges.dax.traffic.chunk(range.chunk(pfn))
        });
        while gate.is_some_and(|gate| !gate.enter()) {
            machine::pause(PAUSE_US);
        }
        // A sweep that has frozen the page already finds it thawed.
        handler.lazy.ranges.with(pfn, |range| {
            range.touch(range.units(pfn..pfn + 1), 0, &mut Spares::default())
        });
        let result = call.proceed();
        gate.inspect(|gate| gate.leave());
        result
    }
}

// SAFETY: The function runs as it is.
unsafe impl Target<Handler> for EvictInodes {
    fn replace(handler: &Handler, call: Call<'_, Self>) {
        // The function passes over an inode that we hold.
        let was_noted = handler.lazy.ranges.dax.forget(call.subject());
        call.proceed();
        if was_noted {
            handler.lazy.allocator.unmounted();
        }
    }
}
