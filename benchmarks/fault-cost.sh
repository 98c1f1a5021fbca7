#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# fault-cost.sh [KERNEL_ARGUMENTS]: counts the instructions of a DAX fault on a map=mem device, with
# the kernel alone and with hook=overcommit, and those of reclaiming it. It boots a guest and runs there.

if [ "${1:-}" != --inside ]; then
	# shellcheck source=benchmarks/lib.sh
	. "$(dirname "$0")/lib.sh"
	program=$(helper fault-cost)
	exec build/pageinit vm --accel icount --no-load --pmem 4G --append "${1:-}" --copy benchmarks/fault-cost.sh \
		--copy "$program" -- bash /fault-cost.sh --inside </dev/null
fi

set -eu
PLACES=64

# Instructions for each place.
reclaim() {
	local began=${EPOCHREALTIME/./}
	echo reclaim >/sys/kernel/pageinit/lazy
	echo $(((${EPOCHREALTIME/./} - began) * 1000 / PLACES))
}

# run MODE PAGE: prints the first fault, one whose struct pages are present, and with the module
# the reclaim and a fault after it.
run() {
	local file=/mnt/file device
	if [ "$1" = devdax ]; then
		file=/dev/$(ndctl create-namespace -m devdax -M mem -a "$2" -s 1G | jq -r '.daxregion.devices[0].chardev')
	else
		device=/dev/$(ndctl create-namespace -m fsdax -M mem -s 1G | jq -r .blockdev)
		mkfs.xfs -qf -m reflink=0 -d su=2m,sw=1,agcount=2 "$device" >/dev/null 2>&1
		mount -o dax "$device" /mnt
		dd if=/dev/zero of=$file bs=2M count=$((2 * PLACES + 2)) status=none
	fi
	printf '%s ' "$(/fault-cost "$file" "$2")" "$(/fault-cost "$file" "$2")"
	[ ! -d /sys/module/pageinit ] || printf '%s ' "$(reclaim)" "$(/fault-cost "$file" "$2")"
	[ "$1" = devdax ] || umount /mnt
	ndctl destroy-namespace -f all >/dev/null 2>&1
}

row() { printf '%-16s %10s %10s | %10s %10s %10s %10s\n' "$@"; }

row '' kernel: '' overcommit: '' '' ''
row '' first present first present reclaim again
for kind in 'fsdax 4096' 'fsdax 2097152' 'devdax 4096' 'devdax 2097152'; do
	# shellcheck disable=SC2086 # These are two words.
	alone=$(run $kind) && insmod /pageinit.ko hook=overcommit && ours=$(run $kind) && rmmod pageinit
	# shellcheck disable=SC2086 # These are several numbers.
	row "$kind" $alone $ours
done
