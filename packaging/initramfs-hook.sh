#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Puts the module in the initramfs, from which the pmem drivers may load.

[ "${1:-}" != prereqs ] || exit 0
# shellcheck source=/dev/null
. /usr/share/initramfs-tools/hook-functions
manual_add_modules pageinit
