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
		[ -n "$exact" ] || die "Debian's archive has no source for Linux $version"
		root=$dir.deb
		apt_extract "$(host_arch)" "$root" "$package=$exact"
	fi
	mkdir -p "$dir"
	# A third of the source is GPU register definitions.
	logged "unpacking the source of Linux $version" with_tools \
		tar -x -I 'xz -T0' -f "$root/usr/src/$package.tar.xz" -C "$dir" \
		--strip-components=1 --no-same-owner --exclude='*/drivers/gpu/drm/amd/include'
	rm -rf "$dir.deb"
}

# source_versions PACKAGE...: their versions in the archive, newest first.
source_versions() {
	apt_as "$(host_arch)" apt-cache madison "$@" | awk '{ print $3 }' | sort -urV
}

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
