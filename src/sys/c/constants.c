// SPDX-License-Identifier: GPL-2.0

/*
 * Offsets, flag bits and sizes of the target kernel. Kbuild compiles this file
 * to assembly and turns each DEFINE() into a Rust constant; it is never linked.
 */

#include <linux/device.h>
#include <linux/errno.h>
#include <linux/ftrace.h>
#include <linux/irq_work.h>
#include <linux/kbuild.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/rmap.h>
#include <linux/suspend.h>
#include <linux/version.h>
#ifdef CONFIG_X86_64
#include <asm/trap_pf.h>
#else
#include <asm/esr.h>
#endif

#include "../compat/backports.h"

#if !defined(CONFIG_X86_64) && !defined(CONFIG_ARM64)
#error "pageinit supports x86-64 and arm64"
#endif
#ifndef CONFIG_ZONE_DEVICE
#error "pageinit needs CONFIG_ZONE_DEVICE"
#endif

/* The offset of a field that is configured out. */
#define ABSENT (-1L)

#ifdef WITHOUT_FIELDS
#define VALUE(name, value) DEFINE(name, 0)
#else
#define VALUE(name, value) DEFINE(name, value)
#endif
#define FIELD(name, type, member) VALUE(name, offsetof(struct type, member))

/* What `slow` and reclaim know about struct page. All are 0 if any of them does not compile. */
static void __used fields(void)
{
	VALUE(FIELDS_KNOWN, 1);
	FIELD(FLAGS, page, flags);
	FIELD(LRU, page, lru);
	FIELD(COMPOUND_INFO, page, COMPOUND_INFO_MEMBER);
	FIELD(PGMAP, PGMAP_OWNER, pgmap);
	FIELD(ZONE_DEVICE_DATA, page, zone_device_data);
	FIELD(MAPPING, page, mapping);
	FIELD(MAPCOUNT, page, _mapcount);
	FIELD(REFCOUNT, page, _refcount);
#if !defined(CONFIG_NUMA_BALANCING)
	VALUE(CPUPID, ABSENT);
	VALUE(CPUPID_RESET, 0);
#elif defined(LAST_CPUPID_NOT_IN_PAGE_FLAGS)
	FIELD(CPUPID, page, _last_cpupid);
	VALUE(CPUPID_RESET, LAST_CPUPID_MASK);
#else
	VALUE(CPUPID, ABSENT);
	VALUE(CPUPID_RESET, LAST_CPUPID_MASK << LAST_CPUPID_PGSHIFT);
#endif
	FIELD(INDEX, folio, index);
	FIELD(PRIVATE, page, private);
	VALUE(TAIL_POISON, (unsigned long)TAIL_MAPPING);
	VALUE(TAIL_MASK, compound_info_has_mask());

	FIELD(FOLIO_ORDER, folio, _flags_1);
#ifdef FOLIO_NR_PAGES_MEMBER
	FIELD(FOLIO_NR_PAGES, folio, FOLIO_NR_PAGES_MEMBER);
#else
	VALUE(FOLIO_NR_PAGES, ABSENT);
#endif
	FIELD(FOLIO_LARGE_MAPCOUNT, folio, _large_mapcount);
	FIELD(FOLIO_NR_PAGES_MAPPED, folio, _nr_pages_mapped);
	FIELD(FOLIO_ENTIRE_MAPCOUNT, folio, _entire_mapcount);
	FIELD(FOLIO_PINCOUNT, folio, _pincount);
#ifdef HAS_FOLIO_MM_IDS
	FIELD(FOLIO_MM_IDS, folio, _mm_ids);
	FIELD(FOLIO_MM_ID_MAPCOUNT, folio, _mm_id_mapcount);
#else
	VALUE(FOLIO_MM_IDS, ABSENT);
	VALUE(FOLIO_MM_ID_MAPCOUNT, ABSENT);
#endif
	FIELD(FOLIO_DEFERRED_LIST, folio, _deferred_list);
}

static void __used constants(void)
{
	DEFINE(NO_FIELD, ABSENT);
	DEFINE(STRUCT_PAGE_SIZE, sizeof(struct page));
	DEFINE(FOLIO_SIZE, sizeof(struct folio));

	DEFINE(ZONE_MASK, ZONES_MASK);
	DEFINE(ZONE_SHIFT, ZONES_PGSHIFT);
	DEFINE(NODE_MASK, NODES_MASK);
	DEFINE(NODE_SHIFT, NODES_PGSHIFT);
	DEFINE(RESERVED_BIT, PG_reserved);
	DEFINE(REFERENCED_BIT, PG_referenced);
	DEFINE(HEAD_BIT, PG_head);
	/* What a use leaves in the flags of a DAX page, which no LRU list or writeback sees. */
	DEFINE(STALE_FLAGS, BIT(PG_referenced) | BIT(PG_workingset) | BIT(PG_dirty) |
			    BIT(PG_arch_1) | LRU_GEN_MASK | LRU_REFS_MASK);
	DEFINE(FOLIO_MAX_ORDER, MAX_FOLIO_ORDER);

	DEFINE(VERSION_MAJOR, LINUX_VERSION_MAJOR);
	DEFINE(VERSION_PATCHLEVEL, LINUX_VERSION_PATCHLEVEL);
	DEFINE(SECTION_PAGES, PAGES_PER_SECTION);
	DEFINE(TABLE_ENTRIES, PTRS_PER_PTE);
	DEFINE(BLOCK_ORDER, pageblock_order);
	DEFINE(BLOCK_BITS, NR_PAGEBLOCK_BITS);
	DEFINE(BLOCK_TYPE_MASK, PAGEBLOCK_MIGRATETYPE_MASK | PAGEBLOCK_ISO_MASK);
	DEFINE(VMA_WALK_SIZE, sizeof(struct page_vma_mapped_walk));
	DEFINE(IRQ_WORK_SIZE, sizeof(struct irq_work));
	DEFINE(BEFORE_HIBERNATION, PM_HIBERNATION_PREPARE);
	DEFINE(BEFORE_RESTORE, PM_RESTORE_PREPARE);
	DEFINE(PFN_BITS, PFN_BITS_MASK);
	DEFINE(SIGBUS_FAULT, (__force int)VM_FAULT_SIGBUS);
	DEFINE(NOT_SUPPORTED, EOPNOTSUPP);
	DEFINE(NO_MEMORY_FAULT, (__force int)VM_FAULT_OOM);
	DEFINE(SYNC_FAULT, (__force int)VM_FAULT_NEEDDSYNC);
	DEFINE(ROOT_PAGES, SECTIONS_PER_ROOT * PAGES_PER_SECTION);
	DEFINE(MAY_USE_FILES, (__force int)__GFP_FS);
	DEFINE(CHARGE_PAST_LIMIT, (__force int)__GFP_HIGH);
	DEFINE(ALLOCATE_OR_KILL, (__force int)GFP_KERNEL);
	DEFINE(ALLOCATE_OR_FAIL, (__force int)(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN));
	DEFINE(ALLOCATE_WITHOUT_IO, (__force int)(GFP_NOIO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN));
#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
	DEFINE(PATCH_SITE_SIZE, MCOUNT_INSN_SIZE);
	DEFINE(FTRACE_OPS_SIZE, sizeof(struct ftrace_ops));
#else
	DEFINE(PATCH_SITE_SIZE, 0);
	DEFINE(FTRACE_OPS_SIZE, 0);
#endif
#ifdef CONFIG_X86_64
	DEFINE(FEATURE_AVX2, X86_FEATURE_AVX2);
	DEFINE(FEATURE_AVX512, X86_FEATURE_AVX512F);
	DEFINE(FEATURE_CLZERO, X86_FEATURE_CLZERO);
	DEFINE(FEATURE_CLFLUSHOPT, X86_FEATURE_CLFLUSHOPT);
	DEFINE(XFEATURES_AVX2, XFEATURE_MASK_YMM);
	DEFINE(XFEATURES_AVX512, XFEATURE_MASK_AVX512);
	DEFINE(NOT_KERNEL_DATA, X86_PF_USER | X86_PF_RSVD | X86_PF_INSTR | X86_PF_PK);
	DEFINE(FAULT_IS_FORBIDDEN, X86_PF_PROT);
	DEFINE(FAULT_IS_WRITE, X86_PF_WRITE);
	DEFINE(ENTRY_IS_VALID, _PAGE_PRESENT);
	DEFINE(ENTRY_IS_WRITABLE, _PAGE_RW);
	DEFINE(CR4_PGE, X86_CR4_PGE);
#else
	DEFINE(FAULT_IS_WRITE, ESR_ELx_WNR);
	DEFINE(ENTRY_IS_VALID, PTE_VALID);
	DEFINE(ENTRY_IS_WRITABLE, PTE_WRITE);
#endif
}
