#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# sandbox-cost.sh [MIB]: what an EROFS image on virtio-pmem costs a guest in RAM and
# start-up time, with the kernel alone and with hook=overcommit. The image gets BusyBox and MIB
# of data, by default all that fits. Run it in a guest; docs/figures.md has the command.

set -eu

# shellcheck source=benchmarks/guest-lib.sh
. "$(dirname "$0")/guest-lib.sh"

# measure TITLE [COMMAND...]: COMMAND comes before the driver, and counts too.
measure() {
	local title=$1 before start started read
	shift
	rmmod nd_pmem
	before=$(free_kib)
	start=${EPOCHREALTIME/./}
	"$@"
	modprobe nd_pmem
	cat /sys/bus/nd/devices/ndbus0/wait_probe >/dev/null
	mount -t erofs -o dax=always /dev/pmem0 /mnt
	/mnt/bin/true
	started=${EPOCHREALTIME/./}
	cat /mnt/data/* >/dev/null
	read=$(free_kib)
	vmtouch -qt /mnt/data/{1..4}
	printf '%-16s %14s %17s %22s\n' "$title" "$((started - start)) us" \
		"$((before - read)) KiB" "$((before - $(free_kib))) KiB"
	cat /sys/kernel/debug/pageinit/lazy 2>/dev/null || true
	umount /mnt
}

mib=${1:-$(($(blockdev --getsize64 /dev/pmem0) / 1048576 - 16))}
mkdir -p /image/{bin,data}
cp /bin/busybox /image/bin/true
seq $((mib / 50)) | while read -r name; do truncate -s 50M "/image/data/$name"; done
mkfs.erofs --quiet -E nosbcrc,noinline_data /dev/pmem0 /image 2>&1 | sed /erase/d
modprobe erofs

printf '%-16s %14s %17s %22s\n' '' 'first program' 'RAM, all read()' 'RAM, 200 MiB mapped'
measure 'kernel alone'
measure 'overcommit' modprobe pageinit hook=overcommit
