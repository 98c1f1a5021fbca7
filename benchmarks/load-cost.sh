#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# load-cost.sh [SMALL LARGE]: counts the instructions of insmod and of the first bind after it, on
# virtio-pmem of two sizes, against the kernel's bind alone. The lines through those points cross at
# the break-even size. It boots a guest with init_on_alloc on and one with it off, and runs there.

if [ "${1:-}" != --inside ]; then
	# shellcheck source=benchmarks/lib.sh
	. "$(dirname "$0")/lib.sh"
	make_scratch
	truncate -s "${1:-2G}" "$SCRATCH/small"
	truncate -s "${2:-8G}" "$SCRATCH/large"
	cp "$(scripts/guest variant x86_64 stock hook-only HOOK_ONLY=1 | sed s/^module=//)" "$SCRATCH/hook-only.ko"
	cp "$(scripts/guest variant x86_64 stock private PRIVATE_CRATE=1 | sed s/^module=//)" "$SCRATCH/private.ko"
	for zeroing in init_on_alloc={1,0}; do
		echo "$zeroing, in millions of instructions (clock icount)"
		build/pageinit vm --accel icount --no-load --append "$zeroing" \
			--virtio-pmem "$SCRATCH/small" --virtio-pmem "$SCRATCH/large" --copy "$SCRATCH/hook-only.ko" \
			--copy "$SCRATCH/private.ko" --copy benchmarks/load-cost.sh -- bash /load-cost.sh --inside </dev/null
	done
	exit
fi

set -eu
driver=/sys/bus/nd/drivers/nd_pmem
devices=(namespace0.0 namespace1.0)
for device in "${devices[@]}"; do echo "$device" >$driver/unbind; done

# measure TITLE [COMMAND...]: for each device, runs COMMAND and binds. It prints the title, and then
# each device's bytes, and the microseconds of the command and of the bind.
measure() {
	local device start loaded bound
	printf %s "$1"
	for device in "${devices[@]}"; do
		start=${EPOCHREALTIME/./}
		"${@:2}"
		loaded=${EPOCHREALTIME/./}
		echo "$device" >$driver/bind
		bound=${EPOCHREALTIME/./}
		printf ' %s' "$(<"$driver/$device/size")" $((loaded - start)) $((bound - loaded))
		echo "$device" >$driver/unbind
		[ ! -e /sys/module/pageinit ] || rmmod pageinit
	done
	echo
}

{
	measure kernel
	for hook in auto lazy overcommit; do
		measure "hook=$hook" insmod /pageinit.ko hook=$hook
		measure "hook=$hook,HOOK_ONLY" insmod /hook-only.ko hook=$hook
		measure "hook=$hook,PRIVATE_CRATE" insmod /private.ko hook=$hook
	done
} >/samples

awk 'BEGIN { row = "%-30s %8s %12s %12s %12s\n"; gib = 1024 * 1024 * 1024 }
	function millions(microseconds) { return sprintf("%.1f", microseconds / 1000) }
	NR == 1 {
		printf row, "", "insmod", "bind " $2 / gib "G", "bind " $5 / gib "G", "break-even"
		printf row, $1, "", millions($4), millions($7), ""
		kernel_first = $4; kernel_second = $7
		next
	}
	{
		loss_first = $3 + $4 - kernel_first; loss_second = $6 + $7 - kernel_second
		size = $2 + ($5 - $2) * loss_first / (loss_first - loss_second)
		printf row, $1, millions($3), millions($4), millions($7), sprintf("%.1f GiB", size / gib)
	}' /samples
