/* SPDX-License-Identifier: GPL-2.0 */

/*
 * The kernel's macros and inline functions that Rust needs, one line each: type,
 * name, parameters, body. bindgen reads this file as declarations, for which it
 * needs no kernel header, and shim.c reads it as definitions.
 */

#ifndef HELPER
#define HELPER(type, name, parameters, ...) type pageinit_##name parameters;
#define bool _Bool
struct dev_pagemap; struct device; struct folio; struct ftrace_regs; struct notifier_block;
struct page; struct pt_regs; struct task_struct; struct vmem_altmap; struct work_struct;
struct workqueue_struct; struct zone;
typedef struct pgd_t pgd_t; typedef struct p4d_t p4d_t; typedef struct pud_t pud_t;
typedef struct pmd_t pmd_t; typedef struct pte_t pte_t;

/* custom.c defines these. */
void pageinit_copy(struct page *to, const struct page *template, unsigned long count);
bool pageinit_has_copy(void);
#endif

/* Tasks and CPUs. */
HELPER(void, cond_resched, (void), cond_resched())
HELPER(void, preempt_disable, (void), preempt_disable())
HELPER(void, preempt_enable, (void), preempt_enable())
HELPER(unsigned long, local_irq_save, (void), unsigned long flags; local_irq_save(flags); return flags)
HELPER(void, local_irq_restore, (unsigned long flags), local_irq_restore(flags))
HELPER(void, on_each_cpu, (void (*function)(void *), void *data), on_each_cpu(function, data, 1))
HELPER(unsigned long, instruction_pointer, (struct pt_regs *regs), return instruction_pointer(regs))
HELPER(int, set_idle_policy, (struct task_struct *task), return sched_setattr_nocheck(task, &(struct sched_attr){ .sched_policy = SCHED_IDLE }))
HELPER(bool, try_module_get, (void), return try_module_get(THIS_MODULE))
HELPER(void, module_put, (void), module_put(THIS_MODULE))
HELPER(int, register_pm_notifier, (struct notifier_block *block), return register_pm_notifier(block))
HELPER(int, unregister_pm_notifier, (struct notifier_block *block), return unregister_pm_notifier(block))
HELPER(int, notifier_from_errno, (int error), return notifier_from_errno(error))
HELPER(int, dev_to_node, (struct device *device), return dev_to_node(device))
HELPER(const char *, dev_name, (struct device *device), return dev_name(device))
HELPER(unsigned long, own_signals, (struct task_struct *task), return task->pending.signal.sig[0])
HELPER(unsigned long, shared_signals, (struct task_struct *task), return task->signal->shared_pending.signal.sig[0])
HELPER(unsigned long, blocked_signals, (struct task_struct *task), return task->blocked.sig[0])
HELPER(bool, freezing, (struct task_struct *task), return freezing(task))
HELPER(unsigned int, num_online_cpus, (void), return num_online_cpus())
HELPER(bool, cpu_online, (unsigned int cpu), return cpu_online(cpu))
HELPER(int, cpu_distance, (unsigned int cpu, int node), return node_distance(cpu_to_node(cpu), node))
HELPER(unsigned int, cpu_core, (unsigned int cpu), return cpumask_first(topology_sibling_cpumask(cpu)))
HELPER(int, allow_all_cpus, (struct task_struct *task), return set_cpus_allowed_ptr(task, cpu_possible_mask))
HELPER(bool, housekeeping_cpu, (unsigned int cpu, unsigned int type), return housekeeping_cpu(cpu, type))
HELPER(struct workqueue_struct *, alloc_workqueue, (void), return alloc_workqueue("pageinit", WQ_PERCPU | WQ_CPU_INTENSIVE, 0))
HELPER(void, init_work, (struct work_struct *work, void (*function)(struct work_struct *)), INIT_WORK(work, function))
HELPER(void, kernel_fpu_begin, (void), kernel_fpu_begin())
HELPER(void, kernel_fpu_end, (void), kernel_fpu_end())
HELPER(const char *, release, (void), return init_utsname()->release)
HELPER(bool, debugfs_locked_down, (void), return security_locked_down(LOCKDOWN_DEBUGFS))
HELPER(bool, tracing_locked_down, (void), return security_locked_down(LOCKDOWN_TRACEFS))

/* Zones. */
HELPER(unsigned int, nr_node_ids, (void), return nr_node_ids)
HELPER(bool, node_online, (unsigned int node), return node_online(node))
HELPER(struct zone *, node_zone, (unsigned int node, unsigned int index), return &NODE_DATA(node)->node_zones[index])
HELPER(unsigned int, zone_idx, (struct zone *zone), return zone_idx(zone))
HELPER(int, zone_to_nid, (struct zone *zone), return zone_to_nid(zone))
HELPER(unsigned long, zone_page_state, (struct zone *zone, unsigned int item), return zone_page_state(zone, item))
HELPER(unsigned long, zone_cma_pages, (struct zone *zone), return zone_cma_pages(zone))
HELPER(unsigned long, zone_reserve, (struct zone *zone), return high_wmark_pages(zone) + zone->lowmem_reserve[ZONE_NORMAL])

/* Pages and sections. */
HELPER(struct page *, pfn_to_page, (unsigned long pfn), return pfn_to_page(pfn))
HELPER(struct zone *, page_zone, (struct page *page), return page_zone(page))
HELPER(bool, page_is_plain, (struct page *page), return !PageReserved(page) && !PageCompound(page) && !page_has_type(page))
HELPER(int, page_ref_count, (struct page *page), return page_ref_count(page))
HELPER(void, page_ref_add, (struct page *page, int count), page_ref_add(page, count))
HELPER(bool, folio_test_hugetlb, (struct folio *folio), return folio_test_hugetlb(folio))
HELPER(unsigned int, folio_order, (struct folio *folio), return folio_order(folio))
HELPER(bool, valid_section, (unsigned long pfn), return valid_section(__pfn_to_section(pfn)))
HELPER(unsigned long *, pageblock_flags, (unsigned long pfn), return __pfn_to_section(pfn)->usage->pageblock_flags)
HELPER(unsigned long, vmem_altmap_offset, (struct vmem_altmap *altmap), return vmem_altmap_offset(altmap))
HELPER(unsigned long, init_task_pfn, (void), return PHYS_PFN(__pa_symbol(&init_task)))
HELPER(unsigned long, virt_to_pfn, (void *address), return PHYS_PFN(__pa(address)))
HELPER(void *, pfn_to_virt, (unsigned long pfn), return __va(PFN_PHYS(pfn)))
HELPER(struct page *, alloc_page, (int node), return alloc_pages_node(node, GFP_KERNEL | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN, 0))
HELPER(struct page *, alloc_page_nolock, (int node), return alloc_pages_nolock(0, node, 0))
HELPER(bool, vmemmap_can_optimize, (struct dev_pagemap *pgmap), return vmemmap_can_optimize(pgmap_altmap(pgmap), pgmap))
HELPER(bool, memory_is_encrypted, (void), return pgprot_val(pgprot_decrypted(PAGE_KERNEL)) != pgprot_val(PAGE_KERNEL))
HELPER(void, put_dev_pagemap, (struct dev_pagemap *pgmap), put_dev_pagemap(pgmap))
HELPER(bool, tracing_ref_set, (void), return page_ref_tracepoint_active(page_ref_set))
HELPER(void, trace_ref_set, (struct page *page, int count), __page_ref_set(page, count))
HELPER(void, memcpy_flushcache, (void *to, const void *from, unsigned long bytes), memcpy_flushcache(to, from, bytes))
#ifdef CONFIG_HUGETLB_PAGE
HELPER(bool, folio_has_hvo, (struct folio *folio), return folio_test_hugetlb_vmemmap_optimized(folio))
#else
HELPER(bool, folio_has_hvo, (struct folio *folio), return false)
#endif

/* Page tables. */
HELPER(pgd_t *, pgd_offset, (pgd_t *root, unsigned long address), return pgd_offset_pgd(root, address))
HELPER(p4d_t *, p4d_offset, (pgd_t *pgd, unsigned long address), return pgd_none(*pgd) ? NULL : p4d_offset(pgd, address))
HELPER(pud_t *, pud_offset, (p4d_t *p4d, unsigned long address), return p4d_none(*p4d) ? NULL : pud_offset(p4d, address))
HELPER(pmd_t *, pmd_offset, (pud_t *pud, unsigned long address), return pud_none(*pud) || pud_leaf(*pud) ? NULL : pmd_offset(pud, address))
HELPER(pte_t *, pte_offset, (pmd_t *pmd, unsigned long address), return pte_offset_kernel(pmd, address))
HELPER(void, set_pmd, (pmd_t *pmd, unsigned long value), set_pmd(pmd, __pmd(value)))
HELPER(bool, pmd_present, (pmd_t *pmd), return pmd_present(pmdp_get(pmd)))
HELPER(bool, pmd_leaf, (pmd_t *pmd), return pmd_leaf(*pmd))
HELPER(bool, pmd_write, (pmd_t *pmd), return pmd_write(*pmd))
HELPER(unsigned long, pmd_pfn, (pmd_t *pmd), return pmd_pfn(*pmd))
HELPER(bool, pte_present, (pte_t *pte), return pte_present(READ_ONCE(*pte)))
HELPER(bool, pte_write, (pte_t *pte), return pte_write(*pte))
HELPER(unsigned long, pte_pfn, (pte_t *pte), return pte_pfn(*pte))

#ifdef CONFIG_X86_64
/* init_mm is not exported, but every address space has the kernel's half. */
HELPER(pgd_t *, kernel_pgd, (void), return __va(read_cr3_pa()))
HELPER(void, set_pte, (pte_t *pte, unsigned long pfn), set_pte(pte, pfn_pte(pfn, PAGE_KERNEL)))
HELPER(void, set_pmd_table, (pmd_t *pmd, unsigned long pfn), set_pmd(pmd, __pmd(PFN_PHYS(pfn) | _PAGE_TABLE)))
HELPER(void, set_pmd_huge, (pmd_t *pmd, unsigned long pfn), set_pmd(pmd, pfn_pmd(pfn, PAGE_KERNEL_LARGE)))
HELPER(void, set_pud_table, (pud_t *pud, unsigned long pfn), set_pud(pud, __pud(PFN_PHYS(pfn) | _PAGE_TABLE)))
HELPER(unsigned int, cpu_cache, (unsigned int cpu), return cpu_data(cpu).topo.llc_id)
HELPER(unsigned int, cache_kib, (void), return boot_cpu_data.x86_cache_size)
HELPER(bool, boot_cpu_has, (unsigned int feature), return boot_cpu_has(feature))
HELPER(bool, cpu_has_xfeatures, (unsigned long mask), return cpu_has_xfeatures(mask, NULL))
HELPER(bool, in_guest, (void), return boot_cpu_has(X86_FEATURE_HYPERVISOR))
#else
HELPER(pgd_t *, kernel_pgd, (void), return __va(read_sysreg(ttbr1_el1) & GENMASK(47, PAGE_SHIFT)))
HELPER(void, set_pte, (pte_t *pte, unsigned long pfn), __set_pte(pte, pfn_pte(pfn, PAGE_KERNEL)))
HELPER(void, set_pmd_table, (pmd_t *pmd, unsigned long pfn), __pmd_populate(pmd, PFN_PHYS(pfn), PMD_TYPE_TABLE | PMD_TABLE_AF | PMD_TABLE_UXN))
HELPER(void, set_pmd_huge, (pmd_t *pmd, unsigned long pfn), set_pmd(pmd, pfn_pmd(pfn, mk_pmd_sect_prot(PAGE_KERNEL))))
HELPER(void, set_pud_table, (pud_t *pud, unsigned long pfn), WRITE_ONCE(*pud, __pud(__phys_to_pud_val(PFN_PHYS(pfn)) | PUD_TYPE_TABLE | PUD_TABLE_AF | PUD_TABLE_UXN)); dsb(ishst); isb())
HELPER(bool, esr_is_translation_fault, (unsigned long esr), return ESR_ELx_EC(esr) == ESR_ELx_EC_DABT_CUR && esr_fsc_is_translation_fault(esr))
HELPER(unsigned int, cpu_cache, (unsigned int cpu), return cpumask_first(topology_llc_cpumask(cpu)))
HELPER(unsigned int, cache_kib, (void), return 0)
HELPER(bool, kernel_fpu_available, (void), return kernel_fpu_available())
HELPER(bool, in_guest, (void), return of_machine_is_compatible("linux,dummy-virt") || dmi_match(DMI_SYS_VENDOR, "QEMU"))
#endif

/* ftrace. Rust has no struct kprobe, so it provides KPROBE_SIZE bytes for one. */
#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
HELPER(void, set_instruction_pointer, (struct ftrace_regs *regs, unsigned long ip), ftrace_regs_set_instruction_pointer(regs, ip))
HELPER(unsigned long, get_argument, (struct ftrace_regs *regs, unsigned int index), return ftrace_regs_get_argument(regs, index))
HELPER(void, synchronize_rcu_tasks, (void), synchronize_rcu_tasks())
HELPER(void, init_kprobe, (void *probe, const char *name), *(struct kprobe *)probe = (struct kprobe){ .symbol_name = name, .flags = KPROBE_FLAG_DISABLED })
HELPER(int, register_kprobe, (void *probe), return register_kprobe(probe))
HELPER(void, unregister_kprobes, (void **probes, int count), unregister_kprobes((struct kprobe **)probes, count))
HELPER(unsigned long, kprobe_address, (void *probe), return (unsigned long)((struct kprobe *)probe)->addr)
#endif
