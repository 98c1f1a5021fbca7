# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What the scripts that measure inside a guest share.

# Free KiB, with the pages that wait on the CPUs' lists, once the page cache is dropped.
# Dropping slab as well would give the struct pages back.
free_kib() {
	echo 1 >/proc/sys/vm/drop_caches
	sleep 1
	echo 1 >/proc/sys/vm/stat_refresh
	awk -v kib=$(($(getconf PAGESIZE) / 1024)) '$1 == "count:" { n += $2 }
		$1 == "pages" && $2 == "free" { n += $3 } END { print n * kib }' /proc/zoneinfo
}

# little_endian NUMBER BYTES
little_endian() {
	local byte
	for ((byte = 0; byte < $2; byte++)); do
		printf '%b' "\\x$(printf %02x $(($1 >> 8 * byte & 255)))"
	done
}

# mount_image MIB DIRECTORY: mounts a new map=mem namespace, which has an EROFS with one file of that
# size. The file covers whatever the device holds, so it costs nothing to make.
mount_image() {
	local disk inode
	disk=/dev/$(ndctl create-namespace -m fsdax -M mem -s $(($1 + 16))M | jq -r .blockdev)
	mkdir -p /tmp/tree "$2"
	head -c 4096 /bin/busybox >/tmp/tree/file
	mkfs.erofs --quiet -E force-inode-extended,noinline_data,nosbcrc /tmp/image /tmp/tree
	dd if=/tmp/image of="$disk" conv=fsync status=none
	mount -t erofs -o ro "$disk" "$2"
	inode=$(stat -c %i "$2/file")
	umount "$2"
	# These fields of an extended inode are the size and the first block.
	{ little_endian $(($1 << 20)) 8 && little_endian 512 4; } |
		dd of="$disk" bs=1 seek=$((inode * 32 + 8)) conv=fsync,notrunc status=none
	mount -t erofs -o ro,dax=always "$disk" "$2"
}
