// SPDX-License-Identifier: GPL-2.0

//! A bounded list of samples, shown a line each.

#![forbid(unsafe_code)]

use crate::{
    report::output::Output,
    text::refusal::{ensure, Cause, Refusal},
};
use core::fmt::Display;
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// The most samples that one file keeps.
pub(super) const MAX_SAMPLES: usize = 262_144;

struct List<T> {
    /// Each with the number of its run.
    samples: KVVec<(u32, T)>,
    /// Room that running requests have been promised.
    promised: usize,
    runs: u32,
}

/// Samples, appended across runs.
#[pin_data]
pub(super) struct Samples<T> {
    #[pin]
    list: Mutex<List<T>>,
}

impl<T: Display> Samples<T> {
    /// An empty list.
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            list <- new_mutex!(List { samples: KVVec::new(), promised: 0, runs: 0 }),
        })
    }

    /// Starts a run of `count` samples, or refuses it before any work is done.
    /// It takes its number from `number`, or leaves a new one there.
    pub(super) fn begin(
        &self,
        count: usize,
        number: &mut Option<u32>,
    ) -> Result<Run<'_, T>, Refusal> {
        ensure!(
            count <= MAX_SAMPLES,
            Range,
            "{count} samples are above the limit of {MAX_SAMPLES}"
        );
        let mut list = self.list.lock();
        let promised = list.promised + count;
        ensure!(
            list.samples.len() + promised <= MAX_SAMPLES,
            Full,
            "{count} more samples would pass the limit of {MAX_SAMPLES}; clear the stored ones"
        );
        list.samples.reserve(promised, GFP_KERNEL | __GFP_NOWARN)?;
        list.promised = promised;
        if number.is_none() {
            list.runs = list.runs.wrapping_add(1);
        }
        Ok(Run {
            samples: self,
            left: count,
            number: *number.get_or_insert(list.runs),
        })
    }

    /// Forgets those of one run.
    pub(super) fn discard(&self, number: u32) {
        self.list.lock().samples.retain(|(run, _)| *run != number);
    }

    /// Forgets them all.
    pub(super) fn clear(&self) {
        let mut list = self.list.lock();
        match list.promised {
            0 => list.samples = KVVec::new(),
            _ => list.samples.clear(),
        }
    }

    /// How many there are.
    pub(super) fn len(&self) -> usize {
        self.list.lock().samples.len()
    }

    /// Lends them all, each with the number of its run.
    pub(super) fn with<R>(&self, read: impl FnOnce(&[(u32, T)]) -> R) -> R {
        read(&self.list.lock().samples)
    }

    /// Prints one.
    pub(super) fn show(&self, index: usize, out: &Output<'_>) {
        if let Some((run, sample)) = self.list.lock().samples.get(index) {
            writeln!(out, "run={run} {sample}");
        }
    }
}

/// Room for the samples of one request.
pub(super) struct Run<'a, T> {
    samples: &'a Samples<T>,
    left: usize,
    /// Its `run=` value.
    pub(super) number: u32,
}

impl<T> Run<'_, T> {
    /// Appends one of the samples that the run began with room for.
    pub(super) fn push(&mut self, sample: T) {
        let mut list = self.samples.list.lock();
        if self.left == 0 {
            return;
        }
        let pushed = list.samples.push_within_capacity((self.number, sample));
        if pushed.is_ok() {
            self.left -= 1;
            list.promised -= 1;
        }
    }
}

impl<T> Drop for Run<'_, T> {
    fn drop(&mut self) {
        self.samples.list.lock().promised -= self.left;
    }
}

#[cfg(has_kunit_tests)]
#[kunit_tests(pageinit_samples)]
mod tests {
    use super::*;

    #[test]
    fn promised_room_counts_against_the_limit() -> Result {
        let samples = KBox::pin_init(Samples::<u8>::new(), GFP_KERNEL)?;
        let mut run = samples.begin(MAX_SAMPLES, &mut None).map_err(|_| ENOMEM)?;
        assert_eq!(
            samples.begin(1, &mut None).err().map(|it| it.cause()),
            Some(Cause::Full)
        );
        samples.clear();
        run.push(7);
        drop(run);
        assert_eq!(samples.len(), 1);
        assert!(samples.begin(MAX_SAMPLES - 1, &mut None).is_ok());
        Ok(())
    }
}
