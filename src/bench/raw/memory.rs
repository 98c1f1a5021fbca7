// SPDX-License-Identifier: GPL-2.0

//! Estimates free memory, since `memremap_pages()` warns when it runs out.

#![forbid(unsafe_code)]

use crate::sys::{
    live::types::LiveZone,
    mm::layout::{PAGE_SIZE, ZONE_NORMAL},
    query,
    topology::zones,
};
use kernel::{bindings, prelude::*};

/// About how many bytes `GFP_KERNEL` can get. The kernel's own estimate also counts
/// `ZONE_MOVABLE` and CMA, which only movable allocations may use.
pub(crate) fn available_memory() -> u64 {
    let unmovable: c_ulong = (0..=ZONE_NORMAL).flat_map(zones).map(available_pages).sum();
    let estimate = c_ulong::try_from(query::pageinit_available_pages()).unwrap_or(0);
    unmovable.min(estimate) as u64 * PAGE_SIZE
}

/// The free pages and the page cache of `zone`, without its CMA and its reserve.
fn available_pages(zone: LiveZone<'_>) -> c_ulong {
    let count = |item| query::zone_page_state(zone, item);
    let free = count(bindings::zone_stat_item_NR_FREE_PAGES);
    let free_cma = count(bindings::zone_stat_item_NR_FREE_CMA_PAGES);
    let used_cma = query::zone_cma_pages(zone).saturating_sub(free_cma);
    let cache = count(bindings::zone_stat_item_NR_ZONE_ACTIVE_FILE)
        + count(bindings::zone_stat_item_NR_ZONE_INACTIVE_FILE);
    (free + cache.saturating_sub(used_cma)).saturating_sub(free_cma + query::zone_reserve(zone))
}
