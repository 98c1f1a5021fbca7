/* SPDX-License-Identifier: GPL-2.0 */

/*
 * The kernel's macros and inline functions that Rust needs, one line each: type,
 * name, parameters, body. bindgen reads this file as declarations, for which it
 * needs no kernel header, and shim.c reads it as definitions.
 */

#ifndef HELPER
#define HELPER(type, name, parameters, ...) type pageinit_##name parameters;
#define bool _Bool
struct dax_device; struct dev_dax; struct dev_pagemap; struct device; struct folio;
struct ftrace_regs; struct inode; struct iomap_ops; struct irq_work; struct mem_cgroup; struct mm_struct;
struct notifier_block; struct page; struct pt_regs; struct super_block; struct task_struct;
struct vm_area_struct; struct vm_fault; struct vmem_altmap; struct work_struct;
struct zone;
typedef struct pte_t pte_t;

#define FUNCTION(ours, name, type, ...) typedef type (*pageinit_##ours)(__VA_ARGS__);
#include "../compat/functions.h"

/* custom.c and parameters.c define these. */
void pageinit_copy(struct page *to, const struct page *template, unsigned long count);
extern char *pageinit_max_ram, *pageinit_device, *pageinit_driver;
#endif

/* Tasks and CPUs. */
HELPER(void, preempt_disable, (void), preempt_disable())
HELPER(void, preempt_enable, (void), preempt_enable())
HELPER(unsigned long, local_irq_save, (void), unsigned long flags; local_irq_save(flags); return flags)
HELPER(void, local_irq_restore, (unsigned long flags), local_irq_restore(flags))
HELPER(unsigned long, local_irq_allow, (void), unsigned long flags; local_save_flags(flags); local_irq_enable(); return flags)
HELPER(void, local_irq_put_back, (unsigned long flags), local_irq_disable(); local_irq_restore(flags))
HELPER(void, on_each_cpu, (void (*function)(void *), void *data), on_each_cpu(function, data, 1))
HELPER(void, init_work, (struct work_struct *work, void (*function)(struct work_struct *)), INIT_WORK(work, function))
HELPER(void, init_irq_work, (struct irq_work *work, void (*function)(struct irq_work *)), init_irq_work(work, function))
HELPER(void, kernel_fpu_begin, (void), kernel_fpu_begin())
HELPER(void, kernel_fpu_end, (void), kernel_fpu_end())
HELPER(const char *, release, (void), return init_utsname()->release)
#ifdef CONFIG_STACKTRACE
HELPER(unsigned int, save_stack, (unsigned long *addresses, unsigned int count), return stack_trace_save(addresses, count, 0))
#else
HELPER(unsigned int, save_stack, (unsigned long *addresses, unsigned int count), return 0)
#endif

/* This module. */
HELPER(void, module_put, (void), module_put(THIS_MODULE))
HELPER(void, lock_parameters, (void), kernel_param_lock(THIS_MODULE))
HELPER(void, unlock_parameters, (void), kernel_param_unlock(THIS_MODULE))
HELPER(int, register_notifier, (struct notifier_block *block, bool is_oom), return is_oom ? register_oom_notifier(block) : register_pm_notifier(block))
HELPER(int, unregister_notifier, (struct notifier_block *block, bool is_oom), return is_oom ? unregister_oom_notifier(block) : unregister_pm_notifier(block))

/* Devices. All of them are in the set that the platform bus is in. */
HELPER(const char *, dev_name, (struct device *device), return dev_name(device))
HELPER(const char *, driver_name, (struct device *device), struct device_driver *driver = READ_ONCE(device->driver); return driver ? driver->name : "")
HELPER(void, lock_devices, (void), spin_lock(&platform_bus.kobj.kset->list_lock))
HELPER(void, unlock_devices, (void), spin_unlock(&platform_bus.kobj.kset->list_lock))
HELPER(struct device *, device_after, (struct device *device), struct list_head *all = &platform_bus.kobj.kset->list, *next = device ? device->kobj.entry.next : all->next; return next == all ? NULL : list_entry(next, struct device, kobj.entry))
HELPER(bool, device_has_action, (struct device *device, unsigned long action, void *data), return devm_is_action_added(device, (void *)action, data))

/* Pages and sections. */
HELPER(unsigned long, virt_to_pfn, (void *address), return PHYS_PFN(__pa(address)))
HELPER(void, page_ref_add, (struct page *page, int count), page_ref_add(page, count))
HELPER(bool, is_hugetlb_of_order, (struct folio *folio, unsigned int order), return folio_test_hugetlb(folio) && folio_order(folio) == order)
HELPER(unsigned long *, pageblock_flags, (unsigned long pfn), return __pfn_to_section(pfn)->usage->pageblock_flags)
HELPER(void, put_dev_pagemap, (struct dev_pagemap *pgmap), put_dev_pagemap(pgmap))
HELPER(void, trace_ref_set, (struct page *page, int count), __page_ref_set(page, count))
HELPER(void, memcpy_flushcache, (void *to, const void *from, unsigned long bytes), memcpy_flushcache(to, from, bytes))
#ifdef CONFIG_HUGETLB_PAGE
HELPER(bool, folio_has_hvo, (struct folio *folio), return folio_test_hugetlb_vmemmap_optimized(folio))
#else
HELPER(bool, folio_has_hvo, (struct folio *folio), return false)
#endif

/* Memory cgroups. */
HELPER(struct mem_cgroup *, set_active_memcg, (struct mem_cgroup *memcg), return set_active_memcg(memcg))
HELPER(bool, is_charged, (struct page *page), return PageMemcgKmem(page))
HELPER(void, put_memory_cgroup, (struct mem_cgroup *memcg), mem_cgroup_put(memcg))

/* Page tables. Entries are passed as words. */
HELPER(unsigned long *, pud_entry, (unsigned long address), guard(preempt)(); pgd_t *pgd = pgd_offset_pgd(KERNEL_PGD, address); return pgd_none(*pgd) || p4d_none(*p4d_offset(pgd, address)) ? NULL : (void *)pud_offset(p4d_offset(pgd, address), address))
HELPER(unsigned long *, pmd_entry, (unsigned long *pud, unsigned long address), return pud_none(*(pud_t *)pud) || pud_leaf(*(pud_t *)pud) ? NULL : (void *)pmd_offset((pud_t *)pud, address))
HELPER(pte_t *, mapped_pte, (unsigned long address), pmd_t *pmd = (pmd_t *)pageinit_pmd_entry(pageinit_pud_entry(address), address), entry = pmdp_get(pmd); return pmd_present(entry) && !pmd_leaf(entry) ? pte_offset_kernel(&entry, address) : NULL)
HELPER(struct page *, writable_page, (pte_t *pte), pte_t entry = READ_ONCE(*pte); return pte_val(entry) & ENTRY_IS_VALID && pte_write(entry) ? pte_page(entry) : NULL)
#ifdef CONFIG_X86_64
HELPER(void, set_pte, (unsigned long *pte, unsigned long entry), set_pte((pte_t *)pte, (pte_t){ entry }))
HELPER(void, set_pmd, (unsigned long *pmd, unsigned long entry), set_pmd((pmd_t *)pmd, (pmd_t){ entry }))
HELPER(void, replace_pmd, (unsigned long *pmd, unsigned long entry), set_pmd((pmd_t *)pmd, (pmd_t){ entry }))
HELPER(void, set_pud_table, (unsigned long *pud, unsigned long pfn), set_pud((pud_t *)pud, __pud(PFN_PHYS(pfn) | _PAGE_TABLE)))
#else
HELPER(void, set_pte, (unsigned long *pte, unsigned long entry), WRITE_ONCE(*pte, entry); dsb(ishst); isb())
HELPER(void, set_pmd, (unsigned long *pmd, unsigned long entry), WRITE_ONCE(*pmd, entry); dsb(ishst); isb())
/* Break before make, with even pseudo-NMIs masked. */
HELPER(void, replace_pmd, (unsigned long *pmd, unsigned long entry), unsigned long flags = local_daif_save(); WRITE_ONCE(*pmd, *pmd & ~PTE_VALID); flush_tlb_all(); pageinit_set_pmd(pmd, entry); local_daif_restore(flags))
HELPER(void, set_pud_table, (unsigned long *pud, unsigned long pfn), pageinit_set_pmd(pud, __phys_to_pud_val(PFN_PHYS(pfn)) | PUD_TYPE_TABLE | PUD_TABLE_AF | PUD_TABLE_UXN))
#endif

/* DAX files. */
HELPER(void, super_unlock, (struct super_block *sb), up_read(&sb->s_umount))
HELPER(void, hold_super, (struct super_block *sb), atomic_inc(&sb->s_active))
HELPER(void, lock_inodes, (struct super_block *sb), spin_lock(&sb->s_inode_list_lock))
HELPER(void, unlock_inodes, (struct super_block *sb), spin_unlock(&sb->s_inode_list_lock))
HELPER(struct inode *, inode_after, (struct super_block *sb, struct inode *inode), struct list_head *next = inode ? inode->i_sb_list.next : sb->s_inodes.next; return next == &sb->s_inodes ? NULL : list_entry(next, struct inode, i_sb_list))
HELPER(struct inode *, grab_inode, (struct inode *inode), return inode_state_read_once(inode) & I_NEW ? NULL : igrab(inode))
HELPER(bool, put_inode_unless_last, (struct inode *inode), return atomic_add_unless(&inode->i_count, -1, 1))
HELPER(bool, last_entry_is_busy, (unsigned long pfn), struct folio *folio = pfn_folio(pfn); return (folio->mapping || folio->share <= 1) && folio_ref_count(folio))
HELPER(int, dax_break_layout, (struct inode *inode, long long first, long long last), return dax_break_layout(inode, first, last, NULL))

/* Address spaces. */
HELPER(int, mmap_write_lock_killable, (struct mm_struct *mm), return mmap_write_lock_killable(mm))
HELPER(void, mmap_read_lock, (struct mm_struct *mm), mmap_read_lock(mm))
HELPER(void, mmap_read_unlock, (struct mm_struct *mm), mmap_read_unlock(mm))
HELPER(void, mmap_write_unlock, (struct mm_struct *mm), mmap_write_unlock(mm))
HELPER(struct vm_area_struct *, vma_after, (struct mm_struct *mm, struct vm_area_struct *vma), return find_vma(mm, vma ? vma->vm_end : 0))
HELPER(void, lock_vma_if_dax, (struct vm_area_struct *vma), if (vma_is_dax(vma)) vma_start_write(vma))

#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
HELPER(void, set_instruction_pointer, (struct ftrace_regs *regs, unsigned long ip), ftrace_regs_set_instruction_pointer(regs, ip))
#define ARGUMENT(index) words[index] = ftrace_regs_get_argument(regs, index)
HELPER(void, get_arguments, (struct ftrace_regs *regs, unsigned long *words), ARGUMENT(0); ARGUMENT(1); ARGUMENT(2); ARGUMENT(3); ARGUMENT(4); ARGUMENT(5))
#endif
