// SPDX-License-Identifier: GPL-2.0

//! Memory cgroups, and the OOM killer.

use super::layout::pfn_to_page;
use crate::{
    fill::Pfn,
    sys::{
        compat::{function::Call, ChargePage, OutOfMemory},
        constants::CHARGE_PAST_LIMIT,
        query,
        redirect::attach,
        shim,
    },
};
use core::ptr::{null_mut, NonNull};
use kernel::bindings;

/// A memory cgroup whose kernel memory is charged.
///
/// # Invariants
///
/// We hold a reference to it.
pub(crate) struct Memcg(NonNull<bindings::mem_cgroup>);

impl Memcg {
    /// The one with this number, if it is still there.
    pub(crate) fn find(id: u64) -> Option<Self> {
        NonNull::new(query::pageinit_get_memory_cgroup(id)).map(Self)
    }

    /// Charges a page to it until that is freed, even past its limit. It does not sleep.
    ///
    /// # Safety
    ///
    /// The caller owns the page, which came from the page allocator and is not charged.
    pub(crate) unsafe fn charge(&self, pfn: Pfn) {
        let Ok(charge) = attach::original::<ChargePage>() else {
            return;
        };
        // SAFETY: The caller vouches for the page, and the cgroup is held while it is active.
        unsafe {
            let usual = shim::pageinit_set_active_memcg(self.0.as_ptr());
            charge.call((pfn_to_page(pfn).cast(), CHARGE_PAST_LIMIT as u32, 0));
            shim::pageinit_set_active_memcg(usual);
        }
        // Or the caller would be put to sleep for that cgroup's `memory.high`.
        query::pageinit_forget_memory_high();
    }

    /// It or its nearest parent that is above `memory.max`.
    fn first_over_limit(&self) -> Option<NonNull<bindings::mem_cgroup>> {
        let mut memcg = self.0;
        // SAFETY: By the invariant, and a cgroup holds its parent.
        unsafe {
            while !shim::pageinit_memcg_is_over_limit(memcg.as_ptr()) {
                memcg = NonNull::new(shim::pageinit_parent_memcg(memcg.as_ptr()))?;
            }
        }
        Some(memcg)
    }

    /// Whether it or a parent is above `memory.max`.
    pub(crate) fn is_over_limit(&self) -> bool {
        self.first_over_limit().is_some()
    }
}

impl Drop for Memcg {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { shim::pageinit_put_memory_cgroup(self.0.as_ptr()) };
    }
}

/// A call of the machine's OOM killer, which has not picked a victim yet.
pub(crate) struct Oom<'a>(&'a Call<'a, OutOfMemory>);

impl<'a> Oom<'a> {
    /// `None` if the call is for a cgroup, or has been asked for by hand.
    pub(crate) fn new(call: &'a Call<'a, OutOfMemory>) -> Option<Self> {
        // SAFETY: The call is lent its argument.
        unsafe { shim::pageinit_oom_is_global(call.arguments().0) }.then_some(Self(call))
    }

    /// Whether memory on `node` would help.
    pub(crate) fn can_use(&self, node: usize) -> bool {
        // SAFETY: The call is lent its argument.
        unsafe { shim::pageinit_oom_can_use(self.0.arguments().0, node as u32) }
    }

    /// Whether the allocation behind it allows a kill.
    pub(crate) fn may_kill(&self) -> bool {
        // SAFETY: The call is lent its argument.
        unsafe { shim::pageinit_oom_may_kill(self.0.arguments().0) }
    }

    /// Runs the OOM killer of the cgroup whose limit `memcg` passes. Returns whether it has a victim.
    pub(crate) fn kill_within(&self, memcg: &Memcg) -> bool {
        let Some(over_limit) = memcg.first_over_limit() else {
            return false;
        };
        let (control,) = self.0.arguments();
        // SAFETY: Our caller holds `oom_lock`, as a cgroup's would. The cgroup is held, and the
        // argument is left as it was.
        unsafe {
            let nodemask = shim::pageinit_oom_control_for(control, over_limit.as_ptr(), null_mut());
            let has_victim = self.0.original().call((control,));
            shim::pageinit_oom_control_for(control, null_mut(), nodemask);
            has_victim
        }
    }
}
