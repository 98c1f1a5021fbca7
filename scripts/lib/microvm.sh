# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# A small kernel with pageinit built in, from the stock kernel's source.

# Sets KERNEL to its directory, which is up to date.
microvm_build() {
	local version
	kernel_select x86_64 stock
	version=${RELEASE%%+*}
	KERNEL=$CACHE/kernels/microvm-$version
	refresh "$KERNEL.done" "$(contents "$TOP"/{Kbuild,src,builtin,qemu/config,scripts/add-to-kernel})" \
		microvm_compile "$version"
}

# The same, from the source as it comes, with neither pageinit nor Rust.
microvm_build_plain() {
	local version
	kernel_select x86_64 stock
	version=${RELEASE%%+*}
	KERNEL=$CACHE/kernels/microvm-plain-$version
	refresh "$KERNEL.done" "$(contents "$TOP/qemu/config")" microvm_compile_plain "$version"
}

microvm_compile_plain() {
	source_fetch "$1"
	kernel_configure "$CACHE/sources/$1" "$KERNEL" guest x86_64 microvm
	logged "building the kernel in $KERNEL" kbuild "$CACHE/sources/$1" O="$KERNEL" -j"$(nproc)" bzImage
}

microvm_compile() {
	source_fetch "$1"
	# Hard links are safe, since add-to-kernel replaces the files that it changes.
	step "$KERNEL.source.done" cp -alT "$CACHE/sources/$1" "$KERNEL.source"
	logged "adding pageinit to its source" "$TOP/scripts/add-to-kernel" "$KERNEL.source"
	kernel_configure "$KERNEL.source" "$KERNEL" guest x86_64 microvm builtin
	logged "building the kernel in $KERNEL" kbuild "$KERNEL.source" O="$KERNEL" -j"$(nproc)" bzImage
}
