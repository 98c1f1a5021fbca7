// SPDX-License-Identifier: GPL-2.0

//! One record of Ctrl-C and its like, for the whole process.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::{Failure, Result};

static SIGNAL: OnceLock<Arc<AtomicUsize>> = OnceLock::new();

/// From now on `SIGINT`, `SIGTERM` and `SIGHUP` only make [`requested`] true.
/// Set-up and guests call this themselves.
pub fn install() {
    SIGNAL.get_or_init(|| {
        let latest = Arc::default();
        // A run under nohup must outlive its terminal.
        let hangup = (!crate::sys::is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register_usize(signal, Arc::clone(&latest), signal as usize)
                .expect("these signals can be caught");
        }
        latest
    });
}

/// Whether one of those signals has come.
pub fn requested() -> bool {
    signal().is_some()
}

/// Fails if one has, with the status that a shell gives to a process killed by that signal.
pub fn check() -> Result<()> {
    signal().map_or(Ok(()), |number| {
        Err(Failure::new(128 + number, "interrupted"))
    })
}

fn signal() -> Option<u8> {
    let number = SIGNAL.get()?.load(Ordering::Relaxed);
    (number != 0).then_some(number as u8)
}
