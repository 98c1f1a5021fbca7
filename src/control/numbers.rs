// SPDX-License-Identifier: GPL-2.0

//! The settings that the module's parameters stand for.

#![forbid(unsafe_code)]

use super::parameters;
use crate::{
    base::Message,
    hook,
    request::{preset::Preset, setting::Setting, MAX_THREADS},
    text::refusal::{ensure, refusal, Cause, Refusal},
};
use core::fmt::{self, Write};
use kernel::pr_warn;

/// Whether `preset` has a use for the parameter `name`.
fn takes(preset: Preset, name: &str) -> bool {
    match name {
        "hook_threads" => !matches!(preset, Preset::Off | Preset::Observe),
        "device" => preset != Preset::Off,
        "driver" => matches!(preset, Preset::Lazy | Preset::Overcommit),
        _ => preset == Preset::Overcommit,
    }
}

/// The request for `preset`, with those of the other parameters that apply to it.
fn request(preset: Preset, out: &mut Message) -> fmt::Result {
    write!(out, "{preset}")?;
    if parameters::hook_threads() > 0 && takes(preset, "hook_threads") {
        write!(out, " threads={}", parameters::hook_threads())?;
    }
    if parameters::adopt() && takes(preset, "adopt") {
        out.write_str(" adopt=yes")?;
    }
    for (key, value) in parameters::texts() {
        if !value.is_empty() && takes(preset, key) {
            write!(out, " {key}={}", core::str::from_utf8(value).unwrap_or("?"))?;
        }
    }
    Ok(())
}

/// Logs each parameter that has been given, and that `preset` has no use for.
pub(super) fn log_unused(preset: Preset) {
    let numbers = [
        ("hook_threads", parameters::hook_threads() > 0),
        ("adopt", parameters::adopt()),
    ];
    let texts = parameters::texts().map(|(name, value)| (name, !value.is_empty()));
    for (name, is_given) in numbers.into_iter().chain(texts) {
        if is_given && !takes(preset, name) {
            pr_warn!(
                "{}",
                format_args!(
                    "{name} has no effect under hook={preset}; hook=overcommit takes it\n"
                )
            );
        }
    }
}

/// The setting of `preset`.
pub(super) fn setting(preset: Preset) -> Result<Setting, Refusal> {
    let threads = parameters::hook_threads();
    ensure!(
        threads <= MAX_THREADS,
        Range,
        "hook_threads={threads} is above the limit of {MAX_THREADS}"
    );

    let mut text = Message::default();
    request(preset, &mut text).map_err(|_| refusal!(NoMemory, "out of memory"))?;
    Setting::parse(text.as_str().as_bytes())
}

/// What the module's parameters ask for. A wrong value fails the load.
pub(crate) fn setting_at_load() -> Result<Setting, Refusal> {
    // Values that only a later `hook=overcommit` would use are checked now too.
    setting(Preset::Overcommit)?;
    hook::check(&setting(Preset::Lazy)?)?;
    let at_load = setting(parameters::hook_at_load())?;
    hook::check(&at_load)?;
    log_unused(parameters::hook_at_load());
    Ok(at_load)
}
