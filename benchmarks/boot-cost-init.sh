#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# The first process of boot-cost.sh's guests. It does what an initramfs must, starts a
# program of the root, and leaves the rest to the guest's usual init.

set -e
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
[ -z "$HOOK" ] || modprobe pageinit hook="$HOOK"
modprobe -a virtio_pmem nd_pmem erofs
read -r _ </sys/bus/nd/devices/ndbus0/wait_probe
mount -t erofs -o ro,dax=always /dev/pmem0 /mnt
busybox chroot /mnt /usr/bin/echo 'root: started' >/dev/kmsg
umount -l /mnt /dev /sys /proc
exec /init
