// SPDX-License-Identifier: GPL-2.0

//! Ranges that were bound before the hook was there: adopts them, or says that they were missed.

#![forbid(unsafe_code)]

use super::{
    handler::Handler,
    intercepted::bind::Pace,
    log::{BindOutcome, BindRecord},
};
use crate::{
    fill::Method,
    methods::Ran,
    request::setting::Setting,
    sys::{
        context::MaySleep,
        machine,
        mm::pagemaps::{self, BoundRange},
        time,
    },
    text::refusal::Refusal,
};
use kernel::prelude::*;

fn is_meant(setting: &Setting, range: &BoundRange) -> bool {
    range.owner().is_lazy(setting.drivers.iter())
        && setting.devices.select(range.owner().name().as_str())
}

/// Adopts the ranges that `setting` is meant for, and records what became of each.
pub(super) fn adopt(
    context: MaySleep<'_>,
    handler: &Handler,
    setting: &Setting,
) -> Result<(), Refusal> {
    let visit = |range: BoundRange| {
        if !is_meant(setting, &range) || handler.lazy.holds(&range) {
            return;
        }
        let began = time::now();
        let work = match handler.lazy.adopt(context, &range, setting) {
            Ok(()) => BindOutcome {
                ran: Ran::Adopted,
                ..BindOutcome::kernels(None)
            },
            Err(reason) => BindOutcome::kernels(Some(reason)),
        };
        handler.binds.add(BindRecord {
            asked: range.geometry().clone(),
            method: Some(Method::Lazy),
            work,
            elapsed: time::now() - began,
            seed: Pace::default(),
            device: range.owner().name(),
            time: machine::unix_time(),
        });
    };
    Ok(pagemaps::each_bound(visit)?)
}

/// Logs and counts the ranges that `setting` would have served, had it come sooner.
pub(super) fn report(handler: &Handler, setting: &Setting) {
    // Without the memory for this there is only less to read.
    let _ = pagemaps::each_bound(|range| {
        if !is_meant(setting, &range) {
            return;
        }
        let device = range.owner().name();
        let geometry = range.geometry();
        let advice = if geometry.altmap {
            "bind it again"
        } else {
            "bind it again, or use hook=overcommit adopt=yes"
        };
        pr_notice!(
            "{}",
            format_args!(
                "early: device={device} pfn={:#x} was bound before the hook; {advice}\n",
                geometry.pfns.start
            )
        );
        handler.binds.miss(geometry);
    });
}
