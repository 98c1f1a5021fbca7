# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Builds the commits of somebody's repository, one after another, in a tree of our own.
# The repository only lends its objects.

# series_build OBJECTS COMMIT [CONFIG]: sets KERNEL to a directory that holds that commit's kernel.
series_build() {
	local key work
	local -a fragments=(guest "$ARCH" pmem devdax hook tracer same-bytes series)
	[ -n "${3:-}" ] || fragments+=(small)
	fragments=("${fragments[@]/#/$TOP/qemu/config/}")
	key=$(grep -h CONFIG_ ${3:+"$3"} "${fragments[@]/%/.config}" | digest)
	work=$CACHE/series/tree-$(digest <<<"$1 $key")
	KERNEL=$CACHE/series/$key/$2
	step "$KERNEL.done" locked "${work##*/}" series_make "$work" "$@"
}

series_make() {
	local work=$1 objects=$2 commit=$3
	local -a make=(kbuild "$work/source" O="$work/build" "ARCH=$(kbuild_arch "$ARCH")")
	[ "$ARCH" = "$(host_arch)" ] || make+=("CROSS_COMPILE=$(triplet "$ARCH")-")
	tree_target "$ARCH"
	mkdir -p "$work"/{source,build}
	(logged "checking out ${commit:0:12}" series_check_out) ||
		refuse "the repository lacks files of ${commit:0:12}; in a partial clone, check it out once"
	series_configure "${4:-}"
	# One object with debug information names the fields of struct page.
	logged "building ${commit:0:12}" "${make[@]}" -j"$(nproc)" CFLAGS_memremap.o=-g \
		"$([ "$ARCH" = arm64 ] && echo Image || echo bzImage)" modules
	series_keep
}

# Only the files that differ are written, so the build is incremental.
series_check_out() (
	unset "${!GIT_@}"
	export GIT_DIR=$work/git GIT_CONFIG_GLOBAL=/dev/null GIT_ALTERNATE_OBJECT_DIRECTORIES="\"$objects\""
	git init --quiet --bare
	rm -f "$GIT_DIR/index.lock"
	git --work-tree="$work/source" read-tree --reset -u "$commit"
)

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
	for file in .config include/config/kernel.release mm/memremap.o "${IMAGE#"$KDIR"/}"; do
		install -Dm644 "$KDIR/$file" "$KERNEL/$file"
	done
}
