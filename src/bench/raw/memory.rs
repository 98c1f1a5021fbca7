// SPDX-License-Identifier: GPL-2.0

//! Estimates free memory, since `memremap_pages()` warns when it runs out.

use crate::sys::{
    mm::layout::{PAGE_SIZE, ZONE_NORMAL},
    query,
    topology::zones,
};
use kernel::{bindings, prelude::*};

/// About how many bytes `GFP_KERNEL` can get. The kernel's own estimate also counts
/// `ZONE_MOVABLE` and CMA, which only movable allocations may use.
pub(crate) fn available_memory() -> u64 {
    let unmovable: c_ulong = (0..=ZONE_NORMAL)
        .flat_map(zones)
        .map(|zone| {
            let count = |item| query::zone_page_state(zone, item);
            let (reserved, cma) = (query::zone_reserve(zone), query::zone_cma_pages(zone));
            let free_cma = count(bindings::zone_stat_item_NR_FREE_CMA_PAGES);
            let cache = count(bindings::zone_stat_item_NR_ZONE_ACTIVE_FILE)
                + count(bindings::zone_stat_item_NR_ZONE_INACTIVE_FILE);
            let cache = cache.saturating_sub(cma.saturating_sub(free_cma));
            (count(bindings::zone_stat_item_NR_FREE_PAGES) + cache)
                .saturating_sub(free_cma + reserved)
        })
        .sum();
    unmovable.min(query::pageinit_available_pages().try_into().unwrap_or(0)) as u64 * PAGE_SIZE
}
