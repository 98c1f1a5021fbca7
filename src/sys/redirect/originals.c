// SPDX-License-Identifier: GPL-2.0

/* For a kernel that has pageinit built in: the addresses that kallsyms would give a module. */

#include <linux/export.h>
#include <linux/fs.h>
#include <linux/iommu.h>
#include <linux/memcontrol.h>
#include <linux/pageinit.h>

/* Weak, since the configuration leaves some functions out. */
#define FUNCTION(ours, name, ...) extern const char pageinit_original_##ours[] __weak;
#include "../compat/functions.h"
#undef FUNCTION

void drain_all_pages(struct zone *zone);

struct pageinit_symbol {
	const char *name;
	const void *address;
};

extern const struct pageinit_symbol pageinit_symbols[];

/* The first row of a name counts. */
const struct pageinit_symbol pageinit_symbols[] = {
	{ "drain_all_pages", drain_all_pages },
	{ "init_mm", &init_mm },
	{ "iommu_sva_invalidate_kva_range", iommu_sva_invalidate_kva_range },
	{ "iterate_supers", iterate_supers },
	{ "__memcg_kmem_charge_page", __memcg_kmem_charge_page },
	{ "devm_memremap_pages_release", pageinit_devm_release },
#define FUNCTION(ours, name, ...) { #name, pageinit_original_##ours },
#include "../compat/functions.h"
	{}
};

EXPORT_SYMBOL_GPL(pageinit_redirect);
