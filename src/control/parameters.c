// SPDX-License-Identifier: GPL-2.0

/*
 * The module's parameters. Those of the kernel crate do not show in sysfs, take no
 * strings, and refuse a second value.
 */

#include <linux/module.h>

/* Each kernel crate has another key for this. */
MODULE_AUTHOR("The pageinit contributors");

#define NUMBER(name, kind, type, mode, description)             \
	static type name;                                       \
	module_param(name, kind, mode);                         \
	MODULE_PARM_DESC(name, description);                    \
	type pageinit_##name(void);                             \
	type pageinit_##name(void) { return name; }

#define TEXT(name, description)                                 \
	extern char *pageinit_##name;                           \
	char *pageinit_##name = "";                             \
	module_param_named(name, pageinit_##name, charp, 0444); \
	MODULE_PARM_DESC(name, description);

/* parameters.rs defines it. */
extern const struct kernel_param_ops pageinit_hook_operations;

module_param_cb(hook, &pageinit_hook_operations, NULL, 0644);
__MODULE_PARM_TYPE(hook, "string");
MODULE_PARM_DESC(hook, "off (0, the default), observe (2), auto (1), stream (3), lazy (4) or "
		       "overcommit (5)");

NUMBER(hook_threads, uint, unsigned int, 0444,
       "The most threads for one bind; 0 leaves it to the method")
TEXT(device, "Serve only these devices, such as pfn0.0,dax1.0")
TEXT(driver, "With hook=lazy or overcommit, these drivers are lazy too")
TEXT(max_ram, "With hook=overcommit, the most RAM that struct pages keep, such as 64M")
NUMBER(adopt, bool, bool, 0444,
       "With hook=overcommit, take over the ranges that are bound already")
NUMBER(bare_metal, uint, unsigned int, 0444, "1 applies the bare-metal rules in a guest too")
NUMBER(untried, uint, unsigned int, 0444,
       "1 applies the rules for an untested series of Linux on any kernel")
#ifdef PAGEINIT_FAULTS
NUMBER(fault, uint, unsigned int, 0644, "For tests only: the number of a fault to plant")
#endif
