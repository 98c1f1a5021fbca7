// SPDX-License-Identifier: GPL-2.0

/*
 * A stand-in for a GPU's driver, for the tests alone.
 *
 * Like amdkfd and xe, it registers device-private memory when it probes, and
 * first touches a struct page when it migrates a page there. The data of each
 * such page lies in a page of RAM. The device has three files in sysfs:
 *
 *   migrate       takes "ADDRESS BYTES", and moves the writer's pages to the device
 *   resident      counts the pages on the device
 *   last_reader   names the task that last brought a page back
 *
 * A page comes back when the CPU touches it.
 */

#include <linux/highmem.h>
#include <linux/memremap.h>
#include <linux/migrate.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/platform_device.h>

/* It hands out only a few short runs of pages, spread over all of its memory. */
#define RUNS 1024
#define RUN_PAGES 16
#define SLOTS (RUNS * RUN_PAGES)
/* The pages that migrate to the device together. */
#define BATCH 32

static char *size = "1G";
module_param(size, charp, 0444);
MODULE_PARM_DESC(size, "The device's memory");

static char *name = "standin";
module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "The name of the driver, and with .0 of the device");

static bool plain;
module_param(plain, bool, 0444);
MODULE_PARM_DESC(plain, "Call memremap_pages(), not its devm_ form");

static bool touch_all;
module_param(touch_all, bool, 0444);
MODULE_PARM_DESC(touch_all, "Write to every struct page at the probe, under a spinlock");

struct gpu {
	struct dev_pagemap pgmap;
	DECLARE_BITMAP(used, SLOTS);
	/* Slots are taken in turn, so that both fresh and used pages are handed out. */
	atomic_t turn;
	char last_reader[TASK_COMM_LEN];
};

static struct page *slot_page(struct gpu *gpu, unsigned int slot)
{
	/* Runs are not aligned, so some lie across two pages of the vmemmap. */
	unsigned long spacing = PHYS_PFN(range_len(&gpu->pgmap.range)) / RUNS - 1;

	return pfn_to_page(PHYS_PFN(gpu->pgmap.range.start) +
			   slot / RUN_PAGES * spacing + slot % RUN_PAGES);
}

/* Returns a locked page of the device with the data of @from, or NULL. */
static struct page *copy_to_device(struct gpu *gpu, struct page *from)
{
	unsigned int slot = (unsigned int)atomic_fetch_inc(&gpu->turn) % SLOTS;
	struct page *data, *page;

	data = alloc_page(GFP_KERNEL | __GFP_ZERO);
	if (!data)
		return NULL;
	if (test_and_set_bit_lock(slot, gpu->used)) {
		__free_page(data);
		return NULL;
	}
	/* An address that was never written has no page. */
	if (from)
		copy_highpage(data, from);
	set_page_private(data, slot);

	page = slot_page(gpu, slot);
	page->zone_device_data = data;
	/* The page must know its pgmap by itself, as amdkfd expects. */
	WARN_ON_ONCE(page_pgmap(page) != &gpu->pgmap);
	zone_device_page_init(page, page_pgmap(page), 0);
	return page;
}

static void gpu_folio_free(struct folio *folio)
{
	struct gpu *gpu = container_of(folio->pgmap, struct gpu, pgmap);
	struct page *data = folio_zone_device_data(folio);

	clear_bit_unlock(page_private(data), gpu->used);
	set_page_private(data, 0);
	__free_page(data);
}

static vm_fault_t gpu_migrate_to_ram(struct vm_fault *vmf)
{
	struct gpu *gpu = page_pgmap(vmf->page)->owner;
	unsigned long src = 0, dst = 0;
	struct migrate_vma move = {
		.vma = vmf->vma,
		.start = vmf->address,
		.end = vmf->address + PAGE_SIZE,
		.src = &src,
		.dst = &dst,
		.pgmap_owner = gpu,
		.flags = MIGRATE_VMA_SELECT_DEVICE_PRIVATE,
		.fault_page = vmf->page,
	};
	vm_fault_t result = 0;

	get_task_comm(gpu->last_reader, current);
	if (migrate_vma_setup(&move))
		return VM_FAULT_SIGBUS;
	/* A page that cannot move now just faults again. */
	if (src & MIGRATE_PFN_MIGRATE) {
		struct page *page = alloc_page(GFP_HIGHUSER_MOVABLE);

		if (page) {
			lock_page(page);
			copy_highpage(page, vmf->page->zone_device_data);
			dst = migrate_pfn(page_to_pfn(page));
		} else {
			result = VM_FAULT_OOM;
		}
	}
	migrate_vma_pages(&move);
	migrate_vma_finalize(&move);
	return result;
}

static const struct dev_pagemap_ops gpu_pgmap_ops = {
	.folio_free = gpu_folio_free,
	.migrate_to_ram = gpu_migrate_to_ram,
};

/* Moves up to BATCH pages from @start. Those that cannot move stay in RAM. */
static int migrate_batch(struct gpu *gpu, unsigned long start, unsigned long end)
{
	unsigned long src[BATCH] = {}, dst[BATCH] = {};
	struct migrate_vma move = {
		.vma = vma_lookup(current->mm, start),
		.start = start,
		.end = min(end, start + BATCH * PAGE_SIZE),
		.src = src,
		.dst = dst,
		.pgmap_owner = gpu,
		.flags = MIGRATE_VMA_SELECT_SYSTEM,
	};
	int error = migrate_vma_setup(&move);

	if (error)
		return error;
	for (unsigned long i = 0; i < move.npages; i++) {
		struct page *page;

		if (!(src[i] & MIGRATE_PFN_MIGRATE))
			continue;
		page = copy_to_device(gpu, migrate_pfn_to_page(src[i]));
		if (page)
			dst[i] = migrate_pfn(page_to_pfn(page));
	}
	migrate_vma_pages(&move);
	migrate_vma_finalize(&move);
	return 0;
}

static ssize_t migrate_store(struct device *dev, struct device_attribute *attr,
			     const char *text, size_t count)
{
	unsigned long start, bytes, at;
	int error = 0;

	if (sscanf(text, "%lu %lu", &start, &bytes) != 2 || !PAGE_ALIGNED(start | bytes))
		return -EINVAL;
	mmap_read_lock(current->mm);
	for (at = start; at < start + bytes && !error; at += BATCH * PAGE_SIZE)
		error = migrate_batch(dev_get_drvdata(dev), at, start + bytes);
	mmap_read_unlock(current->mm);
	return error ?: count;
}
static DEVICE_ATTR_WO(migrate);

static ssize_t resident_show(struct device *dev, struct device_attribute *attr, char *text)
{
	struct gpu *gpu = dev_get_drvdata(dev);

	return sysfs_emit(text, "%u\n", bitmap_weight(gpu->used, SLOTS));
}
static DEVICE_ATTR_RO(resident);

static ssize_t last_reader_show(struct device *dev, struct device_attribute *attr, char *text)
{
	struct gpu *gpu = dev_get_drvdata(dev);

	return sysfs_emit(text, "%s\n", gpu->last_reader);
}
static DEVICE_ATTR_RO(last_reader);

static struct attribute *gpu_attrs[] = {
	&dev_attr_last_reader.attr,
	&dev_attr_migrate.attr,
	&dev_attr_resident.attr,
	NULL,
};
ATTRIBUTE_GROUPS(gpu);

/* Links all pages into a free list, as nouveau does. */
static void link_all_pages(struct range *range)
{
	static DEFINE_SPINLOCK(lock);
	struct page *previous = NULL;

	spin_lock(&lock);
	for (unsigned long pfn = PHYS_PFN(range->start); pfn <= PHYS_PFN(range->end); pfn++) {
		pfn_to_page(pfn)->zone_device_data = previous;
		previous = pfn_to_page(pfn);
	}
	spin_unlock(&lock);
}

static int gpu_probe(struct platform_device *pdev)
{
	struct gpu *gpu = devm_kzalloc(&pdev->dev, sizeof(*gpu), GFP_KERNEL);
	unsigned long bytes = memparse(size, NULL);
	struct resource *region;
	void *mapped;

	if (!gpu)
		return -ENOMEM;
	if (PHYS_PFN(bytes) < 2 * SLOTS)
		return -EINVAL;
	region = devm_request_free_mem_region(&pdev->dev, &iomem_resource, bytes);
	if (IS_ERR(region))
		return PTR_ERR(region);

	gpu->pgmap.type = MEMORY_DEVICE_PRIVATE;
	gpu->pgmap.range = DEFINE_RANGE(region->start, region->end);
	gpu->pgmap.nr_range = 1;
	gpu->pgmap.ops = &gpu_pgmap_ops;
	gpu->pgmap.owner = gpu;
	if (plain)
		mapped = memremap_pages(&gpu->pgmap, NUMA_NO_NODE);
	else
		mapped = devm_memremap_pages(&pdev->dev, &gpu->pgmap);
	if (IS_ERR(mapped))
		return PTR_ERR(mapped);
	if (touch_all)
		link_all_pages(&gpu->pgmap.range);
	platform_set_drvdata(pdev, gpu);
	return 0;
}

/* Either form of the unmapping waits until no process has a page on the device. */
static void gpu_remove(struct platform_device *pdev)
{
	struct gpu *gpu = platform_get_drvdata(pdev);

	if (plain)
		memunmap_pages(&gpu->pgmap);
}

static struct platform_driver gpu_driver = {
	.probe = gpu_probe,
	.remove = gpu_remove,
	.driver.dev_groups = gpu_groups,
};

static struct platform_device *gpu_device;

static int __init gpu_init(void)
{
	int error;

	gpu_driver.driver.name = name;
	error = platform_driver_register(&gpu_driver);
	if (error)
		return error;
	gpu_device = platform_device_register_simple(name, 0, NULL, 0);
	if (IS_ERR(gpu_device))
		platform_driver_unregister(&gpu_driver);
	return PTR_ERR_OR_ZERO(gpu_device);
}
module_init(gpu_init);

static void __exit gpu_exit(void)
{
	platform_device_unregister(gpu_device);
	platform_driver_unregister(&gpu_driver);
}
module_exit(gpu_exit);

MODULE_DESCRIPTION("A stand-in for a GPU's driver, for pageinit's tests");
MODULE_LICENSE("GPL");
