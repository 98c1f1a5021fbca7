# SPDX-License-Identifier: GPL-2.0
#
# The module's own rules are in Kbuild. The scripts know what is up to date, so
# every target here is phony.

PREFIX ?= /usr/local
MAKEFLAGS += --no-print-directory

RELEASE_DIR := $(or $(CARGO_TARGET_DIR),build/cargo)/$(shell uname -m)-unknown-linux-gnu/release
# Those of Kbuild's variables that were given on the command line.
KBUILD_ARGS := $(foreach v,CC LLVM CROSS_COMPILE RUSTC BINDGEN KCFLAGS KRUSTFLAGS CLIPPY V W PAGEINIT_CUSTOM HOOK_ONLY PLANT_FAULTS PRIVATE_CRATE TRUST_KERNEL,\
	$(if $(filter command,$(origin $v)),'$v=$($v)'))
SHELL_SOURCES := $(filter-out scripts/lib,$(wildcard scripts/* scripts/lib/*.sh)) qemu/init .ci/run tests/standin/build \
	$(wildcard src/sys/compat/*.sh packaging/*.sh packaging/deb/p* benchmarks/*.sh tests/packaging/*.sh)
LOOSE_RUST := $(wildcard src/*.rs) src/sys/compat/backports/backports.rs tools/pageinit/rdma/main.rs

.PHONY: all module command programs run native test test-debug try-kernel test-install test-dkms lint \
	rust-analyzer install uninstall modules_install add-to-kernel dist deb clean help runner
.NOTPARALLEL:

all: module $(if $(KDIR),,command programs) ## the module and build/pageinit; with KDIR=, that kernel's module

module:
	@scripts/module build $(KBUILD_ARGS)

command:
	@$(if $V,,scripts/step 'building the command') scripts/cargo build --release -p pageinit
	@mkdir -p build
	@cmp -s $(RELEASE_DIR)/pageinit build/pageinit || \
		{ cp $(RELEASE_DIR)/pageinit build/pageinit.$$$$ && mv build/pageinit.$$$$ build/pageinit; }

programs:
	@scripts/guest programs any >/dev/null

run: command ## set up, build, boot a guest and measure; ARGS= passes options
	@build/pageinit bench $(ARGS)

native: ## the module's fill code on this CPU; needs only cargo
	@scripts/native $(ARGS)

runner: all
	@scripts/cargo build --release -p pageinit-tests

test: runner ## all tests, on the stock kernel; ARGS= filters them
	@$(RELEASE_DIR)/run-tests $(ARGS)

test-debug: runner ## the guest tests and KUnit, on the sanitizer kernel
	@$(RELEASE_DIR)/run-tests --debug $(ARGS)

try-kernel: runner ## say which features are safe on the x86-64 kernel in KERNEL=
	@$(RELEASE_DIR)/run-tests --kernel '$(KERNEL)' $(ARGS)

test-install: ## install from a clone and from the tarball, and run each
	@tests/packaging/install.sh

test-dkms: deb ## install the DKMS package in Debian 13, and boot it; needs root
	@tests/packaging/dkms.sh

lint: ## rustfmt, Clippy and ShellCheck
	scripts/cargo fmt --all --check
	scripts/in-tree rustfmt --edition 2021 --check $(LOOSE_RUST)
	scripts/in-tree shellcheck -x $(SHELL_SOURCES)
	scripts/cargo clippy --release --workspace --all-targets -- -D warnings
	scripts/module lint

rust-analyzer: ## rust-project.json, for editing the module
	@scripts/module rust-analyzer $(KBUILD_ARGS)

# Under sudo, root's own cache is empty: take what make has just built.
ALREADY_BUILT := $(and $(SUDO_USER),$(wildcard build/pageinit),$(wildcard build/*/pageinit-rdma))

install: $(if $(ALREADY_BUILT),,command programs) ## the command, its manual and completions, under PREFIX=
	@packaging/install.sh install '$(DESTDIR)' '$(PREFIX)'

uninstall: ## remove them
	@packaging/install.sh uninstall '$(DESTDIR)' '$(PREFIX)'

modules_install: ## the module, for the kernel in KDIR=
	@scripts/module install $(KBUILD_ARGS)

add-to-kernel: ## add pageinit to the kernel source in KDIR=, as CONFIG_PAGEINIT
	@scripts/add-to-kernel '$(KDIR)'

dist: ## the source tarball, in build/
	@packaging/dist.sh

deb: ## the DKMS package, in build/
	@packaging/deb.sh

clean: ## remove what was built here; the cache stays
	rm -rf build target pageinit.ko rust-project.json

help: ## this list
	@awk -F':.*## ' '/^[a-z_-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile
