#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Makes the DKMS package.

# shellcheck source=packaging/lib.sh
. "$(dirname "$0")/lib.sh"

make_scratch
root=$SCRATCH/root
source=$root/usr/src/pageinit-$VERSION

# fill TEMPLATE MODE PATH
fill() { sed "s/@VERSION@/$VERSION/g" "packaging/$1" | install -Dm"$2" /dev/stdin "$3"; }

copy_source "$source" Kbuild src scripts qemu/config packaging/dkms-hook.sh
fill dkms.conf 644 "$source/dkms.conf"
fill modprobe.conf 644 "$root/etc/modprobe.d/pageinit.conf"
fill initramfs-hook.sh 755 "$root/usr/share/initramfs-tools/hooks/pageinit"
fill dracut-module.sh 755 "$root/usr/lib/dracut/modules.d/90pageinit/module-setup.sh"
# DKMS builds once both a kernel and its headers are there, in either order.
for hooks in postinst.d header_postinst.d; do
	fill kernel-hook.sh 755 "$root/etc/kernel/$hooks/zz-pageinit"
done
fill deb/control 644 "$root/DEBIAN/control"
for script in postinst prerm postrm; do
	fill "deb/$script" 755 "$root/DEBIAN/$script"
done
find "$root/etc" -type f -printf '/etc/%P\n' | sort >"$root/DEBIAN/conffiles"
install -Dm644 COPYING "$root/usr/share/doc/pageinit-dkms/copyright"
mkdir -p build
dpkg-deb --root-owner-group --build "$root" "build/pageinit-dkms_${VERSION}_all.deb"
