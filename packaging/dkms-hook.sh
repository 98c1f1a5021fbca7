#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# What DKMS runs.
#
#   dkms-hook.sh build RELEASE HEADERS   builds the module, and first the kernel crate
#   dkms-hook.sh installed RELEASE       puts it in that kernel's initramfs

set -eu
export PAGEINIT_CACHE=/var/cache/pageinit
# A log stays only if its build failed, which is how kernel-hook.sh knows.
LOGS=/var/log/pageinit-dkms

# What is kept for a kernel goes when it does.
# So does what a failed build left half made: the initramfs needs room too.
prune() {
	for path in "$PAGEINIT_CACHE"/kernels/*; do
		release=${path##*/}
		{ [ -e "/lib/modules/$release/build" ] && [ -e "$path/build.done" ] &&
			[ -e "$PAGEINIT_CACHE/sources/${release%%[+-]*}/.trimmed" ]; } || rm -rf "$path"
	done
	for path in "$PAGEINIT_CACHE"/sources/*; do
		set -- "/lib/modules/${path##*/}"[+-]*/build
		{ [ -e "$1" ] && [ -e "$path/.trimmed" ]; } || rm -rf "$path"
	done
	for path in "$LOGS"/*.log; do
		[ -e "/lib/modules/$(basename "$path" .log)/build" ] || rm -f "$path"
	done
}

# trim RELEASE: keeps only what a later build of the module reads. Without its stamp, the source is
# unpacked anew for another kernel of the same version.
trim() {
	source=$PAGEINIT_CACHE/sources/${1%%[+-]*}
	[ -e "$source.done" ] || return 0
	rm "$source.done"
	(
		cd "$source"
		find . -mindepth 1 -maxdepth 1 -type d ! -name arch ! -name drivers ! -name include \
			! -name mm ! -name rust ! -name scripts -exec rm -r {} +
		find arch -mindepth 1 -maxdepth 1 ! -name x86 ! -name arm64 -exec rm -r {} +
		find arch -mindepth 2 -maxdepth 2 -type d ! -name include ! -name mm -exec rm -r {} +
		find drivers -mindepth 1 -maxdepth 1 ! -name android ! -name base ! -name dax -exec rm -r {} +
		touch .trimmed
	)
	rm -rf "$PAGEINIT_CACHE/kernels/$1"/build/rust/*.o "$PAGEINIT_CACHE/kernels/$1/build/rust/host"
}

case $1 in
build)
	# DKMS skips a module that ends with 77. Any other failure fails the kernel's package.
	trap '[ $? = 0 ] || exit 77' EXIT
	prune
	mkdir -p "$LOGS"
	if ! KDIR=$3 scripts/module build >"$LOGS/$2.log" 2>&1; then
		cat "$LOGS/$2.log"
		# If only the module has failed, the next try needs no download.
		! grep -q '^pageinit: building pageinit.ko' "$LOGS/$2.log" || trim "$2"
		prune
		exit 1
	fi
	rm "$LOGS/$2.log"
	trim "$2"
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
