// SPDX-License-Identifier: GPL-2.0

/* For a kernel that has pageinit built in: the addresses that kallsyms would give a module. */

#include <linux/export.h>
#include <linux/fs.h>
#include <linux/iommu.h>
#include <linux/memcontrol.h>
#include <linux/pageinit.h>
#include <linux/rmap.h>

#include "features_generated.h"

/* Weak, since the configuration leaves some functions out. */
#define FUNCTION(ours, name, ...) extern const char pageinit_original_##ours[] __weak;
#include "functions_generated.h"
#undef FUNCTION

void drain_all_pages(struct zone *zone);
void pageinit_action_release(struct device *device, void *action);

struct pageinit_symbol {
	const char *name;
	const void *address;
};

extern const struct pageinit_symbol pageinit_symbols[];

/* The first row of a name counts. */
const struct pageinit_symbol pageinit_symbols[] = {
	{ "drain_all_pages", drain_all_pages },
	{ "init_mm", &init_mm },
#ifdef HAS_SVA_INVALIDATION
	{ "iommu_sva_invalidate_kva_range", iommu_sva_invalidate_kva_range },
#endif
#ifndef HAS_DEVM_IS_ACTION_ADDED
	{ "devm_action_release", pageinit_action_release },
#endif
#ifndef HAS_DAX_FOLIOS
	{ "page_vma_mapped_walk", page_vma_mapped_walk },
	{ "vma_interval_tree_iter_first", vma_interval_tree_iter_first },
	{ "vma_interval_tree_iter_next", vma_interval_tree_iter_next },
#endif
	{ "iterate_supers", iterate_supers },
	{ "__memcg_kmem_charge_page", __memcg_kmem_charge_page },
	{ "devm_memremap_pages_release", pageinit_devm_release },
#define FUNCTION(ours, name, ...) { #name, pageinit_original_##ours },
#include "functions_generated.h"
	{}
};

EXPORT_SYMBOL_GPL(pageinit_redirect);
