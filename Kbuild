# SPDX-License-Identifier: GPL-2.0

obj-m := pageinit.o
pageinit-y := src/pageinit.o src/sys/shim.o src/sys/enter.o src/sys/custom.o

# PAGEINIT_CUSTOM= is the absolute path of a C file that defines pageinit_copy().
CFLAGS_src/sys/custom.o := $(if $(PAGEINIT_CUSTOM),-DHAS_CUSTOM=1 -DCUSTOM='"$(PAGEINIT_CUSTOM)"')

# Where the Rust sources find the two files generated below.
export PAGEINIT_GENERATED := $(abspath $(obj))/src/sys

$(obj)/src/pageinit.o: $(obj)/src/sys/shim_generated.rs $(obj)/src/sys/constants_generated.rs

targets += src/sys/shim_generated.rs src/sys/constants.s src/sys/constants_generated.rs

# shim.h needs only the configuration, and takes its types from the kernel crate.
quiet_cmd_shim = BINDGEN $@
      cmd_shim = mkdir -p $(@D); $(BINDGEN) $< -o $@ --use-core --ctypes-prefix kernel::ffi \
	--no-doc-comments --allowlist-function 'pageinit_.*' --no-recursive-allowlist \
	-- -std=gnu11 -include $(objtree)/include/generated/autoconf.h

$(obj)/src/sys/shim_generated.rs: $(src)/src/sys/shim.h $(objtree)/include/generated/autoconf.h FORCE
	$(call if_changed,shim)

# Only `slow` needs the fields of struct page, so one that is renamed costs only that method.
quiet_cmd_fields = CC      $@
      cmd_fields = mkdir -p $(@D); $(call compile_constants) || $(call compile_constants,-DWITHOUT_FIELDS)
compile_constants = $(CC) $(filter-out $(DEBUG_CFLAGS) $(CC_FLAGS_LTO),$(c_flags)) $1 -S -o $@ $<

$(obj)/src/sys/constants.s: $(src)/src/sys/constants.c FORCE
	$(call if_changed_dep,fields)

# The compiler evaluates each DEFINE() against this kernel's headers and leaves
# it in the assembly as "->NAME value".
quiet_cmd_constants = GEN     $@
      cmd_constants = sed -nE \
	's/.*"->([A-Z0-9_]+) [^-0-9]?(-?[0-9]+) .*/pub(crate) const \1: u64 = bits(\2);/p' $< > $@

$(obj)/src/sys/constants_generated.rs: $(obj)/src/sys/constants.s FORCE
	$(call if_changed,constants)
