# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Debian's own kernels, and the Rust metadata that their headers lack.

# The series that `stock` may choose from.
SUPPORTED='7\.[23]'

# stock_releases ''|-16k: the archive's kernels for $ARCH that have every part, newest first.
stock_releases() {
	local names release
	apt_refresh "$ARCH"
	names=$(apt_as "$ARCH" apt-cache pkgnames linux-)
	sed -n "s/^linux-headers-\\([0-9.]*+deb[0-9]*-$(debian_arch "$ARCH")$1\\)\$/\\1/p" <<<"$names" | sort -rV |
		while read -r release; do
			! stock_packages "$release" | grep -qvxFf <(echo "$names") || continue
			apt_as "$ARCH" apt-cache show "linux-source-${release%.*}=$(stock_version "$release")" 2>/dev/null |
				grep '^Filename' >/dev/null || continue
			echo "$release"
		done
}

# Kernels that Debian has replaced keep only their image and their source package.
leftover_releases() {
	local release
	apt_as "$ARCH" apt-cache pkgnames linux-image- |
		sed -n "s/^linux-image-\\([0-9.]*+deb[0-9]*-$(debian_arch "$ARCH")$1\\)\$/\\1/p" | sort -rV |
		while read -r release; do
			[ -z "$(source_package "${release%%+*}")" ] || echo "$release"
		done
}

stock_packages() {
	case $1 in
	6.*) printf '%s\n' "linux-headers-$1" "linux-image-$1-unsigned" ;;
	*) printf "linux-%s-$1\\n" headers base binary-unsigned modules ;;
	esac
}

stock_version() { apt_versions "$ARCH" "linux-headers-$1" | sed -n 1p; }

# stock_choose FILE VERSION[-16k]|16k|'': records the newest matching release, for good.
stock_choose() {
	local all pattern=$SUPPORTED version=${2%16k} flavour=''
	[ "$version" = "$2" ] || version=${version%-} flavour=-16k
	[ -z "$version" ] || pattern=${version//./\\.}
	all=$(stock_releases "$flavour")
	if ! grep -q "^${pattern}[.+-]" <<<"$all"; then
		all+=$'\n'$(leftover_releases "$flavour" | grep "^${pattern}[.+-]" || true)
	fi
	mkdir -p "${1%/*}"
	if ! grep -m1 "^$pattern\\([.+-]\\|\$\\)" <<<"$all" >"$1.new"; then
		rm "$1.new"
		refuse "Debian has no complete kernel ${2:-of a supported series} for $ARCH;" \
			"it has: $(cut -d+ -f1 <<<"$all" | xargs)"
	fi
	mv "$1.new" "$1"
}

stock_unpack() {
	local -a packages
	rm -rf "$1/packages"
	if [ -n "$(stock_version "$RELEASE")" ]; then
		mapfile -t packages < <(stock_packages "$RELEASE")
		stock_version "$RELEASE" >"$1.version"
	else
		packages=("linux-image-$RELEASE")
		source_package "${RELEASE%%+*}" >"$1.version"
	fi
	apt_extract "$ARCH" "$1/packages" "${packages[@]}"
	mv "$1.version" "$1/version"
}

# stock_select [VERSION]
# shellcheck disable=SC2034 # kernel.sh describes these variables.
stock_select() {
	local choice=$CACHE/kernels/stock-${1:+$1-}$ARCH dir
	[[ ${1:-} =~ ^[0-9a-z.+-]*$ ]] || refuse "'$1' is not a kernel version, such as 7.2 or 7.3.8"
	tree_setup
	step "$choice" stock_choose "$choice" "${1:-}"
	RELEASE=$(<"$choice")
	dir=$CACHE/kernels/$RELEASE
	step "$dir/packages.done" stock_unpack "$dir"
	HEADERS=$dir/packages/usr/src/linux-headers-$RELEASE
	CONFIG=$HEADERS/.config
	[ -d "$HEADERS" ] || CONFIG=$dir/packages/boot/config-$RELEASE
	MODULE_DIR=$dir/packages/usr/lib/modules/$RELEASE
	IMAGE=$MODULE_DIR/vmlinuz.unsigned
	[[ $RELEASE != 6.* ]] || IMAGE=$dir/packages/boot/vmlinuz-$RELEASE
	COMMIT=$(<"$dir/version")
	KDIR=$dir/build
}

# debian_prepare: makes $KDIR a tree that modules build against, from $HEADERS and the
# source of the same version. It has the Rust metadata, if our rustc is the kernel's.
debian_prepare() {
	source_fetch "${RELEASE%%[+-]*}"
	rm -rf "$KDIR"
	mkdir -p "$KDIR"
	cp "$CONFIG" "$KDIR/.config"
	local -a make=(kbuild "$CACHE/sources/${RELEASE%%[+-]*}" O="$KDIR" "${MAKE_VARIABLES[@]}")
	logged "configuring $RELEASE" "${make[@]}" olddefconfig
	debian_check_config
	if [ "$TOOLS" = host ]; then
		# The headers come with the programs that these options build. Building them needs
		# libelf-dev and libdw-dev, which apt cannot add beside a backported kernel's libraries.
		make+=(CONFIG_OBJTOOL= CONFIG_DEBUG_INFO_BTF= CONFIG_MODULE_SIG_FORMAT=)
		[ ! -d "$HEADERS/tools" ] || cp -RLT "$HEADERS/tools" "$KDIR/tools"
	fi
	has_our_rust || make+=(CONFIG_RUST=)
	logged "preparing $RELEASE for modules (about 3 minutes, once)" "${make[@]}" -j"$(nproc)" modules_prepare
	if [ -d "$HEADERS" ]; then cp "$HEADERS/Module.symvers" "$KDIR/"; else touch "$KDIR/Module.symvers"; fi
}

# The headers fit the kernel only if the compilers saw the same options.
debian_check_config() {
	local changed
	# These follow the C tools' minor versions, or concern only the 32-bit vDSO.
	local harmless='CONFIG_((CC|BINDGEN)_VERSION_TEXT|(GCC|AS|LD|PAHOLE)_VERSION|[A-Z0-9_]*COMPAT_VDSO|CC_CAN_LINK[A-Z_]*)='
	has_our_rust || harmless+='|CONFIG_.*(RUST|BINDGEN)'
	# Debian leaves these out of an image's configuration.
	harmless+='|CONFIG_(BUILD_SALT|MODULE_SIG_ALL|MODULE_SIG_KEY|SYSTEM_TRUSTED_KEYS)='
	changed=$(comm -3 <(grep ^CONFIG_ "$CONFIG" | sort) <(grep ^CONFIG_ "$KDIR/.config" | sort) |
		grep -Ev "$harmless" || true)
	[ -z "$changed" ] ||
		die "this toolchain is not the one that built $RELEASE; these options differ:"$'\n'"$changed"
}
