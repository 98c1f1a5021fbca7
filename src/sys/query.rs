// SPDX-License-Identifier: GPL-2.0

//! The C helpers that safe code may call, each with the reason why.

#![allow(dead_code)] // Some are used in one configuration only.

use super::{
    live::{types::*, Live},
    shim,
};
use kernel::{bindings, prelude::*};

/// Wraps helpers that ask nothing of their caller. The comment above each use says why they do not.
macro_rules! safe {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+) => {$(
        #[inline]
        pub(crate) fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: See the comment above the macro's use.
            unsafe { shim::$name($($argument),*) }
        }
    )+};
}

// They take nothing, and only read a clock, a parameter or a fact about the machine.
safe! {
    fn pageinit_now() -> c_ulonglong;
    fn pageinit_now_anywhere() -> c_ulonglong;
    fn pageinit_unix_time() -> c_longlong;
    fn pageinit_debugfs_locked_down() -> bool;
    fn pageinit_tracing_locked_down() -> bool;
    fn pageinit_tracing_ref_set() -> bool;
    fn pageinit_is_xen_pv() -> bool;
    fn pageinit_memory_is_encrypted() -> bool;
    fn pageinit_current_cpu() -> c_uint;
    fn pageinit_nr_cpu_ids() -> c_uint;
    fn pageinit_num_online_cpus() -> c_uint;
    fn pageinit_total_pages() -> c_ulong;
    fn pageinit_available_pages() -> c_long;
    fn pageinit_nr_node_ids() -> c_uint;
    fn pageinit_init_task_pfn() -> c_ulong;
    fn pageinit_pluggable_start() -> c_ulonglong;
    fn pageinit_pluggable_last() -> c_ulonglong;
    fn pageinit_cache_kib() -> c_uint;
    fn pageinit_in_guest() -> bool;
    fn pageinit_kernel_fpu_available() -> bool;
    fn pageinit_has_copy() -> bool;
    fn pageinit_adopt() -> bool;
    fn pageinit_hook_threads() -> c_uint;
    fn pageinit_bare_metal() -> c_uint;
    fn pageinit_untried() -> c_uint;
    fn pageinit_fault() -> c_uint;
}

// They only wait. As for the kernel crate's locks, a sleep in the wrong context is a bug that
// the kernel reports.
safe! {
    fn pageinit_cond_resched();
    fn pageinit_stall();
    fn pageinit_sleep(micros: c_ulong);
    fn pageinit_synchronize_rcu();
    fn pageinit_synchronize_rcu_expedited();
    fn pageinit_synchronize_rcu_tasks();
    fn pageinit_sleep_interruptible(ms: c_uint);
}

// They use only `current`, which is valid in any context. `kthread_should_stop()` is called
// only for a kernel thread.
safe! {
    fn pageinit_task_id() -> c_ulong;
    fn pageinit_running_task_id() -> c_ulong;
    fn pageinit_is_admin() -> bool;
    fn pageinit_is_killed() -> bool;
    fn pageinit_is_kswapd() -> bool;
    fn pageinit_is_reclaiming() -> bool;
    fn pageinit_account_reclaimed(pages: c_ulong);
    fn pageinit_is_atomic() -> bool;
    fn pageinit_kthread_should_stop() -> bool;
    fn pageinit_memory_cgroup() -> c_ulonglong;
    fn pageinit_forget_memory_high();
}

// They compute a number from numbers, and reach no memory through them.
safe! {
    fn pageinit_notifier_from_errno(error: c_int) -> c_int;
    fn pageinit_pfn_to_page(pfn: c_ulong) -> *mut bindings::page;
    fn pageinit_pfn_to_virt(pfn: c_ulong) -> *mut c_void;
    fn pageinit_make_pte(pfn: c_ulong) -> c_ulong;
    fn pageinit_make_read_only_pte(pfn: c_ulong) -> c_ulong;
    fn pageinit_make_frozen_pte(pfn: c_ulong) -> c_ulong;
    fn pageinit_make_huge_pmd(pfn: c_ulong) -> c_ulong;
    fn pageinit_make_table_pmd(pfn: c_ulong) -> c_ulong;
    fn pageinit_make_invalid_pmd(entry: c_ulong) -> c_ulong;
    fn pageinit_pte_present(entry: c_ulong) -> bool;
    fn pageinit_pte_pfn(entry: c_ulong) -> c_ulong;
    fn pageinit_pmd_leaf(entry: c_ulong) -> bool;
    fn pageinit_pmd_write(entry: c_ulong) -> bool;
    fn pageinit_pmd_pfn(entry: c_ulong) -> c_ulong;
    fn pageinit_esr_is_missing_page(esr: c_ulong) -> bool;
    fn pageinit_esr_is_forbidden(esr: c_ulong) -> bool;
}

// Each bounds its numbers, or passes them to a function that does, before it indexes with them.
safe! {
    fn pageinit_count_reclaimable(node: c_uint, pages: c_long);
    fn pageinit_node_page_state(node: c_uint, item: c_uint) -> c_long;
    fn pageinit_cpu_online(cpu: c_uint) -> bool;
    fn pageinit_cpu_is_isolated(cpu: c_uint) -> bool;
    fn pageinit_cpu_distance(cpu: c_uint, node: c_uint) -> c_int;
    fn pageinit_cpu_core(cpu: c_uint) -> c_uint;
    fn pageinit_cpu_cache(cpu: c_uint) -> c_uint;
    fn pageinit_cpu_has(feature: c_uint, state: c_ulong) -> bool;
    fn pageinit_valid_section(pfn: c_ulong) -> bool;
    fn pageinit_has_section_root(pfn: c_ulong) -> bool;
    fn pageinit_virt_addr_valid(address: c_ulong) -> bool;
    fn pageinit_pfn_is_online(pfn: c_ulong) -> bool;
    fn pageinit_plain_page_count(pfn: c_ulong) -> c_int;
    fn pageinit_region_intersects(start: c_ulonglong, size: c_ulong, flags: c_ulong, kind: c_ulong) -> c_int;
    fn pageinit_region_is_soft_reserved(start: c_ulonglong, size: c_ulong) -> c_int;
}

// They return a new object or reference, or none. To lose it is only a leak.
safe! {
    fn pageinit_try_module_get() -> bool;
    fn pageinit_get_memory_cgroup(id: c_ulonglong) -> *mut bindings::mem_cgroup;
    fn pageinit_alloc_pages(node: c_int, flags: c_uint, order: c_uint) -> *mut bindings::page;
    fn pageinit_alloc_page_nolock(node: c_int) -> *mut bindings::page;
    fn pageinit_alloc_dax() -> *mut shim::dax_device;
    fn pageinit_alloc_workqueue() -> *mut bindings::workqueue_struct;
    fn pageinit_alloc_shrinker() -> *mut bindings::shrinker;
}

// It moves a counter that decides only how soon a grace period ends.
safe! {
    fn pageinit_expedite_rcu(begins: bool);
}

// Dropping what a TLB has cached changes no mapping.
safe! {
    fn pageinit_flush_tlb_all();
}

/// A `Task` is a `task_struct`.
fn raw(task: LiveTask<'_>) -> *mut bindings::task_struct {
    core::ptr::from_ref(task).cast_mut().cast()
}

#[inline]
pub(crate) fn pending_signals(task: LiveTask<'_>) -> c_ulong {
    // SAFETY: The task is live, and the helper takes the locks that it needs.
    unsafe { shim::pageinit_pending_signals(raw(task)) }
}

#[inline]
pub(crate) fn freezing(task: LiveTask<'_>) -> bool {
    // SAFETY: The task is live, and the helper takes the locks that it needs.
    unsafe { shim::pageinit_freezing(raw(task)) }
}

#[inline]
pub(crate) fn make_idle(task: LiveTask<'_>) {
    // SAFETY: The task is live, and the helper takes the locks that it needs.
    unsafe { shim::pageinit_make_idle(raw(task)) }
}

#[inline]
pub(crate) fn make_normal(task: LiveTask<'_>) {
    // SAFETY: The task is live, and the helper takes the locks that it needs.
    unsafe { shim::pageinit_make_normal(raw(task)) }
}

#[inline]
pub(crate) fn instruction_pointer(regs: LiveRegs<'_>) -> c_ulong {
    // SAFETY: The registers are live, and are only read.
    unsafe { shim::pageinit_instruction_pointer(regs.as_ptr()) }
}

#[inline]
pub(crate) fn regs_irqs_disabled(regs: LiveRegs<'_>) -> bool {
    // SAFETY: The registers are live, and are only read.
    unsafe { shim::pageinit_regs_irqs_disabled(regs.as_ptr()) }
}

#[inline]
pub(crate) fn node_zone(node: c_uint, index: c_uint) -> Option<LiveZone<'static>> {
    // SAFETY: It checks both numbers, and zones last for ever.
    unsafe { Live::from_nullable(shim::pageinit_node_zone(node, index)) }
}

#[inline]
pub(crate) fn zone_idx(zone: LiveZone<'_>) -> c_uint {
    // SAFETY: The zone is live, and is only read.
    unsafe { shim::pageinit_zone_idx(zone.as_ptr()) }
}

#[inline]
pub(crate) fn zone_to_nid(zone: LiveZone<'_>) -> c_int {
    // SAFETY: The zone is live, and is only read.
    unsafe { shim::pageinit_zone_to_nid(zone.as_ptr()) }
}

#[inline]
pub(crate) fn zone_start(zone: LiveZone<'_>) -> c_ulong {
    // SAFETY: The zone is live, and is only read.
    unsafe { shim::pageinit_zone_start(zone.as_ptr()) }
}

#[inline]
pub(crate) fn zone_end(zone: LiveZone<'_>) -> c_ulong {
    // SAFETY: The zone is live, and is only read.
    unsafe { shim::pageinit_zone_end(zone.as_ptr()) }
}

#[inline]
pub(crate) fn zone_page_state(zone: LiveZone<'_>, item: c_uint) -> c_ulong {
    // SAFETY: The zone is live, and the helper checks `item`.
    unsafe { shim::pageinit_zone_page_state(zone.as_ptr(), item) }
}

#[inline]
pub(crate) fn zone_cma_pages(zone: LiveZone<'_>) -> c_ulong {
    // SAFETY: The zone is live, and is only read.
    unsafe { shim::pageinit_zone_cma_pages(zone.as_ptr()) }
}

#[inline]
pub(crate) fn zone_reserve(zone: LiveZone<'_>) -> c_ulong {
    // SAFETY: The zone is live, and is only read.
    unsafe { shim::pageinit_zone_reserve(zone.as_ptr()) }
}

#[inline]
pub(crate) fn vmemmap_can_optimize(pgmap: LivePgmap<'_>) -> bool {
    // SAFETY: The pagemap is live, and is only read.
    unsafe { shim::pageinit_vmemmap_can_optimize(pgmap.as_ptr()) }
}

#[inline]
pub(crate) fn pgmap_free_function(pgmap: LivePgmap<'_>) -> c_ulong {
    // SAFETY: The pagemap is live, and is only read.
    unsafe { shim::pageinit_pgmap_free_function(pgmap.as_ptr()) }
}

#[inline]
pub(crate) fn get_dev_pagemap(pfn: c_ulong) -> Option<LivePgmap<'static>> {
    // SAFETY: It takes any PFN. The result is held until its reference is put, which is unsafe.
    unsafe { Live::from_nullable(shim::pageinit_get_dev_pagemap(pfn)) }
}

#[inline]
pub(crate) fn zone_high_watermark(zone: LiveZone<'_>) -> c_ulong {
    // SAFETY: The zone is live, and is only read.
    unsafe { shim::pageinit_zone_high_watermark(zone.as_ptr()) }
}
