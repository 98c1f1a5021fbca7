// SPDX-License-Identifier: GPL-2.0

/*
 * probe.sh reads the errors that this file causes. Each assertion fails if its
 * expression compiles, so no other error can pass for a match.
 */

#include <linux/dax.h>
#include <linux/device.h>
#include <linux/fs.h>
#include <linux/ftrace.h>
#include <linux/iommu.h>
#include <linux/kallsyms.h>
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/memory_hotplug.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/oom.h>
#include <linux/page-isolation.h>
#include <linux/rmap.h>

#define HAS(feature, expression) _Static_assert(!sizeof(typeof(expression) *), "has:" #feature ":");
#define MEMBER(type, member) (((struct type *)0)->member)
#define IS(name, ...) __builtin_types_compatible_p(typeof(name), __VA_ARGS__)
#define HAS_TYPE(feature, name, ...) _Static_assert(!IS(name, __VA_ARGS__), "has:" #feature ":");

HAS(compound_info, MEMBER(page, compound_info))
HAS(dax_folio_reset_order, dax_folio_reset_order)
HAS(dax_folios, dax_break_layout_final)
HAS(devm_is_action_added, devm_is_action_added)
HAS(folio_free, MEMBER(dev_pagemap_ops, folio_free))
HAS(folio_mm_ids, MEMBER(folio, _mm_ids))
HAS(folio_nr_pages, MEMBER(folio, _folio_nr_pages))
HAS(inode_state, inode_state_read_once)
HAS(kthread_affine_preferred, kthread_affine_preferred)
HAS(regs_irqs_disabled, regs_irqs_disabled)
HAS(soft_reserve_tree, region_intersects_soft_reserve)
HAS(sva_invalidation, iommu_sva_invalidate_kva_range)
HAS(tail_masks, compound_info_has_mask)
HAS(vmemmap_can_optimize, vmemmap_can_optimize)
HAS(wq_percpu, WQ_PERCPU)
HAS_TYPE(constant_attributes, *MEMBER(bin_attribute, read),
	 ssize_t(struct file *, struct kobject *, const struct bin_attribute *, char *, loff_t, size_t))
HAS_TYPE(plain_get_dev_pagemap, get_dev_pagemap, struct dev_pagemap *(unsigned long))

/* A call of an undeclared function would have a type too. */
#ifdef pmd_sect
HAS(pmd_sect, 0)
#endif

struct dev_dax;

#include PRIVATE_DECLARATIONS

#define FUNCTION(ours, name, type, ...) \
	_Static_assert(!IS(name, type(__VA_ARGS__)), "row:" __stringify(__LINE__) ":");

#include "functions.h"
