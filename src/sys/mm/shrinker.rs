// SPDX-License-Identifier: GPL-2.0

//! The kernel's calls for memory.

use crate::sys::{constants::MAY_USE_FILES, context::MaySleep, query};
use core::ptr::{self, NonNull};
use kernel::{bindings, prelude::*, sync::Arc};

/// One call.
pub(crate) struct Demand {
    /// The node that is short.
    pub(crate) node: usize,
    /// About how many pages it wants.
    pub(crate) pages: u64,
    /// Whether it comes from `drop_caches`, and so from no shortage at all.
    pub(crate) drops_caches: bool,
    /// Whether the allocation behind it allows writeback.
    pub(crate) may_write_back: bool,
}

impl Demand {
    /// Whether the node has next to no other cache left. kswapd has time for slabs too.
    pub(crate) fn is_real_shortage(&self) -> bool {
        let node = self.node as u32;
        let pages = |item| query::pageinit_node_page_state(node, item);
        let mut cached = pages(bindings::node_stat_item_NR_INACTIVE_FILE)
            + pages(bindings::node_stat_item_NR_ACTIVE_FILE);
        if query::pageinit_is_kswapd() {
            cached += pages(bindings::node_stat_item_NR_SLAB_RECLAIMABLE_B);
        }
        let zones = (0..).map_while(|index| query::node_zone(node, index));
        let watermarks: usize = zones.map(query::zone_high_watermark).sum();
        !self.drops_caches && cached <= 2 * watermarks as isize
    }
}

/// A cache of pages.
pub(crate) trait Shrinkable: Send + Sync + 'static {
    /// How many it likes to give back at once.
    const BATCH: u64;

    /// How many it has on `node`.
    fn count(&self, node: usize) -> u64;
    /// Gives some back, and returns how many.
    fn scan(&self, context: MaySleep<'_>, demand: &Demand) -> u64;
}

/// A registered shrinker. Dropping it waits for calls in progress.
///
/// # Invariants
///
/// `raw` is ours and registered, and its private data is `*_cache`.
pub(crate) struct Shrinker<T: Shrinkable> {
    raw: NonNull<bindings::shrinker>,
    _cache: Arc<T>,
}

// SAFETY: A shrinker may be freed from any task.
unsafe impl<T: Shrinkable> Send for Shrinker<T> {}

impl<T: Shrinkable> Shrinker<T> {
    /// Registers one for `cache`.
    pub(crate) fn new(cache: Arc<T>) -> Result<Self> {
        let raw = NonNull::new(query::pageinit_alloc_shrinker()).ok_or(ENOMEM)?;
        // SAFETY: Nobody else has it until it is registered.
        unsafe {
            let shrinker = &mut *raw.as_ptr();
            shrinker.count_objects = Some(Self::count);
            shrinker.scan_objects = Some(Self::scan);
            shrinker.batch = T::BATCH as c_long;
            shrinker.private_data = ptr::from_ref(&*cache).cast_mut().cast();
            bindings::shrinker_register(shrinker);
        }
        Ok(Self { raw, _cache: cache })
    }

    /// # Safety
    ///
    /// Only the kernel calls it, as `count_objects`.
    unsafe extern "C" fn count(
        raw: *mut bindings::shrinker,
        control: *mut bindings::shrink_control,
    ) -> c_ulong {
        // SAFETY: By the invariant, and the call is lent `control`.
        unsafe { (*(*raw).private_data.cast::<T>()).count((*control).nid as usize) as c_ulong }
    }

    /// # Safety
    ///
    /// Only the kernel calls it, as `scan_objects`.
    unsafe extern "C" fn scan(
        raw: *mut bindings::shrinker,
        control: *mut bindings::shrink_control,
    ) -> c_ulong {
        // SAFETY: By the invariant, and the call is lent `control`.
        let (cache, control) = unsafe { (&*(*raw).private_data.cast::<T>(), &mut *control) };
        let demand = Demand {
            node: control.nid as usize,
            pages: control.nr_to_scan as u64,
            drops_caches: !query::pageinit_is_reclaiming(),
            may_write_back: u64::from(control.gfp_mask) & MAY_USE_FILES != 0,
        };
        // SAFETY: Only tasks that may sleep reclaim.
        let freed = cache.scan(unsafe { MaySleep::new() }, &demand) as c_ulong;
        if freed == 0 {
            return bindings::SHRINK_STOP as c_ulong;
        }
        query::pageinit_account_reclaimed(freed);
        freed
    }
}

impl<T: Shrinkable> Drop for Shrinker<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::shrinker_free(self.raw.as_ptr()) };
    }
}
