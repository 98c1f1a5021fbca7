#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# The part of test-dkms.sh that runs in the Debian guest, once in each boot.

set -eux
udevadm settle --timeout 600

if [ ! -e /installed ]; then
	dpkg --install /pageinit.deb
	ndctl disable-region all
	ndctl init-labels all
	ndctl enable-region all
	ndctl create-namespace --mode fsdax --map dev
	touch /installed
	echo 'test: installed'
	exit
fi

dkms status
dmesg | grep pageinit
cat /sys/kernel/debug/pageinit/hook /sys/kernel/debug/pageinit/binds
test -b /dev/pmem0
grep -E '^mode=fsdax .*method=auto ran=(stream|template)' /sys/kernel/debug/pageinit/binds
dmesg | grep -q 'pageinit: hook:'
if dmesg | grep -E 'WARNING: |BUG: '; then exit 1; fi
echo 'test: the bind is ours'
