// SPDX-License-Identifier: GPL-2.0

//! One intercepted call of `memremap_pages()`, which can be made with its ranges lazy.

use crate::{
    lazy::{range::LazyRange, ranges::Ranges, vmemmap::Style},
    report::reason::Reason,
    sys::{
        compat::{
            function::{Call, Original},
            MemremapPages,
        },
        context::MaySleep,
        machine,
        mm::{
            owner::{Name, Owner},
            pagemaps::Pgmap,
        },
        topology::Node,
    },
};
use kernel::{bindings, error::from_err_ptr, prelude::*, sync::Arc};

/// A call in progress.
///
/// # Invariants
///
/// `pgmap` and `node` are its arguments. `result` is the function's while the pagemap is mapped,
/// and otherwise an error or nothing.
pub(crate) struct Memremap<'a> {
    original: Original<MemremapPages>,
    pgmap: Pgmap<'a>,
    node: Node,
    context: MaySleep<'a>,
    result: Option<*mut c_void>,
}

impl Memremap<'_> {
    /// Lends the call to `handle`, and makes it afterwards unless `handle` has.
    pub(crate) fn lend(
        call: Call<'_, MemremapPages>,
        handle: impl FnOnce(&mut Memremap<'_>),
    ) -> *mut c_void {
        let mut call = Memremap {
            original: call.original(),
            pgmap: Pgmap(call.subject()),
            // SAFETY: The function itself allocates on that node.
            node: unsafe { Node::from_raw(call.arguments().1) },
            // SAFETY: The function itself sleeps.
            context: unsafe { MaySleep::new() },
            result: None,
        };
        handle(&mut call);
        call.run();
        call.result.unwrap_or(EINVAL.to_ptr())
    }

    /// Makes the call, unless it has been made. Returns whether the pagemap is mapped.
    pub(crate) fn run(&mut self) -> bool {
        // SAFETY: It is the intercepted call, and the pagemap is not mapped.
        let call = || unsafe { self.original.call((self.pgmap.raw(), self.node.raw())) };
        from_err_ptr(*self.result.get_or_insert_with(call)).is_ok()
    }

    /// Fails the call with `ENOMEM`, unless it has been made.
    pub(crate) fn refuse(&mut self) {
        self.result.get_or_insert(ENOMEM.to_ptr());
    }

    /// What tells it from other calls, as [`Bind::pgmap`](super::bind::Bind::pgmap) does.
    pub(crate) fn id(&self) -> usize {
        self.pgmap.id()
    }

    /// Whether the range holds its own `struct page`s.
    pub(crate) fn has_altmap(&self) -> bool {
        self.pgmap.geometry(Default::default(), self.node).altmap
    }

    /// `owner`, with the module that makes the call.
    pub(crate) fn with_module(&self, owner: Owner) -> Owner {
        let module: Name = self.pgmap.calling_module();
        Owner { module, ..owner }
    }

    /// Makes the call with its ranges lazy, and returns them. There are none if the kernel has
    /// failed it. After an error the call has not been made, or has been undone.
    pub(crate) fn run_lazily(
        &mut self,
        ranges: &Ranges,
        owner: &Owner,
        style: Style,
    ) -> Result<KVec<Arc<LazyRange>>, Reason> {
        if self.result.is_some() {
            return Err(Reason::Busy);
        }
        let mut made = KVec::with_capacity(self.pgmap.ranges().count(), GFP_KERNEL)?;
        let mut insert_all = || {
            for pfns in self.pgmap.ranges() {
                let geometry = self.pgmap.geometry(pfns, self.node);
                let id = self.id();
                // SAFETY: It is a range of this call, whose bind is ended below.
                let range = unsafe { ranges.insert(self.context, geometry, id, owner, style) }?;
                made.push_within_capacity(range)
                    .map_err(|_| Reason::NoMemory)?;
            }
            Ok(())
        };
        let mut result = insert_all();
        // The hotplug lock waits for a grace period, which would be most of a lazy bind.
        let mut is_mapped = result.is_ok() && machine::with_expedited_rcu(|| self.run());
        if is_mapped {
            result = made.iter().try_for_each(|range| range.outcome());
        }
        if is_mapped && result.is_err() {
            // SAFETY: It has been mapped, and no page has been handed out.
            unsafe { bindings::memunmap_pages(self.pgmap.raw()) };
            self.result = None;
            is_mapped = false;
        }
        for range in &made {
            // SAFETY: The call is over, and if it has failed the kernel has removed the sections.
            unsafe { range.end_bind(!is_mapped) };
            if !is_mapped {
                ranges.remove(self.context, range);
            }
        }
        if !is_mapped {
            made.clear();
        }
        result.map(|()| made)
    }
}
