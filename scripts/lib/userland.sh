# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The archives and programs that make up a guest's root file system.

USERLAND_PACKAGES=(
	busybox bash ndctl daxctl kmod e2fsprogs xfsprogs dmsetup iproute2 util-linux
	ibverbs-providers ibverbs-utils jq mount libc-bin erofs-utils vmtouch
)

# What is taken from those packages, with the libraries that it needs.
# BusyBox provides all the rest.
USERLAND_FILES=(
	usr/bin/{busybox,bash,ndctl,daxctl,kmod,jq,ip,rdma,setpriv,setsid,taskset,flock,ibv_devices,ibv_devinfo}
	usr/bin/{mount,umount,mountpoint,findmnt,lsblk,lscpu,getconf,mkfs.erofs,vmtouch}
	usr/sbin/{insmod,rmmod,modprobe,lsmod,modinfo,depmod,mke2fs,mkfs.ext4,mkfs.xfs,dmsetup}
	'usr/lib/*/libibverbs/librxe-*' 'usr/lib/*/libgcc_s.so.1' etc/{mke2fs.conf,libibverbs.d/rxe.driver}
)

# The kernel's modules that a guest can load, where the kernel has them.
GUEST_MODULES=(
	virtio_pci virtio_console nfit nd_pmem nd_e820 dax_pmem dax_hmem device_dax fsdev_dax kmem
	virtio_pmem virtio_balloon virtio_mem ext4 xfs erofs dm_mod raid0 loop rdma_rxe ib_uverbs dummy
	hwpoison_inject dm_writecache nvme cxl_acpi cxl_pci cxl_mem dax_cxl crc32c_generic crc32_generic
)

# pack DIR ARCHIVE: packs DIR and removes it. Uncompressed, it costs an emulated guest least.
pack() {
	(cd "$1" && find . -mindepth 1 -print0 | LC_ALL=C sort -z |
		in_tree cpio --quiet -0 -o -H newc -R 0:0) >"$2.new"
	mv "$2.new" "$2"
	rm -rf "$1"
}

# Sets USERLAND to the archive, and USERLAND_ROOT to the whole packages.
userland_build() {
	local dir=$CACHE/userland/$ARCH
	USERLAND_ROOT=$dir/root
	USERLAND=$dir/$(digest <<<"${USERLAND_FILES[*]}").cpio
	step "$USERLAND" userland_pack "$USERLAND.files"
}

userland_pack() {
	local stage=$1 pattern path
	apt_unpack "$ARCH" "$USERLAND_ROOT" "${USERLAND_PACKAGES[@]}"
	say "packing the guest's userland"
	rm -rf "$stage"
	make_root "$stage"
	mkdir -p "$stage"/{dev,proc,sys,run,mnt,root,etc,var}
	mkdir -m 1777 "$stage/tmp"
	for pattern in "${USERLAND_FILES[@]}" 'usr/lib*/ld-linux-*'; do
		# shellcheck disable=SC2086 # These are patterns.
		for path in "$USERLAND_ROOT"/$pattern; do
			userland_take "$stage" "${path#"$USERLAND_ROOT"/}"
		done
	done
	ln -s busybox "$stage/usr/bin/sh"
	printf '%s\n' root:x:0:0::/root:/bin/bash nobody:x:65534:65534::/:/bin/sh >"$stage/etc/passwd"
	printf '%s\n' root:x:0: nogroup:x:65534: >"$stage/etc/group"
	chmod -R go+rX "$stage"
	pack "$stage" "$USERLAND"
}

# userland_take STAGE PATH: copies a file, what it links to, and its libraries.
userland_take() {
	local stage=$1 path=$2 from=$USERLAND_ROOT/$2 target library
	[ ! -e "$stage/$path" ] || return 0
	mkdir -p "$stage/${path%/*}"
	cp -P --preserve=mode "$from" "$stage/$path"
	if [ -L "$from" ]; then
		target=$(readlink "$from")
		[[ $target == /* ]] || target=/${path%/*}/$target
		userland_take "$stage" "$(realpath -ms "$target" | cut -c2-)"
	elif [[ $path == usr/* ]]; then
		for library in $(in_tree readelf -d "$from" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
			userland_take "$stage" "usr/lib/$(triplet "$ARCH")/$library"
		done
	fi
}

# modules_build [MODULE]: sets MODULES to an archive of the kernel's modules, and of that one.
modules_build() {
	local output key
	output=$(kernel_output)
	key="$(kernel_identity) ${GUEST_MODULES[*]}"
	refresh "$output/drivers.done" "$key" modules_gather "$output/drivers"
	MODULES=$output/modules${1:+-with-${MODULE_KIND:-pageinit}}.cpio
	refresh "$MODULES.done" "$key ${1:+$(contents "$1")}" modules_pack "$output/drivers" "$@"
}

# The kernel's modules, as "name path" lines.
modules_list() {
	if [ -n "$MODULE_DIR" ]; then
		find "$MODULE_DIR/kernel" -name '*.ko*'
	elif [ -e "$KDIR/modules.order" ]; then
		sed "s,^,$KDIR/,; s/\\.k\\?o\$/.ko/" "$KDIR/modules.order"
	fi | awk -F/ '{ name = $NF; sub(/\.ko.*/, "", name); gsub(/-/, "_", name); print name, $0 }'
}

# Copies the wanted modules, and those that they depend on, uncompressed.
modules_gather() {
	local dir=$1 name path file
	local -a wanted=("${GUEST_MODULES[@]}")
	local -A paths=()
	rm -rf "$dir"
	mkdir -p "$dir/kernel"
	while read -r name path; do paths[$name]=$path; done < <(modules_list)
	while [ "${#wanted[@]}" != 0 ]; do
		name=${wanted[-1]} && unset 'wanted[-1]'
		path=${paths[$name]:-} file=$dir/kernel/$name.ko
		[[ -n $path && ! -e $file ]] || continue
		[ -e "$path" ] || refuse "$path is not built; run make modules there"
		case $path in
		*.xz) in_tree xz -d <"$path" >"$file" ;;
		*) cp "$path" "$file" ;;
		esac
		mapfile -t -O "${#wanted[@]}" wanted < <(in_tree modinfo -F depends "$file" | tr ,- '\n_' | grep .)
	done
	for name in modules.{builtin,builtin.modinfo,order}; do
		cp "${MODULE_DIR:-$KDIR}/$name" "$dir/" 2>/dev/null || touch "$dir/$name"
	done
}

modules_pack() {
	local stage=$MODULES.files
	local dir=$stage/usr/lib/modules/$RELEASE
	rm -rf "$stage"
	make_root "$stage"
	mkdir -p "${dir%/*}"
	cp -al "$1" "$dir"
	if [ -n "${2:-}" ]; then
		cp "$2" "$stage/pageinit.ko"
		ln "$stage/pageinit.ko" "$dir/kernel/"
	fi
	in_tree depmod -b "$stage" "$RELEASE"
	chmod -R go+rX "$stage"
	pack "$stage" "$MODULES"
}

# program_build NAME SOURCE [RUSTC_ARGUMENT...]: builds a program that uses no
# crate, linked against the guest's own libraries, into $BUILD/$ARCH.
program_build() {
	local program=$BUILD/$ARCH/$1
	shift
	refresh "$program.done" "$(contents "$1")" program_compile "$program" "$@"
}

program_compile() {
	local program=$1 triplet
	shift
	triplet=$(triplet "$ARCH")
	tree_target "$ARCH"
	mkdir -p "$program.libraries"
	ln -sf "$USERLAND_ROOT/usr/lib/$triplet/libibverbs.so.1" "$program.libraries/"
	logged "building ${program##*/} for $ARCH" in_tree rustc --edition 2021 -O -C strip=symbols \
		--target "${triplet/-/-unknown-}" -C linker="$triplet-gcc" -L "$program.libraries" \
		-C link-arg=-Wl,--allow-shlib-undefined -o "$program.new" "$@"
	mv "$program.new" "$program"
	rm -r "$program.libraries"
}

programs_build() {
	userland_build
	program_build pageinit-rdma "$TOP/tools/pageinit/rdma/main.rs"
}
