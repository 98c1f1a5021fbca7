// SPDX-License-Identifier: GPL-2.0

//! Diverts calls in a kernel that has pageinit built in.
//!
//! There each hooked function begins by calling [`pageinit_redirect`], and its body is a function
//! of its own. That body's address stands in for an ftrace site.

use crate::{
    report::reason::Reason,
    sys::{
        compat::function::{Dispatch, Function, Known, Original, Words},
        query,
    },
};
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        rcu,
    },
};

/// A row of the table in `originals.c`.
#[repr(C)]
struct Symbol {
    name: *const c_char,
    address: usize,
}

extern "C" {
    static pageinit_symbols: [Symbol; 0];
}

/// The address of a function in that table.
pub(crate) fn address(name: &CStr) -> Result<usize, Reason> {
    for index in 0.. {
        // SAFETY: The table is constant, and has C strings up to a row of zeros, which ends this loop.
        let (found, address) = unsafe {
            let row = &*(&raw const pageinit_symbols).cast::<Symbol>().add(index);
            (
                row.name.as_ref().map(|it| CStr::from_char_ptr(it)),
                row.address,
            )
        };
        match found {
            Some(found) if found != name => {}
            Some(_) if address != 0 => return Ok(address),
            _ => break,
        }
    }
    Err(Reason::NotTraceable)
}

/// Where `function` can be diverted, or why it cannot.
pub(crate) fn site(function: &Function) -> Result<usize, Reason> {
    function.check()?;
    let body = address(function.name)?;
    // INVARIANT: The body has the function's signature, and is never redirected.
    function.entry.set(body);
    function.site.set(body);
    Ok(body)
}

/// A way to call `K`.
pub(crate) fn original<K: Known>() -> Result<Original<K>, Reason> {
    site(K::function())?;
    Original::found().ok_or(Reason::NotTraceable)
}

/// The call is part of each function, wherever that is inlined.
pub(crate) const MISSES_INLINED_CALLS: bool = false;

type Divert = unsafe fn(usize, &Words) -> Option<usize>;

/// 0, or the [`Divert`] of every [`Attachment`]. It is set before any site.
static DIVERT: Atomic<usize> = Atomic::new(0);
/// The sites that they catch, and then zeros. The latest are the first to go. They are read under RCU.
static SITES: [Atomic<usize>; 32] = [const { Atomic::new(0) }; 32];

/// Runs the replacement of the function whose body is at `site`, if one is wanted. Returns whether
/// it did, and then `result` has the function's value.
///
/// # Safety
///
/// Only that function calls it, first of all, with its own arguments.
#[no_mangle]
unsafe extern "C" fn pageinit_redirect(
    site: *const c_void,
    arguments: *const c_ulong,
    result: *mut c_ulong,
) -> bool {
    let (rcu, divert) = (rcu::read_lock(), DIVERT.load(Acquire));
    let mut sites = SITES
        .iter()
        .map(|it| it.load(Acquire))
        .take_while(|&it| it != 0);
    if divert == 0 || !sites.any(|it| it == site as usize) {
        return false;
    }
    // SAFETY: The caller passes six words.
    let words @ [a, b, c, d, e, f] = unsafe { *arguments.cast::<Words>() };
    // SAFETY: It is a `Divert`, whose attachment waits for this critical section. We go to the result.
    let Some(replacement) =
        (unsafe { core::mem::transmute::<usize, Divert>(divert)(site as usize, &words) })
    else {
        return false;
    };
    drop(rcu);
    type Replacement = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: A replacement takes the function's registers, and the caller lends `result`.
    unsafe { *result = core::mem::transmute::<usize, Replacement>(replacement)(a, b, c, d, e, f) };
    true
}

/// Catches the calls at some sites. Dropping it waits for those that are being diverted.
pub(crate) struct Attachment(Range<usize>);

impl Attachment {
    /// One that catches `sites`.
    pub(super) fn new<D: Dispatch>(sites: &mut [usize]) -> Result<Self, Reason> {
        // SAFETY: `pageinit_redirect` meets the conditions.
        let divert: Divert = |site, words| unsafe { D::divert(site, || *words) };
        DIVERT.store(divert as usize, Release);
        let first = SITES.iter().take_while(|it| it.load(Relaxed) != 0).count();
        let places = first..first + sites.len();
        let slots = SITES.get(places.clone()).ok_or(Reason::NotTraceable)?;
        for (slot, site) in slots.iter().zip(sites) {
            slot.store(*site, Release);
        }
        Ok(Self(places))
    }

    /// Stops catching `sites`, which are its last.
    pub(crate) fn remove(&mut self, sites: &mut [usize]) -> Result<(), Reason> {
        let end = self.0.end - sites.len();
        for slot in &SITES[end..self.0.end] {
            slot.store(0, Release);
        }
        self.0.end = end;
        Ok(())
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        for slot in &SITES[self.0.clone()] {
            slot.store(0, Release);
        }
        query::pageinit_synchronize_rcu();
    }
}
