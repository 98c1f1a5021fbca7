#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# boot-cost.sh [SIZE [HOOK...]]: counts the instructions of whole boots, from the kernel's
# clock starting to the first program of an EROFS root of that size on virtio-pmem. It boots
# without the module and with each value of hook=, with init_on_alloc on and off.

# shellcheck source=benchmarks/lib.sh
. "$(dirname "$0")/lib.sh"

make_scratch
truncate -s "${1:-5G}" "$SCRATCH/root"
hooks=("${@:2}")
[ "${#hooks[@]}" != 0 ] || hooks=(auto lazy overcommit)

guest() { build/pageinit vm --no-load --virtio-pmem "$SCRATCH/root" "$@" </dev/null; }

# millions ARGUMENTS: boots with these kernel arguments.
millions() {
	guest --accel icount --copy benchmarks/boot-cost-init.sh --append "rdinit=/boot-cost-init.sh nokaslr $1" -- dmesg |
		awk -F'[][]' '/root: started/ { printf "%.0f", $2 * 1000; found = 1 } END { exit !found }'
}

guest --accel tcg --cpus 1 --overwrite -- sh -ec '
	mkdir -p /tree/usr/bin /tree/usr/lib
	cp -a /lib /lib64 /tree; cp -a /usr/lib64 /tree/usr; cp -a /usr/lib/*-linux-gnu /tree/usr/lib
	cp /usr/bin/busybox /tree/usr/bin/echo
	mkfs.erofs --quiet -E noinline_data /image /tree
	dd if=/image of=/dev/pmem0 bs=1M conv=fsync status=none'

echo "Boot to init from a ${1:-5G} root, in millions of instructions (clock icount)"
printf '%-16s %16s %16s\n' '' init_on_alloc={1,0}
for hook in '' "${hooks[@]}"; do
	zeroed=$(millions "HOOK=$hook init_on_alloc=1")
	plain=$(millions "HOOK=$hook init_on_alloc=0")
	title=${hook:+hook=$hook}
	printf '%-16s %16s %16s\n' "${title:-no module}" "$zeroed" "$plain"
done
