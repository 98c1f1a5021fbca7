// SPDX-License-Identifier: GPL-2.0

//! The settings that the module's parameters stand for.

#![forbid(unsafe_code)]

use super::parameters;
use crate::{
    base::Message,
    fill::Method,
    hook,
    request::setting::{HookRequest, Setting, MAX_THREADS},
    text::refusal::{ensure, refusal, Cause, Refusal},
};
use core::fmt::{self, Write};
use kernel::pr_warn;

const SETTINGS: [&str; 6] = [
    "off",
    "method=auto",
    "observe",
    "method=stream",
    "method=lazy",
    "method=lazy overcommit=yes",
];

/// Whether `hook=number` has a use for the parameter `name`.
fn takes(number: u32, name: &str) -> bool {
    match name {
        "hook_threads" => !matches!(number, 0 | 2),
        "device" => number >= 1,
        "driver" => number >= 4,
        _ => number == 5,
    }
}

/// The request for `hook=number`, with those of the other parameters that apply to it.
fn request(number: u32, out: &mut Message) -> fmt::Result {
    out.write_str(SETTINGS[number as usize])?;
    if parameters::hook_threads() > 0 && takes(number, "hook_threads") {
        write!(out, " threads={}", parameters::hook_threads())?;
    }
    if parameters::adopt() && takes(number, "adopt") {
        out.write_str(" adopt=yes")?;
    }
    for (key, value) in parameters::texts() {
        if !value.is_empty() && takes(number, key) {
            write!(out, " {key}={}", core::str::from_utf8(value).unwrap_or("?"))?;
        }
    }
    Ok(())
}

/// Logs each parameter that has been given, and that `hook=number` has no use for.
pub(super) fn log_unused(number: u32) {
    let numbers = [
        ("hook_threads", parameters::hook_threads() > 0),
        ("adopt", parameters::adopt()),
    ];
    let texts = parameters::texts().map(|(name, value)| (name, !value.is_empty()));
    for (name, is_given) in numbers.into_iter().chain(texts) {
        if is_given && !takes(number, name) {
            pr_warn!(
                "{}",
                format_args!("{name} has no effect under hook={number}; hook=5 takes it\n")
            );
        }
    }
}

/// The setting of `hook=number`.
pub(super) fn setting(number: u32) -> Result<Setting, Refusal> {
    let threads = parameters::hook_threads();
    ensure!(
        threads <= MAX_THREADS,
        Range,
        "hook_threads={threads} is above the limit of {MAX_THREADS}"
    );
    ensure!(
        (number as usize) < SETTINGS.len(),
        Invalid,
        "hook={number} is not 0 (off), 1 (auto), 2 (observe), 3 (stream), 4 (lazy) or 5 (lazy with overcommit)"
    );
    let mut text = Message::default();
    request(number, &mut text).map_err(|_| refusal!(NoMemory, "out of memory"))?;
    Setting::parse(text.as_str().as_bytes())
}

/// The number that comes closest to `request`.
pub(super) fn number(request: HookRequest) -> u32 {
    match request {
        HookRequest::Off => 0,
        HookRequest::Observe => 2,
        HookRequest::Replace(how) => match how.method {
            Method::Auto => 1,
            Method::Lazy => 4 + u32::from(how.overcommit),
            _ => 3,
        },
    }
}

/// What the module's parameters ask for. A wrong value fails the load.
pub(crate) fn setting_at_load() -> Result<Setting, Refusal> {
    // Values that only a later `hook=5` would use are checked now too.
    setting(5)?;
    hook::check(&setting(4)?)?;
    let at_load = setting(parameters::hook_at_load())?;
    hook::check(&at_load)?;
    log_unused(parameters::hook_at_load());
    Ok(at_load)
}
