// SPDX-License-Identifier: GPL-2.0

/* Pages, zones, pagemaps and their devices. */

unsigned long pageinit_total_pages(void)
{
	return totalram_pages();
}

long pageinit_available_pages(void)
{
	return si_mem_available();
}

unsigned int pageinit_nr_node_ids(void)
{
	return nr_node_ids;
}

struct zone *pageinit_node_zone(unsigned int node, unsigned int index)
{
	if (node >= nr_node_ids || index >= MAX_NR_ZONES || !node_online(node))
		return NULL;
	return &NODE_DATA(node)->node_zones[index];
}

bool pageinit_valid_section(unsigned long pfn)
{
	return valid_section(__pfn_to_section(pfn));
}

bool pageinit_has_section_root(unsigned long pfn)
{
	return __pfn_to_section(pfn);
}

bool pageinit_pfn_is_online(unsigned long pfn)
{
	return pfn_to_online_page(pfn);
}

struct page *pageinit_pfn_to_page(unsigned long pfn)
{
	return pfn_to_page(pfn);
}

void *pageinit_pfn_to_virt(unsigned long pfn)
{
	return __va(PFN_PHYS(pfn));
}

unsigned long pageinit_init_task_pfn(void)
{
	return PHYS_PFN(__pa_symbol(&init_task));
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

int pageinit_plain_page_count(unsigned long pfn)
{
	struct page *page = pfn_to_online_page(pfn);

	if (!page || PageReserved(page) || PageCompound(page) || page_has_type(page))
		return 0;
	return page_ref_count(page);
}

unsigned int pageinit_zone_idx(struct zone *zone)
{
	return zone_idx(zone);
}

int pageinit_zone_to_nid(struct zone *zone)
{
	return zone_to_nid(zone);
}

unsigned long pageinit_zone_start(struct zone *zone)
{
	return zone->zone_start_pfn;
}

unsigned long pageinit_zone_end(struct zone *zone)
{
	return zone_end_pfn(zone);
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

bool pageinit_vmemmap_can_optimize(struct dev_pagemap *pgmap)
{
	return vmemmap_can_optimize(pgmap_altmap(pgmap), pgmap);
}

unsigned long pageinit_pgmap_free_function(struct dev_pagemap *pgmap)
{
	return pgmap->ops ? (unsigned long)pgmap->ops->folio_free : 0;
}

/* A number that is no node stands for any. */
#define SOME_NODE(node) ((node) >= 0 && (node) < nr_node_ids ? (node) : NUMA_NO_NODE)

struct page *pageinit_alloc_pages(int node, unsigned int flags, unsigned int order)
{
	return alloc_pages_node(SOME_NODE(node), flags, order);
}

struct page *pageinit_alloc_page_nolock(int node)
{
	return alloc_pages_nolock(0, SOME_NODE(node), 0);
}

struct workqueue_struct *pageinit_alloc_workqueue(void)
{
	return alloc_workqueue("pageinit", WQ_PERCPU | WQ_CPU_INTENSIVE, 0);
}

struct shrinker *pageinit_alloc_shrinker(void)
{
	return shrinker_alloc(SHRINKER_NUMA_AWARE, "pageinit");
}

struct dev_pagemap *pageinit_get_dev_pagemap(unsigned long pfn)
{
	return get_dev_pagemap(pfn);
}

/* All devices are in the set that the platform bus is in. */
const char *pageinit_dev_name(struct device *device)
{
	return dev_name(device);
}

const char *pageinit_driver_name(struct device *device)
{
	struct device_driver *driver = READ_ONCE(device->driver);

	return driver ? driver->name : "";
}

void pageinit_lock_devices(void)
{
	spin_lock(&platform_bus.kobj.kset->list_lock);
}

void pageinit_unlock_devices(void)
{
	spin_unlock(&platform_bus.kobj.kset->list_lock);
}

struct device *pageinit_device_after(struct device *device)
{
	struct list_head *all = &platform_bus.kobj.kset->list;
	struct list_head *next = device ? device->kobj.entry.next : all->next;

	return next == all ? NULL : list_entry(next, struct device, kobj.entry);
}

bool pageinit_device_has_action(struct device *device, unsigned long release, unsigned long action,
				void *data)
{
	return has_devm_action(device, (void *)release, (void *)action, data);
}

unsigned long pageinit_virt_to_pfn(void *address)
{
	return PHYS_PFN(__pa(address));
}

void pageinit_page_ref_add(struct page *page, int count)
{
	page_ref_add(page, count);
}

bool pageinit_is_hugetlb_of_order(struct folio *folio, unsigned int order)
{
	return folio_test_hugetlb(folio) && folio_order(folio) == order;
}

unsigned long *pageinit_pageblock_flags(unsigned long pfn)
{
	return __pfn_to_section(pfn)->usage->pageblock_flags;
}

void pageinit_put_dev_pagemap(struct dev_pagemap *pgmap)
{
	put_dev_pagemap(pgmap);
}

void pageinit_trace_ref_set(struct page *page, int count)
{
	__page_ref_set(page, count);
}

void pageinit_memcpy_flushcache(void *to, const void *from, unsigned long bytes)
{
	memcpy_flushcache(to, from, bytes);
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

int pageinit_page_to_nid(struct page *page)
{
	return page_to_nid(page);
}

int pageinit_page_ref_count(struct page *page)
{
	return page_ref_count(page);
}

void pageinit_set_page_hwpoison(unsigned long pfn)
{
#ifdef CONFIG_MEMORY_FAILURE
	SetPageHWPoison(&pfn_folio(pfn)->page);
#endif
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

/* File systems give holder operations when they claim a disk, and device-mapper gives none. */
static int is_claimed_disk(struct device *device, void *unused)
{
#ifdef CONFIG_BLOCK
	if (device->class && !strcmp(device->class->name, "block"))
		return dev_to_bdev(device)->bd_holder && !dev_to_bdev(device)->bd_holder_ops;
#endif
	return 0;
}

bool pageinit_has_claimed_disk(struct device *device)
{
	return device_for_each_child(device, NULL, is_claimed_disk);
}

bool pageinit_virt_addr_valid(unsigned long address)
{
	return virt_addr_valid((void *)address);
}
