// SPDX-License-Identifier: GPL-2.0

/* Defines the helpers that queries.h and shim.h list. */

#include <linux/cpu.h>
#include <linux/dax.h>
#include <linux/delay.h>
#include <linux/dmi.h>
#include <linux/fpu.h>
#include <linux/freezer.h>
#include <linux/ftrace.h>
#include <linux/hugetlb.h>
#include <linux/irq_work.h>
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/of.h>
#include <linux/oom.h>
#include <linux/page_ref.h>
#include <linux/pgtable.h>
#include <linux/pid_namespace.h>
#include <linux/platform_device.h>
#include <linux/sched/isolation.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/security.h>
#include <linux/stacktrace.h>
#include <linux/suspend.h>
#include <linux/swap.h>
#include <linux/utsname.h>
#include <linux/workqueue.h>
#include <uapi/linux/sched/types.h>
#include <xen/xen.h>
#include <asm/pgalloc.h>
#include <asm/tlbflush.h>

#ifdef CONFIG_X86_64
/* init_mm is not exported, but every address space has the kernel's half. */
#define KERNEL_PGD __va(read_cr3_pa())
#define ENTRY_IS_VALID _PAGE_PRESENT
#else
#include <asm/daifflags.h>
#define KERNEL_PGD __va(read_sysreg(ttbr1_el1) & GENMASK(47, PAGE_SHIFT))
#define ENTRY_IS_VALID PTE_VALID
#endif

#define HELPER(type, name, parameters, ...) \
	type pageinit_##name parameters;    \
	type pageinit_##name parameters { __VA_ARGS__; }

#include "queries.h"
#include "shim.h"
