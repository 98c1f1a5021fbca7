// SPDX-License-Identifier: GPL-2.0

//! The calls of a bind, as types that safe code can serve but cannot leave half done.

pub(crate) mod bind;
pub(super) mod memremap;
pub(super) mod takeover;
