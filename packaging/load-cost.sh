#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Times the loading of nd_pmem over a fsdax namespace, and the first byte read through
# a DAX mapping: alone, with the shipped modprobe configuration, and with hook=4.
# Loading pageinit, its proof and its calibration all count against it. Run it in a
# guest; docs/install.md has the command.

set -eu
now() { bash -c 'echo "${EPOCHREALTIME/./}"'; }

# measure TITLE
measure() {
	rmmod nd_pmem
	start=$(now)
	modprobe nd_pmem
	cat /sys/bus/nd/devices/ndbus0/wait_probe >/dev/null
	end=$(now)
	mount -t ext4 -o dax=always /dev/pmem0 /mnt
	vmtouch -qt /mnt/file
	echo "$1: bound after $((end - start)) us, first byte after $(($(now) - start)) us on the guest's clock"
	umount /mnt
}

ndctl create-namespace --mode fsdax --map dev >/dev/null
mkdir -p /files /etc/modprobe.d
echo data >/files/file
mkfs.ext4 -q -b 4096 -O ^has_journal -d /files /dev/pmem0 1G
modprobe ext4
measure 'nd_pmem alone'
cp /packaging/modprobe.conf /etc/modprobe.d/pageinit.conf
measure 'pageinit, then nd_pmem'
rmmod pageinit
sed -i 's/hook=[0-9]/hook=4/' /etc/modprobe.d/pageinit.conf
measure 'pageinit with hook=4, then nd_pmem'
cat /sys/kernel/debug/pageinit/binds
