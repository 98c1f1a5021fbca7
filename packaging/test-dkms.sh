#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Proves the DKMS package on a real Debian 13. It needs root and mmdebstrap.
#
# In a chroot, at this machine's speed: installs the package for one kernel,
# upgrades the kernel, and removes the package. That leaves the Rust metadata in
# the package's cache; generating it under emulation would take most of an hour.
# In a guest on that root, with no network: installs the package, creates a
# namespace, reboots, and looks for the boot-time bind.

# shellcheck source=packaging/lib.sh
. "$(dirname "$0")/lib.sh"
. scripts/lib/all.sh

[ "$EUID" = 0 ] || refuse "this test needs root, for a chroot"
command -v mmdebstrap >/dev/null || refuse "please run: apt-get install mmdebstrap"
[ "$(host_arch)" = x86_64 ] || refuse "this test is for x86_64"
make_scratch
ROOT=$SCRATCH/root DISK=$SCRATCH/disk
# shellcheck disable=SC2034 # stock_releases reads it.
ARCH=x86_64
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 PATH=/usr/sbin:/usr/bin
unset MAKEFLAGS MAKELEVEL TMPDIR

# inside COMMAND...: its mounts end with it, and it starts no service.
inside() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare --mount --pid --fork --kill-child sh -ec '
		mount -t proc proc "$0/proc"
		mount --rbind /dev "$0/dev"
		exec chroot "$0" "$@"' "$ROOT" "$@"
}

apt_inside() { logged "apt-get $*" inside apt-get --yes --no-install-recommends "$@"; }

install_kernel() { apt_inside -t "$SUITE-backports" install "linux-"{image,headers}"-$1"; }

has_module() { inside modinfo -k "$1" pageinit >/dev/null 2>&1; }

lacks_module() { ! has_module "$1"; }

bootstrap() {
	local url
	url=$(mirror)
	logged "bootstrapping Debian 13" mmdebstrap --variant=apt \
		--aptopt="$(apt-config dump | grep -E '^Acquire::(https?|Check-)' || echo '//')" \
		--include=systemd-sysv,udev,kmod,ndctl,e2fsprogs,initramfs-tools,zstd "$SUITE" "$ROOT" \
		"deb $url $SUITE main" "deb $url $SUITE-backports main"
	printf '#!/bin/sh\nexit 101\n' | install -m755 /dev/stdin "$ROOT/usr/sbin/policy-rc.d"
	# A small initramfs that holds the pmem drivers, which is the harder case.
	echo MODULES=list >"$ROOT/etc/initramfs-tools/conf.d/small"
	printf '%s\n' virtio_blk ext4 nfit nd_pmem >>"$ROOT/etc/initramfs-tools/modules"
	cp "build/pageinit-dkms_${VERSION}_all.deb" "$ROOT/pageinit.deb"
	apt_inside update
}

make_disk() {
	install -m755 packaging/test-dkms-guest.sh "$ROOT/usr/local/sbin/"
	cat >"$ROOT/etc/systemd/system/test.service" <<-EOT
		[Service]
		Type=oneshot
		ExecStart=/usr/local/sbin/test-dkms-guest.sh
		StandardOutput=tty
		TTYPath=/dev/ttyS0
		[Unit]
		SuccessAction=reboot
		FailureAction=reboot
	EOT
	echo '/dev/vda / ext4 defaults 0 0' >"$ROOT/etc/fstab"
	apt_inside clean
	logged "making the disk" mkfs.ext4 -d "$ROOT" "$DISK" 12G
	truncate -s $((16 * 1024 + 2))M "$SCRATCH/pmem"
}

# boot LOG: boots the kernel and the initramfs that are on the disk.
boot() {
	local file
	for file in vmlinuz initrd.img; do
		debugfs -R "dump /boot/$file-$new $SCRATCH/$file" "$DISK" 2>/dev/null
	done
	in_tree timeout 2h qemu-system-x86_64 -nodefaults -display none -no-reboot -serial stdio \
		-machine pc,nvdimm=on -cpu max -smp 2 -m 4G,slots=1,maxmem=32G \
		-drive "file=$DISK,format=raw,if=virtio,cache=unsafe" \
		-object "memory-backend-file,id=pmem,share=on,mem-path=$SCRATCH/pmem,size=$(stat -c %s "$SCRATCH/pmem")" \
		-device nvdimm,memdev=pmem,label-size=2M -kernel "$SCRATCH/vmlinuz" -initrd "$SCRATCH/initrd.img" \
		-append 'root=/dev/vda console=ttyS0 quiet panic=-1 no_timer_check systemd.unit=test.service' \
		</dev/null | tee "$1"
}

tree_setup
apt_refresh "$ARCH"
# The installable image can reach the archive later than its parts.
mapfile -t releases < <(stock_releases | grep "^$SUPPORTED" |
	grep -xFf <(apt_as "$ARCH" apt-cache pkgnames linux-image- | sed s/^linux-image-//))
new=${releases[0]} old=${releases[1]}

bootstrap
IFS=', ' read -ra toolchain < <(dpkg-deb --field "$ROOT/pageinit.deb" Recommends)
apt_inside install "${toolchain[@]}"
install_kernel "$old"
apt_inside install /pageinit.deb
check "installing builds the module for $old" has_module "$old"
install_kernel "$new"
check "upgrading builds it for $new" has_module "$new"
check "it is in the new initramfs" grep pageinit.ko <(inside lsinitramfs "/boot/initrd.img-$new")
apt_inside purge "linux-"{image,headers,modules}"-$old"
apt_inside remove pageinit-dkms
check "removing takes it away" lacks_module "$new"
rm -rf "$ROOT/var/cache/pageinit/sources/${old%%+*}"*

make_disk
boot "$SCRATCH/first"
check "it installs in the guest" grep -q '^test: installed' "$SCRATCH/first"
boot "$SCRATCH/second"
check "after a reboot, the bind is ours" grep -q '^test: the bind is ours' "$SCRATCH/second"
