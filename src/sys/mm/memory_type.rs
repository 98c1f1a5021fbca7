// SPDX-License-Identifier: GPL-2.0

//! The kinds of device memory.

#![forbid(unsafe_code)]

use crate::{
    sys::compat::dax_page,
    text::{named, Named},
};
use kernel::bindings;

named! {
    /// The kernel's kinds of device memory, by their `mode=` names.
    pub(crate) enum MemoryType {
        Fsdax = "fsdax",
        Devdax = "devdax",
        Private = "private",
        Coherent = "coherent",
        P2pdma = "p2pdma",
    }
}

impl MemoryType {
    pub(crate) fn raw(self) -> bindings::memory_type {
        match self {
            Self::Fsdax => bindings::memory_type_MEMORY_DEVICE_FS_DAX,
            Self::Devdax => bindings::memory_type_MEMORY_DEVICE_GENERIC,
            Self::Private => bindings::memory_type_MEMORY_DEVICE_PRIVATE,
            Self::Coherent => bindings::memory_type_MEMORY_DEVICE_COHERENT,
            Self::P2pdma => bindings::memory_type_MEMORY_DEVICE_PCI_P2PDMA,
        }
    }

    /// Whether a page that nobody has still has one reference.
    pub(crate) fn starts_held(self) -> bool {
        match self {
            Self::Devdax => true,
            Self::Fsdax | Self::P2pdma => !dax_page::HAS_FOLIOS,
            Self::Private | Self::Coherent => false,
        }
    }

    pub(crate) fn from_raw(raw: bindings::memory_type) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.raw() == raw)
    }
}
