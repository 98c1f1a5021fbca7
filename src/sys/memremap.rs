// SPDX-License-Identifier: GPL-2.0

//! One intercepted call of `devm_memremap_pages()`, which knows the device of a bind.

use super::{
    ftrace::{Arguments, Original},
    layout::PAGE_SIZE,
    shim,
    topology::Node,
};
use core::ops::Range;
use kernel::{bindings, error::from_err_ptr, prelude::*};

/// A call in progress.
///
/// # Invariants
///
/// `device` and `pgmap` are its arguments. `result` is the function's, while the pagemap is
/// mapped or after it has failed.
pub(crate) struct Memremap {
    original: Original,
    device: *mut bindings::device,
    pgmap: *mut bindings::dev_pagemap,
    result: Option<usize>,
}

impl Memremap {
    /// Lends the call to `handle`, and makes it afterwards unless `handle` has.
    ///
    /// # Safety
    ///
    /// It is called in place of the function, with that call's arguments.
    pub(super) unsafe fn lend(
        original: Original,
        arguments: Arguments,
        handle: impl FnOnce(&mut Self),
    ) -> usize {
        let mut call = Self {
            original,
            device: arguments[0] as *mut bindings::device,
            pgmap: arguments[1] as *mut bindings::dev_pagemap,
            result: None,
        };
        handle(&mut call);
        call.run();
        call.result.unwrap_or_default()
    }

    /// Makes the call, unless it has been made. Returns whether the pagemap is mapped.
    pub(crate) fn run(&mut self) -> bool {
        // SAFETY: It is the intercepted call, and the pagemap is not mapped.
        let call = || unsafe {
            self.original
                .call(&[self.device as usize, self.pgmap as usize])
        };
        from_err_ptr(*self.result.get_or_insert_with(call) as *mut c_void).is_ok()
    }

    /// Unmaps the pagemap again, before its driver has seen it.
    pub(super) fn undo(&mut self) {
        if self.result.is_some() && self.run() {
            // SAFETY: It has been mapped for this device, and no page has been handed out.
            unsafe { bindings::devm_memunmap_pages(self.device, self.pgmap) };
            self.result = None;
        }
    }

    /// The device's name.
    pub(crate) fn device(&self) -> &CStr {
        // SAFETY: A device that is being probed has a name, and keeps it.
        unsafe { CStr::from_char_ptr(shim::pageinit_dev_name(self.device)) }
    }

    /// Its driver's name.
    pub(crate) fn driver(&self) -> &CStr {
        // SAFETY: This gives a C string for any device, which lasts while its driver probes.
        unsafe { CStr::from_char_ptr(bindings::dev_driver_string(self.device)) }
    }

    pub(super) fn node(&self) -> Node {
        // SAFETY: The device is valid.
        Node(unsafe { shim::pageinit_dev_to_node(self.device) })
    }

    pub(super) fn pgmap(&self) -> *mut bindings::dev_pagemap {
        self.pgmap
    }

    /// What tells it from other calls, as [`Bind::pgmap`](super::bind::Bind::pgmap) does.
    pub(crate) fn id(&self) -> usize {
        self.pgmap as usize
    }

    pub(super) fn order(&self) -> u32 {
        // SAFETY: The driver has set the pagemap up.
        unsafe { (*self.pgmap).vmemmap_shift as u32 }
    }

    /// The pages before the data, if the range holds its own `struct page`s.
    pub(crate) fn altmap_pages(&self) -> Option<u64> {
        // SAFETY: The driver has set the pagemap up.
        let (flags, altmap) = unsafe { ((*self.pgmap).flags, (*self.pgmap).altmap) };
        (flags & bindings::PGMAP_ALTMAP_VALID != 0).then_some((altmap.reserve + altmap.free) as u64)
    }

    /// The PFNs of its ranges.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        // SAFETY: The driver has set the pagemap up.
        let (first, count) = unsafe {
            (
                &raw const (*self.pgmap).__bindgen_anon_1,
                (*self.pgmap).nr_range,
            )
        };
        (0..count as usize).map(move |index| {
            // SAFETY: It ends in that many ranges.
            let range = unsafe { *first.cast::<bindings::range>().add(index) };
            range.start / PAGE_SIZE..(range.end + 1) / PAGE_SIZE
        })
    }
}
