// SPDX-License-Identifier: GPL-2.0

/* The wrappers that shim.h declares. They decide nothing: logic is in Rust. */

#include <linux/cpu.h>
#include <linux/dmi.h>
#include <linux/fpu.h>
#include <linux/freezer.h>
#include <linux/ftrace.h>
#include <linux/kprobes.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/of.h>
#include <linux/page_ref.h>
#include <linux/pgtable.h>
#include <linux/sched/isolation.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/security.h>
#include <linux/utsname.h>
#include <linux/workqueue.h>
#include <asm/tlbflush.h>

#include "shim.h"

void pageinit_cond_resched(void)
{
	cond_resched();
}

void pageinit_cpu_relax(void)
{
	cpu_relax();
}

void pageinit_preempt_disable(void)
{
	preempt_disable();
}

void pageinit_preempt_enable(void)
{
	preempt_enable();
}

unsigned long pageinit_pending_signals(void *opaque)
{
	struct task_struct *task = opaque;

	return (task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0]) &
	       ~task->blocked.sig[0];
}

bool pageinit_freezing(void *task)
{
	return freezing(task);
}

bool pageinit_is_housekeeping(unsigned int cpu)
{
	return housekeeping_cpu(cpu, HK_TYPE_DOMAIN) && housekeeping_cpu(cpu, HK_TYPE_KERNEL_NOISE);
}

bool pageinit_node_online(int node)
{
	return node_online(node);
}

void *pageinit_zone(int node, unsigned int index)
{
	return &NODE_DATA(node)->node_zones[index];
}

unsigned long pageinit_zone_page_state(void *zone, unsigned int item)
{
	return zone_page_state(zone, item);
}

unsigned long pageinit_zone_reserve(void *zone)
{
	return high_wmark_pages(zone) + ((struct zone *)zone)->lowmem_reserve[ZONE_NORMAL];
}

unsigned long pageinit_zone_cma_pages(void *zone)
{
	return zone_cma_pages(zone);
}

unsigned int pageinit_this_cpu(void)
{
	return raw_smp_processor_id();
}

unsigned int pageinit_online_cpus(void)
{
	return num_online_cpus();
}

int pageinit_nth_cpu(unsigned int index, int node)
{
	unsigned int cpu;

	/* cpumask_local_spread() warns if the online CPUs change under it. */
	if (!cpus_read_trylock())
		return -EBUSY;
	cpu = cpumask_local_spread(index, node);
	cpus_read_unlock();
	return cpu < nr_cpu_ids ? cpu : -ENODEV;
}

void *pageinit_alloc_workqueue(void)
{
	return alloc_workqueue("pageinit", WQ_PERCPU | WQ_CPU_INTENSIVE, 0);
}

void pageinit_init_work(void *work, void *function)
{
	INIT_WORK((struct work_struct *)work, function);
}

void pageinit_fpu_begin(void)
{
	kernel_fpu_begin();
}

void pageinit_fpu_end(void)
{
	kernel_fpu_end();
}

const char *pageinit_release(void)
{
	return init_utsname()->release;
}

bool pageinit_debugfs_locked_down(void)
{
	return security_locked_down(LOCKDOWN_DEBUGFS);
}

bool pageinit_tracing_locked_down(void)
{
	return security_locked_down(LOCKDOWN_TRACEFS);
}

void *pageinit_pfn_to_page(unsigned long pfn)
{
	return pfn_to_page(pfn);
}

void *pageinit_page_zone(void *page)
{
	return page_zone(page);
}

unsigned int pageinit_zone_index(void *zone)
{
	return zone_idx((struct zone *)zone);
}

int pageinit_zone_node(void *zone)
{
	return zone_to_nid(zone);
}

bool pageinit_section_valid(unsigned long pfn)
{
	return valid_section(__pfn_to_section(pfn));
}

unsigned long *pageinit_pageblock_flags(unsigned long pfn)
{
	return __pfn_to_section(pfn)->usage->pageblock_flags;
}

unsigned long pageinit_altmap_offset(void *altmap)
{
	return vmem_altmap_offset(altmap);
}

unsigned long pageinit_kernel_data_pfn(void)
{
	return PHYS_PFN(__pa_symbol(&init_task));
}

unsigned int pageinit_hugetlb_order(void *page)
{
	return folio_test_hugetlb(page) ? folio_order(page) : 0;
}

int pageinit_plain_page_refs(unsigned long pfn)
{
	struct page *page = pfn_to_page(pfn);

	return PageReserved(page) || PageCompound(page) || page_has_type(page) ?
		0 : page_ref_count(page);
}

bool pageinit_tracing_ref_set(void)
{
	return page_ref_tracepoint_active(page_ref_set);
}

void pageinit_trace_ref_set(void *page, int count)
{
	__page_ref_set(page, count);
}

void pageinit_memcpy_flushcache(void *to, const void *from, unsigned long bytes)
{
	memcpy_flushcache(to, from, bytes);
}

#ifdef CONFIG_X86_64

bool pageinit_has_avx2(void)
{
	return boot_cpu_has(X86_FEATURE_AVX2) && cpu_has_xfeatures(XFEATURE_MASK_YMM, NULL);
}

bool pageinit_has_avx512(void)
{
	return boot_cpu_has(X86_FEATURE_AVX512F) && cpu_has_xfeatures(XFEATURE_MASK_AVX512, NULL);
}

bool pageinit_has_clzero(void)
{
	return boot_cpu_has(X86_FEATURE_CLZERO);
}

bool pageinit_has_clflushopt(void)
{
	return boot_cpu_has(X86_FEATURE_CLFLUSHOPT);
}

bool pageinit_in_guest(void)
{
	return boot_cpu_has(X86_FEATURE_HYPERVISOR);
}

void pageinit_set_pte(void *pte, unsigned long pfn)
{
	set_pte(pte, pfn_pte(pfn, PAGE_KERNEL));
}

void pageinit_set_pmd(void *pmd, unsigned long table_pfn)
{
	set_pmd(pmd, __pmd(PFN_PHYS(table_pfn) | _PAGE_TABLE));
}

/* __flush_tlb_all() is KVM's alone. Toggling PGE drops every entry of every PCID. */
static void flush_tlb_here(void *unused)
{
	unsigned long cr4 = native_read_cr4();

	asm volatile("mov %0, %%cr4; mov %1, %%cr4" : : "r"(cr4 ^ X86_CR4_PGE), "r"(cr4) : "memory");
}

void pageinit_flush_tlb_everywhere(void)
{
	on_each_cpu(flush_tlb_here, NULL, 1);
}

void pageinit_page_ref_add(unsigned long pfn, int count)
{
	page_ref_add(pfn_to_page(pfn), count);
}

/* init_mm is not exported, but every address space has the kernel's half. */
#define kernel_pgd() __va(read_cr3_pa())

#else

bool pageinit_has_neon(void)
{
	return kernel_fpu_available();
}

bool pageinit_in_guest(void)
{
	return of_machine_is_compatible("linux,dummy-virt") || dmi_match(DMI_SYS_VENDOR, "QEMU");
}

#define kernel_pgd() __va(read_sysreg(ttbr1_el1) & GENMASK(47, PAGE_SHIFT))

#endif

bool pageinit_walk(unsigned long address, struct pageinit_path *path)
{
	pgd_t *pgd;
	p4d_t *p4d;
	pud_t *pud;
	pmd_t *pmd;
	pte_t *pte;

	/* A kernel thread's borrowed root lasts only until it is switched out. */
	guard(preempt)();
	pgd = pgd_offset_pgd(kernel_pgd(), address);
	if (pgd_none(*pgd))
		return false;
	p4d = p4d_offset(pgd, address);
	if (p4d_none(*p4d))
		return false;
	pud = pud_offset(p4d, address);
	if (pud_none(*pud) || pud_leaf(*pud))
		return false;
	pmd = pmd_offset(pud, address);
	if (pmd_none(*pmd))
		return false;
	if (pmd_leaf(*pmd)) {
		*path = (struct pageinit_path){
			pmd, NULL, pmd_pfn(*pmd) + pte_index(address), pmd_write(*pmd)
		};
		return true;
	}
	pte = pte_offset_kernel(pmd, address);
	*path = (struct pageinit_path){ pmd, pte, pte_pfn(*pte), pte_write(*pte) };
	return pte_present(*pte);
}

unsigned long pageinit_table_pfn(void *entry)
{
	return PHYS_PFN(__pa(entry));
}

unsigned long pageinit_lookup(const char *name)
{
	/* A probe that is never armed is the exported way to ask kallsyms. */
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };

	if (register_kprobe(&probe))
		return 0;
	unregister_kprobe(&probe);
	return (unsigned long)probe.addr;
}

#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS

unsigned long pageinit_ftrace_flags(bool redirects)
{
	return FTRACE_OPS_FL_PERMANENT | (redirects ? FTRACE_OPS_FL_IPMODIFY : 0);
}

void pageinit_set_instruction_pointer(void *regs, unsigned long ip)
{
	ftrace_regs_set_instruction_pointer((struct ftrace_regs *)regs, ip);
}

void pageinit_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}

#endif
