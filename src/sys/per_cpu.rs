// SPDX-License-Identifier: GPL-2.0

//! Data that each CPU writes without sharing a cache line.

use super::query;
use kernel::{alloc::AllocError, prelude::*};

/// A value that has its cache lines to itself.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Aligned<T>(pub(crate) T);

/// One `T` for each CPU. A task may move at any time, so any CPU may use any of them.
pub(crate) struct PerCpu<T>(KVVec<Aligned<T>>);

/// The CPU that the caller ran on a moment ago.
#[inline]
pub(crate) fn current_cpu() -> usize {
    query::pageinit_current_cpu() as usize
}

impl<T: Default> PerCpu<T> {
    /// Each has its default.
    pub(crate) fn new() -> Result<Self, AllocError> {
        Ok(Self(defaults(query::pageinit_nr_cpu_ids() as usize)?))
    }

    /// That of the calling CPU.
    #[inline]
    pub(crate) fn here(&self) -> &T {
        &self.0[current_cpu()].0
    }

    /// Those of all CPUs.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|it| &it.0)
    }
}

/// A vector of `count` default values.
pub(crate) fn defaults<T: Default>(count: usize) -> Result<KVVec<T>, AllocError> {
    let mut values = KVVec::with_capacity(count, GFP_KERNEL)?;
    for _ in 0..count {
        (values.push_within_capacity(T::default())).map_err(|_| AllocError)?;
    }
    Ok(values)
}
