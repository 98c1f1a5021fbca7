# SPDX-License-Identifier: GPL-2.0

obj-m := pageinit.o
pageinit-y := src/pageinit.o src/sys/shim.o src/sys/enter.o

# Where the Rust sources find the two files generated below.
export PAGEINIT_GENERATED := $(abspath $(obj))/src/sys

$(obj)/src/pageinit.o: $(obj)/src/sys/shim_generated.rs $(obj)/src/sys/constants_generated.rs

targets += src/sys/shim_generated.rs src/sys/constants.s src/sys/constants_generated.rs

# shim.h needs no kernel header, so bindgen needs none of the kernel's flags.
quiet_cmd_shim = BINDGEN $@
      cmd_shim = mkdir -p $(@D); $(BINDGEN) $< -o $@ --use-core --ctypes-prefix kernel::ffi \
	--no-layout-tests --no-doc-comments --with-derive-default -- -std=gnu11

$(obj)/src/sys/shim_generated.rs: $(src)/src/sys/shim.h FORCE
	$(call if_changed,shim)

# The compiler evaluates each DEFINE() against this kernel's headers and leaves
# it in the assembly as "->NAME value".
quiet_cmd_constants = GEN     $@
      cmd_constants = sed -nE \
	's/.*"->([A-Z0-9_]+) [^-0-9]?(-?[0-9]+) .*/pub(crate) const \1: u64 = bits(\2);/p' $< > $@

$(obj)/src/sys/constants_generated.rs: $(obj)/src/sys/constants.s FORCE
	$(call if_changed,constants)
