/* SPDX-License-Identifier: GPL-2.0 */

/*
 * What bindgen reads, in front of the first lines of the helpers. It needs no
 * header of the kernel, since the kernel crate has the types.
 */

#define bool _Bool

struct address_space;
struct completion;
struct dax_device;
struct dentry;
struct dev_dax;
struct dev_pagemap;
struct device;
struct file_operations;
struct folio;
struct ftrace_ops;
struct ftrace_regs;
struct inode;
struct iomap_ops;
struct irq_work;
struct mem_cgroup;
struct mm_struct;
struct notifier_block;
struct oom_control;
struct page;
struct page_vma_mapped_walk;
struct pt_regs;
struct rb_root_cached;
struct shrinker;
struct super_block;
struct task_struct;
struct vm_area_struct;
struct vm_fault;
struct vmem_altmap;
struct work_struct;
struct workqueue_struct;
struct zone;

#define FUNCTION(ours, name, type, ...) typedef type (*pageinit_##ours)(__VA_ARGS__);
#define pfn_t unsigned long
#include "functions_generated.h"

/* custom.c and parameters.c define these. */
extern char *pageinit_max_ram, *pageinit_device, *pageinit_driver;
void pageinit_copy(struct page *to, const struct page *template, unsigned long count);
bool pageinit_has_copy(void);
unsigned int pageinit_hook_threads(void);
unsigned int pageinit_bare_metal(void);
unsigned int pageinit_untried(void);
unsigned int pageinit_fault(void);
bool pageinit_adopt(void);
