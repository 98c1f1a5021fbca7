// SPDX-License-Identifier: GPL-2.0

/*
 * Offsets, flag bits and sizes of the target kernel. Kbuild compiles this file
 * to assembly and turns each DEFINE() into a Rust constant; it is never linked.
 */

#include <linux/errno.h>
#include <linux/ftrace.h>
#include <linux/kbuild.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/version.h>

#if !defined(CONFIG_X86_64) && !defined(CONFIG_ARM64)
#error "pageinit supports x86-64 and arm64"
#endif
#ifndef CONFIG_ZONE_DEVICE
#error "pageinit needs CONFIG_ZONE_DEVICE"
#endif

/* The offset of a field that is configured out. */
#define ABSENT (-1L)

static void __used constants(void)
{
	DEFINE(NO_FIELD, ABSENT);
	DEFINE(DESCRIPTOR_SIZE, sizeof(struct page));
	DEFINE(FOLIO_SIZE, sizeof(struct folio));

	OFFSET(FLAGS, page, flags);
	OFFSET(LRU, page, lru);
	OFFSET(COMPOUND_INFO, page, compound_info);
	OFFSET(PGMAP, folio, pgmap);
	OFFSET(ZONE_DEVICE_DATA, page, zone_device_data);
	OFFSET(MAPPING, page, mapping);
	OFFSET(MAPCOUNT, page, _mapcount);
	OFFSET(REFCOUNT, page, _refcount);
#if !defined(CONFIG_NUMA_BALANCING)
	DEFINE(CPUPID, ABSENT);
	DEFINE(CPUPID_RESET, 0);
#elif defined(LAST_CPUPID_NOT_IN_PAGE_FLAGS)
	OFFSET(CPUPID, page, _last_cpupid);
	DEFINE(CPUPID_RESET, LAST_CPUPID_MASK);
#else
	DEFINE(CPUPID, ABSENT);
	DEFINE(CPUPID_RESET, LAST_CPUPID_MASK << LAST_CPUPID_PGSHIFT);
#endif
	DEFINE(ZONE_MASK, ZONES_MASK);
	DEFINE(ZONE_SHIFT, ZONES_PGSHIFT);
	DEFINE(NODE_MASK, NODES_MASK);
	DEFINE(NODE_SHIFT, NODES_PGSHIFT);
	DEFINE(RESERVED_BIT, PG_reserved);
	DEFINE(REFERENCED_BIT, PG_referenced);
	DEFINE(HEAD_BIT, PG_head);
	DEFINE(TAIL_POISON, (unsigned long)TAIL_MAPPING);
	DEFINE(TAIL_MASK, compound_info_has_mask());

	OFFSET(FOLIO_ORDER, folio, _flags_1);
#ifdef NR_PAGES_IN_LARGE_FOLIO
	OFFSET(FOLIO_NR_PAGES, folio, _nr_pages);
#else
	DEFINE(FOLIO_NR_PAGES, ABSENT);
#endif
	OFFSET(FOLIO_LARGE_MAPCOUNT, folio, _large_mapcount);
	OFFSET(FOLIO_NR_PAGES_MAPPED, folio, _nr_pages_mapped);
	OFFSET(FOLIO_ENTIRE_MAPCOUNT, folio, _entire_mapcount);
	OFFSET(FOLIO_PINCOUNT, folio, _pincount);
	OFFSET(FOLIO_MM_IDS, folio, _mm_ids);
	OFFSET(FOLIO_MM_ID_MAPCOUNT, folio, _mm_id_mapcount);
	OFFSET(FOLIO_DEFERRED_LIST, folio, _deferred_list);
	DEFINE(FOLIO_MAX_ORDER, MAX_FOLIO_ORDER);

	DEFINE(VERSION_MAJOR, LINUX_VERSION_MAJOR);
	DEFINE(VERSION_PATCHLEVEL, LINUX_VERSION_PATCHLEVEL);
	DEFINE(NODES, MAX_NUMNODES);
	DEFINE(SECTION_PAGES, PAGES_PER_SECTION);
	DEFINE(TABLE_ENTRIES, PTRS_PER_PTE);
	DEFINE(BLOCK_ORDER, pageblock_order);
	DEFINE(BLOCK_BITS, NR_PAGEBLOCK_BITS);
	DEFINE(BLOCK_TYPE_MASK, PAGEBLOCK_MIGRATETYPE_MASK | PAGEBLOCK_ISO_MASK);
	DEFINE(SIGBUS_FAULT, (__force int)VM_FAULT_SIGBUS);
	DEFINE(NOT_SUPPORTED, EOPNOTSUPP);
#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
	DEFINE(PATCH_SITE_SIZE, MCOUNT_INSN_SIZE);
#else
	DEFINE(PATCH_SITE_SIZE, 0);
#endif
}
