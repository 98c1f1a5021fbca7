# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Turns the name of a kernel into these variables:
#
#   ARCH RELEASE COMMIT   what it is
#   CONFIG IMAGE          its .config and its boot image
#   KDIR                  the directory that modules build against
#   HEADERS               Debian's headers, if KDIR is generated from them
#   MODULE_DIR            its installed modules, or empty if they lie in KDIR
#
# shellcheck disable=SC2034 # The scripts that load this file read them.

HEADERS='' MODULE_DIR='' COMMIT='' IMAGE=''
# What a build against installed headers needs. The DKMS package depends on these.
MODULE_PACKAGES=(rustc rust-src bindgen bc bison flex pahole python3-minimal xz-utils)
SMALL_FRAGMENTS=(guest x86_64 module pmem devdax dax-mmap pr-debug hook small)

# kernel_select ARCH|any stock|stock:VERSION|debug|debug:VERSION|next|DIR
kernel_select() {
	ARCH=${1/any/$(host_arch)}
	case $2 in
	stock) stock_select ;;
	stock:*16k) [ "$1" != any ] || ARCH=arm64 ;;&
	stock:?*) stock_select "${2#stock:}" ;;
	debug) debug_select ;;
	debug:?*) debug_select "${2#debug:}" ;;
	next) next_select ;;
	*)
		directory_select "$2"
		[ "$1" = any ] || [ "$1" = "$ARCH" ] || refuse "$2 is a kernel for $ARCH, not for $1"
		;;
	esac
}

# debug_select [VERSION]: the sanitizer kernel is built from that stock kernel's source. The older
# ones are smaller, and without Rust as their users have them. The others get a patch for tests.
debug_select() {
	stock_select "${1:-}"
	case $RELEASE in
	6.*) built_select debug '' debug linux-7.2 LLVM=1 ;;
	7.2.*) built_select debug node-tails debug rust debug-suite linux-7.2 LLVM=1 ;;
	*) built_select debug node-tails debug rust debug-suite LLVM=1 ;;
	esac
}

# Linux 7.3 without Rust, and with what 7.4 and 7.5 change for us.
next_select() {
	stock_select 7.3
	built_select next 'node-tails next' next
}

# built_select NAME PATCHES FRAGMENT... [VARIABLE=VALUE...]: a small kernel from the selected one's source.
built_select() {
	[ "$ARCH" = x86_64 ] || refuse "the $1 kernel is for x86_64; give an arm64 one as --kernel DIR"
	local version=${RELEASE%%+*} commit=$COMMIT key word patches=''
	local dir=$CACHE/kernels/$1-$version
	local -a words=("${SMALL_FRAGMENTS[@]}" "${@:3}")
	for word in $2; do patches+=$(<"$TOP/qemu/$word.patch")$'\n'; done
	key=$(for word in "${words[@]}"; do
		[[ $word == *=* ]] || grep CONFIG_ "$TOP/qemu/config/$word.config"
	done | LC_ALL=C sort -u | digest)$(printf %s "$patches" | digest)
	refresh "$dir.done" "$key" built_compile "$version" "$dir" "$2" "${words[@]}"
	directory_select "$dir"
	COMMIT=$commit
}

# built_compile VERSION DIR PATCHES FRAGMENT... [VARIABLE=VALUE...]
built_compile() {
	local patch
	local -a variables=()
	say "${2##*/} takes 10 to 20 minutes on two cores, once"
	if [ "${*: -1}" = LLVM=1 ]; then
		tree_add llvm clang lld llvm
		variables=(LLVM=1)
	fi
	source_fetch "$1"
	# Hard links are safe, since patch replaces the files that it changes.
	rm -rf "$2.source"
	cp -al "$CACHE/sources/$1" "$2.source"
	for patch in $3; do
		logged "applying $patch.patch" in_tree patch -d "$2.source" -p1 -i "$TOP/qemu/$patch.patch"
	done
	kernel_configure "$2.source" "$2" "${@:4}"
	kernel_build "$2.source" "$2" "${variables[@]}"
}

directory_select() {
	[ -d "$1" ] || refuse "'$1' is no directory, nor one of stock, stock:VERSION, debug, debug:VERSION and next"
	KDIR=$(cd "$1" && pwd -P)
	CONFIG=$KDIR/.config HEADERS='' MODULE_DIR=''
	[ -e "$CONFIG" ] || refuse "$1 has no .config; name the directory that the kernel was built in (O=)"
	if [ -n "$(config_value X86_64)" ]; then
		ARCH=x86_64 IMAGE=$KDIR/arch/x86/boot/bzImage
	elif [ -n "$(config_value ARM64)" ]; then
		ARCH=arm64 IMAGE=$KDIR/arch/arm64/boot/Image
	else
		refuse "$1 is a kernel for neither x86_64 nor arm64"
	fi
	if [ -e "$KDIR/.kernelvariables" ]; then
		RELEASE=$(sed -n 's/^override KERNELRELEASE = //p' "$KDIR/.kernelvariables")
		HEADERS=$KDIR KDIR=$CACHE/kernels/$RELEASE/build
		MODULE_DIR=/usr/lib/modules/$RELEASE IMAGE=/boot/vmlinuz-$RELEASE
	elif [ -e "$KDIR/include/config/kernel.release" ]; then
		RELEASE=$(<"$KDIR/include/config/kernel.release")
	else
		refuse "$1 is configured but not built; run make there first"
	fi
}

# The commit that a directory's source is at.
kernel_commit() {
	local source=$KDIR
	[ ! -d "$KDIR/source" ] || source=$KDIR/source
	if [ -n "$COMMIT" ]; then
		echo "$COMMIT"
	elif [ -e "$source/.git" ]; then
		git -C "$source" describe --always --dirty --abbrev=12 --exclude '*' 2>/dev/null || true
	fi
}

# kernel_fields TYPE: a line NAME:OFFSET:SIZE for each member, from DWARF or BTF.
kernel_fields() {
	local file
	for file in "${HEADERS:-$KDIR}"/{mm/memremap.o,mm/sparse.o,vmlinux}; do
		{ in_tree pahole --class_name "$1" "$file" 2>/dev/null || true; } |
			sed -nE 's,^[^}]*[ *]([A-Za-z_0-9]+)(\[[0-9]*\])?( __attribute__.*)?; +/\* +([0-9]+) +([0-9]+) \*/$,\1:\4:\5,p' |
			grep . && return
	done
	return 0
}

# kernel_identity: changes when the kernel is rebuilt.
kernel_identity() {
	if [ -n "$HEADERS" ]; then
		echo "$RELEASE"
	else
		stat -c '%n %s %y' "$CONFIG" "$IMAGE" "$KDIR"/{Module.symvers,modules.order,rust/libkernel.rmeta} \
			2>/dev/null | digest || true
	fi
}

# Makes $KDIR ready for a module in C, and sets MAKE_VARIABLES for it.
kernel_prepare() {
	local missing
	! is_awkward "$KDIR" || refuse "Kbuild cannot work in $KDIR: its path has a space or a special character"
	missing=$(grep ^CONFIG_ "$TOP/qemu/config/module.config" | grep -vxFf "$CONFIG" || true)
	[ -z "$missing" ] || refuse "$RELEASE lacks ${missing//$'\n'/ }; see qemu/config/module.config"
	if [ -z "$HEADERS" ]; then
		[ -e "$KDIR/scripts/mod/modpost" ] || refuse "$KDIR is not ready for modules; run make there first"
		toolchain_find "$KDIR"
		return
	elif [[ $HEADERS == "$CACHE"/* ]]; then
		tree_target "$ARCH"
	else
		debian_toolchain
	fi
	toolchain_variables "$(config_value CC_VERSION_TEXT | cut -d' ' -f1)"
	MAKE_VARIABLES+=("KERNELRELEASE=$RELEASE")
	# Without its headers, no symbol's version is known. The kernel loads such a module.
	[ -d "$HEADERS" ] || MAKE_VARIABLES+=(KBUILD_MODPOST_WARN=1)
	step "$KDIR.done" debian_prepare
}

# Installed headers are prepared with this machine's packages, if it has them all.
debian_toolchain() {
	local package
	local -a missing=()
	TOOLS=host
	for package in "${MODULE_PACKAGES[@]}"; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
	done
	[ "${#missing[@]}" != 0 ] || return 0
	say "this machine lacks ${missing[*]}, so the build uses a toolchain in $CACHE"
	TOOLS=tree
	tree_target "$ARCH"
}
