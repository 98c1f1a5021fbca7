// SPDX-License-Identifier: GPL-2.0

//! Faults that tests plant through the `fault` parameter, to see their own checks fail.

/// The values of the parameter.
#[derive(Clone, Copy)]
pub(crate) enum Planted {
    /// Reclaim takes no notice of DAX faults in flight, and each of those dawdles.
    NoHold = 1,
    Lto = 2,
    XenPv = 3,
    Signature = 4,
    /// A byte is wrong in what is written before it is mapped.
    WrongByte = 5,
    /// An unbind does not free the vmemmap.
    Leak = 6,
    /// A fault that may not sleep gets no memory.
    NoAtomicMemory = 7,
    /// The CPU that finishes a range stalls before it lets the module go, as a guest's can.
    Stall = 8,
    /// Reclaim flushes no TLB before it frees a frame.
    NoFlush = 9,
    /// Reclaim sees a pin only after it has unmapped the page, as if the pin had come just then.
    LatePin = 10,
}

impl Planted {
    /// Whether it has been asked for. It never is without `PLANT_FAULTS=1`, or under lockdown.
    #[inline]
    pub(crate) fn is_on(self) -> bool {
        cfg!(pageinit_faults)
            && crate::sys::query::pageinit_fault() == self as u32
            && !crate::sys::query::pageinit_debugfs_locked_down()
    }
}
