// SPDX-License-Identifier: GPL-2.0

//! What `auto` and `floor` have chosen on the test namespace.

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
pub(crate) struct Conditions {
    pub(crate) method: Method,
    pub(crate) rules: Rules,
    pub(crate) before: Before,
    pub(crate) cache: Option<Cache>,
}

/// The choices of `auto` and `floor` on one namespace.
#[derive(Default)]
pub(crate) struct Calibrations(KVec<(Conditions, Choice)>);

impl Calibrations {
    /// What won under `conditions`.
    pub(crate) fn get(&self, conditions: Conditions) -> Option<Choice> {
        let found = self.0.iter().find(|(under, _)| *under == conditions);
        found.map(|&(_, choice)| choice)
    }

    /// Notes a winner. There are only so many conditions, which bounds the list.
    pub(crate) fn add(&mut self, conditions: Conditions, choice: Choice) -> Result<(), AllocError> {
        self.0.push((conditions, choice), GFP_KERNEL)
    }
}
