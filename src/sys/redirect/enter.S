/* SPDX-License-Identifier: GPL-2.0 */

/*
 * pageinit_enter(six arguments, address) continues at `address` with those
 * arguments, and the function there returns to our caller.
 *
 * The address lies just past a function's ftrace site, where there is no landing
 * pad. An indirect call to it would be fatal under IBT or BTI; a return is not.
 */

#include <linux/linkage.h>
#ifdef CONFIG_X86_64
#include <asm/unwind_hints.h>
#endif

	.text
SYM_FUNC_START(pageinit_enter)
#ifdef CONFIG_X86_64
	push	8(%rsp)
	UNWIND_HINT_FUNC
	RET
#else
	mov	x16, x6
	ret	x16
#endif
SYM_FUNC_END(pageinit_enter)

#ifdef CONFIG_ARM64
#include <asm/assembler.h>
	emit_aarch64_feature_1_and
#endif
