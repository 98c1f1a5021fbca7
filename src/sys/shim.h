/* SPDX-License-Identifier: GPL-2.0 */

/*
 * The kernel's macros and inline functions, as functions that Rust can call.
 * Only scalars and opaque pointers appear, so bindgen needs no kernel header.
 */

#ifndef PAGEINIT_SHIM_H
#define PAGEINIT_SHIM_H

/* Tasks and CPUs. */
void pageinit_cond_resched(void);
void pageinit_cpu_relax(void);
void pageinit_preempt_disable(void);
void pageinit_preempt_enable(void);
unsigned long pageinit_pending_signals(void *task);
_Bool pageinit_freezing(void *task);
_Bool pageinit_is_housekeeping(unsigned int cpu);
_Bool pageinit_node_online(int node);
void *pageinit_zone(int node, unsigned int index);
unsigned long pageinit_zone_page_state(void *zone, unsigned int item);
unsigned long pageinit_zone_reserve(void *zone);
unsigned long pageinit_zone_cma_pages(void *zone);
unsigned int pageinit_this_cpu(void);
unsigned int pageinit_online_cpus(void);
int pageinit_nth_cpu(unsigned int index, int node);
void *pageinit_alloc_workqueue(void);
void pageinit_init_work(void *work, void *function);
void pageinit_fpu_begin(void);
void pageinit_fpu_end(void);
_Bool pageinit_has_avx2(void);
_Bool pageinit_has_avx512(void);
_Bool pageinit_has_clzero(void);
_Bool pageinit_has_clflushopt(void);
_Bool pageinit_has_neon(void);
_Bool pageinit_in_guest(void);
const char *pageinit_release(void);
_Bool pageinit_debugfs_locked_down(void);
_Bool pageinit_tracing_locked_down(void);

/* Descriptors and sections. */
void *pageinit_pfn_to_page(unsigned long pfn);
void *pageinit_page_zone(void *page);
unsigned int pageinit_zone_index(void *zone);
int pageinit_zone_node(void *zone);
_Bool pageinit_section_valid(unsigned long pfn);
unsigned long *pageinit_pageblock_flags(unsigned long pfn);
unsigned long pageinit_altmap_offset(void *altmap);
unsigned long pageinit_kernel_data_pfn(void);
unsigned int pageinit_hugetlb_order(void *page);
_Bool pageinit_tracing_ref_set(void);
void pageinit_trace_ref_set(void *page, int count);
void pageinit_memcpy_flushcache(void *to, const void *from, unsigned long bytes);

/* How a kernel address is mapped. `pte` is null under a huge PMD. */
struct pageinit_path {
	void *pmd;
	void *pte;
	unsigned long pfn;
	_Bool writable;
};

_Bool pageinit_walk(unsigned long address, struct pageinit_path *path);
unsigned long pageinit_table_pfn(void *entry);

/* Changing the page tables, on x86-64. */
void pageinit_set_pte(void *pte, unsigned long pfn);
void pageinit_set_pmd(void *pmd, unsigned long table_pfn);
void pageinit_flush_tlb_everywhere(void);
int pageinit_plain_page_refs(unsigned long pfn);
void pageinit_page_ref_add(unsigned long pfn, int count);

/* The address of a kernel function, or 0 without CONFIG_KPROBES. */
unsigned long pageinit_lookup(const char *name);

/* ftrace, with CONFIG_DYNAMIC_FTRACE_WITH_ARGS. */
unsigned long pageinit_ftrace_flags(_Bool redirects);
void pageinit_set_instruction_pointer(void *regs, unsigned long ip);
void pageinit_synchronize_rcu_tasks(void);

/* In enter.S. */
void pageinit_enter(void *zone, unsigned long pfn, unsigned long pages, void *pgmap,
		    unsigned long address);

#endif
