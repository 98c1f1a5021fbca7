#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# What DKMS runs.
#
#   dkms-hook.sh build RELEASE HEADERS   builds the module, and first the Rust metadata
#   dkms-hook.sh installed RELEASE       puts it in that kernel's initramfs

set -eu
export PAGEINIT_CACHE=/var/cache/pageinit
# A log stays only if its build failed, which is how kernel-hook.sh knows.
LOGS=/var/log/pageinit-dkms

# A kernel's source and metadata take over a gigabyte, so they go when it does.
# So does what a failed build left half made: the initramfs needs room too.
prune() {
	for path in "$PAGEINIT_CACHE"/kernels/*; do
		{ [ -e "/lib/modules/${path##*/}/build" ] && [ -e "$path/build.done" ]; } || rm -rf "$path"
	done
	for path in "$PAGEINIT_CACHE"/sources/*; do
		set -- "/lib/modules/$(basename "$path" .done)"[+-]*/build
		{ [ -e "$1" ] && [ -e "${path%.done}.done" ]; } || rm -rf "$path"
	done
	for path in "$LOGS"/*.log; do
		[ -e "/lib/modules/$(basename "$path" .log)/build" ] || rm -f "$path"
	done
}

case $1 in
build)
	# DKMS skips a module that ends with 77. Any other failure fails the kernel's package.
	trap '[ $? = 0 ] || exit 77' EXIT
	prune
	mkdir -p "$LOGS"
	if ! KDIR=$3 scripts/module build >"$LOGS/$2.log" 2>&1; then
		cat "$LOGS/$2.log"
		prune
		exit 1
	fi
	rm "$LOGS/$2.log"
	;;
installed)
	# The pmem drivers may load from there, and would then bind without the hook.
	[ -e "/boot/initrd.img-$2" ] || exit 0
	# DKMS runs depmod only after this script.
	depmod "$2"
	if command -v update-initramfs >/dev/null; then
		update-initramfs -u -k "$2"
	elif command -v dracut >/dev/null; then
		dracut --quiet --force "/boot/initrd.img-$2" "$2"
	fi
	;;
esac
