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
