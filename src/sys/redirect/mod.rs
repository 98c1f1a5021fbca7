// SPDX-License-Identifier: GPL-2.0

//! Runs typed replacements in place of kernel functions, and waits for them to end.
//!
//! How a call gets here is the business of an [`Attachment`].

#[cfg(not(MODULE))]
pub(crate) mod direct;
#[cfg(MODULE)]
pub(crate) mod ftrace;
#[cfg(MODULE)]
mod kallsyms;
mod loadable;

pub(crate) use loadable::Loadable;

// The two ways in which a call reaches its replacement.
#[cfg(not(MODULE))]
pub(crate) use direct as attach;
#[cfg(MODULE)]
pub(crate) use ftrace as attach;

use super::{
    compat::function::{
        Arguments, Call, Dispatch, Function, Known, Returned, Signature, Word, Words, MAX_FUNCTIONS,
    },
    per_cpu::{current_cpu, Aligned},
    query, time,
};
use crate::{base::AtomicWord, fill::Delta, report::reason::Reason};
use attach::Attachment;
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        Arc,
    },
};

/// 0, or the address of the context of the one [`Redirects`] that exists.
static CONTEXT: AtomicWord = AtomicWord::new();

/// The calls of each function's replacement that have not returned. A call is counted in on one CPU
/// and perhaps out on another, so only a sum over all CPUs means anything.
static RUNNING: [Aligned<[Atomic<usize>; MAX_FUNCTIONS]>; 64] =
    [const { Aligned([const { Atomic::new(0) }; MAX_FUNCTIONS]) }; 64];

/// The calling CPU's part of the count for `K`.
#[inline(always)]
fn running<K: Known>() -> &'static Atomic<usize> {
    &RUNNING[current_cpu() % RUNNING.len()].0[K::function().number]
}

/// What runs in place of a function, given a context `C`.
///
/// # Safety
///
/// [`Target::replace`] does all that the function's callers rely on.
pub(crate) unsafe trait Target<C>: Known + Sized {
    /// Whether to replace this call. If not, it goes on as if nothing were hooked. This runs in
    /// any context, and must not sleep.
    fn wants(_context: &C, _arguments: impl FnOnce() -> Arguments<Self>) -> bool {
        true
    }

    /// Does the function's work.
    fn replace(context: &C, call: Call<'_, Self>) -> Returned<Self>;
}

/// A context, and all that can be redirected to it.
pub(crate) trait Table: Send + Sync + Sized + 'static {
    /// The functions, in the order in which they are turned on.
    const FUNCTIONS: &'static [fn() -> &'static Function];

    /// Calls [`catch`] for the function at `site`.
    ///
    /// # Safety
    ///
    /// As for [`Dispatch::divert`].
    unsafe fn divert(&self, site: usize, arguments: impl Fn() -> Words) -> Option<usize>;
}

/// The replacement of `T`, if it wants this call.
///
/// # Safety
///
/// It is a call of `T`, and the caller goes to the result.
#[inline(always)]
pub(crate) unsafe fn catch<C, T: Target<C>>(
    context: &C,
    arguments: impl Fn() -> Words,
) -> Option<usize> {
    if !T::wants(context, || T::Signature::decode(arguments())) {
        return None;
    }
    running::<T>().add(1, Relaxed);
    Some(replacement::<C, T> as usize)
}

/// # Safety
///
/// It runs in place of `T`'s function, and has been counted in its `running` for a `Redirects<C>`.
#[rustfmt::skip]
unsafe extern "C" fn replacement<C, T: Target<C>>(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
    let arguments = T::Signature::decode([a, b, c, d, e, f]);
    // SAFETY: The context outlives counted calls, and these are the arguments of the call.
    let (context, call) = unsafe { (&*(CONTEXT.load() as *const C), Call::new(arguments)) };
    let result = T::replace(context, call);
    running::<T>().fetch_sub(1, Release);
    result.to_word()
}

/// Runs `work` in a replacement of `K`, without being waited for: it may never return.
///
/// # Safety
///
/// The caller is such a replacement, and uses its context no more.
pub(crate) unsafe fn uncounted<K: Known>(work: impl FnOnce()) {
    running::<K>().fetch_sub(1, Release);
    work();
    running::<K>().add(1, Relaxed);
}

/// Redirects the first few functions of `C`'s table, until it is dropped.
///
/// # Invariants
///
/// [`CONTEXT`] points to `*context`. No replacement runs but those of the first `count` functions.
pub(crate) struct Redirects<C: Table> {
    /// One for each time that functions were added, with the position of the first of those.
    attachments: KVec<(usize, Attachment)>,
    count: usize,
    context: Arc<C>,
}

impl<C: Table> Dispatch for Redirects<C> {
    #[inline]
    unsafe fn divert(site: usize, arguments: impl Fn() -> Words) -> Option<usize> {
        // SAFETY: The attachment belongs to a `Redirects<C>`, which waits for this call.
        unsafe { (*(CONTEXT.load() as *const C)).divert(site, arguments) }
    }
}

impl<C: Table> Redirects<C> {
    /// With nothing redirected. There can be only one.
    pub(crate) fn new(context: Arc<C>) -> Result<Self> {
        let pointer = core::ptr::from_ref(&*context) as u64;
        CONTEXT.cmpxchg(0, pointer).map_err(|_| EBUSY)?;
        // INVARIANT: As set above.
        Ok(Self {
            attachments: KVec::new(),
            count: 0,
            context,
        })
    }

    pub(crate) fn context(&self) -> &Arc<C> {
        &self.context
    }

    /// Redirects exactly the first `count`, and waits for the replacements of any others.
    /// After an error nothing has changed.
    pub(crate) fn set(&mut self, count: usize) -> Result<(), Reason> {
        if count > self.count {
            self.attachments.reserve(1, GFP_KERNEL)?;
            let attachment = Attachment::new::<Self>(&mut sites::<C>(self.count..count)?)?;
            let added = (self.count, attachment);
            (self.attachments.push_within_capacity(added)).map_err(|_| Reason::NoMemory)?;
        }
        if count < self.count {
            let kept = self
                .attachments
                .partition_point(|(first, _)| *first < count);
            let end = self.attachments.get(kept).map_or(self.count, |it| it.0);
            if let (Some((_, last)), true) = (self.attachments[..kept].last_mut(), count < end) {
                last.remove(&mut sites::<C>(count..end)?)?;
            }
            self.attachments.truncate(kept);
        }
        let ended = C::FUNCTIONS.get(count..self.count).unwrap_or_default();
        self.count = count;
        if !ended.is_empty() {
            wait_for(ended, count > 0);
        }
        Ok(())
    }
}

/// Where the functions at `positions` in `C`'s table can be redirected.
fn sites<C: Table>(positions: Range<usize>) -> Result<KVec<usize>, Reason> {
    let mut sites = KVec::with_capacity(positions.len(), GFP_KERNEL)?;
    for function in &C::FUNCTIONS[positions] {
        sites.push(attach::site(function())?, GFP_KERNEL)?;
    }
    Ok(sites)
}

/// Waits for replacements that are no longer attached. Unlike unregistering, a change of filter
/// leaves callbacks running.
fn wait_for(ended: &[fn() -> &'static Function], has_callbacks: bool) {
    if has_callbacks {
        query::pageinit_synchronize_rcu_tasks();
    }
    for function in ended {
        // No call is counted in any more, so the sum is never too low.
        let parts = RUNNING.iter().map(|cpu| &cpu.0[function().number]);
        while parts
            .clone()
            .fold(0, |sum, part| part.load(Acquire).wrapping_add(sum))
            != 0
        {
            time::pause(Delta::from_millis(1));
        }
    }
    // The last replacement may have counted itself out and not yet returned.
    query::pageinit_synchronize_rcu_tasks();
}

impl<C: Table> Drop for Redirects<C> {
    fn drop(&mut self) {
        // Redirecting nothing cannot fail.
        let _ = self.set(0);
        CONTEXT.store(0);
    }
}
