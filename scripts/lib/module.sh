# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Builds pageinit.ko for the selected kernel, away from the sources.

# Kbuild cannot work in a path with such characters.
is_awkward() { [[ $1 == *[[:space:]:,=%\#\$\'\"\(\)\&]* ]]; }

# The directory for what is built for this kernel.
kernel_output() {
	local base=$BUILD
	! is_awkward "$base" || base=$CACHE/builds/$(digest <<<"$base")
	echo "$base/kernels/$RELEASE-$(digest <<<"$KDIR")"
}

# module_make DIR ARGUMENT...: runs Kbuild with its output in DIR.
module_make() {
	local output=$1 source=$TOP
	shift
	mkdir -p "$output"
	# Older kernels have no MO=, and build among the sources.
	if is_awkward "$TOP" || ! grep -qs KBUILD_EXTMOD_OUTPUT "$RUST_TREE"/{,source/}Makefile; then
		source=$output
		cp -a "$TOP"/{Kbuild,src} "$source/"
	else
		set -- MO="$output" "$@"
	fi
	kbuild "$RUST_TREE" M="$source" -j"$(nproc)" "${MAKE_VARIABLES[@]}" "$@"
}

# module_build [VARIABLE=VALUE...]: sets MODULE to an up-to-date pageinit.ko.
# One with a MODULE_KIND is kept beside the usual one.
module_build() {
	local output
	output=$(kernel_output)${MODULE_KIND:+/$MODULE_KIND}
	MODULE=$output/pageinit.ko
	refresh "$MODULE.done" "$(contents "$TOP"/{Kbuild,src} ${PAGEINIT_CUSTOM:+"$PAGEINIT_CUSTOM"}) $(kernel_identity) $*" \
		module_compile "$output" "$@"
}

module_compile() {
	local output=$1
	shift
	rust_prepare "$@"
	logged "building pageinit.ko for $RELEASE" module_make "$output/objects" "$@" modules
	cp "$output/objects/pageinit.ko" "$MODULE.new"
	mv "$MODULE.new" "$MODULE"
}

# module_strip FROM TO: as DKMS does. Reading debug information would be a third of a load.
module_strip() {
	in_tree "$(triplet "$ARCH")-strip" --strip-debug -o "$2.new" "$1"
	mv "$2.new" "$2"
}

# The same as module_build, for guests.
module_build_stripped() {
	module_build "$@"
	refresh "$MODULE.stripped.done" "$(<"$MODULE.done")" module_strip "$MODULE" "$MODULE.stripped"
	MODULE=$MODULE.stripped
}

# module_build_custom FILE.c: sets MODULE to one that has that file's method.
module_build_custom() {
	local output
	output=$(kernel_output)/custom
	MODULE=$output/$({ contents "$TOP"/{Kbuild,src} && kernel_identity && cat "$1"; } | digest).ko
	[ -e "$MODULE" ] || locked "$(digest <<<"$output")" module_compile_custom "$output" "$1"
}

module_compile_custom() {
	local name=${2//[\"\\]/_}
	rust_prepare
	logged "building pageinit.ko for $RELEASE" module_make "$1" src/pageinit.o
	# The copy has a path that Kbuild can take, and the compiler still names the original.
	{ echo "#line 1 \"$name\"" && cat "$2"; } >"$1/method.c"
	say "compiling $2"
	module_make "$1" -s PAGEINIT_CUSTOM="$1/method.c" modules >&2 ||
		refuse "$2 does not compile; it must define what examples/prefetch.c does:" \
			"void pageinit_copy(struct page *to, const struct page *template, unsigned long count)"
	module_strip "$1/pageinit.ko" "$MODULE"
}
