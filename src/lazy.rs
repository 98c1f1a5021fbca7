// SPDX-License-Identifier: GPL-2.0

//! Which binds are lazy, and the `lazy` file.

use crate::{
    memmap::{
        refusal::refusal,
        request::{LazyRequest, Replacement},
        Cause, Refusal, Runtime, Stopped, Store,
    },
    policy::Reason,
    sys::{
        bind::Bind,
        debugfs::Output,
        ftrace::FtraceError,
        lazy::{Hooks, LazyRange, Registry, Shortage, Stores},
        machine,
        memremap::Memremap,
        runtime::Kernel,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// The drivers whose users are known. Others map the same kinds of memory for other ends.
const DRIVERS: [&[u8]; 2] = [b"nd_pmem", b"device_dax"];

/// The stores that write a range under `how`.
pub(crate) fn stores(how: &Replacement) -> Stores {
    let streams = !machine::SANITIZED || how.force;
    let widest = how
        .store
        .unwrap_or(Store::widest(&Kernel::uninterruptible(), u64::MAX));
    Stores {
        streams_in_faults: streams,
        bulk: if streams {
            widest
        } else {
            Store::CachedGeneral
        },
    }
}

/// The lazy ranges, and the hooks that they need.
#[pin_data]
pub(crate) struct Lazy {
    /// `None` while the hook's method is another.
    #[pin]
    hooks: Mutex<Option<Result<Hooks, FtraceError>>>,
    registry: Arc<Registry>,
    /// Whether the module has been tested on this series of Linux.
    pub(crate) is_tried: bool,
}

impl Lazy {
    /// With nothing hooked.
    pub(crate) fn new(is_tried: bool) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            hooks <- new_mutex!(None),
            registry: Registry::new()?,
            is_tried,
        })
    }

    /// Lets later binds be lazy; or finishes every range, and then no longer does.
    pub(crate) fn set_enabled(&self, enabled: bool) -> Result<(), Refusal> {
        let mut hooks = self.hooks.lock();
        if !enabled && hooks.is_some() {
            self.finish()?;
            *hooks = None;
        } else if enabled && self.is_tried && !matches!(*hooks, Some(Ok(_))) {
            *hooks = Some(Hooks::new(&self.registry));
        }
        Ok(())
    }

    /// Makes `call` lazily, or says why it is still to be made.
    pub(crate) fn map(&self, call: &mut Memremap, how: &Replacement) -> Result<(), Reason> {
        if !self.is_tried {
            return Err(Reason::UntriedKernel);
        }
        if !DRIVERS.contains(&call.driver().to_bytes()) {
            return Err(Reason::Driver);
        }
        if call.altmap_pages().is_none() && !how.overcommit {
            return Err(Reason::MapMem);
        }
        if machine::tracing() {
            return Err(Reason::Tracepoint);
        }
        let ticket = match &*self.hooks.lock() {
            Some(Ok(hooks)) => hooks.ticket().ok_or(Reason::Busy)?,
            Some(Err(FtraceError::NoMemory)) => return Err(Reason::NoMemory),
            Some(Err(_)) => return Err(Reason::NotTraceable),
            None => return Err(Reason::Busy),
        };
        let workers = if how.background { how.threads } else { Some(0) };
        Ok(ticket.map(call, stores(how), workers)?)
    }

    /// The range that [`Lazy::map`] has begun for `bind`, if it has.
    pub(crate) fn range_of(&self, bind: &Bind) -> Option<Arc<LazyRange>> {
        self.registry.find(bind.asked().pfns.start)
    }

    fn finish(&self) -> Result<(), Refusal> {
        let runtime = Kernel::interruptible();
        match self.registry.finish(&|| runtime.stopped()) {
            Err(Shortage::NoMemory) => Err(refusal!(
                NoMemory,
                "the unwritten struct pages will not fit in free memory: {} MiB are needed, {} MiB available; \
                 unbind the device or free memory",
                self.registry.ram_to_finish() >> 20,
                machine::available_memory() >> 20
            )),
            result => Ok(result.map_err(|_| Stopped)?),
        }
    }

    /// Carries out a request.
    pub(crate) fn serve(&self, request: LazyRequest) -> Result<(), Refusal> {
        match request {
            LazyRequest::Finish => self.finish()?,
            LazyRequest::Touch => self.registry.touch(false),
            LazyRequest::Race => self.registry.touch(true),
        }
        Ok(())
    }

    /// Prints the file.
    pub(crate) fn show(&self, out: &Output<'_>) {
        for range in self.registry.ranges().filter(|range| range.is_unfinished()) {
            let (pfns, faults) = (range.pfns(), &range.faults);
            let pages = pfns.end - pfns.start;
            write!(
                out,
                "pfn={:#x} pages={pages} written={} faults={} ram_bytes={} fault_ns={} max_fault_ns={}",
                pfns.start,
                pages - range.unwritten(),
                faults.count.load(),
                range.ram_bytes(),
                faults.ns.load(),
                faults.max_ns.load()
            );
            for (index, (caller, count)) in faults.callers().enumerate() {
                let separator = if index == 0 { " callers=" } else { "," };
                write!(out, "{separator}{caller}:{count}");
            }
            writeln!(out);
        }
    }
}
