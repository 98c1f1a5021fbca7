// SPDX-License-Identifier: GPL-2.0

//! Finds kernel functions by name, exported or not.

use crate::{
    report::reason::Reason,
    sys::{
        compat::{
            function::{Function, Known, Original},
            FtraceLocation, LookupName,
        },
        constants::PATCH_SITE_SIZE,
        symbols::Symbol,
    },
};
use kernel::{bindings, prelude::*};

#[cfg(not(CONFIG_KALLSYMS))]
fn beside_sprint_symbol(_: &CStr) -> Option<usize> {
    None
}

/// The address of `name`, if it is one of the functions around `sprint_symbol()`.
#[cfg(CONFIG_KALLSYMS)]
fn beside_sprint_symbol(name: &CStr) -> Option<usize> {
    const REACH: usize = 256;
    let mut ends = [bindings::sprint_symbol as usize; 2];
    for step in 0..2 * REACH {
        let (address, goes_down) = (&mut ends[step % 2], step % 2 == 0);
        let symbol = Symbol::at(*address);
        let Some((offset, size)) = symbol.extent() else {
            continue;
        };
        let start = *address - offset;
        if symbol.name() == name.to_str().ok() {
            return Some(start);
        }
        *address = if goes_down { start - 1 } else { start + size };
    }
    None
}

/// The address of any symbol.
///
/// `kallsyms_lookup_name()` is not exported, but it shares its file with a function that is. A
/// kprobe would find it too, for the price of a grace period and of `CONFIG_KPROBES`.
pub(crate) fn address(name: &CStr) -> Result<usize, Reason> {
    let function = LookupName::function();
    function.check()?;
    if function.entry.get() == 0 {
        let found = beside_sprint_symbol(function.name).ok_or(Reason::NotTraceable)?;
        // INVARIANT: It is the function's start, and we never redirect it.
        function.entry.set(found);
    }
    let lookup = Original::<LookupName>::found().ok_or(Reason::NotTraceable)?;
    // SAFETY: It takes any C string.
    match unsafe { lookup.call((name.as_char_ptr(),)) } {
        0 => Err(Reason::NotTraceable),
        address => Ok(address),
    }
}

/// Finds `function`, unless it has been found.
pub(crate) fn resolve(function: &Function) -> Result<(), Reason> {
    function.check()?;
    if function.entry.get() == 0 {
        let start = address(function.name)?;
        let site = if cfg!(CONFIG_DYNAMIC_FTRACE)
            && !core::ptr::eq(function, FtraceLocation::function())
        {
            // SAFETY: It takes any address.
            unsafe { original::<FtraceLocation>()?.call((start,)) }
        } else {
            0
        };
        function.site.set(site);
        // INVARIANT: A site precedes the prologue, so entering just after it is a call.
        let entry = if site == 0 {
            start
        } else {
            site + PATCH_SITE_SIZE as usize
        };
        function.entry.set(entry);
    }
    Ok(())
}

/// A way to call `K`.
pub(crate) fn original<K: Known>() -> Result<Original<K>, Reason> {
    resolve(K::function())?;
    Original::found().ok_or(Reason::NotTraceable)
}
