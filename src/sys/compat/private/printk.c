// SPDX-License-Identifier: GPL-2.0

/*
 * The kernel crate prints with %pA, by which printk() calls the kernel's own Rust. A private copy
 * of the crate calls this in place of _printk().
 */

#include <linux/kern_levels.h>
#include <linux/minmax.h>
#include <linux/printk.h>
#include <linux/string.h>

char *rust_fmt_argument(char *text, char *end, const void *arguments);
int pageinit_printk(const char *format, ...);

/* The format is a level, perhaps "%s: " for the module's name, and "%pA". */
int pageinit_printk(const char *format, ...)
{
	char plain[] = "..%s%s%.*s", text[640], *end;
	const char *name = "";
	va_list values;

	va_start(values, format);
	if (strstr(format, "%s"))
		name = va_arg(values, const char *);
	end = rust_fmt_argument(text, text + sizeof(text), va_arg(values, const void *));
	va_end(values);
	memcpy(plain, format, sizeof(KERN_INFO) - 1);
	return _printk(plain, name, *name ? ": " : "", (int)min_t(long, end - text, sizeof(text)), text);
}
