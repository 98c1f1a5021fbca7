// SPDX-License-Identifier: GPL-2.0

/* Defines the helpers that shim.h lists. */

#include <linux/cpu.h>
#include <linux/dmi.h>
#include <linux/fpu.h>
#include <linux/freezer.h>
#include <linux/ftrace.h>
#include <linux/hugetlb.h>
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
#include <linux/suspend.h>
#include <linux/utsname.h>
#include <linux/workqueue.h>
#include <uapi/linux/sched/types.h>
#include <asm/pgalloc.h>

#define HELPER(type, name, parameters, ...) \
	type pageinit_##name parameters;    \
	type pageinit_##name parameters { __VA_ARGS__; }

#include "shim.h"
