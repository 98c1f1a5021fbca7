#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# device-cost.sh: what GPU memory, NVMe's peer-to-peer memory, adopted devices and small layers
# cost in RAM and instructions, with the kernel alone and with hook=overcommit. It boots a guest and runs there.

if [ "${1:-}" != --inside ]; then
	# shellcheck source=benchmarks/lib.sh
	. "$(dirname "$0")/lib.sh"
	make_scratch
	tests/standin/build x86_64 stock "$SCRATCH"
	program=$(helper stall)
	build/pageinit vm --accel icount --no-load --memory 4G --pmem 10G --timeout 30m \
		--qemu-arg=-drive --qemu-arg=if=none,id=disk,driver=null-co \
		--qemu-arg=-device --qemu-arg=nvme,serial=1,drive=disk,cmb_size_mb=2048 \
		--copy "$(scripts/guest kernel x86_64 stock | sed -n s/^tree=//p)/usr/bin/chrt" \
		--copy "$program" --copy "$SCRATCH/standin_gpu.ko" --copy benchmarks -- bash /benchmarks/device-cost.sh --inside </dev/null
	exit
fi

set -eu
# shellcheck source=benchmarks/guest-lib.sh
. "$(dirname "$0")/guest-lib.sh"

row() { printf '%-40s %12s %14s\n' "$@"; }

# binds TITLE DRIVER DEVICE...: binds them again.
binds() {
	local device before start end
	for device in "${@:3}"; do echo "$device" >"$2/unbind"; done
	before=$(free_kib) start=${EPOCHREALTIME/./}
	for device in "${@:3}"; do echo "$device" >"$2/bind"; done
	end=${EPOCHREALTIME/./}
	row "$1" $((before - $(free_kib))) $((end - start))
}

# compare TITLE DRIVER DEVICE...: leaves them unbound.
compare() {
	local device
	binds "$1, kernel" "${@:2}"
	insmod /pageinit.ko hook=overcommit driver=standin,nvme
	binds "$1, overcommit" "${@:2}"
	binds "$1, overcommit again" "${@:2}"
	for device in "${@:3}"; do echo "$device" >"$2/unbind"; done
	rmmod pageinit
}

# stall TITLE COMMAND: the longest that a real-time task waits for the CPU while the command runs.
stall() {
	local nanoseconds
	nanoseconds=$(/chrt --reset-on-fork --fifo 50 /stall bash -ec "$2")
	row "longest stall, $1" '' $((nanoseconds / 1000))
}

adopt() {
	echo overcommit adopt=yes driver=standin >/sys/kernel/pageinit/hook
	echo reclaim >/sys/kernel/pageinit/lazy
}

# adopts TITLE FREE: FREE is the free memory from before the bind. The module's own RAM counts.
adopts() {
	local start end
	row "$1, kernel" $(($2 - $(free_kib))) ''
	insmod /pageinit.ko
	start=${EPOCHREALTIME/./}
	adopt
	end=${EPOCHREALTIME/./}
	row "$1, adopted" $(($2 - $(free_kib))) $((end - start))
}

row '' 'RAM, KiB' 'thousands (icount)'
insmod /standin_gpu.ko name=standin size=$((192 << 30))
compare '192G of GPU memory' /sys/bus/platform/drivers/standin standin.0
rmmod standin_gpu

modprobe nvme
sleep 1
compare "NVMe's 2G" /sys/bus/pci/drivers/nvme "$(basename /sys/bus/pci/drivers/nvme/0000:*)"

# ndctl makes only multiples of 16 MiB.
cd /sys/bus/nd/devices
echo $((2 << 20)) >region0/align
for _ in {1..20}; do
	namespace=$(<region0/namespace_seed) pfn=$(<region0/pfn_seed)
	for device in "$namespace" "$pfn"; do cat /proc/sys/kernel/random/uuid >"$device/uuid"; done
	echo $((200 << 20)) >"$namespace/size"
	echo ram >"$pfn/mode"
	echo "$namespace" >"$pfn/namespace"
	echo "$pfn" >../drivers/nd_pmem/bind
done
layers=(/sys/bus/nd/drivers/nd_pmem/pfn*)
compare 'twenty layers of 200M' /sys/bus/nd/drivers/nd_pmem "${layers[@]##*/}"

modprobe erofs
free=$(free_kib)
disk=/dev/$(ndctl create-namespace -m fsdax -M mem -s 5G | jq -r .blockdev)
mkfs.erofs --quiet -E nosbcrc,noinline_data "$disk" /benchmarks 2>&1 | sed /erase/d
mount -t erofs -o dax=always "$disk" /mnt
adopts 'a mounted 5G image' "$free"
umount /mnt
basename "$(readlink "/sys/block/${disk##*/}/device")" >/sys/bus/nd/drivers/nd_pmem/unbind
rmmod pageinit

free=$(free_kib)
insmod /standin_gpu.ko name=standin size=$((64 << 30))
adopts '64G of GPU memory' "$free"
rmmod standin_gpu
echo off >/sys/kernel/pageinit/hook
insmod /standin_gpu.ko name=standin size=$((64 << 30))
stall idle 'sleep 0.1'
stall 'adopting 64G' "$(declare -f adopt); adopt"
stall 'writing it all again' 'echo off >/sys/kernel/pageinit/hook'
rmmod pageinit
stall 'a 1G file, no module' 'dd if=/dev/zero of=/file bs=1M count=1024 2>/dev/null'
