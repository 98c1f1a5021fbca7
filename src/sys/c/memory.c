// SPDX-License-Identifier: GPL-2.0

/* Pages, zones, pagemaps and their devices. */

unsigned long pageinit_total_pages(void)
{
	return totalram_pages();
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

struct page *pageinit_pfn_to_page(unsigned long pfn)
{
	return pfn_to_page(pfn);
}

void *pageinit_pfn_to_virt(unsigned long pfn)
{
	return __va(PFN_PHYS(pfn));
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

int pageinit_page_to_nid(struct page *page)
{
	return page_to_nid(page);
}

int pageinit_page_ref_count(struct page *page)
{
	return page_ref_count(page);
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
