#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# What DKMS runs.
#
#   dkms-hook.sh build HEADERS       builds the module, and first the Rust metadata
#   dkms-hook.sh installed RELEASE   puts it in that kernel's initramfs

set -eu
export PAGEINIT_CACHE=/var/cache/pageinit

# A kernel's source and metadata take over a gigabyte, so they go when it does.
prune() {
	for path in "$PAGEINIT_CACHE"/kernels/*/; do
		[ -e "/lib/modules/$(basename "$path")/build" ] || rm -rf "$path"
	done
	for path in "$PAGEINIT_CACHE"/sources/*.done; do
		set -- "/lib/modules/$(basename "$path" .done)"[+-]*/build
		[ -e "$1" ] || rm -rf "$path" "${path%.done}"
	done
}

case $1 in
build)
	prune
	KDIR=$2 scripts/module build
	;;
installed)
	# The pmem drivers may load from there, and would then bind without the hook.
	if [ -e "/boot/initrd.img-$2" ] && command -v update-initramfs >/dev/null; then
		# DKMS runs depmod only after this script.
		depmod "$2"
		update-initramfs -u -k "$2"
	fi
	;;
esac
