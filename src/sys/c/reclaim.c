// SPDX-License-Identifier: GPL-2.0

/* What the kernel's reclaim asks of a cache, and tells it. */

struct shrinker *pageinit_alloc_shrinker(void)
{
	return shrinker_alloc(SHRINKER_NUMA_AWARE, "pageinit");
}

void pageinit_count_reclaimable(unsigned int node, long pages)
{
	if (node < nr_node_ids)
		mod_node_page_state(NODE_DATA(node), NR_KERNEL_MISC_RECLAIMABLE, pages);
}

long pageinit_node_page_state(unsigned int node, unsigned int item)
{
	if (node >= nr_node_ids || item >= NR_VM_NODE_STAT_ITEMS)
		return 0;
	return atomic_long_read(&NODE_DATA(node)->vm_stat[item]);
}

unsigned long pageinit_zone_high_watermark(struct zone *zone)
{
	return high_wmark_pages(zone);
}

void pageinit_set_page_hwpoison(unsigned long pfn)
{
#ifdef CONFIG_MEMORY_FAILURE
	SetPageHWPoison(&pfn_folio(pfn)->page);
#endif
}

bool pageinit_is_kswapd(void)
{
	return current_is_kswapd();
}

bool pageinit_is_reclaiming(void)
{
	return current->reclaim_state;
}

void pageinit_account_reclaimed(unsigned long pages)
{
	mm_account_reclaimed_pages(pages);
}
