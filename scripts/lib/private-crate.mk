# SPDX-License-Identifier: GPL-2.0
#
# One more goal for the kernel's top Makefile: its Rust, and nothing else. Every make below reads
# this too, so the name has a dot, which keeps it from being their default.

# Each function gets a section, so that the module keeps only those that it uses. objtool runs on
# what is left. The helpers are compiled as for a module, and nobody traces them.
private_flags = CONFIG_OBJTOOL= \
	RUSTFLAGS_KERNEL='-Zfunction-sections=y -Cdebuginfo=0' \
	KBUILD_CFLAGS_KERNEL='$(KBUILD_CFLAGS_MODULE) -ffunction-sections -fdata-sections -g0' \
	KBUILD_CFLAGS='$(call escsq,$(filter-out $(CC_FLAGS_FTRACE),$(KBUILD_CFLAGS)))'

# The top Makefile may first only start itself again. $(build) is empty there.
.private-crate:
	$(if $(build),$(if $(CONFIG_X86_64),$(MAKE) $(build)=scripts scripts/target.json))
	+$(if $(build),$(MAKE) $(build)=rust $(private_flags) rust/kernel.o rust/helpers/helpers.o)
	$(if $(build),$(OBJCOPY) --redefine-sym _printk=pageinit_printk rust/kernel.o)
