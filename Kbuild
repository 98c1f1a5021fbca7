# SPDX-License-Identifier: GPL-2.0

# scripts/add-to-kernel puts this file into a kernel's tree too.
obj-$(if $(KBUILD_EXTMOD),m,$(CONFIG_PAGEINIT)) := pageinit.o
pageinit-y := src/pageinit.o src/sys/c/shim.o src/sys/redirect/enter.o src/methods/custom.o src/control/parameters.o
pageinit-y += $(if $(KBUILD_EXTMOD),,src/sys/redirect/originals.o)

# What differs between kernels is found out here.
include $(src)/src/sys/compat/Makefile

# All that only measures is left out by HOOK_ONLY=1, without debugfs, and in a kernel's tree.
wants-bench := $(filter ym,$(filter 1,$(HOOK_ONLY))$(CONFIG_DEBUG_FS)$(if $(KBUILD_EXTMOD),m))

# Only tests ask for the `fault` parameter, which breaks the kernel on purpose.
ifeq ($(PLANT_FAULTS),1)
rustflags-y += --cfg pageinit_faults
ccflags-y += -DPAGEINIT_FAULTS
endif

# A series of Linux that we have not tested gets no lazy bind, but in tests and with TRUST_KERNEL=1.
ifneq ($(filter 1,$(PLANT_FAULTS) $(TRUST_KERNEL)),)
rustflags-y += --cfg pageinit_trusts_kernel
endif

# Nobody traces the helpers, and each ftrace site costs 50,000 instructions at the load.
ccflags-remove-y := $(CC_FLAGS_FTRACE)

# PAGEINIT_CUSTOM= is the absolute path of a C file that defines pageinit_copy().
CFLAGS_src/methods/custom.o := $(if $(PAGEINIT_CUSTOM),-DHAS_CUSTOM=1 -DCUSTOM='"$(PAGEINIT_CUSTOM)"')

# Where the Rust sources find the files generated below.
export PAGEINIT_GENERATED := $(abspath $(obj))/src/sys

generated := $(foreach name,shim constants,src/sys/$(name)_generated.rs)
targets += $(generated) src/sys/constants.s
$(obj)/src/pageinit.o: $(addprefix $(obj)/,$(generated))

# Rust is the only caller of the helpers, and bindgen reads their definitions' first lines.
CFLAGS_src/sys/c/shim.o := -Wno-missing-prototypes -Wno-missing-declarations

quiet_cmd_shim = BINDGEN $@
      cmd_shim = mkdir -p $(@D); \
	grep -hPzo '(?m)^\w.*\bpageinit_\w+\([^{;]*\)(?=\n\{)' $(filter %.c,$^) | tr '\0' ';' > $@.h; \
	$(BINDGEN) $@.h --use-core --ctypes-prefix kernel::ffi --no-doc-comments \
	--allowlist-item 'pageinit_.*' --no-recursive-allowlist \
	-- -std=gnu11 -I$(@D) -include $(autoconf) -include $< > $@

$(obj)/src/sys/shim_generated.rs: $(src)/src/sys/c/shim.h $(wildcard $(src)/src/sys/c/*.c) \
		$(features) FORCE
	$(call if_changed,shim)

# Only `slow` and reclaim need the fields of struct page, so one that is renamed costs only those.
quiet_cmd_fields = CC      $@
      cmd_fields = mkdir -p $(@D); $(call compile_constants) || $(call compile_constants,-DWITHOUT_FIELDS)
compile_constants = $(CC) $(filter-out $(DEBUG_CFLAGS) $(CC_FLAGS_LTO),$(c_flags)) $1 -S -o $@ $<

$(obj)/src/sys/constants.s: $(src)/src/sys/c/constants.c $(features) FORCE
	$(call if_changed_dep,fields)

# The compiler evaluates each DEFINE() against this kernel's headers and leaves
# it in the assembly as "->NAME value".
quiet_cmd_constants = GEN     $@
      cmd_constants = sed -nE \
	's/.*"->([A-Z0-9_]+) [^-0-9]?(-?[0-9]+) .*/pub(crate) const \1: u64 = bits(\2);/p' $< > $@

$(obj)/src/sys/constants_generated.rs: $(obj)/src/sys/constants.s FORCE
	$(call if_changed,constants)
