#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Times the loading of nd_pmem over a fsdax namespace, without and with the
# shipped modprobe configuration. Loading pageinit, its proof and its
# calibration all count against it. Run it in a guest; docs/install.md has the
# command.

set -eu
now() { bash -c 'echo "${EPOCHREALTIME/./}"'; }

# measure TITLE
measure() {
	rmmod nd_pmem
	start=$(now)
	modprobe nd_pmem
	cat /sys/bus/nd/devices/ndbus0/wait_probe >/dev/null
	end=$(now)
	test -b /dev/pmem0
	echo "$1: $((end - start)) us on the guest's clock"
}

ndctl create-namespace --mode fsdax --map dev >/dev/null
measure 'nd_pmem alone'
mkdir -p /etc/modprobe.d
cp /packaging/modprobe.conf /etc/modprobe.d/pageinit.conf
measure 'pageinit, then nd_pmem'
cat /sys/kernel/debug/pageinit/binds
