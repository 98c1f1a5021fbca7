// SPDX-License-Identifier: GPL-2.0

/*
 * A method for `pageinit bench --custom examples/prefetch.c`.
 *
 * It must copy *template to each of count struct pages, and write nothing else.
 * It may not sleep. linux/mm.h, linux/prefetch.h and linux/string.h are included.
 */

/* How many struct pages ahead of the stores their lines are asked for. */
#define AHEAD 16

void pageinit_copy(struct page *to, const struct page *template, unsigned long count)
{
	const struct page value = *template;

	for (unsigned long i = 0; i < count; i++) {
		prefetchw(to + i + AHEAD);
		to[i] = value;
	}
}
