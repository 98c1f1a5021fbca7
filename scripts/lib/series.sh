# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Builds the commits of somebody's repository, one after another, in a tree of our own.
# The repository only lends its objects.

# series_build OBJECTS COMMIT [CONFIG]: sets KERNEL to a directory that holds that commit's kernel,
# or to nothing if the commit does not compile. Any other failure is not the commit's, and ends the script.
series_build() {
	local key work
	local -a fragments=(guest "$ARCH" pmem devdax hook tracer same-bytes series)
	[ -n "${3:-}" ] || fragments+=(small)
	fragments=("${fragments[@]/#/$TOP/qemu/config/}")
	key=$(grep -h CONFIG_ ${3:+"$3"} "${fragments[@]/%/.config}" | digest)
	# Repositories share the tree, unless their commits have ids of another length.
	work=$CACHE/series/tree-$key-${#2}
	KERNEL=$CACHE/series/$key/$2
	[ -e "$KERNEL.done" ] || locked "${work##*/}" series_make "$work" "$@"
	[ -e "$KERNEL.done" ] || KERNEL=''
}

series_make() {
	local work=$1 objects=$2 commit=$3
	local -a make=(kbuild "$work/source" O="$work/build" "ARCH=$(kbuild_arch "$ARCH")")
	[ ! -e "$KERNEL.done" ] || return 0
	[ "$ARCH" = "$(host_arch)" ] || make+=("CROSS_COMPILE=$(triplet "$ARCH")-")
	tree_target "$ARCH"
	# The command shows the progress of a series.
	# shellcheck disable=SC2034 # logged reads it.
	local QUIET=1
	mkdir -p "$work"/{source,build}
	series_check_out
	if (series_configure "${4:-}" && series_compile); then
		series_keep
		touch "$KERNEL.done"
	else
		series_check_room
	fi
}

# A compiler removes what it could not finish, so a disk that has run full may have a little room again.
series_check_room() {
	local free
	free=$(df --output=avail --block-size=1M "$work" | tail -n 1)
	[ "$free" -ge 256 ] || die "the disk of $CACHE is full: $((free)) MiB are free; make room, or set PAGEINIT_CACHE"
}

# Only the files that differ are written, so the build is incremental.
series_check_out() (
	unset "${!GIT_@}"
	export GIT_DIR=$work/git GIT_CONFIG_GLOBAL=/dev/null
	git init --quiet --bare --object-format="$([ "${#commit}" = 64 ] && echo sha256 || echo sha1)"
	# The link keeps the repository's path, whatever it holds, out of git's list.
	ln -sfn "$objects" "$work/lent"
	echo ../../lent >"$GIT_DIR/objects/info/alternates"
	rm -f "$GIT_DIR/index.lock"
	if ! (logged "checking out ${commit:0:12}" git --work-tree="$work/source" read-tree --reset -u "$commit"); then
		[[ $(git rev-list --objects --no-object-names --missing=print "$commit^{tree}" 2>&1) != *\?* ]] ||
			refuse "the repository lacks files of ${commit:0:12}; in a partial clone, check it out once"
		series_check_room
		exit 125
	fi
)

series_compile() {
	local options
	if [ ! -e "$work/build/vmlinux" ]; then
		# An option that is on takes about two seconds of one CPU.
		options=$(grep -c '=[ym]$' "$work/build/.config")
		say "a first build takes roughly $((options / 30 / $(nproc) + 1)) minutes on $(nproc) CPUs;" \
			"later commits recompile only what they change"
	fi
	# Two objects with debug information give the layouts of struct page and struct mem_section.
	logged "building ${commit:0:12}" "${make[@]}" -j"$(nproc)" CFLAGS_memremap.o=-g CFLAGS_sparse.o=-g \
		"$([ "$ARCH" = arm64 ] && echo Image || echo bzImage)" modules
}

# The user's configuration gains only the options that a guest needs and it lacks.
series_configure() {
	local wanted=$work/build/wanted.config
	if [ -z "$1" ]; then
		cat "$work"/source/kernel/configs/tiny*.config "${fragments[@]/%/.config}" >"$wanted"
	else
		grep -h ^CONFIG_ "${fragments[@]/%/.config}" |
			awk -F= 'NR == FNR { if ($2 != "n") { print; has[$1] }; next } !($1 in has)' "$1" - >"$wanted"
	fi
	logged "configuring it" "${make[@]}" KCONFIG_ALLCONFIG="$wanted" \
		"$([ -z "$1" ] && echo allnoconfig || echo alldefconfig)"
}

# Copies what a guest needs, in the layout of a build directory.
series_keep() {
	local file
	directory_select "$work/build"
	rm -rf "$KERNEL"
	modules_gather "$KERNEL"
	find "$KERNEL/kernel" -name '*.ko' -printf 'kernel/%P\n' >"$KERNEL/modules.order"
	for file in .config include/config/kernel.release mm/{memremap,sparse}.o "${IMAGE#"$KDIR"/}"; do
		install -Dm644 "$KDIR/$file" "$KERNEL/$file"
	done
}
