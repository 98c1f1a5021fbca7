// SPDX-License-Identifier: GPL-2.0

//! Why work was not done as asked, in the words of `binds`, `results` and `info`.

#![forbid(unsafe_code)]

use crate::text::{
    named,
    refusal::{refusal, Cause, Refusal},
    Named,
};
use core::fmt;

named! {
    /// The value of `reason=`. `docs/settings.md` explains each.
    pub(crate) enum Reason {
        Tracepoint = "tracepoint",
        Kasan = "kasan",
        Small = "small",
        Unaligned = "unaligned",
        Unsupported = "unsupported",
        NoMemory = "no-memory",
        Mismatch = "mismatch",
        Driver = "driver",
        Device = "device",
        MapDev = "map-dev",
        DeviceMapper = "device-mapper",
        Busy = "busy",
        UntriedKernel = "untried-kernel",
        Signature = "signature",
        Helper = "helper",
        UnknownFields = "unknown-fields",
        Lto = "lto",
        XenPv = "xen-pv",
        NoFtrace = "no-ftrace",
        NotTraceable = "not-traceable",
        FtraceBusy = "ftrace-busy",
        Lockdown = "lockdown",
    }
}

impl From<kernel::alloc::AllocError> for Reason {
    fn from(_: kernel::alloc::AllocError) -> Self {
        Self::NoMemory
    }
}

/// Displays as ` reason=…`, or as nothing.
pub(crate) struct ReasonSuffix<T>(pub(crate) Option<T>);

impl<T: fmt::Display> fmt::Display for ReasonSuffix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(reason) => write!(f, " reason={reason}"),
            None => Ok(()),
        }
    }
}

impl From<kernel::alloc::AllocError> for Refusal {
    fn from(_: kernel::alloc::AllocError) -> Self {
        refusal!(NoMemory, "out of memory")
    }
}
