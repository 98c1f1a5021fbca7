#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# microvm.sh KERNEL_ARGUMENTS [SCRIPT [QEMU_ARGUMENT...]]: boots a kernel that has pageinit built in,
# on the clock icount, from a root on virtio-pmem and with no initramfs. Its first process is a shell
# that runs SCRIPT. By default that logs the time of its start, and the free memory. The root has
# 256 MiB of data in /data. These variables choose:
#
#   SOURCE=stock    whose source is built: stock, or stock:VERSION
#   KERNEL=small    small, a configuration's path, or plain: small, without pageinit and Rust.
#                   A directory is taken as built
#   ROOT=erofs SIZE=1G MEMORY=128M   the root's file system, which may be ext4, its size, and the RAM

# shellcheck source=benchmarks/lib.sh
. "$(dirname "$0")/lib.sh"

: "${SOURCE:=stock}" "${KERNEL:=small}" "${ROOT:=erofs}" "${SIZE:=1G}" "${MEMORY:=128M}"
[ -d "$KERNEL" ] || KERNEL=$(scripts/guest microvm x86_64 "$SOURCE" "$KERNEL" | sed s/^kernel=//)
root=build/microvm-root-$ROOT-$SIZE
script=${2:-'echo root: started >/dev/kmsg; mount -t proc proc /proc; dmesg | grep ].root:; grep MemFree /proc/meminfo'}

case $ROOT in
erofs) format='truncate -s 256M /tree/data; mkfs.erofs --quiet -E nosbcrc,noinline_data /dev/pmem0 /tree 2>&1 | sed /erase/d' ;;
# A hole would have no struct pages.
ext4) format='yes | head -c 268435456 >/tree/data; mkfs.ext4 -q -b 4096 -E nodiscard,lazy_journal_init -d /tree /dev/pmem0' ;;
*) echo "microvm.sh: ROOT is erofs or ext4" >&2 && exit 2 ;;
esac
if [ ! -e "$root" ]; then
	rm -f "$root.new"
	truncate -s "$SIZE" "$root.new"
	build/pageinit vm --accel tcg --no-load --virtio-pmem "$root.new" --overwrite -- sh -ec "
		mkdir -p /tree/usr/lib /tree/dev /tree/proc /tree/sys /tree/mnt
		cp -a /bin /lib /lib64 /tree; cp -a /usr/bin /usr/lib64 /tree/usr; cp -a /usr/lib/*-linux-gnu /tree/usr/lib
		rm -f /tree/usr/bin/pageinit*; $format" </dev/null >&2
	mv "$root.new" "$root"
fi

exec scripts/in-tree qemu-system-x86_64 -nodefaults -no-reboot -display none -serial stdio \
	-machine q35 -cpu qemu64 -icount shift=0,sleep=off -m "$MEMORY,maxmem=64G,slots=2" \
	-object "memory-backend-file,id=root,mem-path=$root,size=$SIZE,align=128M" -device virtio-pmem-pci,memdev=root \
	-kernel "$KERNEL/arch/x86/boot/bzImage" "${@:3}" \
	-append "console=ttyS0 quiet printk.time=1 panic=-1 no_timer_check root=/dev/pmem0 rootfstype=$ROOT rootflags=dax=always rootwait $1 init=/usr/bin/sh -- -c \"$script; poweroff -f\""
