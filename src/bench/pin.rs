// SPDX-License-Identifier: GPL-2.0

//! Times long-term pins of the writer's memory, and their release.

#![forbid(unsafe_code)]

use super::{
    raw::{gup::Pins, memory::available_memory},
    samples::Samples,
};
use crate::{
    fill::{Delta, Runtime, Stopped},
    methods::in_kernel::Kernel,
    request::{PinMethod, PinRequest},
    sys::{context::MaySleep, mm::layout::PAGE_SIZE},
    text::{
        refusal::{refusal, Cause, Refusal},
        Named,
    },
};
use core::fmt;
use kernel::prelude::*;

/// Pages between two chances to reschedule: a gigantic page's worth.
const STRETCH: usize = (1 << 30) / PAGE_SIZE as usize;

/// How long the two halves of one round took.
struct Times {
    pin: Delta,
    unpin: Delta,
}

/// One line of the `pin` file.
pub(super) struct PinSample {
    method: PinMethod,
    round: u32,
    pages: usize,
    times: Times,
}

impl fmt::Display for PinSample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            method,
            round,
            pages,
            times,
        } = self;
        let pin_ns = times.pin.as_nanos();
        let unpin_ns = times.unpin.as_nanos();
        write!(
            f,
            "method={method} round={round} pages={pages} pin_ns={pin_ns} unpin_ns={unpin_ns}"
        )
    }
}

/// The `pin` file.
#[pin_data]
pub(super) struct Pinner {
    /// Every sample since the last `clear`.
    #[pin]
    pub(super) samples: Samples<PinSample>,
}

impl Pinner {
    /// With no samples.
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { samples <- Samples::new() })
    }

    /// Carries out one request, or with `None` forgets the samples. However it
    /// ends, dropping the list has released every pin.
    #[inline(never)]
    pub(super) fn serve(
        &self,
        context: MaySleep<'_>,
        request: Option<PinRequest>,
        number: &mut Option<u32>,
    ) -> Result<(), Refusal> {
        let Some(request) = request else {
            self.samples.clear();
            return Ok(());
        };
        let methods = request.methods.as_deref().unwrap_or(PinMethod::ALL);
        let pages = (request.size / PAGE_SIZE) as usize;
        let no_room = || {
            refusal!(
                NoMemory,
                "the list of {pages} pages will not fit in free memory"
            )
        };
        let list = (pages * size_of::<usize>()) as u64;
        if list > available_memory() / 2 {
            return Err(no_room());
        }
        let mut pins = Pins::with_capacity(pages).map_err(|_| no_room())?;
        let runtime = Kernel::interruptible(context);
        // An untimed pass faults the range in, and finds a bad one.
        cycle(
            &runtime,
            &mut pins,
            request.address,
            pages,
            PinMethod::Batched,
        )?;

        let mut run = self
            .samples
            .begin(methods.len() * request.rounds as usize, number)?;
        for round in 1..=request.rounds {
            for &method in methods {
                let times = cycle(&runtime, &mut pins, request.address, pages, method)?;
                run.push(PinSample {
                    method,
                    round,
                    pages,
                    times,
                });
            }
        }
        Ok(())
    }
}

/// Pins and releases the range once, and returns the time of each.
fn cycle(
    runtime: &Kernel<'_>,
    pins: &mut Pins,
    address: u64,
    pages: usize,
    method: PinMethod,
) -> Result<Times, Refusal> {
    let began = runtime.now();
    while pins.len() < pages {
        let end = pages.min(pins.len() + STRETCH);
        while pins.len() < end {
            let count = match method {
                PinMethod::Page => 1,
                PinMethod::Batched => end - pins.len(),
            };
            pins.pin(address, count)
                .map_err(|error| unpinnable(runtime, error, pins.len()))?;
        }
        runtime.cond_resched();
        if runtime.stopped() {
            return Err(Stopped.into());
        }
    }
    let pinned = runtime.now();
    while pins.len() > 0 {
        match method {
            PinMethod::Page => pins.unpin_each(STRETCH),
            PinMethod::Batched => pins.unpin_batch(STRETCH),
        }
        runtime.cond_resched();
    }
    Ok(Times {
        pin: pinned - began,
        unpin: runtime.now() - pinned,
    })
}

#[cold]
fn unpinnable(runtime: &Kernel<'_>, error: Error, page: usize) -> Refusal {
    match error {
        _ if runtime.stopped() => Stopped.into(),
        ENOMEM => refusal!(NoMemory, "out of memory while pinning page {page} of the range"),
        _ => refusal!(
            Fault,
            "page {page} of the range cannot be pinned long-term for writing (errno {}): it is unmapped, read-only or fsdax",
            -error.to_errno()
        ),
    }
}
