/* SPDX-License-Identifier: GPL-2.0 */

/*
 * The helpers that ask nothing of their caller: any arguments will do, in any
 * context in which the kernel's own function may run. Rust sees them as safe
 * functions. shim.h describes the format, and has the others.
 */

/* In Rust these are references, which live.rs defines. */
typedef struct dev_pagemap *LivePgmap, *FoundPgmap;
typedef struct inode *LiveInode;
typedef struct pt_regs *LiveRegs;
typedef struct super_block *LiveSuper;
typedef struct task_struct *LiveTask;
typedef struct vm_fault *LiveFault;
typedef struct zone *LiveZone, *FoundZone;
typedef unsigned long *Cursor;

#ifndef HELPER
#define HELPER(type, name, parameters, ...) type pageinit_##name parameters;
#define bool _Bool
struct mem_cgroup; struct mm_struct; struct page; struct shrinker; struct workqueue_struct;

/* custom.c and parameters.c define these. */
bool pageinit_has_copy(void);
unsigned int pageinit_hook_threads(void);
unsigned int pageinit_bare_metal(void);
unsigned int pageinit_untried(void);
unsigned int pageinit_fault(void);
bool pageinit_adopt(void);
#endif

/* The running system. */
HELPER(void, cond_resched, (void), cond_resched())
HELPER(void, stall, (void), mdelay(200))
HELPER(unsigned long long, now, (void), return ktime_get_ns())
HELPER(unsigned long long, now_anywhere, (void), return ktime_get_mono_fast_ns())
HELPER(long long, unix_time, (void), return ktime_get_real_seconds())
HELPER(void, synchronize_rcu, (void), synchronize_rcu())
HELPER(void, synchronize_rcu_expedited, (void), synchronize_rcu_expedited())
HELPER(bool, debugfs_locked_down, (void), return security_locked_down(LOCKDOWN_DEBUGFS))
HELPER(bool, tracing_locked_down, (void), return security_locked_down(LOCKDOWN_TRACEFS))
HELPER(bool, tracing_ref_set, (void), return page_ref_tracepoint_active(page_ref_set))
HELPER(bool, try_module_get, (void), return try_module_get(THIS_MODULE))
HELPER(bool, is_xen_pv, (void), return xen_pv_domain())
HELPER(bool, memory_is_encrypted, (void), return pgprot_val(pgprot_decrypted(PAGE_KERNEL)) != pgprot_val(PAGE_KERNEL))
HELPER(int, notifier_from_errno, (int error), return notifier_from_errno(error))
#ifdef CONFIG_TASKS_RCU_GENERIC
HELPER(void, synchronize_rcu_tasks, (void), synchronize_rcu_tasks())
#else
HELPER(void, synchronize_rcu_tasks, (void), synchronize_rcu())
#endif

/* The calling task. */
HELPER(unsigned long, task_id, (void), return (unsigned long)current)
HELPER(bool, is_admin, (void), return capable(CAP_SYS_ADMIN))
HELPER(bool, is_killed, (void), return fatal_signal_pending(current))
HELPER(bool, is_reclaiming, (void), return current->reclaim_state)
HELPER(void, account_reclaimed, (unsigned long pages), mm_account_reclaimed_pages(pages))
HELPER(bool, is_atomic, (void), return !IS_ENABLED(CONFIG_PREEMPT_COUNT) || preempt_count() || rcu_preempt_depth() || pagefault_disabled() || !task_is_running(current))
HELPER(bool, kthread_should_stop, (void), return (current->flags & PF_KTHREAD) && kthread_should_stop())
HELPER(void, sleep_interruptible, (unsigned int ms), msleep_interruptible(ms))

/* Any task, and the registers of a fault. */
HELPER(unsigned long, pending_signals, (LiveTask task), return (task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0]) & ~task->blocked.sig[0])
HELPER(bool, freezing, (LiveTask task), return freezing(task))
HELPER(void, make_idle, (LiveTask task), sched_setattr_nocheck(task, &(struct sched_attr){ .sched_policy = SCHED_IDLE }))
HELPER(void, make_normal, (LiveTask task), sched_set_normal(task, 0); set_cpus_allowed_ptr(task, cpu_possible_mask))
HELPER(unsigned long, instruction_pointer, (LiveRegs regs), return instruction_pointer(regs))
HELPER(bool, regs_irqs_disabled, (LiveRegs regs), return regs_irqs_disabled(regs))

/* CPUs. A number that is too high stands for the last CPU. */
#define SOME_CPU(cpu) min(cpu, nr_cpu_ids - 1)
HELPER(unsigned int, num_online_cpus, (void), return num_online_cpus())
HELPER(bool, cpu_online, (unsigned int cpu), return cpu_online(SOME_CPU(cpu)))
HELPER(bool, cpu_is_isolated, (unsigned int cpu), guard(rcu)(); return !housekeeping_cpu(SOME_CPU(cpu), HK_TYPE_DOMAIN) || !housekeeping_cpu(SOME_CPU(cpu), HK_TYPE_KERNEL_NOISE))
HELPER(int, cpu_distance, (unsigned int cpu, unsigned int node), return node < nr_node_ids ? node_distance(cpu_to_node(SOME_CPU(cpu)), node) : 0)
HELPER(unsigned int, cpu_core, (unsigned int cpu), return cpumask_first(topology_sibling_cpumask(SOME_CPU(cpu))))

/* Memory. */
HELPER(unsigned long, total_pages, (void), return totalram_pages())
HELPER(long, available_pages, (void), return si_mem_available())
HELPER(unsigned int, nr_node_ids, (void), return nr_node_ids)
HELPER(FoundZone, node_zone, (unsigned int node, unsigned int index), return node < nr_node_ids && index < MAX_NR_ZONES && node_online(node) ? &NODE_DATA(node)->node_zones[index] : NULL)
HELPER(bool, valid_section, (unsigned long pfn), return valid_section(__pfn_to_section(pfn)))
HELPER(bool, has_section_root, (unsigned long pfn), return __pfn_to_section(pfn))
HELPER(bool, pfn_is_online, (unsigned long pfn), return pfn_to_online_page(pfn))
HELPER(struct page *, pfn_to_page, (unsigned long pfn), return pfn_to_page(pfn))
HELPER(void *, pfn_to_virt, (unsigned long pfn), return __va(PFN_PHYS(pfn)))
HELPER(unsigned long, init_task_pfn, (void), return PHYS_PFN(__pa_symbol(&init_task)))
HELPER(int, region_intersects, (unsigned long long start, unsigned long size, unsigned long flags, unsigned long kind), return region_intersects(start, size, flags, kind))
HELPER(int, region_is_soft_reserved, (unsigned long long start, unsigned long size), return region_intersects_soft_reserve(start, size))
HELPER(unsigned long long, pluggable_start, (void), return mhp_get_pluggable_range(true).start)
HELPER(unsigned long long, pluggable_last, (void), return min(mhp_get_pluggable_range(true).end, iomem_resource.end))
HELPER(int, plain_page_count, (unsigned long pfn), struct page *page = pfn_to_online_page(pfn); return !page || PageReserved(page) || PageCompound(page) || page_has_type(page) ? 0 : page_ref_count(page))

/* Zones and pagemaps. */
HELPER(unsigned int, zone_idx, (LiveZone zone), return zone_idx(zone))
HELPER(int, zone_to_nid, (LiveZone zone), return zone_to_nid(zone))
HELPER(unsigned long, zone_start, (LiveZone zone), return zone->zone_start_pfn)
HELPER(unsigned long, zone_end, (LiveZone zone), return zone_end_pfn(zone))
HELPER(unsigned long, zone_page_state, (LiveZone zone, unsigned int item), return item < NR_VM_ZONE_STAT_ITEMS ? zone_page_state(zone, item) : 0)
HELPER(unsigned long, zone_cma_pages, (LiveZone zone), return zone_cma_pages(zone))
HELPER(unsigned long, zone_reserve, (LiveZone zone), return high_wmark_pages(zone) + zone->lowmem_reserve[ZONE_NORMAL])
HELPER(bool, vmemmap_can_optimize, (LivePgmap pgmap), return vmemmap_can_optimize(pgmap_altmap(pgmap), pgmap))
HELPER(unsigned long, pgmap_free_function, (LivePgmap pgmap), return pgmap->ops ? (unsigned long)pgmap->ops->folio_free : 0)

/* DAX files. */
HELPER(LiveInode, fault_inode, (LiveFault fault), return fault->vma->vm_file->f_mapping->host)
HELPER(unsigned long, fault_index, (LiveFault fault), return fault->pgoff)
HELPER(LiveSuper, inode_super, (LiveInode inode), return inode->i_sb)
HELPER(bool, super_trylock, (LiveSuper sb), return down_read_trylock(&sb->s_umount))
HELPER(bool, super_is_frozen, (LiveSuper sb), return sb->s_writers.frozen != SB_UNFROZEN)
HELPER(bool, super_is_active, (LiveSuper sb), return sb->s_flags & SB_ACTIVE)
HELPER(bool, inode_is_deleted, (LiveInode inode), return !inode->i_nlink)
HELPER(bool, has_dax_entries, (LiveInode inode), return IS_DAX(inode) && S_ISREG(inode->i_mode) && !mapping_empty(&inode->i_data))
HELPER(unsigned long, find_entry, (LiveInode inode, Cursor index, unsigned long last), return (unsigned long)xa_find(&inode->i_mapping->i_pages, index, last, XA_PRESENT))
HELPER(bool, has_dirty_entry, (LiveInode inode, unsigned long first, unsigned long last), unsigned long again = first; return xa_find(&inode->i_mapping->i_pages, &first, last, PAGECACHE_TAG_DIRTY) || xa_find(&inode->i_mapping->i_pages, &again, last, PAGECACHE_TAG_TOWRITE))
HELPER(int, write_back, (LiveInode inode, long long first, long long last), return filemap_fdatawrite_range(inode->i_mapping, first, last))
HELPER(void, unmap_file, (LiveInode inode, unsigned long first, unsigned long pages), unmap_mapping_pages(inode->i_mapping, first, pages, false))

/* The number of the calling task's memory cgroup, or 0 for the root; and a new reference by number, or NULL if kernel memory is not charged. */
#ifdef CONFIG_MEMCG
HELPER(unsigned long long, memory_cgroup, (void), guard(preempt)(); struct cgroup_subsys_state *css = task_css_check(current, memory_cgrp_id, true); return css->parent && cgroup_subsys_on_dfl(memory_cgrp_subsys) ? cgroup_id(css->cgroup) : 0)
HELPER(struct mem_cgroup *, get_memory_cgroup, (unsigned long long id), struct cgroup *cgroup = memcg_kmem_online() ? cgroup_get_from_id(id) : ERR_PTR(-ENOENT); struct cgroup_subsys_state *css; if (IS_ERR(cgroup)) return NULL; css = cgroup_get_e_css(cgroup, &memory_cgrp_subsys); cgroup_put(cgroup); return mem_cgroup_from_css(css))
HELPER(void, forget_memory_high, (void), current->memcg_nr_pages_over_high = 0)
#else
HELPER(unsigned long long, memory_cgroup, (void), return 0)
HELPER(struct mem_cgroup *, get_memory_cgroup, (unsigned long long id), return NULL)
HELPER(void, forget_memory_high, (void), return)
#endif

/* These return a new object or reference, or NULL. next_mm moves its cursor on, and to 0 at the end. */
HELPER(struct page *, alloc_pages, (int node, unsigned int flags, unsigned int order), return alloc_pages_node(node >= 0 && node < nr_node_ids ? node : NUMA_NO_NODE, flags, order))
HELPER(struct page *, alloc_page_nolock, (int node), return alloc_pages_nolock(0, node >= 0 && node < nr_node_ids ? node : NUMA_NO_NODE, 0))
HELPER(struct workqueue_struct *, alloc_workqueue, (void), return alloc_workqueue("pageinit", WQ_PERCPU | WQ_CPU_INTENSIVE, 0))
HELPER(struct mm_struct *, next_mm, (Cursor number), guard(rcu)(); struct pid *pid = find_ge_pid(*number, &init_pid_ns); struct task_struct *task = pid_task(pid, PIDTYPE_PID); *number = pid ? pid_nr(pid) + 1 : 0; return task ? get_task_mm(task) : NULL)
HELPER(struct shrinker *, alloc_shrinker, (void), return shrinker_alloc(0, "pageinit"))
HELPER(FoundPgmap, get_dev_pagemap, (unsigned long pfn), return get_dev_pagemap(pfn))

/* The values of page table entries. */
HELPER(unsigned long, make_pte, (unsigned long pfn), return pfn_pte(pfn, PAGE_KERNEL).pte)
HELPER(unsigned long, make_read_only_pte, (unsigned long pfn), return pfn_pte(pfn, PAGE_KERNEL_RO).pte)
HELPER(bool, pte_present, (unsigned long entry), return pte_present((pte_t){ entry }))
HELPER(bool, pte_write, (unsigned long entry), return pte_write((pte_t){ entry }))
HELPER(unsigned long, pte_pfn, (unsigned long entry), return pte_pfn((pte_t){ entry }))
HELPER(bool, pmd_leaf, (unsigned long entry), return pmd_leaf((pmd_t){ entry }))
HELPER(bool, pmd_write, (unsigned long entry), return pmd_write((pmd_t){ entry }))
HELPER(unsigned long, pmd_pfn, (unsigned long entry), return pmd_pfn((pmd_t){ entry }))
HELPER(unsigned long, make_invalid_pmd, (unsigned long entry), return pmd_mkinvalid((pmd_t){ entry }).pmd)

#ifdef CONFIG_X86_64
HELPER(unsigned long, make_frozen_pte, (unsigned long pfn), return pfn_pte(pfn, PAGE_NONE).pte)
HELPER(unsigned long, make_huge_pmd, (unsigned long pfn), return pfn_pmd(pfn, PAGE_KERNEL_LARGE).pmd)
HELPER(unsigned long, make_table_pmd, (unsigned long pfn), return __pmd(PFN_PHYS(pfn) | _PAGE_TABLE).pmd)
HELPER(unsigned int, cpu_cache, (unsigned int cpu), return cpu_data(SOME_CPU(cpu)).topo.llc_id)
HELPER(unsigned int, cache_kib, (void), return boot_cpu_data.x86_cache_size)
HELPER(bool, cpu_has, (unsigned int feature, unsigned long state), return feature < NCAPINTS * 32 && boot_cpu_has(feature) && cpu_has_xfeatures(state, NULL))
HELPER(bool, in_guest, (void), return boot_cpu_has(X86_FEATURE_HYPERVISOR))
#else
/* PAGE_NONE sets bits that are part of the address under LPA2. */
HELPER(unsigned long, make_frozen_pte, (unsigned long pfn), return pte_mkinvalid(pfn_pte(pfn, PAGE_KERNEL)).pte)
HELPER(unsigned long, make_huge_pmd, (unsigned long pfn), return pfn_pmd(pfn, mk_pmd_sect_prot(PAGE_KERNEL)).pmd)
HELPER(unsigned long, make_table_pmd, (unsigned long pfn), return __phys_to_pmd_val(PFN_PHYS(pfn)) | PMD_TYPE_TABLE | PMD_TABLE_AF | PMD_TABLE_UXN)
HELPER(void, flush_tlb_all, (void), flush_tlb_all())
HELPER(bool, esr_is_missing_page, (unsigned long esr), return ESR_ELx_EC(esr) == ESR_ELx_EC_DABT_CUR && esr_fsc_is_translation_fault(esr))
HELPER(bool, esr_is_forbidden, (unsigned long esr), return ESR_ELx_EC(esr) == ESR_ELx_EC_DABT_CUR && esr_fsc_is_permission_fault(esr))
HELPER(unsigned int, cpu_cache, (unsigned int cpu), return cpumask_first(topology_llc_cpumask(SOME_CPU(cpu))))
HELPER(unsigned int, cache_kib, (void), return 0)
HELPER(bool, kernel_fpu_available, (void), return kernel_fpu_available())
HELPER(bool, in_guest, (void), return of_machine_is_compatible("linux,dummy-virt") || dmi_match(DMI_SYS_VENDOR, "QEMU"))
#endif
