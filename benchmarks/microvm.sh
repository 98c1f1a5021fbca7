#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# microvm.sh KERNEL_ARGUMENTS [SCRIPT [QEMU_ARGUMENT...]]: boots the small kernel that has pageinit
# built in, on the clock icount, from a 1G EROFS root on virtio-pmem and with no initramfs. Its
# first process is a shell that runs SCRIPT. By default that logs the time of its start, and the
# free memory. The root has 256 MiB of data in /data. KERNEL names another build's directory,
# or is "plain" for the same kernel without pageinit and Rust.

# shellcheck source=benchmarks/lib.sh
. "$(dirname "$0")/lib.sh"

kernel=${KERNEL:-}
[[ $kernel != '' && $kernel != plain ]] || kernel=$(scripts/guest microvm "$kernel" | sed s/^kernel=//)
root=build/microvm-root
script=${2:-'echo root: started >/dev/kmsg; mount -t proc proc /proc; dmesg | grep ].root:; grep MemFree /proc/meminfo'}

if [ ! -e $root ]; then
	rm -f $root.new
	truncate -s 1G $root.new
	build/pageinit vm --accel tcg --no-load --virtio-pmem $root.new --overwrite -- sh -ec '
		mkdir -p /tree/usr/lib /tree/dev /tree/proc /tree/sys /tree/mnt
		cp -a /bin /lib /lib64 /tree; cp -a /usr/bin /usr/lib64 /tree/usr; cp -a /usr/lib/*-linux-gnu /tree/usr/lib
		rm -f /tree/usr/bin/pageinit*; truncate -s 256M /tree/data
		mkfs.erofs --quiet -E nosbcrc,noinline_data /dev/pmem0 /tree 2>&1 | sed /erase/d' </dev/null >&2
	mv $root.new $root
fi

exec scripts/in-tree qemu-system-x86_64 -nodefaults -no-reboot -display none -serial stdio \
	-machine q35 -cpu qemu64 -icount shift=0,sleep=off -m 128M,maxmem=4G,slots=2 \
	-object memory-backend-file,id=root,mem-path=$root,size=1G,align=128M -device virtio-pmem-pci,memdev=root \
	-kernel "$kernel/arch/x86/boot/bzImage" "${@:3}" \
	-append "console=ttyS0 quiet printk.time=1 panic=-1 no_timer_check root=/dev/pmem0 rootfstype=erofs rootflags=dax=always rootwait $1 init=/usr/bin/sh -- -c \"$script; poweroff -f\""
