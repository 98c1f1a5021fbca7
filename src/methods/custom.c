// SPDX-License-Identifier: GPL-2.0

/* Method custom: the C file that PAGEINIT_CUSTOM= names, compiled as part of the module. */

#include <linux/mm.h>
#include <linux/prefetch.h>
#include <linux/string.h>

void pageinit_copy(struct page *to, const struct page *template, unsigned long count);
bool pageinit_has_copy(void);

bool pageinit_has_copy(void) { return __is_defined(HAS_CUSTOM); }

#ifdef HAS_CUSTOM
#include CUSTOM
#else
void pageinit_copy(struct page *to, const struct page *template, unsigned long count) {}
#endif
