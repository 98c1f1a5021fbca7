/* SPDX-License-Identifier: GPL-2.0 */

/*
 * Every function that the module redirects, or calls without its being exported:
 * our name for it, the kernel's name, its type and its parameters.
 *
 * probe.sh compares each row with the kernel's own declaration. A function has a row
 * for each signature that we know. If none matches, it is neither redirected nor called.
 */

FUNCTION(InitZoneDevice, memmap_init_zone_device, void,
	 struct zone *, unsigned long, unsigned long, struct dev_pagemap *)
FUNCTION(DevmMemremap, devm_memremap_pages, void *, struct device *, struct dev_pagemap *)
FUNCTION(MemremapPages, memremap_pages, void *, struct dev_pagemap *, int)
FUNCTION(PopulateSection, __populate_section_memmap, struct page *,
	 unsigned long, unsigned long, int, struct vmem_altmap *, struct dev_pagemap *)
FUNCTION(PopulateSection, __populate_section_memmap, struct page *,
	 unsigned long, unsigned long, int, struct vmem_altmap *)
FUNCTION(MoveToZone, move_pfn_range_to_zone, void,
	 struct zone *, unsigned long, unsigned long, struct vmem_altmap *, int, _Bool)
FUNCTION(MoveToZone, move_pfn_range_to_zone, void,
	 struct zone *, unsigned long, unsigned long, struct vmem_altmap *, int)
FUNCTION(RemoveSection, sparse_remove_section, void,
	 unsigned long, unsigned long, struct vmem_altmap *, struct dev_pagemap *)
FUNCTION(RemoveSection, sparse_remove_section, void,
	 unsigned long, unsigned long, struct vmem_altmap *)
#ifdef CONFIG_X86_64
FUNCTION(KernelFault, page_fault_oops, void, struct pt_regs *, unsigned long, unsigned long)
#else
FUNCTION(KernelFault, __do_kernel_fault, void, unsigned long, unsigned long, struct pt_regs *)
#endif
FUNCTION(InitPoison, page_init_poison, void, struct page *, unsigned long)
FUNCTION(MemoryFailure, memory_failure, int, unsigned long, int)
FUNCTION(PgoffToPhys, dax_pgoff_to_phys, unsigned long long,
	 struct dev_dax *, unsigned long, unsigned long)
FUNCTION(DaxReadUnlock, dax_read_unlock, void, int)
FUNCTION(DirectAccess, dax_direct_access, long,
	 struct dax_device *, unsigned long, long, unsigned int, void **, unsigned long *)
FUNCTION(DirectAccess, dax_direct_access, long,
	 struct dax_device *, unsigned long, long, unsigned int, void **, pfn_t *)
FUNCTION(FileFault, dax_iomap_fault, unsigned int,
	 struct vm_fault *, unsigned int, unsigned long *, int *, const struct iomap_ops *)
FUNCTION(FileFault, dax_iomap_fault, unsigned int,
	 struct vm_fault *, unsigned int, pfn_t *, int *, const struct iomap_ops *)
FUNCTION(SyncFault, dax_finish_sync_fault, unsigned int,
	 struct vm_fault *, unsigned int, unsigned long)
FUNCTION(SyncFault, dax_finish_sync_fault, unsigned int, struct vm_fault *, unsigned int, pfn_t)
FUNCTION(TruncateFinal, truncate_inode_pages_final, void, struct address_space *)
FUNCTION(OutOfMemory, out_of_memory, _Bool, struct oom_control *)
FUNCTION(IsolateRange, start_isolate_page_range, int, unsigned long, unsigned long, unsigned int)
FUNCTION(IsolateRange, start_isolate_page_range, int,
	 unsigned long, unsigned long, int, int, unsigned int)
FUNCTION(EvictInodes, evict_inodes, void, struct super_block *)

/* These are only called. */
FUNCTION(LookupName, kallsyms_lookup_name, unsigned long, const char *)
FUNCTION(FtraceLocation, ftrace_location, unsigned long, unsigned long)
FUNCTION(IterateSupers, iterate_supers, void, void (*)(struct super_block *, void *), void *)
FUNCTION(InvalidateSva, iommu_sva_invalidate_kva_range, void, unsigned long, unsigned long)
FUNCTION(DrainAllPages, drain_all_pages, void, struct zone *)
FUNCTION(ChargePage, __memcg_kmem_charge_page, int, struct page *, unsigned int, int)
FUNCTION(FirstVma, vma_interval_tree_iter_first, struct vm_area_struct *,
	 struct rb_root_cached *, unsigned long, unsigned long)
FUNCTION(NextVma, vma_interval_tree_iter_next, struct vm_area_struct *,
	 struct vm_area_struct *, unsigned long, unsigned long)
FUNCTION(WalkVma, page_vma_mapped_walk, _Bool, struct page_vma_mapped_walk *)
