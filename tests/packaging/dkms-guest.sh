#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# The part of dkms.sh that runs in the Debian guest, once in each boot.

set -eux
export DEBIAN_FRONTEND=noninteractive
udevadm settle --timeout 600

# the_bind_is_ours PATTERN
the_bind_is_ours() {
	dmesg | grep pageinit
	pageinit status --check
	grep -E "^mode=fsdax .*$1" /sys/kernel/pageinit/binds
	dmesg | grep -q 'pageinit: hook:'
}

case $INITRAMFS in
without)
	ndctl disable-region all
	ndctl init-labels all
	ndctl enable-region all
	ndctl create-namespace --mode fsdax --map mem
	mkfs.ext4 -q -b 4096 -E nodiscard /dev/pmem0
	mount -o dax /dev/pmem0 /mnt
	cp /usr/bin/bash /mnt
	umount /mnt
	test ! -e /sys/module/pageinit
	;;
dracut)
	# The root has no module yet, so this one came from the image.
	the_bind_is_ours 'method=auto ran=(stream|template)'
	# All that they fetch is installed already.
	grep -v '^apt-get update' /steps >/steps.offline
	sh -ex /steps.offline
	sh -ex /choosing-a-setting
	;;
initramfs-tools)
	dkms status | grep installed
	the_bind_is_ours 'ran=lazy'
	mount -o dax /dev/pmem0 /mnt
	/mnt/bash -c :
	sh -ex /watching
	sh -ex /metrics
	grep -x 'pageinit_healthy 1' pageinit.prom
	# The kernel alone would take 256 MiB.
	test "$(sed -n 's/^pageinit_device_ram_bytes.* //p' pageinit.prom)" -lt $((16 << 20))
	/mnt/bash -ex /backing-out
	test ! -e /sys/module/pageinit
	cmp /usr/bin/bash /mnt/bash
	;;
esac
test -b /dev/pmem0
if dmesg | grep -E 'WARNING: |BUG: '; then exit 1; fi
echo 'test: passed'
