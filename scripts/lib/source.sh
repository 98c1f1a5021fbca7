# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Debian's kernel source, and small kernels built from it.

# source_fetch VERSION: unpacks that version's source into $CACHE/sources.
source_fetch() { step "$CACHE/sources/$1.done" source_unpack "$1"; }

source_unpack() {
	local version=$1 dir=$CACHE/sources/$1 package=linux-source-${1%.*} root='' exact
	rm -rf "$dir" "$dir.deb"
	exact=$(dpkg-query -W -f '${Version}' "$package" 2>/dev/null || true)
	if [ "${exact%%-*}" != "$version" ] || [ ! -e "/usr/src/$package.tar.xz" ]; then
		apt_refresh "$(host_arch)"
		exact=$(source_versions "$package" | awk -F- -v v="$version" '$1 == v && !seen++')
		if [ -z "$exact" ]; then
			source_unpack_package "$version"
			return
		fi
		root=$dir.deb
		apt_extract "$(host_arch)" "$root" "$package=$exact"
	fi
	source_extract "$version" "$root/usr/src/$package.tar.xz"
	rm -rf "$dir.deb"
}

# source_extract VERSION ARCHIVE
source_extract() {
	mkdir -p "$CACHE/sources/$1"
	# A third of the source is GPU register definitions.
	logged "unpacking the source of Linux $1" with_tools tar -x -I 'xz -T0' -f "$2" -C "$CACHE/sources/$1" \
		--strip-components=1 --no-same-owner --exclude='*/drivers/gpu/drm/amd/include'
}

# source_package VERSION: the version of Debian's source package of it, if there is one.
source_package() {
	apt_as "$(host_arch)" apt-cache madison linux | awk -v v="$1-" '/Sources$/ && index($3, v) == 1 && !seen++ { print $3 }'
}

# The source of a kernel that Debian has replaced: upstream's, and Debian's patches.
source_unpack_package() {
	local dir=$CACHE/sources/$1 exact patch
	exact=$(source_package "$1")
	[ -n "$exact" ] || die "Debian's archive has no source for Linux $1"
	mkdir -p "$dir.deb"
	(cd "$dir.deb" && logged "downloading linux=$exact" apt_as "$(host_arch)" apt-get source --download-only "linux=$exact")
	source_extract "$1" "$dir.deb"/*.orig.tar.xz
	with_tools tar -xf "$dir.deb"/*.debian.tar.xz -C "$dir.deb"
	grep '^[^#]' "$dir.deb/debian/patches/series" | while read -r patch; do
		with_tools patch -sp1 -d "$dir" --no-backup-if-mismatch -i "$dir.deb/debian/patches/$patch"
	done
	rm -rf "$dir.deb"
}

# source_versions PACKAGE...: their versions in the archive, newest first.
source_versions() { apt_versions "$(host_arch)" "$@" | sort -urV; }

# kernel_configure SOURCE OUTPUT FRAGMENT... [VARIABLE=VALUE...]: tinyconfig plus
# fragments from qemu/config. Fails if Kconfig drops an option that they ask for.
kernel_configure() {
	local source=$1 output=$2 word lost
	local -a fragments=() variables=()
	shift 2
	for word; do
		case $word in
		*=*) variables+=("$word") ;;
		*) fragments+=("$TOP/qemu/config/$word.config") ;;
		esac
	done
	mkdir -p "$output"
	cat "$source"/kernel/configs/tiny{-base,}.config "${fragments[@]}" >"$output/wanted.config"
	logged "configuring ${output##*/}" kbuild "$source" O="$output" "${variables[@]}" \
		KCONFIG_ALLCONFIG="$output/wanted.config" allnoconfig
	lost=$(grep -h ^CONFIG_ "${fragments[@]}" | grep -vxFf "$output/.config" || true)
	[ -z "$lost" ] || die "Kconfig dropped ${lost//$'\n'/ }"
}

# kernel_build SOURCE OUTPUT [VARIABLE=VALUE...]
kernel_build() {
	logged "building the kernel in $2" kbuild "$1" O="$2" -j"$(nproc)" "${@:3}" bzImage modules
}
