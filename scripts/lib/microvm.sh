# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Kernels with pageinit built in, from the selected stock kernel's source.

# microvm_build small|plain|CONFIG: sets KERNEL to the directory of one that is up to date. `plain` is
# the small one with neither pageinit nor Rust.
microvm_build() {
	local version=${RELEASE%%+*} name=$1
	local -a inputs=("$TOP"/qemu/config/{guest,"$ARCH",microvm,microvm-"$ARCH",linux-7.2,builtin}.config)
	if [[ $1 != small && $1 != plain ]]; then
		[ -f "$1" ] || refuse "'$1' is no kernel configuration"
		name=$(digest <"$1")
	fi
	[ "$1" = plain ] || inputs+=("$TOP"/{Kbuild,src,builtin,scripts/add-to-kernel})
	KERNEL=$CACHE/kernels/microvm-$version-$ARCH-$name
	refresh "$KERNEL.done" "$(contents "${inputs[@]}")" microvm_compile "$version" "$1"
}

microvm_compile() {
	local -a fragments=(guest "$ARCH" microvm "microvm-$ARCH") variables=("ARCH=$(kbuild_arch "$ARCH")")
	[ "$ARCH" = "$(host_arch)" ] || variables+=("CROSS_COMPILE=$(triplet "$ARCH")-")
	[[ $1 != 6.* && $1 != 7.2.* ]] || fragments+=(linux-7.2)
	tree_target "$ARCH"
	source_fetch "$1"
	step "$KERNEL.source.done" microvm_copy "$1"
	[ "$2" = plain ] || logged "adding pageinit to its source" "$TOP/scripts/add-to-kernel" "$KERNEL.source"
	case $2 in
	plain) kernel_configure "$KERNEL.source" "$KERNEL" "${fragments[@]}" "${variables[@]}" ;;
	small) kernel_configure "$KERNEL.source" "$KERNEL" "${fragments[@]}" builtin "${variables[@]}" ;;
	*)
		mkdir -p "$KERNEL"
		cat "$2" "$TOP/qemu/config/builtin.config" >"$KERNEL/.config"
		logged "configuring ${KERNEL##*/}" kbuild "$KERNEL.source" O="$KERNEL" "${variables[@]}" olddefconfig
		grep -qx CONFIG_PAGEINIT=y "$KERNEL/.config" ||
			refuse "$2 does not allow CONFIG_PAGEINIT; builtin/Kconfig says what that depends on"
		;;
	esac
	logged "building the kernel in $KERNEL" kbuild "$KERNEL.source" O="$KERNEL" -j"$(nproc)" "${variables[@]}" \
		"$([ "$ARCH" = arm64 ] && echo Image || echo bzImage)"
}

# Hard links are safe, since patch and add-to-kernel replace the files that they change.
microvm_copy() {
	rm -rf "$KERNEL.source"
	cp -alT "$CACHE/sources/$1" "$KERNEL.source"
	[ "$ARCH-$1" != arm64-6.18.15 ] ||
		logged "mending its DAX" in_tree patch -d "$KERNEL.source" -p1 -i "$TOP/qemu/dax-empty-entry.patch"
}
