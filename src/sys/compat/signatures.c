// SPDX-License-Identifier: GPL-2.0

/*
 * signatures.sh reads the errors that this file causes. Each assertion fails if the
 * row equals the kernel's declaration, so a function that is not declared at all,
 * or any other error, can never pass for a match.
 */

#include <linux/dax.h>
#include <linux/fs.h>
#include <linux/ftrace.h>
#include <linux/iommu.h>
#include <linux/kallsyms.h>
#include <linux/memcontrol.h>
#include <linux/memory_hotplug.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/oom.h>
#include <linux/page-isolation.h>

struct dev_dax;

#include PRIVATE_DECLARATIONS

#define FUNCTION(ours, name, type, ...) \
	_Static_assert(!__builtin_types_compatible_p(typeof(name), type(__VA_ARGS__)), \
		       "matches:" #ours ":");

#include "functions.h"
