// SPDX-License-Identifier: GPL-2.0

//! What `auto` and `floor` have chosen on the test namespace.

#![forbid(unsafe_code)]

use crate::fill::{
    calibration::{
        auto::Rules,
        round::{Before, Cache},
    },
    Choice, Method,
};
use kernel::{alloc::AllocError, prelude::*};

/// All that a calibration on one namespace depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Conditions {
    pub(super) method: Method,
    pub(super) rules: Rules,
    pub(super) before: Before,
    pub(super) cache: Option<Cache>,
}

/// The choices of `auto` and `floor` on one namespace.
#[derive(Default)]
pub(super) struct Calibrations(KVec<(Conditions, Choice)>);

impl Calibrations {
    /// What won under `conditions`.
    pub(super) fn get(&self, conditions: Conditions) -> Option<Choice> {
        let found = self.0.iter().find(|(under, _)| *under == conditions);
        found.map(|&(_, choice)| choice)
    }

    /// Notes a winner. There are only so many conditions, which bounds the list.
    pub(super) fn add(&mut self, conditions: Conditions, choice: Choice) -> Result<(), AllocError> {
        self.0.push((conditions, choice), GFP_KERNEL)
    }
}
