// SPDX-License-Identifier: GPL-2.0

/*
 * The kernel's macros and inline functions that Rust needs, as functions. Kbuild
 * declares each one whose name begins with pageinit_ for Rust, as unsafe.
 */

#include <linux/blkdev.h>
#include <linux/cpu.h>
#include <linux/cpuset.h>
#include <linux/dax.h>
#include <linux/debugfs.h>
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
#include <linux/module.h>
#include <linux/of.h>
#include <linux/oom.h>
#include <linux/page_ref.h>
#include <linux/pgtable.h>
#include <linux/pid_namespace.h>
#include <linux/platform_device.h>
#include <linux/rmap.h>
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
#include <linux/writeback.h>
#include <uapi/linux/sched/types.h>
#include <xen/xen.h>
#include <asm/pgalloc.h>
#include <asm/tlbflush.h>

#include "../compat/backports.h"
#include "tasks.c"
#include "cpu.c"
#include "memory.c"
#include "tables.c"

/* parts.sh leaves out each of these that does not fit the kernel, and its feature is refused. */
#ifndef LACKS_FTRACE
#include "ftrace.c"
#endif
#ifndef LACKS_ENTRIES
#include "entries.c"
#endif
#ifndef LACKS_RECLAIM
#include "reclaim.c"
#endif
#ifndef LACKS_CGROUPS
#include "cgroups.c"
#endif
#ifndef LACKS_DAX
#include "dax.c"
#endif
#ifndef LACKS_BENCH
#include "bench.c"
#endif
#include "lacking_generated.h"
