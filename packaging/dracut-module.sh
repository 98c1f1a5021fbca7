#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Puts the module in dracut's images, from which the pmem drivers may load.

# A kernel for which the module could not be built still gets its image.
installkernel() { hostonly='' instmods pageinit || true; }

# A generic image takes nothing from /etc/modprobe.d by itself.
install() { inst_multiple -o /etc/modprobe.d/pageinit.conf; }
