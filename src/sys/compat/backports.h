/* SPDX-License-Identifier: GPL-2.0 */

/* The current names of things, for a kernel that has others. It follows the kernel's headers. */

#include "features_generated.h"

#ifndef HAS_COMPOUND_INFO
#define COMPOUND_INFO_MEMBER compound_head
#else
#define COMPOUND_INFO_MEMBER compound_info
#endif

#ifndef HAS_TAIL_MASKS
#define compound_info_has_mask() false
#endif

#ifndef HAS_FOLIO_FREE
#define folio_free page_free
#endif

#ifndef HAS_INODE_STATE
#define inode_state_read_once(inode) READ_ONCE((inode)->i_state)
#endif

#ifndef HAS_KTHREAD_AFFINE_PREFERRED
#define kthread_affine_preferred set_cpus_allowed_ptr
#endif

#ifndef HAS_PLAIN_GET_DEV_PAGEMAP
#define get_dev_pagemap(pfn) get_dev_pagemap(pfn, NULL)
#endif

#ifndef HAS_REGS_IRQS_DISABLED
#define regs_irqs_disabled(regs) (!interrupts_enabled(regs))
#endif

#ifndef HAS_SOFT_RESERVE_TREE
#define region_intersects_soft_reserve(start, size) \
	region_intersects(start, size, IORESOURCE_MEM, IORES_DESC_SOFT_RESERVED)
#endif

/* This is only a guess. A bind compares it with the page tables before it relies on it. */
#ifndef HAS_VMEMMAP_CAN_OPTIMIZE
#define vmemmap_can_optimize(altmap, pgmap) \
	(!(altmap) && pgmap_vmemmap_nr(pgmap) * sizeof(struct page) > 2 * PAGE_SIZE)
#endif

#ifndef HAS_WQ_PERCPU
#define WQ_PERCPU 0
#endif

#ifndef MAX_FOLIO_ORDER
#define MAX_FOLIO_ORDER PUD_ORDER
#endif

#ifndef PAGEBLOCK_MIGRATETYPE_MASK
#define PAGEBLOCK_MIGRATETYPE_MASK MIGRATETYPE_MASK
#endif

#ifndef PAGEBLOCK_ISO_MASK
#define PAGEBLOCK_ISO_MASK 0
#endif

#if defined(CONFIG_ARM64) && !defined(PMD_TABLE_AF)
#define PMD_TABLE_AF 0
#define PUD_TABLE_AF 0
#endif

/*
 * This one takes the zone's lock, and wakes nobody. No struct page of a device is touched under
 * that lock, but an NMI may interrupt its holder, and on PREEMPT_RT it sleeps.
 */
#ifndef alloc_pages_nolock
#define alloc_pages_nolock(flags, node, order)                 \
	(in_nmi() || IS_ENABLED(CONFIG_PREEMPT_RT) ? NULL :    \
	 alloc_pages_node(node, __GFP_HIGH | __GFP_NOWARN | __GFP_NOMEMALLOC, order))
#endif

/* A pfn_t has flags in the bits that no address reaches. */
#define PFN_BITS_MASK (~0UL >> PAGE_SHIFT)

/* Without DAX folios, `pgmap` is in every page, and no range of entries can be deleted. */
#ifdef HAS_DAX_FOLIOS
#define PGMAP_OWNER folio
#else
#define PGMAP_OWNER page
#define dax_delete_mapping_range(mapping, first, last) ((void)0)
#endif

#ifndef HAS_DAX_FOLIO_RESET_ORDER
#define dax_folio_reset_order(folio) ((void)0)
#endif

#ifdef HAS_FOLIO_NR_PAGES
#define FOLIO_NR_PAGES_MEMBER _folio_nr_pages
#elif defined(NR_PAGES_IN_LARGE_FOLIO)
#define FOLIO_NR_PAGES_MEMBER _nr_pages
#endif

/* An action is a resource of two words, and a function of the driver core's releases it. */
#ifndef HAS_DEVM_IS_ACTION_ADDED
static inline int is_action(struct device *device, void *resource, void *wanted)
{
	return !memcmp(resource, wanted, 2 * sizeof(void *));
}

#define has_devm_action(device, release, action, data) \
	devres_find(device, release, is_action, (void *[]){ data, action })
#else
#define has_devm_action(device, release, action, data) devm_is_action_added(device, action, data)
#endif
