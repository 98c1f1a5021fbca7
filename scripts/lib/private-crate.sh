# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# A private copy of the kernel crate, for a kernel that has no Rust or had another rustc.
#
# The kernel's own Makefiles build it, and so with the kernel's flags. They run in a tree of links
# to $KDIR, where Kbuild and rustc see CONFIG_RUST and C does not. $KDIR is never written.

# rust_prepare [VARIABLE=VALUE...]: sets RUST_TREE to the directory that the module builds against.
rust_prepare() {
	local version
	kernel_prepare
	RUST_TREE=$KDIR
	[[ " $* " != *' PRIVATE_CRATE=1 '* ]] && has_our_rust && return
	version=$(with_tools "${RUSTC_FOUND:-rustc}" --version)
	RUST_TREE=$CACHE/kernels/$RELEASE/private-$(digest <<<"$KDIR")
	refresh "$RUST_TREE.done" "$version $(kernel_identity) $(digest <"$TOP/scripts/lib/private-crate.mk")" \
		private_crate_build "$version"
}

# Whether the kernel has Rust, from the compiler that the build is going to use.
has_our_rust() {
	[ -n "$(config_value RUST)" ] && [ -n "$(matching "$(config_value RUSTC_VERSION_TEXT)" "${RUSTC_FOUND:-rustc}")" ]
}

# link_tree PATH...: fills $RUST_TREE with links to those files and directories that $KDIR has.
link_tree() {
	local path
	for path; do
		[ -e "$KDIR/$path" ] || continue
		mkdir -p "$RUST_TREE/$(dirname "$path")"
		cp -RsHT "$KDIR/$path" "$RUST_TREE/$path"
	done
}

# private_crate_configure VERSION: gives Kbuild and rustc the options that Kconfig would have.
private_crate_configure() {
	local file major minor patch
	IFS=' .-' read -r _ major minor patch _ <<<"$1"
	for file in include/config/auto.conf include/generated/rustc_cfg; do
		rm -f "$RUST_TREE/$file"
		grep -Ev 'CONFIG_RUST(C?_|=|$)' "$KDIR/$file" >"$RUST_TREE/$file"
	done
	cat >>"$RUST_TREE/include/config/auto.conf" <<-EOT
		CONFIG_RUST=y
		CONFIG_RUST_OVERFLOW_CHECKS=y
		CONFIG_RUSTC_VERSION=$((major * 100000 + minor * 100 + patch))
		CONFIG_PAGEINIT_PRIVATE_CRATE=y
	EOT
	echo --cfg=CONFIG_RUST >>"$RUST_TREE/include/generated/rustc_cfg"
}

private_crate_build() {
	local source=$KDIR
	[ ! -d "$KDIR/source" ] || source=$(cd "$KDIR/source" && pwd -P)
	[ -e "$source/rust/kernel/lib.rs" ] ||
		refuse "$RELEASE has no Rust that we can use, and $source has no rust/ to build it from; name a whole source tree"
	rm -rf "$RUST_TREE"
	# In Debian's headers, objtool starts the program beside it.
	link_tree .config Module.symvers vmlinux include/{config,generated} "arch/$(kbuild_arch "$ARCH")/include/generated" \
		scripts tools/objtool/objtool{,.real-x86} tools/bpf/resolve_btfids/resolve_btfids
	# These are made anew, which must not go through a link.
	rm -f "$RUST_TREE"/scripts/{,.}{target.json,generate_rust_target}{,.cmd}
	ln -s "$source" "$RUST_TREE/source"
	printf 'export KBUILD_OUTPUT = %s\ninclude %s/Makefile\n' "$RUST_TREE" "$source" >"$RUST_TREE/Makefile"
	cp "$TOP/scripts/lib/private-crate.mk" "$RUST_TREE/"
	private_crate_configure "$1"
	logged "building a private kernel crate for $RELEASE (about 2 minutes, once)" \
		kbuild "$RUST_TREE" -j"$(nproc)" "${MAKE_VARIABLES[@]}" may-sync-config= need-compiler=1 \
		--eval "include $RUST_TREE/private-crate.mk" .private-crate
}
