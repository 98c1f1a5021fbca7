# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The build tree: Debian 13's toolchain, which is the one that built its kernel.

TREE_PACKAGES=(
	'?essential' bubblewrap make gcc libc6-dev bc bison flex libelf-dev libdw-dev
	libssl-dev openssl pahole kmod cpio xz-utils zstd mawk python3-minimal patch
	rustc rust-src rustfmt rust-clippy cargo bindgen qemu-system-x86 shellcheck
)

# tree_add NAME PACKAGE...: adds a named group of packages to the tree, once.
tree_add() {
	local name=$1
	shift
	step "$TREE/.groups/$name" apt_unpack "$(host_arch)" "$TREE" "$@"
}

tree_setup() {
	tree_add base "${TREE_PACKAGES[@]}"
	step "$TREE/.groups/configured" tree_configure
}

# What the packages' maintainer scripts would have done.
tree_configure() {
	ln -sf gcc "$TREE/usr/bin/cc"
	ln -sf mawk "$TREE/usr/bin/awk"
	ln -sf which.debianutils "$TREE/usr/bin/which"
	mkdir -p "$TREE"/usr/{local,src} "$TREE"/etc/ssl
	touch "$TREE"/etc/{passwd,group,hosts,resolv.conf,nsswitch.conf}
}

# tree_exec COMMAND...: replaces this process by COMMAND, which sees the tree's
# /usr and /etc, and the machine's own files at their usual paths otherwise.
tree_exec() {
	local libs path
	local -a mounts=(--ro-bind "$TREE/usr" /usr --ro-bind "$TREE/etc" /etc)
	for path in /*; do
		case $path in
		/usr | /etc | /lib32 | /libx32) ;;
		/bin | /sbin | /lib | /lib64) mounts+=(--symlink "usr$path" "$path") ;;
		*) [ ! -d "$path" ] || mounts+=(--dev-bind-try "$path" "$path") ;;
		esac
	done
	mounts+=(--tmpfs /usr/src)
	for path in /usr/local /usr/src/* /etc/{passwd,group,hosts,resolv.conf,nsswitch.conf,ssl}; do
		mounts+=(--bind-try "$path" "$path")
	done
	for path in "$TREE"/usr/src/*; do
		mounts+=(--ro-bind "$path" "${path#"$TREE"}")
	done
	libs=$TREE/usr/lib/$(triplet "$(host_arch)")
	# The tree's own bubblewrap runs on any host through the tree's loader.
	exec "$libs"/ld-linux-*.so.? --library-path "$libs" "$TREE/usr/bin/bwrap" \
		"${mounts[@]}" --die-with-parent --chdir "$PWD" \
		--setenv PATH /usr/sbin:/usr/bin --setenv LC_ALL C.UTF-8 \
		--setenv CARGO_HOME "$CACHE/cargo" --setenv PAGEINIT_IN_TREE 1 \
		--unsetenv RUSTUP_TOOLCHAIN --unsetenv RUSTC --unsetenv CARGO \
		--unsetenv MAKEFLAGS --unsetenv MAKELEVEL --unsetenv MFLAGS "$@"
}

in_tree() { (tree_exec "$@"); }
