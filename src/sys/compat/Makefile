# SPDX-License-Identifier: GPL-2.0
#
# The part of Kbuild that fits the module to a kernel.

compat := src/sys/compat
autoconf := $(objtree)/include/generated/autoconf.h
features := $(obj)/src/sys/features_generated.h
cfg := $(obj)/src/sys/features_generated.cfg

ccflags-y += -I$(obj)/src/sys
rustflags-y += @$(cfg)
targets += src/sys/features_generated.h

# Clang would take a similar name for one that is missing, and go on.
every-error := -ferror-limit=0 -fno-spell-checking

quiet_cmd_probe = PROBE   $@
      cmd_probe = mkdir -p $(@D); $(call run,probe.sh) $(if $(CONFIG_CC_IS_CLANG),$(every-error)); \
	$(call run,parts.sh); $(if $(wants-bench),grep -q lacks_bench $(cfg) || echo --cfg=pageinit_bench >>$(cfg),:)
run = $(CONFIG_SHELL) $(src)/$(compat)/$1 $(abspath $(@D)) $(CC) $(filter-out -Wp%,$(c_flags))

$(features): $(addprefix $(src)/$(compat)/,probe.sh parts.sh features.c functions.h backports.h) \
		$(wildcard $(src)/src/sys/c/*.c) $(autoconf) FORCE
	$(call if_changed,probe)

$(addprefix $(obj)/,$(pageinit-y)): $(features)

# An older kernel crate reaches the module through the backports. Make must know that before
# probe.sh can run. Headers that come without the crate's source are current.
crate := $(srctree)/rust/kernel
ifeq ($(if $(wildcard $(crate)/lib.rs),$(shell grep -ls 'fn fetch_sub' $(crate)/sync/atomic.rs),current),)
backports := $(compat)/backports/backports.o
backports-metadata := $(obj)/$(compat)/backports/libbackports.rmeta
pageinit-y += $(backports) $(compat)/backports/helpers.o
CFLAGS_$(compat)/backports/helpers.o := -Wno-missing-prototypes -Wno-missing-declarations
RUSTFLAGS_$(backports) := --emit=metadata=$(backports-metadata)
RUSTFLAGS_src/pageinit.o := --extern kernel=$(backports-metadata)
$(obj)/$(backports): $(features)
$(obj)/src/pageinit.o: $(obj)/$(backports)
endif

# scripts/lib/private-crate.sh sets this. The module gets as much of that crate as it refers to.
ifdef CONFIG_PAGEINIT_PRIVATE_CRATE
users := $(addprefix $(obj)/,src/pageinit.o $(backports) $(compat)/private/printk.o)
pageinit-y += $(compat)/private/printk.o $(compat)/private/crate.o
parts := $(filter-out %/build_error.o,$(wildcard $(objtree)/rust/*.o)) $(objtree)/rust/helpers/helpers.o

quiet_cmd_crate = LD      $@
      cmd_crate = $(NM) -u $(users) | sed -n 's/^ *U /--undefined=/p' >$@.roots; \
	$(LD) $(KBUILD_LDFLAGS) -r --gc-sections @$@.roots -T $< -o $@ $(parts) $(cmd_objtool)

$(obj)/$(compat)/private/crate.o: private objtool-args += --link
$(obj)/$(compat)/private/crate.o: $(src)/$(compat)/private/crate.lds $(users) $(parts) FORCE
	$(call if_changed,crate)
endif
