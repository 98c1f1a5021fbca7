#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Proves the DKMS package on a real Debian 13. It needs root and mmdebstrap.
#
# In a fresh chroot, at this machine's speed: runs the steps of docs/install.md as they
# are written, on Debian's own kernel. Then it adds a backported kernel: offline, with a source that does not
# compile, and with all in order. It changes to dracut and back, and removes the package.
# That leaves the kernel crate in the package's cache; generating it under emulation
# would take most of an hour.
#
# In a guest on that root, with no network: boots without the module, then from dracut's
# image, runs the same steps there, and chooses hook=overcommit. Then it boots the initramfs that
# they made, and follows the rest of docs/operating.md with the device mounted.

# shellcheck source=tests/packaging/lib.sh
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

# inside COMMAND...: its mounts end with it, and it starts no service. With $OFFLINE
# it has no network.
inside() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare ${OFFLINE:+--net} --mount --pid --fork --kill-child sh -ec '
		mount -t proc proc "$0/proc"
		mount --rbind /dev "$0/dev"
		exec chroot "$0" "$@"' "$ROOT" "$@"
}

apt_inside() { logged "apt-get $*" inside apt-get --yes --no-install-recommends "$@"; }

# install_kernel RELEASE [OPTION...]: keeps what apt printed in $SCRATCH/apt.
install_kernel() {
	say "installing Linux $*"
	inside apt-get --yes --no-install-recommends -t "$SUITE-backports" "${@:2}" \
		install "linux-"{image,headers}"-$1" >"$SCRATCH/apt" 2>&1 </dev/null && return
	tail -n 30 "$SCRATCH/apt"
	return 1
}

# upgrade_without_us TITLE CAUSE [OPTION...]: the build fails, and nothing else.
upgrade_without_us() {
	check "$1: the kernel installs" install_kernel "$other" "${@:3}"
	check "$1: a message says so" grep "^pageinit: .*$other, which boots without it" "$SCRATCH/apt"
	check "$1: and names the step" grep "^pageinit: failed: " "$SCRATCH/apt"
	check "$1: the log has the cause" grep -E -m1 "$2" "$ROOT/var/log/pageinit-dkms/$other.log"
	check "$1: there is no module" lacks_module "$other"
	check "$1: there is an initramfs" test -s "$ROOT/boot/initrd.img-$other"
}

has_module() { inside modinfo -k "$1" pageinit >/dev/null 2>&1; }

lacks_module() { ! has_module "$1"; }

# copies LISTER: how often the new kernel's initramfs holds the module or its options.
copies() { inside "$1" "/boot/initrd.img-$new" | grep -cE '/pageinit\.(ko|conf)' || true; }

bootstrap() {
	local url mark
	url=$(mirror)
	logged "bootstrapping Debian 13" mmdebstrap --variant=apt \
		--aptopt="$(apt-config dump | grep -E '^Acquire::(https?|Check-)' || echo '//')" \
		--include=systemd-sysv,udev,kmod,ndctl,e2fsprogs,initramfs-tools,zstd "$SUITE" "$ROOT" "deb $url $SUITE main"
	printf '#!/bin/sh\nexit 101\n' | install -m755 /dev/stdin "$ROOT/usr/sbin/policy-rc.d"
	# A small initramfs that holds the pmem drivers, which is the harder case.
	echo MODULES=list >"$ROOT/etc/initramfs-tools/conf.d/small"
	printf '%s\n' virtio_blk ext4 nfit nd_pmem >>"$ROOT/etc/initramfs-tools/modules"
	mkdir -p "$ROOT/etc/dracut.conf.d"
	printf '%s\n' hostonly=no 'drivers+=" virtio_blk ext4 nfit nd_pmem "' >"$ROOT/etc/dracut.conf.d/small.conf"
	echo 'APT::Get::Assume-Yes "true";' >"$ROOT/etc/apt/apt.conf.d/yes"
	install -Dm644 -t "$ROOT/build" build/pageinit{,-dkms}_"$VERSION"_*.deb
	manual install.md 'dkms steps' >"$ROOT/steps"
	for mark in 'choosing a setting' watching metrics 'backing out'; do
		manual operating.md "$mark" >"$ROOT/${mark// /-}"
	done
}

# manual PAGE MARK: the commands that follow <!-- MARK --> on that page.
manual() { sed -n "/^<!-- $2 -->\$/,/^\`\`\`\$/p" "docs/$1" | sed '1,2d; $d' | grep .; }

# Whether the build tree, on which a build falls back, can be entered from the chroot.
enters_tree() {
	mkdir -p "$ROOT/mnt/tree"
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare --mount bash -ec 'mount --bind "$TREE" "$ROOT/mnt/tree"; inside "$@"' bash \
		env PAGEINIT_CACHE=/mnt "/usr/src/pageinit-$VERSION/scripts/in-tree" cargo --version
}

make_disk() {
	install -m755 tests/packaging/dkms-guest.sh "$ROOT/usr/local/sbin/test-dkms-guest.sh"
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

# boots INITRAMFS: whether the guest's test passes on the new kernel with $SCRATCH/INITRAMFS.
boots() {
	local arguments="root=/dev/vda console=ttyS0 quiet panic=-1 no_timer_check rd.driver.pre=nd_pmem"
	in_tree timeout 2h qemu-system-x86_64 -nodefaults -display none -no-reboot -serial stdio \
		-machine pc,nvdimm=on -cpu max -smp 2 -m 4G,slots=1,maxmem=32G \
		-drive "file=$DISK,format=raw,if=virtio,cache=unsafe" \
		-object "memory-backend-file,id=pmem,share=on,mem-path=$SCRATCH/pmem,size=$(stat -c %s "$SCRATCH/pmem")" \
		-device nvdimm,memdev=pmem,label-size=2M -kernel "$ROOT/boot/vmlinuz-$new" -initrd "$SCRATCH/$1" \
		-append "$arguments systemd.unit=test.service systemd.setenv=INITRAMFS=$1" \
		</dev/null | tee "$SCRATCH/console"
	grep -q '^test: passed' "$SCRATCH/console"
}

tree_setup
bootstrap
logged "following docs/install.md" inside sh -ex /steps
new=$(ls "$ROOT/lib/modules")
check "the documented steps build the module for $new" has_module "$new"
check "with no second toolchain" test ! -e "$ROOT/var/cache/pageinit/tree"
check "it keeps at most 300 MiB" test "$(du -sm "$ROOT/var/cache/pageinit"/{kernels,sources} -c | awk 'END { print $1 }')" -le 300
check "it is in the initramfs" test "$(copies lsinitramfs)" = 2
check "the command is there" inside pageinit --version
check "and its man page" zgrep -q '^\.TH' "$ROOT/usr/share/man/man1/pageinit.1.gz"
export ROOT && export -f inside
check "the build tree runs in a chroot" enters_tree

# Another version, whose source is not in the cache. Its image can reach the archive late.
other=$(stock_releases '' | grep "^$SUPPORTED" | grep -vxF "$new" |
	grep -xFf <(apt_as "$ARCH" apt-cache pkgnames linux-image- | sed s/^linux-image-//) | sed -n 1p)
echo "deb $(mirror) $SUITE-backports main" >"$ROOT/etc/apt/sources.list.d/backports.list"
apt_inside update
install_kernel "$other" --download-only
OFFLINE=1 upgrade_without_us offline "failed: (fetching|downloading)"

crate=$ROOT/usr/src/pageinit-$VERSION/src/pageinit.rs
echo 'compile_error!("this series does not compile");' >>"$crate"
upgrade_without_us "no compile" "this series does not compile" --reinstall
sed -i '$d' "$crate"

install_kernel "$other" --reinstall
check "a later kernel gets the module" has_module "$other"
check "no message is left" test -z "$(grep 'boots without it' "$SCRATCH/apt")"
apt_inside purge "linux-"{image,headers,modules}"-$other"
# That can take these with it, and the guest has no network to fetch them.
apt_inside install linux-{image,headers}-amd64

logged "uninstalling the module" inside dkms uninstall "pageinit/$VERSION" -k "$new"
apt_inside install dracut initramfs-tools-
check "dracut makes an image without it" test "$(copies lsinitrd)" = 1
logged "installing the module" inside dkms install "pageinit/$VERSION" -k "$new"
check "installing puts it in dracut's image" test "$(copies lsinitrd)" = 2
cp "$ROOT/boot/initrd.img-$new" "$SCRATCH/dracut"
apt_inside remove pageinit-dkms
check "removing takes it away" lacks_module "$new"
check "and out of dracut's image" test "$(copies lsinitrd)" = 0
cp "$ROOT/boot/initrd.img-$new" "$SCRATCH/without"
apt_inside install initramfs-tools dracut-

make_disk
check "the kernel boots without us" boots without
check "from dracut's image the bind is ours, and the documented steps work" boots dracut
debugfs -R "dump /boot/initrd.img-$new $SCRATCH/initramfs-tools" "$DISK" 2>/dev/null
check "from the image of initramfs-tools the bind is lazy, and the operator's steps work" boots initramfs-tools
