/* SPDX-License-Identifier: GPL-2.0 */

/* Joins the sections that are left of a private kernel crate, and keeps the tables about them. */
SECTIONS {
	/DISCARD/ : { *(.export_symbol) *(.modinfo) *(.printk_index) *(__patchable_function_entries) }
	.text 0 : { *(.text .text.*) }
	.rodata 0 : { *(.rodata .rodata.*) }
	.data 0 : { *(.data .data.[!.]* .data..L*) }
	.bss 0 : { *(.bss .bss.[!.]* .bss..L*) }
	__bug_table 0 : { KEEP(*(__bug_table)) }
	__ex_table 0 : { KEEP(*(__ex_table)) }
	__jump_table 0 : { KEEP(*(__jump_table)) }
	.altinstructions 0 : { KEEP(*(.altinstructions)) }
	.smp_locks 0 : { KEEP(*(.smp_locks)) }
	.discard.annotate_insn 0 : { KEEP(*(.discard.annotate_insn)) }
	.discard.ignore_alts 0 : { KEEP(*(.discard.ignore_alts)) }
	.discard.reachable 0 : { KEEP(*(.discard.reachable)) }
	.discard.retpoline_safe 0 : { KEEP(*(.discard.retpoline_safe)) }
	.discard.unreachable 0 : { KEEP(*(.discard.unreachable)) }
}
