// SPDX-License-Identifier: GPL-2.0

/* What only the benchmark needs, to find room for its pagemaps and to read the kernel's pages. */

long pageinit_available_pages(void)
{
	return si_mem_available();
}

unsigned long pageinit_zone_page_state(struct zone *zone, unsigned int item)
{
	return item < NR_VM_ZONE_STAT_ITEMS ? zone_page_state(zone, item) : 0;
}

unsigned long pageinit_zone_cma_pages(struct zone *zone)
{
	return zone_cma_pages(zone);
}

unsigned long pageinit_zone_reserve(struct zone *zone)
{
	return high_wmark_pages(zone) + zone->lowmem_reserve[ZONE_NORMAL];
}

unsigned long pageinit_init_task_pfn(void)
{
	return PHYS_PFN(__pa_symbol(&init_task));
}

bool pageinit_pfn_is_online(unsigned long pfn)
{
	return pfn_to_online_page(pfn);
}

int pageinit_region_intersects(unsigned long long start, unsigned long size, unsigned long flags,
			       unsigned long kind)
{
	return region_intersects(start, size, flags, kind);
}

int pageinit_region_is_soft_reserved(unsigned long long start, unsigned long size)
{
	return region_intersects_soft_reserve(start, size);
}

unsigned long long pageinit_pluggable_start(void)
{
	return mhp_get_pluggable_range(true).start;
}

unsigned long long pageinit_pluggable_last(void)
{
	return min(mhp_get_pluggable_range(true).end, iomem_resource.end);
}

bool pageinit_is_hugetlb_of_order(struct folio *folio, unsigned int order)
{
	return folio_test_hugetlb(folio) && folio_order(folio) == order;
}

#ifdef CONFIG_HUGETLB_PAGE
bool pageinit_folio_has_hvo(struct folio *folio)
{
	return folio_test_hugetlb_vmemmap_optimized(folio);
}
#else
bool pageinit_folio_has_hvo(struct folio *folio)
{
	return false;
}
#endif
