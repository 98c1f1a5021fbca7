#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# reclaim-cost.sh: counts the instructions of jobs that reclaim must not slow down with their threads,
# their pins, or the inodes and the devices beside them. It boots a guest and runs there.

if [ "${1:-}" != --inside ]; then
	# shellcheck source=benchmarks/lib.sh
	. "$(dirname "$0")/lib.sh"
	program=$(helper reclaim-cost)
	exec build/pageinit vm --accel icount --timeout 1h --no-load --memory 1G --pmem 11G --copy benchmarks \
		--copy "$program" -- bash /benchmarks/reclaim-cost.sh --inside </dev/null
fi

set -eu
shopt -s inherit_errexit
# shellcheck source=benchmarks/guest-lib.sh
. /benchmarks/guest-lib.sh

threads() {
	mount_image 8192 /mnt
	/reclaim-cost threads /mnt/file 1000
	umount /mnt
}

pins() {
	local device
	device=$(ndctl create-namespace -m devdax -M mem -a 2M | jq -r '.daxregion.devices[0].chardev')
	/reclaim-cost pin "/dev/$device" 10
}

# Prints the cost beside no inodes, and beside many.
inodes() {
	local disk
	disk=/dev/$(ndctl create-namespace -m fsdax -M mem -s 768M | jq -r .blockdev)
	mkfs.ext4 -qF -b 4096 -m 0 -N 110000 -O ^has_journal -E nodiscard,stride=512 "$disk"
	mount -o dax,noinit_itable "$disk" /mnt
	fallocate -l 512M /mnt/file
	/reclaim-cost write /mnt/file 512 >/dev/null
	/reclaim-cost write /mnt/file 512
	/reclaim-cost create /mnt 100000 >/dev/null
	/reclaim-cost write /mnt/file 512
	umount /mnt
}

unmount() {
	mount_image 10240 /mnt/large
	mount_image 64 /mnt/small
	vmtouch -qt /mnt/small/file
	/reclaim-cost beside /mnt/large/file 10240 umount /mnt/small
	umount /mnt/large
}

# under PARAMETERS JOB: without the module if there are none.
under() {
	# shellcheck disable=SC2086 # These are several words.
	[ -z "$1" ] || insmod /pageinit.ko $1
	"$2"
	ndctl destroy-namespace -f all >/dev/null 2>&1
	[ -z "$1" ] || rmmod pageinit
}

row() { printf '%-44s %10s %10s %10s\n' "$@"; }

# compare TITLE JOB CAP
compare() {
	local kernel uncapped capped=-
	kernel=$(under '' "$2")
	uncapped=$(under hook=overcommit "$2")
	[ -z "$3" ] || capped=$(under "hook=overcommit max_ram=$3" "$2")
	row "$1" "${kernel//$'\n'/,}" "${uncapped//$'\n'/,}" "${capped//$'\n'/,}"
}

row 'millions of instructions' kernel overcommit 'with a cap'
compare '1,000 threads read four windows each, 4M' threads 4M
compare 'pin 10G of device-dax, 4M' pins 4M
compare 'a scan beside 0 and 100,000 idle inodes, 2M' inodes 2M
compare 'unmount 64M, with 10G mapped elsewhere' unmount ''
